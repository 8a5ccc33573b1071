//! Rows as Parquet, in the types and encodings that DuckDB, Polars, pyarrow and Spark all read.

mod repeated;
mod row;

use std::io::{self, Write};
use std::iter::repeat_n;
use std::sync::Arc;

use parquet::basic::{Compression, ConvertedType, Encoding, GzipLevel, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
pub use repeated::Repeated;
pub(crate) use row::row;
pub use row::{Cell, CellType, Field, Row};

/// A row group that is filled row by row is written at this many rows, or bytes of text.
const GROUP_ROWS: usize = 1 << 16;
const GROUP_TEXT_BYTES: usize = 16 << 20;
const GZIP_LEVEL: u32 = 2;

/// One column of a row group, value by value.
#[derive(Default)]
pub struct Values {
    /// For each row, 1 if it has a value and 0 if not.
    levels: Vec<i16>,
    /// Only the list of the column's type is used.
    integers: Vec<i64>,
    floats: Vec<f64>,
    flags: Vec<bool>,
    texts: Vec<parquet::data_type::ByteArray>,
}

impl Values {
    fn push(&mut self, cell: Cell) {
        self.levels.push((cell != Cell::Null).into());
        match cell {
            Cell::Null => {}
            Cell::Integer(number) => self.integers.push(number),
            Cell::Float(number) => self.floats.push(number),
            Cell::Flag(flag) => self.flags.push(flag),
            Cell::Text(text) => {
                let same = self.texts.last().filter(|last| last.data() == text.as_bytes()).cloned();
                self.texts.push(same.unwrap_or_else(|| text.into()));
            }
        }
    }

    /// Replaces its values with runs of equal integers, each of which comes with its length.
    pub fn set_runs(&mut self, runs: impl Iterator<Item = (Option<i64>, usize)>) {
        self.levels.clear();
        self.integers.clear();
        for (number, length) in runs {
            self.levels.extend(repeat_n(i16::from(number.is_some()), length));
            number.into_iter().for_each(|number| self.integers.extend(repeat_n(number, length)));
        }
    }

    fn write(&self, writer: &mut ColumnWriter) -> Result<usize> {
        let levels = Some(&self.levels[..]);
        match writer {
            ColumnWriter::Int64ColumnWriter(writer) => writer.write_batch(&self.integers, levels, None),
            ColumnWriter::DoubleColumnWriter(writer) => writer.write_batch(&self.floats, levels, None),
            ColumnWriter::BoolColumnWriter(writer) => writer.write_batch(&self.flags, levels, None),
            ColumnWriter::ByteArrayColumnWriter(writer) => writer.write_batch(&self.texts, levels, None),
            _ => Err(ParquetError::General("no cell has this column's type".into())),
        }
    }
}

/// One column of a row group.
pub enum Chunk<'a> {
    Values(&'a Values),
    /// So many parts that follow one another, and what makes each. Made one at a time, they stay in the cache.
    Parts(usize, &'a dyn Fn(usize, &mut Values)),
    Repeated(Repeated),
}

pub struct ParquetWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    /// The rows that have not been written, and how much text they hold.
    columns: Vec<Values>,
    text_bytes: usize,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// Every column may be null, and every integer is signed, so that all files of one kind of row have one schema.
    pub fn new<R: Row>(out: W) -> io::Result<Self> {
        let level = GzipLevel::try_new(GZIP_LEVEL).map_err(system_error)?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::GZIP(level))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_write_batch_size(1 << 13)
            .set_data_page_row_count_limit(1 << 18);
        let mut fields = Vec::new();
        for &(name, kind) in R::COLUMNS {
            let (physical, converted) = match kind {
                CellType::Text => (Physical::BYTE_ARRAY, ConvertedType::UTF8),
                CellType::Integer => (Physical::INT64, ConvertedType::NONE),
                CellType::Float => (Physical::DOUBLE, ConvertedType::NONE),
                CellType::Flag => (Physical::BOOLEAN, ConvertedType::NONE),
            };
            if kind == CellType::Integer {
                properties = properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
            }
            let field = Type::primitive_type_builder(name, physical).with_converted_type(converted);
            fields.push(Arc::new(field.with_repetition(Repetition::OPTIONAL).build().map_err(system_error)?));
        }
        let schema = Type::group_type_builder("smitap").with_fields(fields).build().map_err(system_error)?;
        let file =
            SerializedFileWriter::new(out, schema.into(), properties.build().into()).map_err(system_error)?;
        Ok(Self { file, columns: R::COLUMNS.iter().map(|_| Values::default()).collect(), text_bytes: 0 })
    }

    pub fn row(&mut self, row: &impl Row) -> io::Result<()> {
        for (column, cell) in self.columns.iter_mut().zip(row.cells()) {
            self.text_bytes += if let Cell::Text(text) = cell { text.len() } else { 0 };
            column.push(cell);
        }
        let is_full = self.columns[0].levels.len() >= GROUP_ROWS || self.text_bytes >= GROUP_TEXT_BYTES;
        if is_full { self.write_rows() } else { Ok(()) }
    }

    fn write_rows(&mut self) -> io::Result<()> {
        let columns: Vec<_> = self.columns.iter_mut().map(std::mem::take).collect();
        self.text_bytes = 0;
        if columns[0].levels.is_empty() {
            return Ok(());
        }
        self.group(|place| Chunk::Values(&columns[place]))
    }

    /// Writes a row group of its own, whose column at each place `chunk` gives.
    pub fn group<'a>(&mut self, mut chunk: impl FnMut(usize) -> Chunk<'a>) -> io::Result<()> {
        let columns = self.file.schema_descr().columns().to_vec();
        let write = || {
            let mut group = self.file.next_row_group()?;
            for (place, column) in columns.into_iter().enumerate() {
                match chunk(place) {
                    Chunk::Repeated(repeated) => {
                        let (bytes, description) = repeated.encode(column)?;
                        group.append_column(&bytes, description)?;
                    }
                    Chunk::Values(values) => {
                        let Some(mut writer) = group.next_column()? else { break };
                        values.write(writer.untyped())?;
                        writer.close()?;
                    }
                    Chunk::Parts(count, make) => {
                        let Some(mut writer) = group.next_column()? else { break };
                        let mut values = Values::default();
                        for part in 0..count {
                            make(part, &mut values);
                            values.write(writer.untyped())?;
                        }
                        writer.close()?;
                    }
                }
            }
            group.close().map(drop)
        };
        write().map_err(system_error)
    }

    /// Writes the file's footer, without which no reader opens it.
    pub fn finish(mut self) -> io::Result<W> {
        self.write_rows()?;
        self.file.into_inner().map_err(system_error)
    }
}

/// The crate's own conversion would hide a broken pipe.
fn system_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |error| *error),
        other => io::Error::other(other),
    }
}
