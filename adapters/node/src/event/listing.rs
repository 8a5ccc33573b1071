//! What exists on a node, found by trying the sources.

use smitap_core::{EventTable, Key, Metric, Reading, Scope};

use super::derived::{Linked, Linker, Prober};
use super::names::Names;
use super::{Event, Listing};
use crate::error::Result;
use crate::storage::Heap;

/// More names than any node has.
const MAX_LISTED: usize = 1 << 17;

/// An event with a reading of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// What was read.
    pub event: Event,
    /// Its value and status.
    pub reading: Reading,
    /// The backend that gave it: `sysfs`, `amdsmi` or `sim`.
    pub source: &'static str,
}

/// A [`Sample`] for another of smitap's crates. It is a function, so that it is no part of the users' interface.
pub fn sample(event: Event, reading: Reading, source: &'static str) -> Sample {
    Sample { event, reading, source }
}

/// Whether a listing would show this event on its device.
pub fn has(names: &Names, event: &Event) -> bool {
    names.check(event).is_ok() && Prober::new(&names.node).exists(event)
}

/// The names that `wanted` accepts and that exist, in catalog order and then the derived events.
pub fn list_where(names: &Names, wanted: impl FnMut(&Event) -> bool) -> Result<Vec<Listing>> {
    list_among(names, |_| true, wanted)
}

/// As [`list_where`], but without the entries of lists, such as bad pages and cores. Those are nine in ten of the
/// catalog's names, and merely to spell them out for `wanted` takes milliseconds.
pub fn list_outside_lists(names: &Names, wanted: impl FnMut(&Event) -> bool) -> Result<Vec<Listing>> {
    list_among(names, |key| !key.row().axes.iter().any(|axis| axis.dense), wanted)
}

fn list_among(
    names: &Names,
    is_offered: impl Fn(Key) -> bool,
    mut wanted: impl FnMut(&Event) -> bool,
) -> Result<Vec<Listing>> {
    let mut prober = Prober::new(&names.node);
    let wanted_key = |key| is_offered(key) && wanted(&Event::new(key, None));
    let exists = |key, device| prober.router.route(key, device).exists(key);
    let table = EventTable::<Heap<MAX_LISTED>>::fill(names.devices().len(), wanted_key, exists)?;
    let rows = table.rows().iter();
    let listed =
        rows.map(|&(key, mask)| Listing { event: Event::new(key, None), devices: mask.iter().collect() });
    Ok(listed.chain(list_derived(names, &mut prober, wanted)?).collect())
}

fn list_derived(
    names: &Names,
    prober: &mut Prober<'_>,
    wanted: impl FnMut(&Event) -> bool,
) -> Result<Vec<Listing>> {
    let listing = |event: Event| {
        let count = if event.scope() == Scope::Node { 0 } else { names.devices().len() };
        let devices: Vec<_> = (0..count).filter(|device| prober.exists(&event.on(Some(*device)))).collect();
        (!devices.is_empty() || count == 0 && prober.exists(&event)).then_some(Listing { event, devices })
    };
    Ok(names.definitions()?.events().filter(wanted).filter_map(listing).collect())
}

/// One reading of everything that can be read at once and without effect.
pub fn read_all(names: &Names) -> Result<Vec<Sample>> {
    let (mut linker, mut samples) = (Linker::new(&names.node), Vec::new());
    // The driver clears the XGMI errors that it reports.
    let left_out =
        |metric: Metric| metric.sleeps() || metric.counts_from_start() || metric == Metric::XgmiErrors;
    let at_once = |key: Key| !left_out(key.metric());
    EventTable::<Heap<MAX_LISTED>>::fill(names.devices().len(), at_once, |key, device| {
        let route = linker.prober.router.route(key, device);
        let sample = || Sample {
            event: Event::new(key, device),
            reading: route.reading,
            source: names.node.origin(route.source),
        };
        route.exists(key).then(|| samples.push(sample())).is_some()
    })?;
    let derived = list_derived(names, &mut linker.prober, |event| !event.spans_readings())?;
    for event in derived.iter().flat_map(Listing::events) {
        let Linked { inputs, routes, sources, program } = linker.link(std::slice::from_ref(&event))?;
        if let Some(mut program) = program.filter(|_| inputs.iter().filter_map(Event::key).all(at_once)) {
            let probes: Vec<_> = routes.iter().map(|route| route.reading).collect();
            samples.push(Sample { event, reading: program.update(&probes, 0)[0], source: sources[0] });
        }
    }
    Ok(samples)
}
