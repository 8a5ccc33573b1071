//! What must hold for any bytes. Each module of [`properties`] has a `check`, which panics on a fault, and
//! `seeds`, which are inputs to start from.

pub mod properties;

/// Makes a module of [`properties`] a libFuzzer target, which first adds the seeds to its corpus.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        use smitap_fuzz::properties::$name::{check, seeds};

        libfuzzer_sys::fuzz_target!(
            init: {
                let corpus = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/", stringify!($name));
                std::fs::create_dir_all(corpus).expect("a folder for the corpus");
                for (number, seed) in seeds().iter().enumerate() {
                    std::fs::write(format!("{corpus}/seed-{number}"), seed).expect("room for a seed");
                }
            },
            |bytes: &[u8]| check(bytes)
        );
    };
}
