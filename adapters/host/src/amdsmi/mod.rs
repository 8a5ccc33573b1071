//! The amdsmi backend. It loads no library yet.

use std::path::{Path, PathBuf};

use smitap_core::{Answer, Gap, Key, Tap};

use crate::Device;

/// The AMD SMI library that was loaded.
#[derive(Clone, Debug)]
pub struct LibraryInfo {
    /// Its file.
    pub path: PathBuf,
    /// Its major, minor and release number.
    pub version: [u32; 3],
    /// The ROCm release whose layouts are used; none for a version that smitap does not know.
    pub release: Option<&'static str>,
}

pub(crate) struct Amdsmi(LibraryInfo);
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Call;
#[derive(Default)]
pub(crate) struct Scratch;

pub(crate) fn serves(_: Key) -> bool {
    false
}

impl Amdsmi {
    pub(crate) fn open(_: Option<&Path>, _: &[Device]) -> Result<Self, String> {
        Err("this build cannot load AMD SMI".into())
    }
    pub(crate) fn info(&self) -> LibraryInfo {
        self.0.clone()
    }
    pub(crate) fn bindings(&self, _: Key, _: Option<&Device>) -> Vec<(Call, Tap)> {
        Vec::new()
    }
    pub(crate) fn write(&self, _: Key, _: &Device, _: i64) -> Result<(), Gap> {
        Err(Gap::Unsupported)
    }
}

impl Call {
    pub(crate) fn fetch<'a>(&'a mut self, _: &'a mut Scratch) -> Result<Answer<'a>, Gap> {
        Err(Gap::Unsupported)
    }
    pub(crate) fn trial<'a>(&'a mut self, _: &'a mut Scratch) -> Result<Answer<'a>, Gap> {
        Err(Gap::Unsupported)
    }
    pub(crate) fn start(&mut self) -> Result<(), Gap> {
        Ok(())
    }
    pub(crate) fn stop(&mut self) {}
}
