//! A CSV file of numbers, read a row at a time, as a profiler or a spreadsheet saves it.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail};
use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};
use smitap_core::formula::Value;

pub struct Sheet<R = File> {
    pub path: PathBuf,
    reader: Reader<BufReader<R>>,
    delimiter: u8,
    header: Vec<String>,
    /// By name in lower case.
    columns: HashMap<String, Vec<usize>>,
    row: ByteRecord,
}

impl Sheet {
    /// Opens the file and reads its header.
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(path, File::open(path).with_context(|| path.display().to_string())?)
    }
}

impl<R: Read> Sheet<R> {
    /// Reads the header of the file at `path`, whose content is `input`.
    pub fn new(path: &Path, input: R) -> Result<Self> {
        let context = || path.display().to_string();
        // The first fill must hold the whole header, which can name thousands of counters.
        let mut file = BufReader::with_capacity(1 << 20, input);
        let start = file.fill_buf().with_context(context)?;
        // The reader's own choice of terminator miscounts CRLF lines. Fields are trimmed of the CR.
        let terminator = if start.contains(&b'\r') && !start.contains(&b'\n') { b'\r' } else { b'\n' };
        let mut lines = start.split(|&byte| byte == terminator);
        let first = lines.find(|line| line.iter().any(u8::is_ascii_alphabetic)).unwrap_or_default();
        let count = |delimiter: &u8| first.iter().filter(|byte| *byte == delimiter).count();
        let delimiter = [b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',');
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .terminator(Terminator::Any(terminator))
            .has_headers(false)
            .flexible(true)
            .from_reader(file);
        let mut sheet = Self {
            path: path.into(),
            reader,
            delimiter,
            header: Vec::new(),
            columns: HashMap::new(),
            row: ByteRecord::new(),
        };
        if !sheet.next_filled_row()? {
            bail!("{}: the file is empty", path.display());
        }
        sheet.header = (0..sheet.row.len()).map(|column| sheet.text(column)).collect();
        let is_name = |name: &&String| {
            name.starts_with(char::is_alphabetic)
                && name.chars().all(|c| c.is_alphanumeric() || "_[].".contains(c))
        };
        if sheet.header.iter().filter(is_name).count() * 2 <= sheet.header.len() {
            return Err(sheet.error("expected a header of column names, in UTF-8"));
        }
        for (column, name) in sheet.header.iter().enumerate() {
            sheet.columns.entry(name.to_ascii_lowercase()).or_default().push(column);
        }
        Ok(sheet)
    }

    /// The column of this name, in any letter case.
    pub fn column(&self, name: &str) -> Result<Option<usize>> {
        let mut found = self.columns.get(&name.to_ascii_lowercase()).cloned().unwrap_or_default();
        if found.iter().any(|&column| self.header[column] == name) {
            found.retain(|&column| self.header[column] == name);
        }
        if let [first, second, ..] = found[..] {
            bail!("{}: columns {} and {} are both named {name}", self.path.display(), first + 1, second + 1);
        }
        Ok(found.pop())
    }

    pub fn width(&self) -> usize {
        self.header.len()
    }

    fn next_filled_row(&mut self) -> Result<bool> {
        while self.reader.read_byte_record(&mut self.row).with_context(|| self.path.display().to_string())? {
            if !self.row.as_slice().trim_ascii_start().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves to the next row that is not blank, if there is one.
    pub fn next_row(&mut self) -> Result<bool> {
        let found = self.next_filled_row()?;
        let (fields, expected) = (self.row.len(), self.header.len());
        if found && (fields < expected || (expected..fields).any(|column| !self.field(column).is_empty())) {
            return Err(self.error(format!("the row has {fields} fields and the header has {expected}")));
        }
        Ok(found)
    }

    fn field(&self, column: usize) -> &[u8] {
        self.row.get(column).unwrap_or_default().trim_ascii()
    }

    pub fn text(&self, column: usize) -> String {
        String::from_utf8_lossy(self.field(column)).into()
    }

    /// The current row's number in a column. An empty field has no value.
    pub fn number(&self, column: usize) -> Result<Value> {
        parse_number(self.field(column), self.delimiter).map_err(|problem| self.refusal(column, problem))
    }

    /// An error that quotes a field of the current row.
    pub fn refusal(&self, column: usize, problem: &str) -> Error {
        self.error(format!("'{}' in column {} {problem}", self.text(column), self.header[column]))
    }

    /// The current row's `Dispatch_ID`. A row of totals or notes would otherwise count as a dispatch.
    pub fn dispatch_id(&self, column: usize) -> Result<i64> {
        match self.number(column) {
            Ok(Value::Integer(id)) => Ok(id),
            _ => Err(self.error(format!("'{}' is not a Dispatch_ID", self.text(column)))),
        }
    }

    /// An error at the current row.
    pub fn error(&self, message: impl Display) -> Error {
        // A row's own position is before any empty lines that were skipped to reach it.
        let start = self.row.position().map_or(1, csv::Position::line);
        anyhow!("{}:{}: {message}", self.path.display(), start.max(self.reader.position().line() - 1))
    }
}

fn parse_number(field: &[u8], delimiter: u8) -> Result<Value, &'static str> {
    const NOT_A_NUMBER: &str = "is not a number; write it with a decimal point and no grouping";
    let text = str::from_utf8(field).map_err(|_| NOT_A_NUMBER)?;
    // pandas writes the counts of some columns as floats.
    if let Ok(count) = text.strip_suffix(".0").unwrap_or(text).parse() {
        return Ok(Value::Integer(count));
    }
    if ["", "NA", "N/A", "NaN", "None"].iter().any(|none| text.eq_ignore_ascii_case(none)) {
        return Ok(Value::UNDEFINED);
    }
    let number: f64 = text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or(NOT_A_NUMBER)?;
    if delimiter == b';'
        && text.split_once('.').is_some_and(|(whole, rest)| whole.len() <= 3 && rest.len() == 3)
    {
        return Err("is ambiguous: where fields end in semicolons, a point may group thousands");
    }
    // Spreadsheets save a long number, such as a timestamp, with six digits. pandas never does below 1e16.
    let short = text.split_once(['e', 'E']).is_some_and(|(digits, _)| digits.len() < 12);
    if short && number.abs() >= 1e11 {
        return Err("has lost its last digits, as in a spreadsheet; use the file as it was recorded");
    }
    Ok(Value::Real(number))
}
