//! The steps of a whole recording in little memory: the recent ones singly, and older ones joined.

use std::collections::VecDeque;

use smitap_core::energy::Step;

/// Each level keeps this many rows, and each of its rows joins `FAN` of the level below. So a moment is known to a
/// 64th of its age or better, and a day at 10 ms takes six levels.
const ROWS: usize = 512;
const FAN: usize = 8;

/// A step for each package, over one interval.
type Row = Box<[Step]>;

#[derive(Default)]
struct Level {
    rows: VecDeque<Row>,
    /// The next row of the level above, and how many it has joined so far.
    joining: Option<(Row, usize)>,
}

#[derive(Default)]
pub struct History {
    levels: Vec<Level>,
}

impl History {
    pub fn push(&mut self, steps: &[Step]) {
        let mut next = Some(Row::from(steps)).filter(|row| row.first().is_some_and(|s| s.duration_ns() > 0));
        for number in 0.. {
            let Some(row) = next else { return };
            if number == self.levels.len() {
                self.levels.push(Level::default());
            }
            let level = &mut self.levels[number];
            match &mut level.joining {
                Some((joined, count)) => {
                    joined.iter_mut().zip(&row).for_each(|(step, later)| *step = step.join(later));
                    *count += 1;
                }
                None => level.joining = Some((row.clone(), 1)),
            }
            next = level.joining.take_if(|(_, count)| *count == FAN).map(|(row, _)| row);
            if level.rows.len() == ROWS {
                level.rows.pop_front();
            }
            level.rows.push_back(row);
        }
    }

    /// Visits rows that cover the time from `from_ns` to `to_ns`, each with the moment from which it counts.
    /// They are as fine as possible at the two ends, and as few as possible between them.
    pub fn visit(&self, from_ns: u64, to_ns: u64, mut visit: impl FnMut(&[Step], u64)) {
        let mut at_ns = from_ns;
        loop {
            let around = self.levels.iter().filter_map(|level| {
                let row = level.rows.get(level.rows.partition_point(|row| row[0].to_ns <= at_ns))?;
                (row[0].from_ns <= at_ns).then_some(row)
            });
            let is_inner = |row: &Row| at_ns > from_ns && row[0].from_ns == at_ns && row[0].to_ns < to_ns;
            let Some(row) = around.reduce(|finer, row| if is_inner(row) { row } else { finer }) else {
                return;
            };
            visit(row, at_ns);
            at_ns = row[0].to_ns;
            if at_ns >= to_ns {
                return;
            }
        }
    }
}
