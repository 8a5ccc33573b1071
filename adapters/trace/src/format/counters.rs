//! Writes each frame's readings, and the rates that are worked out from them, as counter tracks.

use std::collections::HashMap;

use smitap_core::{Reading, Status};

use super::packets::{Band, Packets};
use super::proto::{CounterDescriptor, Dict, Origin, Packet, Track};
use super::tracks::{Rate, TrackStyle};
use super::values::{GROUP_SIZE, Point, Sequence, TrackScale, TrackValue};
use smitap_regions::frame::Column;

/// The counter tracks of a trace.
#[derive(Clone)]
pub struct Counters {
    columns: Vec<ColumnGroup>,
    rates: Vec<RateGroup>,
    samples: Sequence,
    values: Vec<Point>,
}

/// Columns of one event, which are written together.
#[derive(Clone)]
struct ColumnGroup {
    sequence: Sequence,
    /// Whether it is written also when none of its readings has changed.
    always: bool,
    members: Vec<ColumnState>,
}

#[derive(Clone)]
struct ColumnState {
    index: usize,
    name: String,
    scale: TrackScale,
    /// Energy is shown from zero, so its first value becomes the origin.
    awaits_origin: bool,
    last: Reading,
}

#[derive(Clone)]
struct RateGroup {
    sequence: Sequence,
    /// Each rate with its track's number, and the value that the track shows now.
    members: Vec<(usize, Rate, Option<f64>)>,
}

/// Numbers the items, and puts them into groups of equal key with at most [`GROUP_SIZE`] members. The groups are in the
/// order of their first members.
fn groups<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<(usize, T)>> {
    let (mut groups, mut open) = (Vec::<Vec<_>>::new(), HashMap::new());
    for (index, item) in items.into_iter().enumerate() {
        let group = open.entry(key(&item)).or_insert(usize::MAX);
        if groups.get(*group).is_none_or(|group| group.len() == GROUP_SIZE) {
            *group = groups.len();
            groups.push(Vec::new());
        }
        groups[*group].push((index, item));
    }
    groups
}

impl Counters {
    /// Writes the descriptors of the columns' and the rates' tracks.
    pub fn new(packets: &mut Packets, columns: &[Column]) -> Self {
        let counter =
            |unit: &str, is_incremental| CounterDescriptor { unit_name: unit.into(), is_incremental };
        let samples = packets.sequence();
        packets.counter(&samples, Track::Samples, Band::Samples, "Samples", counter("count", true));

        let column_group = |group: Vec<(usize, &Column)>| {
            let (sequence, first) = (packets.sequence(), group[0].1);
            let member = |(index, column): (usize, &Column)| {
                let (TrackStyle { name, unit, divisor }, rises) = (TrackStyle::of(column), column.rises());
                let band = if column.detail { Band::Details } else { Band::Columns };
                packets.counter(&sequence, Track::Column(index), band, &name, counter(&unit, rises));
                let (scale, awaits_origin) = (TrackScale::new(divisor, rises), column.is_energy());
                ColumnState { index, name, scale, awaits_origin, last: Reading::PENDING }
            };
            let members = group.into_iter().map(member).collect();
            ColumnGroup { sequence, always: first.is_energy() || first.event == "power", members }
        };
        let column_groups = groups(columns, |column| &column.event).into_iter().map(column_group).collect();

        let rate_group = |group: Vec<(usize, Rate)>| {
            let sequence = packets.sequence();
            for (index, rate) in &group {
                packets.counter(
                    &sequence,
                    Track::Derived(*index),
                    Band::Derived,
                    &rate.name,
                    counter(rate.unit, false),
                );
            }
            RateGroup {
                sequence,
                members: group.into_iter().map(|(index, rate)| (index, rate, None)).collect(),
            }
        };
        let rates = groups(Rate::all(columns), |rate| rate.title).into_iter().map(rate_group).collect();
        Self { columns: column_groups, rates, samples, values: Vec::new() }
    }

