//! Opens a profiler's file, whichever kind it is.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;

use super::profiles::Profiles;
use super::{pytorch, rocprof};

/// A parser holds one event or row in memory, and a small gzip file could make that any size.
const MAX_RECORD_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 1 << 16;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Adds the file at `path`, whose content is `input`.
pub fn read_profile(profiles: &mut Profiles, path: &Path, input: impl Read) -> Result<()> {
    let name = || path.display().to_string();
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    let is_gzip = input.fill_buf().with_context(name)?.starts_with(&[0x1f, 0x8b]);
    let input: Box<dyn Read + '_> =
        if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    let record_bytes = Cell::new(0);
    let mut input = Limited { input, record_bytes: &record_bytes };
    let mut start = Vec::new();
    input.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut start).with_context(name)?;
    let start = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start);
    let (input, next_record) = (start.chain(input), || record_bytes.set(0));
    profiles.begin(path);
    if start.starts_with(b"SQLite format") {
        let name = name();
        bail!(
            "{name}: this is a database, which rocprofv3 writes by default; run rocpd convert -i {name} \
            --output-format csv, and give the kernel_trace.csv that it makes"
        );
    } else if matches!(start.trim_ascii_start(), [b'{' | b'[', ..]) {
        let input = BufReader::with_capacity(BUFFER_BYTES, input);
        pytorch::read(profiles, input, &next_record).with_context(name)?;
    } else if start.contains(&0) {
        bail!("{}: this is neither a PyTorch profiler trace nor rocprofv3's kernel table, in UTF-8", name());
    } else {
        rocprof::read(profiles, path, input, &next_record)?;
    }
    ensure!(
        !profiles.current().gpus.is_empty(),
        "{}: it has no kernels; profile with ProfilerActivity.CUDA, or rocprofv3 --kernel-trace",
        name()
    );
    profiles.end().with_context(name)
}

struct Limited<'a, R> {
    input: R,
    /// What has been read since the parser finished a record.
    record_bytes: &'a Cell<usize>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.record_bytes.get() > MAX_RECORD_BYTES {
            return Err(io::Error::other(format!(
                "one record is longer than {} MiB",
                MAX_RECORD_BYTES >> 20
            )));
        }
        let length = self.input.read(buffer)?;
        self.record_bytes.set(self.record_bytes.get() + length);
        Ok(length)
    }
}
