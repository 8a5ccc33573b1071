//! Rows as CSV or JSON Lines, written as they come.

use std::io::{self, BufWriter, Write};

use super::text::spreadsheet_text;

/// One value of a row. `None` is an empty field or `null`.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Text(Option<&'a str>),
    Integer(Option<i128>),
    Real(Option<f64>),
    Flag(bool),
}

impl<'a> Cell<'a> {
    pub fn text(text: &'a str) -> Self {
        Self::Text(Some(text))
    }

    pub fn integer(number: impl Into<i128>) -> Self {
        Self::Integer(Some(number.into()))
    }

    /// What stands for anything but text in both formats.
    fn literal(self) -> Option<String> {
        match self {
            Self::Text(_) => None,
            Self::Integer(number) => number.map(|number| number.to_string()),
            Self::Real(number) => {
                number.filter(|number| number.is_finite()).map(|number| format!("{number:?}"))
            }
            Self::Flag(flag) => Some(flag.to_string()),
        }
    }
}

pub enum RowWriter<W: Write> {
    Csv(Box<csv::Writer<W>>),
    JsonLines(BufWriter<W>, &'static [&'static str]),
}

impl<W: Write> RowWriter<W> {
    /// CSV begins with the columns' names.
    pub fn csv(out: W, columns: &[&str]) -> io::Result<Self> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(columns).map_err(system_error)?;
        Ok(Self::Csv(Box::new(csv)))
    }

    pub fn json_lines(out: W, columns: &'static [&'static str]) -> Self {
        Self::JsonLines(BufWriter::new(out), columns)
    }

    pub fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        match self {
            Self::Csv(csv) => {
                let field = |cell: &Cell| match *cell {
                    Cell::Text(Some(text)) => spreadsheet_text(text),
                    other => other.literal().unwrap_or_default(),
                };
                csv.write_record(cells.iter().map(field)).map_err(system_error)
            }
            Self::JsonLines(out, columns) => {
                for (place, (column, cell)) in columns.iter().zip(cells).enumerate() {
                    write!(out, "{}\"{column}\":", if place == 0 { '{' } else { ',' })?;
                    match *cell {
                        Cell::Text(text) => serde_json::to_writer(&mut *out, &text)?,
                        other => out.write_all(other.literal().as_deref().unwrap_or("null").as_bytes())?,
                    }
                }
                out.write_all(b"}\n")
            }
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Csv(csv) => csv.flush(),
            Self::JsonLines(out, _) => out.flush(),
        }
    }
}

/// The crate's own conversion would hide a broken pipe.
fn system_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
