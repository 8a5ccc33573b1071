//! Sequences of event-set calls, with faults between them, against a model of the life cycle and the claims.

use std::time::Duration;

use smitap::{Access, Error, Event, EventSet, Fault, Kind, Smitap, Status};

const MODELS: [&str; 4] = ["mi300x:2", "mi250x:2", "mi100:2", "radeon:2"];
const NAMES: [&str; 8] = [
    "power_cap",
    "energy",
    "power",
    "temperature",
    "energy_consumed",
    "mem_usage_VRAM",
    "mem_total_VRAM",
    "clk_sys_current",
];
const FAULTS: [Option<Fault>; 8] = [
    None,
    None,
    Some(Fault::Resetting { old_driver: false }),
    Some(Fault::Resetting { old_driver: true }),
    Some(Fault::Removed),
    Some(Fault::Suspended),
    Some(Fault::Idle),
    Some(Fault::ReadOnly),
];

/// A set, and what the model says about it. Devices are bits.
struct Tracked {
    set: EventSet,
    running: bool,
    needed: u8,
    held: u8,
    /// The least that each counter may read next.
    floors: Vec<i64>,
}

impl Tracked {
    /// `names` has a bit for each name. `choice` has the device of the even and the odd ones, and the access.
    fn new(node: &Smitap, names: u8, choice: u8) -> Self {
        let event =
            |at: usize| node.event(&format!("{}:device={}", NAMES[at], choice >> (at & 1) & 1)).unwrap();
        let events: Vec<Event> = (0..8).filter(|at| names >> at & 1 == 1).map(event).collect();
        let (access, needed) = match choice & 4 {
            0 => (Access::Shared, 0),
            _ => (Access::Exclusive, events.iter().fold(0, |all, event| all | 1 << event.device().unwrap())),
        };
        let floors = vec![0; events.len()];
        Self { set: node.create_set(events, access).unwrap(), running: false, needed, held: 0, floors }
    }

    fn start(&mut self, taken: u8) {
        match (self.set.start(), self.running, self.needed & taken) {
            (Ok(()), false, 0) => (self.running, self.held) = (true, self.held | self.needed),
            (Err(Error::Running), true, _) | (Err(Error::Conflict(_)), false, 1..) => {}
            other => panic!("start: {other:?}"),
        }
    }

    fn read(&mut self) {
        let readings = self.set.read().to_vec();
        assert_eq!(readings.len(), self.floors.len());
        for ((event, reading), floor) in self.set.events().iter().zip(readings).zip(&mut self.floors) {
            assert!(self.running || reading.status() == Status::Pending);
            let Some(value) = reading.value() else { continue };
            assert!(
                value >= *floor && event.key().unwrap().row().unit.admits(value),
                "{event}: {floor}, then {value}"
            );
            if event.kind() == Kind::Counter {
                *floor = value;
            }
        }
    }

    fn write(&mut self, index: usize, value: i64, taken: u8) {
        let event = self.set.events().get(index).cloned();
        let device = event.as_ref().and_then(Event::device).map_or(0, |device| 1 << device);
        match self.set.write(index, value) {
            Ok(()) => {
                assert!(event.is_some_and(|event| event.is_writable()) && device & taken == 0);
                self.held |= device;
            }
            Err(Error::Conflict(_)) => assert_ne!(device & taken, 0),
            Err(_) => {}
        }
    }

    /// Whether a call that needs a running set went ahead.
    fn ran(&self, result: smitap::Result<()>) -> bool {
        assert!(matches!((&result, self.running), (Ok(()), true) | (Err(Error::NotRunning), false)));
        self.running
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let calls = [
        [0, 255, 6],
        [1, 0, 0],
        [2, 0, 0],
        [8, 3, 4],
        [9, 0, 0],
        [6, 9, 20],
        [2, 0, 0],
        [3, 0, 40],
        [7, 0, 2],
        [2, 0, 0],
        [7, 0, 0],
        [6, 200, 22],
        [2, 0, 0],
        [4, 0, 0],
        [5, 0, 0],
        [9, 0, 0],
        [11, 0, 50],
        [1, 0, 0],
    ];
    (0..4).map(|model| [&[model], calls.as_flattened()].concat()).collect()
}

pub fn check(bytes: &[u8]) {
    let Some((model, calls)) = bytes.split_first() else { return };
    let (simulation, node) = super::simulated(MODELS[usize::from(model % 4)]);
    let mut sets: [Option<Tracked>; 4] = Default::default();
    for &[call, a, b] in calls.as_chunks().0.iter().take(200) {
        let slot = usize::from(call >> 3 & 3);
        let mut this = sets[slot].take();
        let taken = sets.iter().flatten().fold(0, |taken, other| taken | other.held);
        match (call & 7, &mut this) {
            (0, _) => this = Some(Tracked::new(&node, a, b)),
            (6, _) => simulation.advance(Duration::from_nanos(u64::from(a) << (b % 36))),
            (7, _) => simulation.set_fault(usize::from(a & 1), FAULTS[usize::from(b & 7)]),
            (_, None) => {}
            (1, Some(this)) => this.start(taken),
            (2, Some(this)) => this.read(),
            (3, Some(this)) => this.write(usize::from(a & 15), (i64::from(b) - 8) * 10_000_000, taken),
            (4, Some(this)) => {
                let result = this.set.reset();
                if this.ran(result) {
                    this.floors.fill(0);
                }
            }
            (_, Some(this)) => {
                let result = this.set.stop();
                if this.ran(result) {
                    (this.running, this.held) = (false, 0);
                }
            }
        }
        sets[slot] = this;
    }
}
