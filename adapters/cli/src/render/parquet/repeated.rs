//! A column that repeats a few values, written in a time that depends on its runs and not on its rows.
//!
//! The crate `parquet` looks each row's value up in its dictionary, which for a sample's ten describing columns would
//! take ten times as long as reading the trace. So this file fills a dictionary page and pages of runs itself, and
//! leaves their headers and the file's structure to the crate.

use std::io::Write;

use bytes::Bytes;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::{Cell, GZIP_LEVEL};

/// A page has as many rounds as fit in this. All full pages are alike, so only one of them is compressed.
const PAGE_BYTES: usize = 1 << 20;

/// Runs of equal cells, all of which may come several times over.
#[derive(Default)]
pub struct Repeated {
    /// Each value in Parquet's plain encoding.
    dictionary: IndexSet<Vec<u8>>,
    /// Each run's place in the dictionary, unless it is null, and its length.
    runs: Vec<(Option<usize>, usize)>,
    rounds: usize,
}

impl Repeated {
    /// Each cell comes with the length of its run. Parquet has no dictionary of flags, so they are not for this.
    pub fn new<'a>(runs: impl Iterator<Item = (Cell<'a>, usize)>, rounds: usize) -> Self {
        let mut column = Self { rounds, ..Self::default() };
        for (cell, length) in runs {
            let plain = match cell {
                Cell::Null | Cell::Flag(_) => None,
                Cell::Text(text) => Some([&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()),
                Cell::Integer(number) => Some(number.to_le_bytes().into()),
                Cell::Float(number) => Some(number.to_le_bytes().into()),
            };
            column.runs.push((plain.map(|plain| column.dictionary.insert_full(plain).0), length));
        }
        column
    }

    /// One round: which of its rows have a value, and the places of those values, each of which takes so many bits.
    fn round(&self, bits: u32) -> [Vec<u8>; 2] {
        let (mut levels, mut places) = (Vec::new(), Vec::new());
        for runs in self.runs.chunk_by(|a, b| a.0.is_some() == b.0.is_some()) {
            push_run(&mut levels, runs.iter().map(|run| run.1).sum(), &[runs[0].0.is_some().into()]);
        }
        for (place, length) in self.runs.iter().filter_map(|&(place, length)| Some((place?, length))) {
            push_run(&mut places, length, &place.to_le_bytes()[..bits.div_ceil(8) as usize]);
        }
        [levels, places]
    }

    /// Its data pages, each with its size before compression. A round has so many rows.
    fn data_pages(&self, rows: usize) -> Result<Vec<(Page, usize)>> {
        let bits = (usize::BITS - self.dictionary.len().leading_zeros()).max(1);
        let [levels, places] = self.round(bits);
        let page = |rounds: usize| -> Result<_> {
            let mut data = Vec::from(((levels.len() * rounds) as u32).to_le_bytes());
            (0..rounds).for_each(|_| data.extend_from_slice(&levels));
            data.push(bits as u8);
            (0..rounds).for_each(|_| data.extend_from_slice(&places));
            let page = Page::DataPage {
                buf: gzipped(&data)?,
                num_values: (rows * rounds) as u32,
                encoding: Encoding::RLE_DICTIONARY,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            };
            Ok((page, data.len()))
        };
        let in_a_page = (PAGE_BYTES / (levels.len() + places.len()).max(1)).min(self.rounds).max(1);
        let (mut pages, rest) = (vec![page(in_a_page)?; self.rounds / in_a_page], self.rounds % in_a_page);
        pages.extend((rest > 0).then(|| page(rest)).transpose()?);
        Ok(pages)
    }

    /// The bytes of its column chunk, and their description.
    pub(super) fn encode(self, column: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let in_a_round = self.runs.iter().map(|run| run.1).sum::<usize>();
        let (rows, values) =
            (self.rounds * in_a_round, Vec::from_iter(self.dictionary.iter().flatten().copied()));
        let dictionary_page = Page::DictionaryPage {
            buf: gzipped(&values)?,
            num_values: self.dictionary.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        let mut out = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut out);
        let first = pages.write_page(CompressedPage::new(dictionary_page, values.len()))?;
        let mut uncompressed_size = first.uncompressed_size;
        for (page, size) in self.data_pages(in_a_round)? {
            uncompressed_size += pages.write_page(CompressedPage::new(page, size))?.uncompressed_size;
        }
        let bytes = Bytes::from(out.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::GZIP(Default::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(rows as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(first.bytes_written as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed_size as i64)
            .build()?;
        let description = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes, description))
    }
}

/// A run in Parquet's hybrid encoding is twice its length, at seven bits to a byte, and then its value.
fn push_run(out: &mut Vec<u8>, length: usize, value: &[u8]) {
    let mut rest = length << 1;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
    out.extend_from_slice(value);
}

fn gzipped(bytes: &[u8]) -> Result<Bytes> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(GZIP_LEVEL));
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?.into())
}
