//! Reading one of the driver's files.

use rustix::io::Errno;
use smitap_core::decode::{Decoder, TableFile, ras};
use smitap_core::{Gap, Response};

use super::rows::{ERROR_FILES, LINK_ERRORS};
use super::shared::{SampledRead, SharedPlace};
use crate::device::Device;
use crate::os::descriptor::Pass;
use crate::os::errno::{gap_of, gap_of_read};
use crate::os::files::{Files, Handle, PAGE};

/// The list of bad pages is the one file that is longer than a page: 28 bytes for each.
const LONG_FILE_BYTES: usize = 28 << 14;
/// How often a file that is gone is looked for again.
const RETRY_NS: u64 = 100_000_000;

/// What a file holds, and so how it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Text,
    /// Text that the driver takes a second to produce.
    SlowText,
    LongText,
    Table(TableFile),
    /// Each block's file of error counts among those that the pattern matches, with a form feed after each.
    Joined,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileRequest {
    /// A `*` stands for the start of a name, as hwmon's number changes when a device returns.
    pub path: String,
    pub form: Form,
}

impl FileRequest {
    /// The request for a file of text in a device's folder.
    pub fn of(device: &Device, name: &str) -> Self {
        let form = match name {
            "pcie_bw" => Form::SlowText,
            "ras/gpu_vram_bad_pages" => Form::LongText,
            ERROR_FILES => Form::Joined,
            _ => Form::Text,
        };
        Self { path: if name.starts_with('/') { name.into() } else { device.path(name) }, form }
    }

    /// Whether a read sleeps or changes something, so that a probe only opens the file.
    pub fn has_effect(&self) -> bool {
        self.form == Form::SlowText || self.path.ends_with(LINK_ERRORS)
    }

    /// The files that the path stands for now.
    pub fn paths(&self, files: &Files) -> Vec<String> {
        let Some((folder, pattern)) = self.path.split_once("/*") else { return vec![self.path.clone()] };
        let (ending, below) = pattern.split_at(pattern.find('/').unwrap_or(pattern.len()));
        let all = files.list(folder);
        let wanted = |name: &str| self.form != Form::Joined || ras::holds_counts(name, &all);
        let names = all.iter().filter(|name| name.ends_with(ending) && wanted(name));
        names.map(|name| format!("{folder}/{name}{below}")).collect()
    }
}

/// The buffers of one reading thread.
#[repr(C, align(64))]
pub struct FileBuffers {
    /// The room for one file. It comes first and is aligned, which makes the kernel's copy faster.
    pub page: [u8; PAGE],
    decoder: Decoder,
    /// The proof that the descriptors are still ours, which each read of a plan renews.
    pub pass: Pass,
    /// What is needed to share tables with other processes. Only a sampler's threads have it.
    pub sampled: Option<SampledRead>,
}

impl Default for FileBuffers {
    fn default() -> Self {
        Self { page: [0; PAGE], decoder: Decoder::NEW, pass: Pass::default(), sampled: None }
    }
}

/// A request with its descriptors.
pub struct OpenFile {
    pub request: FileRequest,
    /// None while the file cannot be opened.
    handle: Option<Handle>,
    /// The descriptors of the further files that its pattern matches.
    more: Vec<Handle>,
    /// Why `handle` is None, and the time in ns at which to open the file again.
    closed: (Gap, u64),
    /// The room for content that does not fit a page. It is filled only as far as it is used, since most lists are empty.
    long: Vec<u8>,
    shared: SharedPlace,
}

