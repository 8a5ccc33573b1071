//! A CSV file with a row for each counter of each dispatch, turned into one with a row for each dispatch.
//!
//! rocprofiler-compute runs the program once for each group of counters and puts the runs one after another, so a
//! dispatch's rows are spread over the file, and all of it is read first.

use std::collections::hash_map::{Entry, HashMap};

use anyhow::{Error, Result, anyhow, bail};
use smitap_core::formula::Value;

use crate::sheet::Sheet;

/// The columns by which rocprofiler-compute tells dispatches apart, besides `Dispatch_ID`.
const IDENTITY: [&str; 4] = ["Kernel_Name", "Grid_Size", "Workgroup_Size", "LDS_Per_Workgroup"];

/// The sheet's own columns keep their numbers, and the counters follow them.
#[derive(Default)]
pub struct Pivot {
    counters: HashMap<String, usize>,
    /// The columns and values of each dispatch that is yet to come, last first.
    dispatches: Vec<Vec<(usize, Value)>>,
    current: HashMap<usize, Value>,
    /// The first field of each column that is no number. It matters only if the column is used.
    mistakes: HashMap<usize, Error>,
}

/// A field without its white space, of which a spreadsheet may have changed the kind.
fn words(sheet: &Sheet, column: usize) -> String {
    sheet.text(column).split_whitespace().collect()
}

impl Pivot {
    /// Reads the rest of the sheet, if it is in this format.
    pub fn read(sheet: &mut Sheet) -> Result<Option<Self>> {
        let (name, value) = (sheet.column("Counter_Name")?, sheet.column("Counter_Value")?);
        let (name, value, id) = match (name, value, sheet.column("Dispatch_ID")?) {
            (None, None, _) => return Ok(None),
            (Some(name), Some(value), Some(id)) => (name, value, id),
            _ => bail!(
                "{}: a file with a row for each counter needs Dispatch_ID, Counter_Name and Counter_Value",
                sheet.path.display()
            ),
        };
        let identity = IDENTITY.iter().filter_map(|name| sheet.column(name).transpose());
        let identity: Vec<_> = identity.collect::<Result<_>>()?;
        let (mut pivot, mut places) = (Self::default(), HashMap::new());
        while sheet.next_row()? {
            let key: Vec<_> = identity.iter().map(|&column| words(sheet, column)).collect();
            let place = *places.entry((sheet.dispatch_id(id)?, key)).or_insert(pivot.dispatches.len());
            if place == pivot.dispatches.len() {
                // Each run has times of its own. Those of the first stand for the dispatch.
                pivot.dispatches.push(Vec::new());
                for column in (0..sheet.width()).filter(|column| ![name, value].contains(column)) {
                    pivot.store(sheet, column, place, column);
                }
            }
            let (counter, next) = (words(sheet, name), sheet.width() + pivot.counters.len());
            // Taken as another counter, a damaged name would leave its dispatch out of every average.
            if counter.is_empty() || !counter.chars().all(|c| c.is_ascii_alphanumeric() || "_[]".contains(c))
            {
                return Err(sheet.error(format!("'{counter}' is not a Counter_Name")));
            }
            let column = *pivot.counters.entry(counter.to_ascii_lowercase()).or_insert(next);
            pivot.store(sheet, value, place, column);
        }
        pivot.dispatches.reverse();
        Ok(Some(pivot))
    }

    fn store(&mut self, sheet: &Sheet, field: usize, place: usize, column: usize) {
        if let Entry::Vacant(mistake) = self.mistakes.entry(column) {
            match sheet.number(field) {
                Ok(number) => self.dispatches[place].push((column, number)),
                Err(error) => _ = mistake.insert(error),
            }
        }
    }

    /// The column of a counter, in any letter case.
    pub fn counter(&self, name: &str) -> Option<usize> {
        self.counters.get(&name.to_ascii_lowercase()).copied()
    }

    /// Moves to the next dispatch, if there is one. A counter that several runs have is taken from the last.
    pub fn next_row(&mut self) -> bool {
        self.dispatches.pop().map(|values| self.current = values.into_iter().collect()).is_some()
    }

    pub fn number(&self, column: usize) -> Result<Value> {
        match self.mistakes.get(&column) {
            Some(mistake) => Err(anyhow!("{mistake}")),
            None => Ok(self.current.get(&column).copied().unwrap_or(Value::UNDEFINED)),
        }
    }
}
