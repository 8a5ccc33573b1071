//! Reads some counter files, and adds up their totals.

use std::sync::Arc;

use smitap_core::{EnergyMode, Extractor, Gap, Key, Locator, Metric, Raw, Response, Scale};

use super::files::{CounterFile, CounterFormat, HSMP_TABLE_BYTES, HostFiles, TOTALS};
use super::wraps::{Unwrapped, WrapWatcher};
use crate::os::errno::{gap_of, gap_of_read};
use crate::os::files::{Files, Handle};

const WORD: usize = size_of::<i64>();

/// Files of one format.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct HostQuery(pub(super) Vec<CounterFile>);

fn word(response: &[u8], index: u32) -> Raw {
    let bytes = response.get(index as usize * WORD..).and_then(<[u8]>::first_chunk);
    bytes.map(|bytes| i64::from_ne_bytes(*bytes)).ok_or(Gap::Malformed)
}

impl HostFiles {
    /// The ways to read an event, best first.
    pub fn bind(&self, key: Key) -> impl Iterator<Item = (HostQuery, Extractor)> {
        self.sums(key).into_iter().map(move |sum| {
            let locator = Locator::Number(word, sum.index as u32);
            let extractor = match sum.files[0].format {
                CounterFormat::Watts if key.metric() == Metric::NodeEnergy => {
                    Extractor::new(key, locator, Scale::One).into_energy(EnergyMode::Integral)
                }
                CounterFormat::Watts | CounterFormat::Count => Extractor::new(key, locator, Scale::One),
                CounterFormat::Powercap { .. } | CounterFormat::Cray | CounterFormat::Hsmp => {
                    Extractor::of_host_total(key, locator)
                }
            };
            (HostQuery(sum.files), extractor)
        })
    }
}

struct Input {
    file: CounterFile,
    /// None until it is first read, and after a read has failed.
    handle: Option<Handle>,
    unwrapped: Option<Arc<Unwrapped>>,
}

pub struct OpenQuery {
    files: Files,
    inputs: Vec<Input>,
    watcher: Option<WrapWatcher>,
    /// HSMP refuses a read of any other length than its table's.
    buffer: Box<[u8]>,
    /// The totals, and a last byte that is 1 if a wrap may have been missed.
    response: [u8; TOTALS * WORD + 1],
}

impl HostQuery {
    pub fn open(&self, files: &Files) -> OpenQuery {
        let input = |file: &CounterFile| {
            let unwrapped = match file.format {
                CounterFormat::Powercap { wraps_at_uj } => Some(Unwrapped::new(wraps_at_uj).into()),
                _ => None,
            };
            Input { file: file.clone(), handle: files.open(&file.path).ok(), unwrapped }
        };
        OpenQuery {
            files: files.clone(),
            inputs: self.0.iter().map(input).collect(),
            watcher: None,
            buffer: vec![0; HSMP_TABLE_BYTES].into(),
            response: [0; TOTALS * WORD + 1],
        }
    }

    /// The lowest value at which one of its counters wraps.
    pub(super) fn wraps_at_uj(files: impl Iterator<Item = CounterFormat>) -> Option<u64> {
        files
            .filter_map(|format| {
                if let CounterFormat::Powercap { wraps_at_uj } = format { Some(wraps_at_uj) } else { None }
            })
            .min()
    }
}

impl Input {
    fn read<'a>(&mut self, files: &Files, buffer: &'a mut [u8]) -> Result<&'a [u8], Gap> {
        let mut handle =
            self.handle.take().map_or_else(|| files.open(&self.file.path), Ok).map_err(|errno| {
                Some(gap_of(errno)).filter(|gap| *gap != Gap::Unsupported).unwrap_or(Gap::Lost)
            })?;
        // A baseboard's files are a GPU's, whose errors during a reset are no lack of permission.
        let meaning = if matches!(self.file.format, CounterFormat::Watts | CounterFormat::Count) {
            gap_of_read
        } else {
            gap_of
        };
        let length = handle.read_at(buffer, 0).map_err(meaning)?;
        self.handle = Some(handle);
        Ok(&buffer[..length])
    }
}

impl OpenQuery {
    /// Has the counters that wrap watched.
    pub fn start(&mut self) {
        let readable = || self.inputs.iter().filter(|input| input.handle.is_some());
        let Some(wraps_at_uj) = HostQuery::wraps_at_uj(readable().map(|input| input.file.format)) else {
            return;
        };
        let watched: Vec<_> =
            readable().filter_map(|input| Some((input.file.clone(), input.unwrapped.clone()?))).collect();
        let files = self.files.clone();
        let look = move || {
            for (file, unwrapped) in &watched {
                let _ = unwrapped.follow(files.now_ns(), || {
                    file.format.total(&files.read(&file.path).map_err(gap_of)?, 0)
                });
            }
        };
        self.watcher = Some(WrapWatcher::start(wraps_at_uj, look));
    }

    pub fn stop(&mut self) {
        self.watcher = None;
    }

    #[inline(never)]
    pub fn fetch(&mut self) -> Result<Response<'_>, Gap> {
        let (files, buffer, mut sums) = (&self.files, &mut *self.buffer, [0i64; TOTALS]);
        let add = |sum: &mut i64, total: Raw| total.map(|total| *sum = sum.saturating_add(total));
        for input in &mut self.inputs {
            let format = input.file.format;
            if let Some(unwrapped) = input.unwrapped.clone() {
                add(
                    &mut sums[0],
                    unwrapped.follow(files.now_ns(), || format.total(input.read(files, buffer)?, 0)),
                )?;
            } else {
                let bytes = input.read(files, buffer)?;
                sums.iter_mut()
                    .enumerate()
                    .try_for_each(|(index, sum)| add(sum, format.total(bytes, index)))?;
            }
        }
        let lapses =
            self.inputs.iter().flat_map(|input| &input.unwrapped).filter(|counter| counter.take_lapse());
        self.response[TOTALS * WORD] = (lapses.count() > 0).into();
        self.response
            .chunks_exact_mut(WORD)
            .zip(sums)
            .for_each(|(word, sum)| word.copy_from_slice(&sum.to_ne_bytes()));
        Ok(Response::Bytes(&self.response))
    }
}
