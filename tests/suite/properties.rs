//! The fuzz targets' properties, on their seeds and on seeded changes to those.

#[path = "../../fuzz/src/properties/mod.rs"]
mod targets;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// A change is a place, and a byte to put over or before the one there, or none to drop it.
fn hold(seeds: &[Vec<u8>], check: fn(&[u8]), cases: u32) {
    seeds.iter().for_each(|seed| check(seed));
    let changes = prop::collection::vec(any::<(Index, Option<u8>, bool)>(), 1..6);
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&(any::<Index>(), changes), |(seed, changes)| {
        let mut bytes = seed.get(seeds).clone();
        for (place, byte, over) in changes {
            let at = place.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + usize::from(over || byte.is_none())), byte);
        }
        check(&bytes);
        Ok(())
    });
    result.unwrap();
}

macro_rules! properties {
    ($($name:ident $cases:literal)*) => {$(
        #[test]
        fn $name() {
            hold(&targets::$name::seeds(), targets::$name::check, $cases);
        }
    )*};
}

properties!(names 300 decoders 1000 event_sets 200 formulas 2000 traces 500 dumps 30 shared_tables 500 edges 100 kernels 1000);
