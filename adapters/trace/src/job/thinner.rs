//! Writes a recording's frames, and fewer of them once its trace would outgrow what a viewer can open.
//!
//! The thinner keeps an account of every frame, and stores what its figures have gained with each frame that it keeps.

use smitap_regions::ordered::Ordered;

use smitap_core::energy::Energy;
use smitap_node::order::Order;
use smitap_regions::account::Account;
use smitap_regions::frame::{Digest, Ending, Frame, Header, RegionDigest};

use super::stretch::Stretch;
use crate::format::Writer;

const DAY_NS: f64 = 86_400e9;
/// A digest is as large as ten plain frames, so it should stand for that many.
const SHORTEST_STRETCH_NS: u64 = 100_000_000;
/// The part of the values that may go to the slices of regions.
const SHARE_OF_MARKS: f64 = 0.4;

/// How large a trace may be at its start and after a day. It may grow with the square root of its time.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Counter values and events, each of which takes a viewer's memory.
    pub values: [f64; 2],
    /// The file's size.
    pub bytes: [f64; 2],
}

impl Default for Budget {
    fn default() -> Self {
        Self { values: [2e6, 9e6], bytes: [20e6, 90e6] }
    }
}

fn allowed([at_start, after_a_day]: [f64; 2], elapsed_ns: u64) -> f64 {
    at_start + (after_a_day - at_start) * (elapsed_ns as f64 / DAY_NS).sqrt()
}

/// A [`Writer`] that keeps to a [`Budget`], if the header says that the trace [thins](Header::thins).
pub struct Thinner {
    writer: Writer,
    budget: Option<Budget>,
    start_ns: u64,
    account: Account,
    /// What the stored frames have told so far: each region's time and energy, and each package's time of faults.
    told: Ordered<usize, (u64, Energy)>,
    told_faulty_ns: Vec<u64>,
    /// `None` until the budget has run out for the first time.
    stretch: Option<Stretch>,
    /// The time of the last frame that was written.
    written_ns: u64,
    left_out: u64,
}

impl Thinner {
    /// Begins a trace. `part` is the number of traces that its file holds already.
    pub fn new(header: &Header, part: u32, budget: Budget) -> Self {
        let mut account = Account::default();
        account.join(header);
        Self {
            writer: Writer::new(header, part, 0),
            budget: header.thins.then_some(budget),
            start_ns: header.start_ns,
            account,
            told: Ordered::default(),
            told_faulty_ns: Vec::new(),
            stretch: None,
            written_ns: header.start_ns,
            left_out: 0,
        }
    }

    /// How many samples the stored frames have passed over, once it has begun to thin.
    pub fn left_out(&self) -> Option<u64> {
        self.stretch.as_ref().map(|_| self.left_out)
    }

    /// The writer, for its [`flush`](Writer::flush) and its [`bytes`](Writer::bytes).
    pub fn writer(&mut self) -> &mut Writer {
        &mut self.writer
    }

    /// Works with another account in place of its own, so that a recorder needs only one for its totals and its trace.
    /// That account must have joined this recording alone, and must get all frames and the end in this way.
    pub(crate) fn with_account<T>(&mut self, account: &mut Account, work: impl FnOnce(&mut Self) -> T) -> T {
        std::mem::swap(&mut self.account, account);
        let result = work(self);
        std::mem::swap(&mut self.account, account);
        result
    }

    /// Takes the recording's next frame.
    pub fn frame(&mut self, frame: &Frame) {
        if self.stretch.is_none() && self.written_ns > self.start_ns && !self.has_room(frame.time_ns) {
            self.stretch = Some(Stretch::default());
            self.note_told();
        }
        self.account.push(0, frame);
        let Some(stretch) = &mut self.stretch else {
            self.writer.frame(frame);
            return self.written_ns = frame.time_ns;
        };
        stretch.push(frame);
        let is_due = !frame.trailing && frame.time_ns >= self.written_ns.saturating_add(SHORTEST_STRETCH_NS);
        if is_due && self.has_room(frame.time_ns) {
            self.store();
        }
    }

    /// The blocks that would bring the trace up to date now. They fit after all that has been flushed, and must be
    /// taken off the file before anything else is added.
    pub fn tail(&self) -> Vec<u8> {
        let Some(stretch) = self.stretch.as_ref().filter(|s| s.samples > 0 && s.time_ns >= self.written_ns)
        else {
            return Vec::new();
        };
        let mut writer = self.writer.clone();
        writer.bytes().clear();
        stretch.write(&mut writer, self.gains());
        writer.flush();
        std::mem::take(writer.bytes())
    }

    /// Stores what is left, and marks the trace as whole with its totals.
    pub fn end(&mut self, ending: Ending) {
        self.account.note_strangers(ending.strangers);
        self.account.leave(0);
        self.store();
        let mut totals = self.account.totals();
        // A reader takes the host from the header.
        totals.name_host("");
        for recording in &mut totals.recordings {
            recording.is_thinned |= self.stretch.is_some();
            recording.stored_samples = recording.stored_samples.saturating_sub(self.left_out);
        }
        self.writer.end_with(ending, &totals);
    }

    fn has_room(&self, time_ns: u64) -> bool {
        let ((values, bytes), elapsed_ns) = (self.writer.size(), time_ns.saturating_sub(self.start_ns));
        self.budget.is_none_or(|budget| {
            values as f64 <= allowed(budget.values, elapsed_ns)
                && bytes as f64 <= allowed(budget.bytes, elapsed_ns)
        })
    }

    /// What the packages' times of faults and the regions have gained since the last stored frame, and the paths that
    /// have changed.
    fn gains(&self) -> Digest {
        let faulty_ns = self.account.faulty_ns().into_iter().zip(&self.told_faulty_ns);
        let mut regions = Vec::new();
        self.account.changes(|region, (ns, mut energy), tracks| {
            let (told_ns, told) = self.told.get(region).copied().unwrap_or_default();
            energy.add(told.scaled(-1.0));
            let mut of_name = Some((ns.wrapping_sub(told_ns), energy));
            regions.extend(tracks.into_iter().map(|(track, sums)| RegionDigest {
                track,
                sums,
                of_name: of_name.take(),
            }));
        });
        regions.order_by(|digest| digest.track);
        let faulty_ns = faulty_ns.map(|(ns, told_ns)| ns.saturating_sub(*told_ns)).collect();
        Digest { faulty_ns, regions, paths: self.account.path_changes(), ..Digest::default() }
    }

    fn note_told(&mut self) {
        self.account.changes(|region, sums, _| self.told.insert(region, sums));
        self.account.clear_changes();
        self.told_faulty_ns = self.account.faulty_ns();
    }

    fn store(&mut self) {
        let Some((stretch, budget)) = self.stretch.take_if(|stretch| stretch.samples > 0).zip(self.budget)
        else {
            return;
        };
        let gains = self.gains();
        let paths = gains.paths.len();
        stretch.write(&mut self.writer, gains);
        self.account.clear_path_changes();
        self.writer.flush();
        self.note_told();
        let [before, now] = [self.written_ns, stretch.time_ns]
            .map(|ns| allowed(budget.values, ns.saturating_sub(self.start_ns)));
        (self.written_ns, self.left_out) = (stretch.time_ns, self.left_out + stretch.samples - 1);
        self.stretch = Some(stretch.next(((now - before) * SHARE_OF_MARKS) as usize, paths));
    }
}
