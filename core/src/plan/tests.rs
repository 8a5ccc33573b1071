use proptest::prelude::*;

use super::*;
use crate::decode::{Decoder, Place, TableFile};
use crate::{Fixed, Key, Status, seeded};

const SECOND: u64 = 1_000_000_000;
const JOULE: u64 = 65536;

/// A version 1.3 table, written at the offsets of the driver's header.
pub struct Card {
    bytes: [u8; 120],
    decoder: Decoder,
    fault: Option<Gap>,
    now_ns: u64,
    pub reads: usize,
}

impl Card {
    pub fn new() -> Self {
        let mut bytes = [0xff; 120];
        bytes[..4].copy_from_slice(&[120, 0, 1, 3]);
        Self { bytes, decoder: Decoder::NEW, fault: None, now_ns: 0, reads: 0 }
    }

    pub fn set(&mut self, ns: u64, counts: u64, watts: u16) {
        self.now_ns = ns;
        self.bytes[22..24].copy_from_slice(&watts.to_le_bytes());
        self.bytes[24..32].copy_from_slice(&counts.to_le_bytes());
        self.bytes[32..40].copy_from_slice(&(SECOND + ns).to_le_bytes());
    }
}

impl Backend for Card {
    type Query = ();

    fn fetch<'a>(&'a mut self, (): &'a mut ()) -> Result<Response<'a>, Gap> {
        self.reads += 1;
        self.fault.map_or(Ok(()), Err)?;
        self.decoder.decode(TableFile::Device, &self.bytes).map(Response::Table)
    }
}

pub fn plan_of(names: &[&str], counts_energy: bool) -> Plan<(), Fixed<4>> {
    let traits = TableTraits { place: Place::default(), xcds: 1, counts_energy };
    let mut plan = Plan::default();
    for name in names {
        plan.add((), table_extractors(Key::parse(name).unwrap(), traits).next().unwrap()).unwrap();
    }
    plan
}

fn read(plan: &mut Plan<(), Fixed<4>>, card: &mut Card) -> Vec<Reading> {
    let mut readings = vec![Reading::PENDING; plan.len()];
    plan.read(card, card.now_ns, &mut readings);
    readings
}

/// One event's readings over (seconds, counts, watts).
fn replay(name: &str, counts_energy: bool, tables: &[(u64, u64, u16)]) -> Vec<Reading> {
    let (mut plan, mut card) = (plan_of(&[name], counts_energy), Card::new());
    let next = |&(seconds, counts, watts)| {
        card.set(seconds * SECOND, counts, watts);
        read(&mut plan, &mut card)[0]
    };
    tables.iter().map(next).collect()
}

#[test]
fn a_gauge_that_has_been_read_before_is_checked_and_found_anew() {
    let (mut plan, mut card) = (plan_of(&["gfx_activity"], true), Card::new());
    for (percent, reading) in [
        (7, Reading::ok(7)),
        (100, Reading::ok(100)),
        (101, Reading::missing(Gap::Malformed)),
        (0xffff, Reading::missing(Gap::Unsupported)),
        (8, Reading::ok(8)),
    ] {
        card.bytes[16..18].copy_from_slice(&u16::to_le_bytes(percent));
        assert_eq!(read(&mut plan, &mut card), [reading]);
    }
    // Version 1.0 has 80 bytes, and its activity 12 bytes further on.
    card.bytes[..4].copy_from_slice(&[80, 0, 1, 0]);
    card.bytes[28..30].copy_from_slice(&[55, 0]);
    assert_eq!(read(&mut plan, &mut card), [Reading::ok(55)]);
}

fn measured(joules: i64) -> Reading {
    Reading::ok(joules * 1_000_000)
}

fn estimated(joules: i64) -> Reading {
    Reading::estimated(joules * 1_000_000)
}

#[test]
fn a_query_runs_once_per_read_and_not_at_all_for_known_constants() {
    let (mut card, mut moving) = (Card::new(), plan_of(&["power", "power_average", "energy"], true));
    card.set(0, 2 * JOULE, 94);
    assert_eq!(read(&mut moving, &mut card), [Reading::ok(94_000_000), Reading::ok(94), measured(2)]);
    assert_eq!(card.reads, 1);

    let mut constant = plan_of(&["metrics_header_size"], true);
    constant.add_fixed(Reading::missing(Gap::Shared)).unwrap();
    for _ in 0..3 {
        assert_eq!(read(&mut constant, &mut card), [Reading::ok(120), Reading::missing(Gap::Shared)]);
    }
    assert_eq!(card.reads, 2);
}

