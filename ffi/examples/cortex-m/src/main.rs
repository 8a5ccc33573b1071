//! A timer interrupt decodes the tables of 8 GPUs and publishes 64 events. The main loop reads the ring.
#![no_std]
#![no_main]

mod board;
mod proof;

use core::hint::black_box;
use core::sync::atomic::{AtomicPtr, Ordering};

use cortex_m::peripheral::syst::SystClkSource;
use cortex_m_rt::{entry, exception};
use cortex_m_semihosting::debug;
#[cfg(feature = "defmt")]
use defmt_semihosting as _;
use smitap_core::decode::Place;
use smitap_core::ring::{Reader, Shape, Word, Writer};
use smitap_core::{Fixed, Key, Pace, Plan, Reading, Sampler, TableTraits, table_extractors};

use board::{Board, WATTS};

const GPUS: u8 = 8;
const NAMES: [&str; 8] = [
    "power",
    "energy",
    "gfx_activity",
    "umc_activity",
    "temp_current_sensor=0",
    "temp_current_sensor=1",
    "temp_current_sensor=2",
    "clk_sys_current",
];
const EVENTS: usize = GPUS as usize * NAMES.len();
const SHAPE: Shape = Shape::new(EVENTS, 2);

/// The timer ticks each millisecond of a 25 MHz clock, and every 125th tick takes a sample.
const TICK_CYCLES: u32 = 25_000;
const TICK_NS: u64 = 1_000_000;
const PERIOD_NS: u64 = 125 * TICK_NS;

static RING: [Word; SHAPE.words()] = [const { Word::new() }; SHAPE.words()];

/// It lives on the main loop's stack, where it was built: moving it would need its room twice.
static TELEMETRY: AtomicPtr<Telemetry> = AtomicPtr::new(core::ptr::null_mut());

/// Each GPU takes one query and one energy event.
type Room = Fixed<EVENTS, { GPUS as usize }>;
type Telemetry = Sampler<u8, Room, &'static [Word]>;

#[exception]
fn SysTick() {
    static mut BOARD: Board = Board::NEW;
    static mut FRAME: [Reading; EVENTS] = [Reading::PENDING; EVENTS];
    BOARD.now_ns += TICK_NS;
    // SAFETY: `run` does not use the sampler while the pointer is set, and this handler never nests.
    if let Some(sampler) = unsafe { TELEMETRY.load(Ordering::Acquire).as_mut() } {
        sampler.poll(BOARD.now_ns, BOARD, FRAME);
    }
}

fn add_events(plan: &mut Plan<u8, Room>) -> Option<()> {
    let traits = TableTraits { place: Place::default(), xcds: 1, counts_energy: true };
    for gpu in 0..GPUS {
        for name in NAMES {
            plan.add(gpu, table_extractors(Key::parse(black_box(name)).ok()?, traits).next()?).ok()?;
        }
    }
    Some(())
}

/// Whether the first frames hold what the board made up.
#[inline(never)]
fn watch() -> Option<bool> {
    let (ring, mut values, mut seen) = (Reader::new(&RING[..], SHAPE)?, [0; EVENTS], 0);
    while seen < 4 {
        cortex_m::asm::wfi();
        let Some(stamp) = ring.read_flat(None, &mut values, None).ok().filter(|stamp| stamp.number > seen)
        else {
            continue;
        };
        seen = stamp.number;
        let [.., microwatts, microjoules, _, _, _, junction, _, _] = values;
        #[cfg(feature = "defmt")]
        defmt::info!("frame {}: GPU 7 at {} uW, {} uJ, {} degC", seen, microwatts, microjoules, junction);
        let watts = i64::from(WATTS) + 70;
        let expected = [watts * 1_000_000, watts * (stamp.time_ns / 1000) as i64, 70];
        if !stamp.complete || [microwatts, microjoules, junction] != expected {
            return Some(false);
        }
    }
    Some(true)
}

fn run() -> Option<bool> {
    let mut sampler =
        Telemetry::new(Plan::default(), Writer::new(&RING[..], SHAPE)?, Pace::new(PERIOD_NS, PERIOD_NS));
    add_events(sampler.plan_mut())?;
    let mut timer = cortex_m::Peripherals::take()?.SYST;
    TELEMETRY.store(&raw mut sampler, Ordering::Release);
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(TICK_CYCLES - 1);
    timer.enable_interrupt();
    timer.enable_counter();
    let right = watch();
    TELEMETRY.swap(core::ptr::null_mut(), Ordering::AcqRel);
    right
}

fn exit(success: bool) -> ! {
    loop {
        debug::exit(if success { debug::EXIT_SUCCESS } else { debug::EXIT_FAILURE });
    }
}

#[entry]
fn main() -> ! {
    proof::link_the_rest();
    let (right, spare) = (run() == Some(true), proof::untouched_ram());
    #[cfg(feature = "defmt")]
    defmt::info!("{} bytes of RAM were never used", spare);
    exit(right && spare >= 256)
}
