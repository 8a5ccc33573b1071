//! Numbers the paths of a call tree, and keeps their depth and their number within limits.

use std::collections::HashMap;

/// The deepest that a path may be. Common parsers of JSON refuse a tree that is much deeper.
pub const MAX_DEPTH: u8 = 48;
/// The most paths that get a row of their own.
pub const MAX_PATHS: usize = 65_536;
/// The row that has all calls under one parent that lie beyond those limits.
pub const OTHER_PATHS: &str = "(other paths)";

#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub parent: Option<u32>,
    /// The number of its region's name, or none for [`OTHER_PATHS`].
    pub name: Option<u32>,
    depth: u8,
}

/// Paths are numbered from 0, and a parent comes before its children.
#[derive(Clone, Debug, Default)]
pub struct PathTable {
    pub paths: Vec<Path>,
    numbers: HashMap<(Option<u32>, Option<u32>), u32>,
}

impl PathTable {
    /// The path of a call with this name under a parent's path. It is added if it is new.
    pub fn child(&mut self, parent: Option<u32>, name: Option<u32>) -> u32 {
        let above = parent.map(|number| (number, self.paths[number as usize]));
        if let Some((number, _)) = above.filter(|(_, path)| path.name.is_none()) {
            return number;
        } else if let Some(number) = self.numbers.get(&(parent, name)) {
            return *number;
        }
        let depth = above.map_or(1, |(_, path)| path.depth + 1);
        let name = name.filter(|_| depth <= MAX_DEPTH && self.paths.len() < MAX_PATHS);
        *self.numbers.entry((parent, name)).or_insert_with(|| {
            self.paths.push(Path { parent, name, depth });
            self.paths.len() as u32 - 1
        })
    }

    /// A path and its ancestors, from the inside out.
    pub fn outwards(&self, path: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(path), |path| self.paths[*path as usize].parent)
    }
}

/// A name as a part of a path. It has no `;` and no line break, and different names stay different.
pub fn escaped(name: &str) -> String {
    let mut text = String::with_capacity(name.len());
    for character in name.chars() {
        match character {
            ';' => text += "\\x3b",
            '\\' | '\u{2028}' | '\u{2029}' => text.extend(character.escape_default()),
            _ if character.is_control() => text.extend(character.escape_default()),
            _ => text.push(character),
        }
    }
    text
}