#[test]
fn a_full_plan_refuses_another_event() {
    assert_eq!(plan_of(&["power"; 4], true).add_fixed(Reading::ok(1)), Err(Full));
}

#[test]
fn a_count_is_a_65536th_of_a_joule() {
    let readings = replay("energy_consumed", true, &[(0, 690_097_322_004, 41), (127, 690_439_604_676, 41)]);
    assert_eq!((readings[1].value().unwrap() - readings[0].value().unwrap()) / 100_000, 52_228);
}

#[test]
fn a_counter_that_freezes_under_load_is_flagged_and_bridged() {
    let tables =
        [(0, 1000 * JOULE, 100), (2, 1000 * JOULE, 100), (3, 1050 * JOULE, 100), (4, 1150 * JOULE, 100)];
    assert_eq!(
        replay("energy", true, &tables),
        [measured(1000), estimated(1200), estimated(1300), measured(1400)]
    );
    assert_eq!(
        replay("energy_consumed", true, &tables)[1..3],
        [Reading::missing(Gap::Busy), estimated(1300)]
    );
}

#[test]
fn a_counter_of_all_ones_gives_an_estimate_from_power() {
    let tables = [(0, u64::MAX, 94), (10, u64::MAX, 94), (11, 5000 * JOULE, 94), (12, 5094 * JOULE, 94)];
    assert_eq!(
        replay("energy", true, &tables),
        [estimated(0), estimated(940), estimated(1034), measured(1128)]
    );
    assert_eq!(replay("energy_consumed", true, &tables)[0], Reading::missing(Gap::Unsupported));
}

#[test]
fn a_counter_of_unknown_unit_is_not_used() {
    assert_eq!(replay("energy", false, &[(0, 59_231, 36), (10, 59_601, 34)]), [estimated(0), estimated(350)]);
}

#[test]
fn a_restart_is_flagged_once_and_the_total_goes_on() {
    let tables = [(0, 900_000 * JOULE, 100), (5, 200 * JOULE, 100), (6, 300 * JOULE, 100)];
    assert_eq!(replay("energy", true, &tables), [measured(900_000), estimated(900_500), measured(900_600)]);
}

#[test]
fn one_low_reading_is_not_taken_for_a_restart() {
    let tables = [(0, 900_000 * JOULE, 100), (1, 400_000 * JOULE, 100), (2, 900_200 * JOULE, 100)];
    assert_eq!(replay("energy", true, &tables), [measured(900_000), estimated(900_100), measured(900_200)]);
}

#[test]
fn a_32_bit_wrap_is_absorbed_and_a_restart_is_no_wrap() {
    let (mut plan, mut card) = (plan_of(&["util_counter_gfx"], true), Card::new());
    let mut next = |seconds: u64, sum: u32| {
        card.set(seconds * SECOND, 0, 0);
        card.bytes[80..84].copy_from_slice(&sum.to_le_bytes());
        read(&mut plan, &mut card)[0]
    };
    assert_eq!(next(0, u32::MAX - 9), Reading::ok((1 << 32) - 10));
    assert_eq!(next(1, 90), Reading::ok((1 << 32) + 90));
    assert_eq!(next(40_000, 3_500_000_000), Reading::ok((1 << 32) + 3_500_000_000));
    assert_eq!(next(40_001, 50), Reading::estimated((1 << 32) + 3_500_000_050));
}

#[test]
fn no_counter_rises_faster_than_time_allows() {
    let (mut plan, mut card) = (plan_of(&["util_counter_gfx"], true), Card::new());
    let readings = [(0, 1000u32), (1, 91_000), (2, 900_000_000), (3, 900_050_000)].map(|(seconds, sum)| {
        card.set(seconds * SECOND, 0, 0);
        card.bytes[80..84].copy_from_slice(&sum.to_le_bytes());
        read(&mut plan, &mut card)[0]
    });
    assert_eq!(
        readings,
        [Reading::ok(1000), Reading::ok(91_000), Reading::estimated(91_000), Reading::ok(141_000)]
    );
}

