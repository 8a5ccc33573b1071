//! Which release a library is, from the numbers that it reports.

/// The library's major version times 100, plus its minor version. Layouts are chosen by it.
pub(super) type Abi = u16;

/// The releases whose layouts are known, with the ROCm versions that shipped them.
const KNOWN: [(Abi, &str); 13] = [
    (2407, "6.3"),
    (2503, "6.4.0"),
    (2504, "6.4.1"),
    (2505, "6.4.2 to 6.4.4"),
    (2600, "7.0"),
    (2601, "7.1.0"),
    (2602, "7.1.1 to 7.2"),
    (2603, "7.12"),
    (2604, "7.13"),
    (2605, "7.14"),
    (2700, "10.0"),
    (2701, "10.1"),
    (2702, "10.2"),
];

/// The newest release whose header the layouts were computed from. Within a major version, AMD has so far only added
/// to the end of the structs that smitap reads by offset, so later minor versions are read with its layouts.
const LAST_CHECKED: Abi = 2701;

fn extends_last_checked(abi: Abi) -> bool {
    abi > LAST_CHECKED && abi / 100 == LAST_CHECKED / 100
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Release {
    pub version: [u32; 3],
    pub abi: Abi,
    /// None for a version that is not known.
    pub rocm: Option<&'static str>,
}

impl Release {
    /// From the first four words of `amdsmi_version_t`, which began with a year until ROCm 7.0.
    pub fn reporting(words: [u32; 4]) -> Self {
        let version = match words {
            [25, 25, minor, release] => [25, minor, release],
            [major, minor, release, _] => [major, minor, release],
        };
        let abi = match version {
            // ROCm 6.3.3 shipped the 24.7 library under the next year's number.
            [25, 1, _] => 2407,
            [major, minor, _] => (major.min(600) * 100 + minor.min(99)) as Abi,
        };
        let is_its = |known: Abi| known == abi || extends_last_checked(abi) && known < abi;
        Self { version, abi, rocm: KNOWN.iter().rfind(|known| is_its(known.0)).map(|known| known.1) }
    }

    /// Whether its structs may be longer than those that smitap knows.
    pub fn may_have_grown(self) -> bool {
        extends_last_checked(self.abi)
    }

    /// The entry of a history that is in force in this release.
    pub fn select<T: Copy>(self, history: &[(Abi, T)]) -> Option<T> {
        history.iter().rfind(|(since, _)| *since <= self.abi).map(|(_, entry)| *entry)
    }

    /// The size of a struct. On a version that is not known, one that has ever changed has none.
    pub fn size(self, sizes: &[(Abi, u16)]) -> Option<usize> {
        self.select(sizes).filter(|_| self.rocm.is_some() || sizes.len() == 1).map(usize::from)
    }
}
