//! Adds up the frames between two stored frames of a thinned trace.

use smitap_core::Reading;
use smitap_regions::ordered::Ordered;

use crate::format::Writer;
use smitap_regions::frame::{ColumnDigest, Digest, Frame, Mark, MarkKind, RegionTrack, fold_calls};

/// Each track may list this many marks besides its share, so that a busy region never crowds out a rare one.
const LEAST_QUOTA: usize = 4;

/// So many marks of calls may gather before they are folded.
const UNFOLDED_MARKS: usize = 1024;

/// The frames since the last stored one.
#[derive(Default)]
pub struct Stretch {
    pub samples: u64,
    /// The last sample's time.
    pub time_ns: u64,
    columns: Vec<ThinnedColumn>,
    new_regions: Vec<RegionTrack>,
    tracks: Ordered<u32, ThinnedTrack>,
    /// How many marks each track may list, and the same for each path.
    quota: usize,
    path_quota: usize,
    /// The marks of single calls, and how many were left when they were last folded.
    calls: Vec<Mark>,
    folded_length: usize,
}

/// Most columns seldom change, so a reading is only counted until another follows.
struct ThinnedColumn {
    earlier: ColumnDigest,
    reading: Reading,
    repeats: u64,
}

/// What one region track did. The calls beyond the quota are folded, but never one that crosses a stored frame.
#[derive(Default)]
struct ThinnedTrack {
    listed: Vec<Mark>,
    /// A begin that is listed only if its call is still open at the stored frame.
    open_ns: Option<u64>,
    folded: Option<(u32, u64)>,
    joined: Option<u64>,
    work: Option<f64>,
    gone_ns: Option<u64>,
}

impl Stretch {
    /// The stretch after this one, which may list about so many marks for about so many paths.
    pub fn next(&self, marks: usize, paths: usize) -> Self {
        Self { quota: marks / self.tracks.len().max(1), path_quota: marks / paths.max(1), ..Self::default() }
    }

    /// Takes a frame. Of one that is no sample it takes only the regions.
    pub fn push(&mut self, frame: &Frame) {
        for marks in frame.marks.chunk_by(|a, b| a.region == b.region) {
            let track = self.tracks.or_default(marks[0].region);
            marks.iter().for_each(|mark| track.push(mark, self.quota + LEAST_QUOTA));
        }
        self.calls.extend(frame.marks.iter().filter(|mark| matches!(mark.kind, MarkKind::Call(_))));
        if self.calls.len() > 2 * self.folded_length + UNFOLDED_MARKS {
            fold_calls(&mut self.calls, 0, (self.path_quota + LEAST_QUOTA) / 2);
            self.folded_length = self.calls.len();
        }
        self.new_regions.extend_from_slice(frame.new_regions);
        if frame.trailing {
            return;
        }
        if self.samples == 0 {
            let column = |(index, &reading)| ThinnedColumn {
                earlier: ColumnDigest::empty(index),
                reading,
                repeats: 0,
            };
            self.columns = frame.readings.iter().enumerate().map(column).collect();
        }
        for (column, &reading) in self.columns.iter_mut().zip(frame.readings) {
            if column.reading != reading {
                column.earlier.add(column.reading, column.repeats);
                (column.reading, column.repeats) = (reading, 0);
            }
            column.repeats += 1;
        }
        (self.samples, self.time_ns) = (self.samples + 1, frame.time_ns);
    }

    /// Writes all of it as one frame, whose digest has these `gains` of the account.
    pub fn write(&self, writer: &mut Writer, gains: Digest) {
        let whole = |column: &ThinnedColumn| {
            let mut digest = column.earlier;
            digest.add(column.reading, column.repeats);
            digest
        };
        let columns = self.columns.iter().filter(|column| column.repeats < self.samples).map(whole).collect();
        let readings: Vec<_> = self.columns.iter().map(|column| column.reading).collect();
        let mut marks = self.calls.clone();
        fold_calls(&mut marks, 0, (self.path_quota + LEAST_QUOTA) / 2);
        self.tracks.iter().for_each(|(region, track)| track.list(region, self.time_ns, &mut marks));
        writer.frame(&Frame {
            time_ns: self.time_ns,
            readings: &readings,
            new_regions: &self.new_regions,
            marks: &marks,
            trailing: false,
            digest: Some(&Digest { samples: self.samples, columns, ..gains }),
        });
    }
}

impl ThinnedTrack {
    fn push(&mut self, mark: &Mark, quota: usize) {
        match (mark.kind, self.open_ns) {
            (MarkKind::Begin, _) if self.listed.len() >= quota => self.open_ns = Some(mark.time_ns),
            (MarkKind::End, Some(open_ns)) => {
                self.fold(1, mark.time_ns.saturating_sub(open_ns));
                self.open_ns = None;
            }
            (MarkKind::Begin | MarkKind::End, _) => self.listed.push(*mark),
            (MarkKind::Folded { stretches, ns }, _) => self.fold(stretches, ns),
            (MarkKind::Joined(calls), _) => {
                self.joined = Some(self.joined.unwrap_or(0).saturating_add(calls))
            }
            (MarkKind::Work(amount), _) => *self.work.get_or_insert(0.0) += amount,
            (MarkKind::Call(_), _) => {}
            (MarkKind::Gone, _) => self.gone_ns = Some(mark.time_ns),
        }
    }

    fn fold(&mut self, stretches: u32, ns: u64) {
        let before = self.folded.unwrap_or_default();
        self.folded = Some((before.0.saturating_add(stretches), before.1.saturating_add(ns)));
    }

    fn list(&self, region: u32, end_ns: u64, marks: &mut Vec<Mark>) {
        marks.extend(&self.listed);
        marks.extend(self.open_ns.map(|time_ns| Mark { time_ns, region, kind: MarkKind::Begin }));
        let sums = [
            self.folded.map(|(stretches, ns)| MarkKind::Folded { stretches, ns }),
            self.joined.map(MarkKind::Joined),
            self.work.map(MarkKind::Work),
            self.gone_ns.map(|_| MarkKind::Gone),
        ];
        let time_ns = self.gone_ns.unwrap_or(end_ns);
        marks.extend(sums.into_iter().flatten().map(|kind| Mark { time_ns, region, kind }));
    }
}