#[test]
fn a_failed_gpu_is_asked_less_and_less_often_and_found_again() {
    let (mut plan, mut card) = (plan_of(&["power"], true), Card::new());
    let mut statuses = |ticks: core::ops::Range<u64>, fault| {
        (card.fault, card.reads) = (fault, 0);
        let tick = |tick| (card.set(tick * SECOND / 100, 0, 10), read(&mut plan, &mut card)[0].status()).1;
        (ticks.map(tick).collect::<Vec<_>>(), card.reads)
    };
    let (minute, reads) = statuses(0..6000, Some(Gap::Failed));
    assert!(minute.iter().all(|status| *status == Status::Failed) && reads < 20, "{reads}");
    assert_eq!(statuses(6000..6700, None).0[640..], [Status::Ok; 60]);
}

#[test]
fn power_is_not_integrated_across_a_gap() {
    let (mut plan, mut card) = (plan_of(&["energy"], false), Card::new());
    let mut next = |seconds: u64, fault| {
        card.set(seconds * SECOND, 0, 10);
        card.fault = fault;
        read(&mut plan, &mut card)[0]
    };
    let readings =
        [next(0, None), next(1, None), next(2, Some(Gap::Asleep)), next(500, None), next(501, None)];
    assert_eq!(
        readings,
        [estimated(0), estimated(10), Reading::missing(Gap::Asleep), estimated(10), estimated(20)]
    );
}

#[test]
fn power_is_not_integrated_over_a_suspend_of_the_machine() {
    let (mut plan, mut card) = (plan_of(&["energy"], false), Card::new());
    for (seconds, suspended, joules) in [(0, false, 0), (1, false, 10), (300, true, 10), (302, false, 30)] {
        card.set(seconds * SECOND, 0, 10);
        if suspended {
            plan.interrupt();
        }
        assert_eq!(read(&mut plan, &mut card), [estimated(joules)]);
    }
}

#[test]
fn zero_moves_counters_and_leaves_gauges() {
    let (mut plan, mut card) = (plan_of(&["energy", "power_average"], true), Card::new());
    card.set(0, 70 * JOULE, 5);
    plan.zero();
    assert_eq!(read(&mut plan, &mut card), [measured(0), Reading::ok(5)]);
    card.set(SECOND, 75 * JOULE, 5);
    assert_eq!(read(&mut plan, &mut card), [measured(5), Reading::ok(5)]);
}

#[test]
fn an_impossible_value_is_malformed() {
    let (mut plan, mut card) = (plan_of(&["gfx_activity"], true), Card::new());
    card.bytes[16..18].copy_from_slice(&101u16.to_le_bytes());
    assert_eq!(read(&mut plan, &mut card)[0].status(), Status::Malformed);
}

#[test]
fn throttled_shares_come_from_two_tables() {
    let none = Err(Gap::Unsupported);
    let before = [Ok(0xffff_ffce), Ok(10), Ok(7), none, none, none];
    let shares = violation::shares(before, [Ok(50), Ok(35), Ok(7), none, none, none]);
    let read = |name, shares: &[u8]| {
        violation::extractor(Key::parse(name).unwrap()).unwrap().probe(Ok(Response::Bytes(shares)))
    };
    assert_eq!(read("ppt_pwr_violation_pct", &shares), Reading::ok(25));
    assert_eq!(read("ppt_pwr_violation_active", &shares), Reading::ok(1));
    assert_eq!(read("socket_thrm_violation_active", &shares), Reading::ok(0));
    assert_eq!(read("vr_thrm_violation_pct", &shares).status(), Status::Unsupported);
    assert_eq!(read("ppt_pwr_violation_pct", &violation::shares(before, before)).status(), Status::Pending);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn energy_never_falls(
        tables in prop::collection::vec((0..40u64, prop_oneof![0..4u64, 0..1u64 << 40, Just(u64::MAX)], any::<u16>()), 1..24),
        counts_energy in any::<bool>(),
    ) {
        let totals: Vec<_> = replay("energy", counts_energy, &tables).iter().filter_map(|r| r.value()).collect();
        prop_assert!(totals.is_sorted(), "{totals:?}");
    }
}
