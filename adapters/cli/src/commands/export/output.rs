//! The file that the rows go to.

use std::io::{self, Write};

use smitap_trace::output::content::Content;
use smitap_trace::output::file::PendingFile;

use crate::render::parquet::{ParquetWriter, Row};
use crate::render::rows::RowWriter;

/// The output, which stays as it was until there is something to write.
pub struct Output {
    waiting: Option<PendingFile>,
    writer: Option<RowWriter<Claimed>>,
    content: Content,
}

/// A claimed file. A flush leaves it unfinished, so that an export which fails later leaves no file that looks whole.
pub struct Claimed(PendingFile);

impl Write for Claimed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output {
    pub fn new(file: PendingFile, content: Content) -> Self {
        Self { waiting: Some(file), writer: None, content }
    }

    pub fn is_parquet(&self) -> bool {
        self.content == Content::Parquet
    }

    /// The writer for rows of this type. An output takes only one type.
    pub fn writer<R: Row>(&mut self) -> io::Result<&mut RowWriter<Claimed>> {
        if let Some(mut file) = self.waiting.take() {
            file.claim(false)?;
            self.writer = Some(match self.content {
                Content::JsonLines => RowWriter::json_lines(Claimed(file)),
                Content::Parquet => RowWriter::Parquet(ParquetWriter::new::<R>(Claimed(file))?.into()),
                _ => RowWriter::csv::<R>(Claimed(file))?,
            });
        }
        self.writer.as_mut().ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    /// Writes something other than rows, and keeps the file for good.
    pub fn write_whole(
        &mut self,
        write: impl FnOnce(&mut io::BufWriter<&mut PendingFile>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut file = self.waiting.take().ok_or(io::ErrorKind::NotConnected)?;
        file.claim(false)?;
        let mut out = io::BufWriter::new(&mut file);
        write(&mut out).and_then(|()| out.flush())?;
        drop(out);
        file.finish()
    }

    /// Keeps the file for good, with the names of the columns even if it has no row.
    pub fn finish<R: Row>(mut self) -> io::Result<()> {
        self.writer::<R>()?;
        self.writer.map_or(Ok(()), |writer| writer.finish()?.0.finish())
    }
}
