//! The folder that `rocprof-compute profile` leaves: `sysinfo.csv`, `pmc_perf.csv` and a file per level counter.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use smitap_core::formula::Value;

use super::long::Pivot;
use super::program::Column;
use crate::sheet::Sheet;

/// The sheet of `pmc_perf.csv`.
pub const MAIN: usize = 0;

struct Dispatches {
    sheet: Sheet,
    id_column: Option<usize>,
    /// All of the sheet, if it has a row for each counter.
    pivot: Option<Pivot>,
    has_row: bool,
}

impl Dispatches {
    fn advance(&mut self) -> Result<()> {
        if let Some(pivot) = &mut self.pivot {
            self.has_row = pivot.next_row();
            return Ok(());
        }
        self.has_row = self.sheet.next_row()?;
        self.id_column.filter(|_| self.has_row).map_or(Ok(()), |id| self.sheet.dispatch_id(id).map(drop))
    }

    fn number(&self, column: usize) -> Result<Value> {
        match &self.pivot {
            _ if !self.has_row => Ok(Value::UNDEFINED),
            Some(pivot) => pivot.number(column),
            None => self.sheet.number(column),
        }
    }
}

pub struct CounterRecording {
    folder: PathBuf,
    /// Stays at its one row.
    system: Sheet,
    files: Vec<Dispatches>,
    levels: HashMap<String, Option<usize>>,
    pub dispatches: u64,
}

impl CounterRecording {
    pub fn open(folder: &Path) -> Result<Self> {
        if !folder.is_dir() {
            bail!(
                "{} is not a folder; --data is the one that holds pmc_perf.csv and sysinfo.csv",
                folder.display()
            );
        }
        let mut system = Sheet::open(&folder.join("sysinfo.csv"))?;
        if !system.next_row()? {
            bail!("{}: there is no row below the header", system.path.display());
        }
        let levels = HashMap::from([("pmc_perf".into(), Some(MAIN))]);
        let mut recording = Self { folder: folder.into(), system, files: Vec::new(), levels, dispatches: 0 };
        recording.add(&folder.join("pmc_perf.csv"))?;
        Ok(recording)
    }

    fn add(&mut self, path: &Path) -> Result<usize> {
        let mut sheet = Sheet::open(path)?;
        let pivot = Pivot::read(&mut sheet)?;
        self.files.push(Dispatches { id_column: sheet.column("Dispatch_ID")?, sheet, pivot, has_row: false });
        Ok(self.files.len() - 1)
    }

    /// The sheet of a metric's `coll_level`, if its file is there.
    pub fn level(&mut self, name: &str) -> Result<Option<usize>> {
        if !self.levels.contains_key(name) {
            let path = self.folder.join(format!("{name}.csv"));
            let sheet = path.exists().then(|| self.add(&path)).transpose()?;
            self.levels.insert(name.into(), sheet);
        }
        Ok(self.levels[name])
    }

    pub fn column(&self, sheet: usize, name: &str) -> Result<Option<Column>> {
        let file = &self.files[sheet];
        let counter = file.pivot.as_ref().and_then(|pivot| pivot.counter(name));
        Ok(counter.or(file.sheet.column(name)?).map(|index| Column { sheet, index }))
    }

    /// Whether `pmc_perf.csv` has a row for each counter. It then holds the level counters too.
    pub fn is_long(&self) -> bool {
        self.files[MAIN].pivot.is_some()
    }

    pub fn architecture(&self) -> Result<Option<String>> {
        Ok(self.system.column("gpu_arch")?.map(|column| self.system.text(column)))
    }

    /// A number of `sysinfo.csv`, unless its column is absent or empty.
    pub fn variable(&self, name: &str) -> Result<Option<Value>> {
        let value = self.system.column(name)?.map(|column| self.system.number(column)).transpose()?;
        Ok(value.filter(|value| *value != Value::UNDEFINED))
    }

    /// Reads the next dispatch. The files are joined by row, as rocprofiler-compute joins them.
    pub fn next_row(&mut self, columns: &[(Column, usize)], registers: &mut [Value]) -> Result<bool> {
        self.files.iter_mut().try_for_each(Dispatches::advance)?;
        if !self.files.iter().any(|file| file.has_row) {
            if self.dispatches == 0 {
                bail!("{}: there is no row below the header", self.files[MAIN].sheet.path.display());
            }
            return Ok(false);
        }
        for &(column, register) in columns {
            registers[register] = self.files[column.sheet].number(column.index)?;
        }
        self.dispatches += 1;
        Ok(true)
    }
}
