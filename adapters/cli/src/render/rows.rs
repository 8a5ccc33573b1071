//! Rows as CSV, JSON Lines or Parquet, written as they come.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use super::parquet::{ParquetWriter, Row};
use super::text::spreadsheet_text;

pub enum RowWriter<W: Write + Send> {
    Csv(Box<csv::Writer<W>>),
    JsonLines(BufWriter<W>),
    Parquet(Box<ParquetWriter<W>>),
}

impl<W: Write + Send> RowWriter<W> {
    /// CSV begins with the names of the fields of `R`, even if no row follows.
    pub fn csv<R: Row>(mut out: W) -> io::Result<Self> {
        let mut sample = csv::Writer::from_writer(Vec::new());
        sample.serialize(R::default()).map_err(system_error)?;
        let sample = sample.into_inner().map_err(|error| error.into_error())?;
        out.write_all(sample.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default())?;
        Ok(Self::Csv(Box::new(csv::WriterBuilder::new().has_headers(false).from_writer(out))))
    }

    pub fn json_lines(out: W) -> Self {
        Self::JsonLines(BufWriter::new(out))
    }

    /// A user's text, as this format must hold it.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if matches!(self, Self::Csv(_)) { spreadsheet_text(text) } else { text.into() }
    }

    pub fn row(&mut self, row: &impl Row) -> io::Result<()> {
        match self {
            Self::Csv(csv) => csv.serialize(row).map_err(system_error),
            Self::JsonLines(out) => serde_json::to_writer(&mut *out, row)
                .map_err(io::Error::from)
                .and_then(|()| out.write_all(b"\n")),
            Self::Parquet(parquet) => parquet.row(row),
        }
    }

    /// Writes what is left, and gives the output back.
    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Csv(csv) => csv.into_inner().map_err(|error| error.into_error()),
            Self::JsonLines(out) => out.into_inner().map_err(|error| error.into_error()),
            Self::Parquet(parquet) => parquet.finish(),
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
