//! Turns an account's totals into bytes and back, so that a finished trace can carry them.
//!
//! The table at the end of this file lists every field with its type, and does not compile if one is missing. [`LAYOUT`]
//! is a hash of that table. Bytes of another layout are never unpacked: their reader goes back to the trace's samples.

use std::collections::BTreeMap;

use smitap_core::Status;
use smitap_core::energy::{Energy, EnergyParts};
use smitap_core::stats::{Running, RunningParts, Sparkline, SparklineParts};
use smitap_node::source::cpu::domains::Domain;

use super::figures::{
    DomainSummary, EventSummary, PackageSummary, RankSummary, RecordingTotals, RegionSummary, Totals,
};
use super::paths::PathSummary;
use crate::frame::{Column, Ending};
use crate::limits::Limits;

/// Raise this when a field changes its meaning, or when a mended account would make other totals of the same samples.
const REVISION: u64 = 1;
/// Lists nest as deep as the call tree, which is far less than this.
const MAX_DEPTH: usize = 256;

/// A value that can be stored.
pub trait Packed: Sized {
    /// Appends it.
    fn pack(&self, out: &mut Vec<u8>);
    /// Takes it from the input, unless that holds something else.
    fn unpack(input: &mut Input) -> Option<Self>;
}

/// The bytes that are still to be unpacked.
pub struct Input<'a> {
    bytes: &'a [u8],
    depth: usize,
}

/// The value that fills these bytes.
pub fn unpacked<T: Packed>(bytes: &[u8]) -> Option<T> {
    let mut input = Input { bytes, depth: 0 };
    T::unpack(&mut input).filter(|_| input.bytes.is_empty())
}

