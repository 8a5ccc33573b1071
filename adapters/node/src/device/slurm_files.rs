//! Reads the files of Slurm's configuration: lines of `Key=Value`, and lists such as `node[01-16,20]`.

use std::path::Path;

/// How deep `Include` may nest, and how many names of one list are looked at.
const MAX_DEPTH: u8 = 8;
const MAX_NAMES: usize = 1 << 17;

/// One line's keys and values.
pub(super) struct Line(Vec<(String, String)>);

impl Line {
    /// Blanks separate the pairs, except around `=` and inside quotes.
    fn parse(mut text: &str) -> Self {
        let mut pairs = Vec::new();
        while let Some((key, rest)) = text.split_once('=') {
            let rest = rest.trim_start();
            let (value, rest) = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
                None => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
            };
            pairs.push((key.trim().into(), value.into()));
            text = rest;
        }
        Self(pairs)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
    }

    /// Whether its `NodeName` lists a node.
    pub fn names(&self, node: &str) -> bool {
        self.get("NodeName").is_some_and(|list| expand(list).any(|name| name == node))
    }
}

/// The lines of a file and of those that it includes, which are relative to `folder`.
pub(super) fn read(folder: &Path, file: &Path) -> Result<Vec<Line>, String> {
    fn append(folder: &Path, file: &Path, depth: u8, lines: &mut Vec<Line>) -> Result<(), String> {
        let path = folder.join(file);
        if depth == MAX_DEPTH || !path.is_file() {
            return Err(format!("{} cannot be read", path.display()));
        }
        let bytes = std::fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        let mut whole = String::new();
        for part in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().chain([""]) {
            let part = part.split('#').next().unwrap_or_default().trim_end();
            whole.push_str(part.trim_end_matches('\\'));
            if part.ends_with('\\') {
                continue;
            }
            match whole.trim().split_once(char::is_whitespace) {
                Some((word, file)) if word.eq_ignore_ascii_case("include") => {
                    append(folder, Path::new(file.trim()), depth + 1, lines)?;
                }
                _ => lines.push(Line::parse(&whole)),
            }
            whole.clear();
        }
        Ok(())
    }
    let mut lines = Vec::new();
    append(folder, file, 0, &mut lines).map(|()| lines)
}

/// The entries of a list whose commas may also be inside brackets.
pub(super) fn entries(list: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    list.split(move |letter| {
        is_inside = matches!(letter, '[' | '(') || is_inside && !matches!(letter, ']' | ')');
        letter == ',' && !is_inside
    })
}

/// Every name of such a list, in order. A number has at least as many digits as the start of its range.
pub(super) fn expand(list: &str) -> impl Iterator<Item = String> {
    fn names<'a>(entry: &'a str) -> Box<dyn Iterator<Item = String> + 'a> {
        let parts = entry.split_once('[').and_then(|(before, rest)| Some((before, rest.split_once(']')?)));
        let Some((before, (ranges, after))) = parts else { return Box::new([entry.into()].into_iter()) };
        let numbers = ranges.split(',').flat_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let ends = first.parse::<u64>().ok().zip(last.parse().ok());
            ends.into_iter()
                .flat_map(|(first, last)| first..=last)
                .map(|number| format!("{number:0width$}", width = first.len()))
        });
        Box::new(
            numbers.flat_map(move |number| names(after).map(move |rest| format!("{before}{number}{rest}"))),
        )
    }
    entries(list).flat_map(names).take(MAX_NAMES)
}