    /// Writes a frame's readings.
    pub fn write(&mut self, packets: &mut Packets, time_ns: u64, readings: &[Reading]) {
        for group in &mut self.columns {
            group.write(packets, time_ns, readings, &mut self.values);
        }
        for group in &mut self.rates {
            group.write(packets, time_ns, readings, &mut self.values);
        }
    }

    /// Ends a frame with the count of samples that it stands for, which is over 1 in a thinned trace.
    pub fn close_frame(&mut self, packets: &mut Packets, time_ns: u64, samples: u64) {
        let (track, value) = (Track::Samples.uuid(packets.part), TrackValue::Integer(samples as i64));
        write(packets, &mut self.samples, time_ns, &mut [Point { track, value, shown: value }]);
        packets.blocks.close_if_full();
    }
}

fn write(packets: &mut Packets, sequence: &mut Sequence, time_ns: u64, values: &mut [Point]) {
    packets.rows += values.len() as u64;
    sequence.write(&mut packets.blocks.open, time_ns.wrapping_add(packets.shift_ns), values);
}

impl ColumnGroup {
    fn write(&mut self, packets: &mut Packets, time_ns: u64, readings: &[Reading], values: &mut Vec<Point>) {
        if !self.always && self.members.iter().all(|column| readings[column.index] == column.last) {
            return;
        }
        let whole =
            self.members.iter().all(|c| readings[c.index].value().is_none_or(|n| c.scale.is_whole(n)));
        values.clear();
        for column in &mut self.members {
            let reading = readings[column.index];
            column.note_status(packets, time_ns, reading);
            values.extend(reading.value().map(|number| column.encode(packets, number, whole)));
        }
        write(packets, &mut self.sequence, time_ns, values);
    }
}

impl ColumnState {
    fn note_status(&mut self, packets: &mut Packets, time_ns: u64, reading: Reading) {
        let (status, before) = (reading.status(), std::mem::replace(&mut self.last, reading).status());
        // A change of status gets a note. A first value that is `ok` needs none, because readers assume that.
        if status != before && (status, before) != (Status::Ok, Status::Pending) {
            let notes = Dict::default().number("column", self.index as u64).number("status", status as u64);
            packets.note(time_ns, &format!("{}: {status}", self.name), notes);
        }
    }

    fn encode(&mut self, packets: &mut Packets, number: i64, whole: bool) -> Point {
        let known = self.scale.origin;
        if std::mem::take(&mut self.awaits_origin) {
            self.scale.origin = number;
        }
        let value = self.scale.encode(number, whole);
        // A double may not hold the reading exactly. The origin is then moved by the error, so that readers get the
        // exact number.
        let error = number.wrapping_sub(self.scale.decode(value));
        self.scale.origin = self.scale.origin.wrapping_add(error);
        if self.scale.origin != known {
            let origin = Origin { column: self.index as u32, reading: self.scale.origin };
            packets.push(&Packet { origin: Some(origin), ..packets.empty() });
        }
        Point { track: Track::Column(self.index).uuid(packets.part), value, shown: self.scale.shown(value) }
    }
}

impl RateGroup {
    fn write(&mut self, packets: &mut Packets, time_ns: u64, readings: &[Reading], values: &mut Vec<Point>) {
        let (mut from_ns, mut changed) = (0, false);
        values.clear();
        for (index, rate, shown) in &mut self.members {
            let Some((since_ns, value)) = rate.push(time_ns, readings) else { continue };
            // If the driver gave a GPU the same table twice, its rate covers a longer interval than the others, and
            // needs a packet of its own.
            if since_ns != from_ns {
                write(packets, &mut self.sequence, from_ns, if changed { values } else { &mut [] });
                (from_ns, changed) = (since_ns, false);
                values.clear();
            }
            changed |= shown.replace(value) != Some(value) || rate.is_power;
            let track = Track::Derived(*index).uuid(packets.part);
            let value = TrackValue::Double(value);
            values.push(Point { track, value, shown: value });
        }
        write(packets, &mut self.sequence, from_ns, if changed { values } else { &mut [] });
    }
}
