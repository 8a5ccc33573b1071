//! A file of traces, wherever it is kept.

use std::io::{self, Read};

/// A file of traces, which can be read at several places at once.
pub trait TraceFile {
    /// What messages call it.
    fn name(&self) -> String;
    /// Its length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Its bytes from this place on.
    fn open(&self, offset: u64) -> io::Result<Box<dyn Read + '_>>;
    /// The same, for a reader that decodes every sample, which is what takes time.
    fn decode(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        self.open(offset)
    }
    /// Learns that the samples in so many of its bytes need not be decoded.
    fn pass_over(&self, _bytes: u64) {}
}

impl TraceFile for (&str, &[u8]) {
    fn name(&self) -> String {
        self.0.into()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.1.len() as u64)
    }

    fn open(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.1.get(offset as usize..).unwrap_or_default()))
    }
}

pub(super) fn read_at(file: &dyn TraceFile, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.open(offset)?.read_exact(&mut bytes).map(|()| bytes)
}