/// Seven bits in each byte, the lowest first.
impl Packed for u64 {
    #[inline(never)]
    fn pack(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *input.bytes.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}

impl Packed for String {
    fn pack(&self, out: &mut Vec<u8>) {
        self.len().pack(out);
        out.extend_from_slice(self.as_bytes());
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        let length = usize::unpack(input)?;
        str::from_utf8(input.bytes.split_off(..length)?).ok().map(Into::into)
    }
}

impl<T: Packed> Packed for Option<T> {
    fn pack(&self, out: &mut Vec<u8>) {
        self.is_some().pack(out);
        self.iter().for_each(|value| value.pack(out));
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        if bool::unpack(input)? { T::unpack(input).map(Some) } else { Some(None) }
    }
}

impl<T: Packed> Packed for Box<T> {
    fn pack(&self, out: &mut Vec<u8>) {
        T::pack(self, out);
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        T::unpack(input).map(Box::new)
    }
}

impl<A: Packed, B: Packed> Packed for (A, B) {
    fn pack(&self, out: &mut Vec<u8>) {
        self.0.pack(out);
        self.1.pack(out);
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        Some((A::unpack(input)?, B::unpack(input)?))
    }
}

impl<T: Packed> Packed for Vec<T> {
    fn pack(&self, out: &mut Vec<u8>) {
        self.len().pack(out);
        self.iter().for_each(|item| item.pack(out));
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        let length = usize::unpack(input).filter(|_| input.depth < MAX_DEPTH)?;
        input.depth += 1;
        let items = (0..length).map(|_| T::unpack(input)).collect();
        input.depth -= 1;
        items
    }
}

impl<T: Packed, const N: usize> Packed for [T; N] {
    fn pack(&self, out: &mut Vec<u8>) {
        N.pack(out);
        self.iter().for_each(|item| item.pack(out));
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        Vec::unpack(input)?.try_into().ok()
    }
}

impl<K: Packed + Ord, V: Packed> Packed for BTreeMap<K, V> {
    fn pack(&self, out: &mut Vec<u8>) {
        self.len().pack(out);
        for (key, value) in self {
            key.pack(out);
            value.pack(out);
        }
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        Some(Vec::<(K, V)>::unpack(input)?.into_iter().collect())
    }
}

/// FNV-1a of a text without its blanks, which compilers place differently.
const fn hash(text: &str) -> u64 {
    let (bytes, mut place, mut hash) = (text.as_bytes(), 0, 0xcbf2_9ce4_8422_2325u64);
    while place < bytes.len() {
        if !bytes[place].is_ascii_whitespace() {
            hash = (hash ^ bytes[place] as u64).wrapping_mul(0x100_0000_01b3);
        }
        place += 1;
    }
    hash
}

macro_rules! layout {
    (
        converted { $($own:ty as $stored:ty: $to:expr, $from:expr;)* }
        $($name:ident { $($field:ident: $type:ty),* $(,)? })*
    ) => {
        /// Names the layout of what this build packs.
        pub const LAYOUT: u64 = REVISION ^ hash(stringify!($($own $stored)* $($name $($field $type)*)*));

        $(impl Packed for $own {
            fn pack(&self, out: &mut Vec<u8>) {
                let to: fn(&$own) -> $stored = $to;
                to(self).pack(out);
            }

            fn unpack(input: &mut Input) -> Option<Self> {
                let from: fn($stored) -> Option<$own> = $from;
                from(Packed::unpack(input)?)
            }
        })*

        $(impl Packed for $name {
            fn pack(&self, out: &mut Vec<u8>) {
                $(<$type>::pack(&self.$field, out);)*
            }

            fn unpack(input: &mut Input) -> Option<Self> {
                Some(Self { $($field: <$type>::unpack(input)?),* })
            }
        })*
    };
}

layout! {
    converted {
        bool as u64: |own| u64::from(*own), |stored| (stored < 2).then_some(stored == 1);
        u8 as u64: |own| u64::from(*own), |stored| stored.try_into().ok();
        u32 as u64: |own| u64::from(*own), |stored| stored.try_into().ok();
        usize as u64: |own| *own as u64, |stored| stored.try_into().ok();
        i64 as u64: |own| *own as u64, |stored| Some(stored as i64);
        // A round number ends in bytes of zeros, which take no room once they come first.
        f64 as u64: |own| own.to_bits().swap_bytes(), |stored| Some(f64::from_bits(stored.swap_bytes()));
        u128 as (u64, u64): |own| (*own as u64, (own >> 64) as u64), |(low, high)| Some(u128::from(high) << 64 | u128::from(low));
        Status as u8: |own| *own as u8, Status::from_number;
        Domain as usize: |own| *own as usize, |stored| Domain::ALL.get(stored).copied();
        Limits as u64: |own| own.bits(), |stored| Some(Limits::from_bits(stored));
        Energy as EnergyParts: |own| (*own).into(), |stored| Some(stored.into());
        Running as RunningParts: Running::parts, |stored| Some(stored.into());
        Sparkline as SparklineParts: |own| own.into(), |stored| stored.try_into().ok();
    }
    EnergyParts {
        estimate: Option<f64>, low: f64, high: f64, by_faults: f64,
        was_filled_in: bool, is_unbounded: bool, is_shared: bool, is_partial: bool,
    }
    RunningParts { count: u64, mean: f64, squared_deviations: f64, min: f64, max: f64 }
    SparklineParts { bins: [(f64, u64); 32], samples: u64, doublings: u32 }
    Column {
        event: String, device: Option<usize>, unit: String, scope: String, source: Option<String>,
        counter: bool, detail: bool,
    }
    Ending { missed: u64, lost_processes: u64, limits: Limits, strangers: u128, exit_status: Option<u8> }
    RecordingTotals { span_ns: Option<(u64, u64)>, samples: u64, stored_samples: u64, is_thinned: bool, energy: Energy }
    PackageSummary {
        host: String, pci: String, owner: usize, name: String, devices: Vec<usize>, shared_with: Vec<usize>,
        elapsed_s: f64, energy: Energy,
    }
    DomainSummary { host: Option<String>, domain: Domain, energy: Energy, in_packages: bool }
    EventSummary {
        host: String, column: Column, values: Running, change: Option<i64>, missing: u64, status: Status,
        sparkline: Option<Box<Sparkline>>,
    }
    RankSummary { host: String, devices: Vec<usize>, seconds: f64 }
    RegionSummary {
        name: String, calls: u64, short_calls: u64, unfinished: bool, active_ns: u64, work: Option<f64>,
        energy: Energy, domains: Vec<DomainSummary>, rank_seconds: Running, rank_joules: Running,
        by_rank: BTreeMap<u32, RankSummary>,
    }
    PathSummary {
        name: String, calls: u64, active_ns: u64, share: Energy, is_allocated: bool, children: Vec<PathSummary>,
    }
    Totals {
        recordings: Vec<RecordingTotals>, packages: Vec<PackageSummary>, domains: Vec<DomainSummary>,
        events: Vec<EventSummary>, regions: Vec<RegionSummary>, tree: Vec<PathSummary>, warnings: Vec<String>,
    }
}