impl OpenFile {
    /// Fails only when the process is out of descriptors or memory; any other failure shows in reads.
    pub fn new(files: &Files, request: FileRequest) -> Result<Self, Errno> {
        let length = match request.form {
            Form::LongText => LONG_FILE_BYTES,
            Form::Joined => 2 * PAGE,
            _ => 0,
        };
        let mut file = Self {
            request,
            handle: None,
            more: Vec::new(),
            closed: (Gap::Lost, 0),
            long: Vec::with_capacity(length),
            shared: None,
        };
        match file.open(files) {
            Err(errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => return Err(errno),
            Err(errno) => file.closed.0 = gap_of(errno),
            Ok(()) => {}
        }
        Ok(file)
    }

    /// Says that the file was there a moment ago. If it is missing now, it counts as lost and is looked for again.
    pub fn expect(&mut self) {
        if self.closed.0 != Gap::Denied {
            self.closed.0 = Gap::Lost;
        }
    }

    /// Why the file is not open, if it is not.
    pub fn closed(&self) -> Option<Gap> {
        self.handle.is_none().then_some(self.closed.0)
    }

    fn open(&mut self, files: &Files) -> Result<(), Errno> {
        let paths = self.request.paths(files);
        let (first, more) = paths.split_first().ok_or(Errno::NOENT)?;
        let first = files.open(first)?;
        self.more = more.iter().map(|path| files.open(path)).collect::<Result<_, _>>()?;
        self.handle = Some(first);
        Ok(())
    }

    #[cold]
    fn reopen(&mut self, files: &Files) -> Result<(), Gap> {
        let ((gap, retry_ns), now) = (self.closed, files.now_ns());
        if gap != Gap::Lost || now < retry_ns && retry_ns - now <= RETRY_NS {
            return Err(gap);
        }
        self.closed.1 = now + RETRY_NS;
        self.open(files).map_err(|_| Gap::Lost)
    }

    #[cold]
    fn fail(&mut self, errno: Errno) -> Gap {
        let gap = gap_of_read(errno);
        if gap == Gap::Lost {
            // The descriptors stay dead even if the device comes back.
            self.handle = None;
            self.more.clear();
            self.closed = (Gap::Lost, 0);
        }
        gap
    }

    #[inline]
    fn read_page(&mut self, FileBuffers { page, pass, sampled, .. }: &mut FileBuffers) -> Result<usize, Gap> {
        let handle = self.handle.as_mut().ok_or(Gap::Lost)?;
        let length = match (sampled, self.request.form) {
            (None, _) => handle.read_in(pass, page, 0),
            (Some(read), Form::Table(_)) => read.table(handle, &mut self.shared, pass, page),
            (Some(read), _) => read.text(handle, pass, page),
        };
        length.map_err(|errno| self.fail(errno))
    }

    #[inline]
    pub fn fetch<'a>(&'a mut self, files: &Files, buffers: &'a mut FileBuffers) -> Result<Response<'a>, Gap> {
        if self.handle.is_none() {
            self.reopen(files)?;
        }
        // Two tests cost less than a jump on the form, which is mispredicted after each system call.
        let form = self.request.form;
        if !matches!(form, Form::Text | Form::SlowText | Form::Table(_)) {
            return self.fetch_in_parts();
        }
        let length = self.read_page(buffers)?;
        let bytes = &buffers.page[..length];
        if let Form::Table(file) = form {
            buffers.decoder.decode(file, bytes).map(Response::Table)
        } else {
            Ok(Response::Bytes(bytes))
        }
    }

    /// Reads a file of one of the forms that take more than one `pread`.
    #[cold]
    fn fetch_in_parts(&mut self) -> Result<Response<'_>, Gap> {
        let length = self.read_long().map_err(|errno| self.fail(errno))?;
        self.long
            .get(..length)
            .filter(|_| length < self.long.len())
            .map(Response::Bytes)
            .ok_or(Gap::Malformed)
    }

    /// As `fetch`, but it never sleeps or clears a count: an event that would gets no value.
    pub fn probe<'a>(&'a mut self, files: &Files, buffers: &'a mut FileBuffers) -> Result<Response<'a>, Gap> {
        match self.closed() {
            Some(gap) => Err(gap),
            None if self.request.has_effect() => Err(Gap::Pending),
            None => self.fetch(files, buffers),
        }
    }

    fn read_long(&mut self) -> Result<usize, Errno> {
        let mut length = 0;
        for handle in self.handle.iter_mut().chain(&mut self.more) {
            let start = length;
            loop {
                self.long.resize(self.long.capacity().min(length + 2 * PAGE).max(self.long.len()), 0);
                let read = handle.read_at(&mut self.long[length..], (length - start) as u64)?;
                length += read;
                if read == 0 || self.request.form == Form::Joined {
                    break;
                }
            }
            if let (Form::Joined, Some(end)) = (self.request.form, self.long.get_mut(length)) {
                *end = b'\x0c';
                length += 1;
            }
        }
        Ok(length)
    }
}
