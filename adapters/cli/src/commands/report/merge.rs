//! Copies traces into one file, each under its own tracks.

use std::io::{self, Read, Write};

use smitap_regions::frame::Header;
use smitap_trace::format::{Reader, Writer};

use crate::kernels::Kernels;

const FLUSH_BYTES: usize = 1 << 16;

/// A file that traces are added to.
pub struct Merged<W> {
    pub output: W,
    /// How many traces it holds.
    pub traces: u32,
    /// Whether it gets a profile's kernels, besides its ranges.
    pub shows_kernels: bool,
}

impl<W: Write> Merged<W> {
    /// Adds each trace of `input` for which `shift` gives what to add to its times. A cut trace stays cut.
    pub fn add(
        &mut self,
        input: impl Read,
        kernels: Option<&Kernels>,
        mut shift: impl FnMut(&Header) -> Option<u64>,
    ) -> io::Result<()> {
        let mut reader = Reader::new(input);
        // What cannot be read has been reported when the summary was made.
        while let Ok(Some(header)) = reader.next_trace() {
            let Some(shift_ns) = shift(&header) else {
                reader.outcome().ok();
                continue;
            };
            let mut writer = Writer::new(&header, self.traces, shift_ns);
            self.traces += 1;
            let mut addition = kernels.map_or(Ok(None), |kernels| kernels.addition(&header))?;
            while let Some(frame) = reader.next_frame() {
                match &mut addition {
                    Some(addition) => addition.ranges.show(&frame, |frame| writer.frame(frame))?,
                    None => writer.frame(&frame),
                }
                self.drain_if_full(&mut writer)?;
            }
            while let Some(addition) = addition.as_mut().filter(|_| self.shows_kernels)
                && addition.write_next(&mut writer)?
            {
                self.drain_if_full(&mut writer)?;
            }
            reader.outcome().into_iter().for_each(|ending| writer.end(ending));
            writer.flush();
            self.output.write_all(writer.bytes())?;
        }
        Ok(())
    }

    fn drain_if_full(&mut self, writer: &mut Writer) -> io::Result<()> {
        if writer.bytes().len() >= FLUSH_BYTES {
            self.output.write_all(writer.bytes().drain(..).as_slice())?;
        }
        Ok(())
    }
}
