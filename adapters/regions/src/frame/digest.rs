//! What a frame of a thinned trace says about all the samples and calls that it stands for.

use smitap_core::energy::Energy;
use smitap_core::stats::Running;
use smitap_core::{Reading, Status};

/// The samples since the previous stored frame, added up by the recorder.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Digest {
    /// How many they were.
    pub samples: u64,
    /// The columns that did not have the frame's own reading throughout, in order.
    pub columns: Vec<ColumnDigest>,
    /// For each package in the order of the header's GPUs, how long faults kept its counter from being known.
    pub faulty_ns: Vec<u64>,
    /// The region tracks that were active, in order.
    pub regions: Vec<RegionDigest>,
    /// The paths of the call tree that were active.
    pub paths: Vec<PathDigest>,
}

/// What one path of the call tree has added up since the recording began.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PathDigest {
    /// The path's number.
    pub path: u32,
    /// How long it was active.
    pub ns: u64,
    /// Its share of the packages' energy.
    pub share: Energy,
    /// Whether that is an allocation.
    pub is_allocated: bool,
}

/// Several readings of one column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColumnDigest {
    /// The column's number.
    pub column: usize,
    /// Those that had a value. The rest are missing.
    pub values: Running,
    /// The last of the values.
    pub last: Option<i64>,
    /// `ok`, or the latest other status.
    pub status: Status,
}

/// What one region track has added up since it began.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrackSums {
    /// How often it was begun.
    pub calls: u64,
    /// How many of the calls were below resolution.
    pub short: u64,
    /// How long it was active.
    pub ns: u64,
    /// Its amounts of work.
    pub work: Option<f64>,
    /// Everything that its process's packages used meanwhile.
    pub joules: Option<f64>,
}

/// One region track in a [`Digest`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RegionDigest {
    /// The track's number.
    pub track: u32,
    /// Its totals up to the frame.
    pub sums: TrackSums,
    /// For one track of each name: what the name's time and energy have gained since the previous frame.
    pub of_name: Option<(u64, Energy)>,
}

impl ColumnDigest {
    /// A column that has had no reading yet.
    pub fn empty(column: usize) -> Self {
        Self { column, values: Running::default(), last: None, status: Status::Ok }
    }

    /// Takes the same reading so many times.
    pub fn add(&mut self, reading: Reading, times: u64) {
        if reading.status() != Status::Ok && times > 0 {
            self.status = reading.status();
        }
        if let Some(value) = reading.value().filter(|_| times > 0) {
            self.values.push_repeated(value as f64, times);
            self.last = Some(value);
        }
    }
}

impl Digest {
    /// The readings of a column, of which the frame has the last.
    pub fn column(&self, column: usize, reading: Reading) -> ColumnDigest {
        match self.columns.binary_search_by_key(&column, |digest| digest.column) {
            Ok(place) => self.columns[place],
            Err(_) => {
                let mut digest = ColumnDigest::empty(column);
                digest.add(reading, self.samples);
                digest
            }
        }
    }
}
