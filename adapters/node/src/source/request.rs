//! What can be asked of a source, and how that is run.

use std::time::Duration;

use rustix::io::Errno;
use smitap_core::decode::TableFile;
use smitap_core::{Gap, Response, violation};

use super::sysfs::{FileRequest, Form, OpenFile};
use super::{amdsmi, cpu, kfd, sysfs};
use crate::device::Device;
use crate::device::sleep::wakes;
use crate::os::files::Files;

/// One query of a source. Equal requests give equal responses.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Request {
    File(FileRequest),
    Call(amdsmi::LibraryCall),
    Kfd(kfd::KfdQuery),
    /// Energy counters of the host.
    Host(cpu::HostQuery),
    /// A table twice, for the throttling in between.
    Throttling(Box<Self>),
}

impl Request {
    /// A GPU's `gpu_metrics`.
    pub fn table(gpu: &Device) -> Self {
        Self::File(FileRequest { path: gpu.path("gpu_metrics"), form: Form::Table(TableFile::Device) })
    }

    /// Whether it can wake a suspended GPU.
    pub fn wakes(&self) -> bool {
        match self {
            Self::File(request) => wakes(&request.path),
            Self::Call(_) | Self::Throttling(_) => true,
            Self::Kfd(_) | Self::Host(_) => false,
        }
    }

    /// Whether it is for a file of text, which either has an event or lacks it as a whole.
    pub fn is_text_file(&self) -> bool {
        matches!(self, Self::File(request) if !matches!(request.form, Form::Table(_)))
    }

    /// Fails only when the process is out of descriptors or memory; any other failure shows in reads.
    pub fn open(&self, files: &Files) -> Result<OpenRequest, Errno> {
        Ok(match self {
            Self::File(request) => OpenRequest::File(OpenFile::new(files, request.clone())?),
            Self::Call(call) => OpenRequest::Call(call.clone()),
            Self::Kfd(query) => OpenRequest::Kfd(query.clone().into()),
            Self::Host(query) => OpenRequest::Host(query.open(files).into()),
            Self::Throttling(table) => OpenRequest::Throttling(table.open(files)?.into(), Default::default()),
        })
    }

    /// Tells a call of the library that another source answers when it cannot, so that it need not wait.
    pub fn rely_on_fallback(&mut self) {
        match self {
            Self::Call(call) => call.rely_on_fallback(),
            Self::Throttling(table) => table.rely_on_fallback(),
            Self::File(_) | Self::Kfd(_) | Self::Host(_) => {}
        }
    }
}

/// The buffers of one reading thread.
#[derive(Default)]
pub struct Buffers {
    pub files: sysfs::FileBuffers,
    pub library: amdsmi::CallBuffers,
}

/// A request with its descriptors and its state.
pub enum OpenRequest {
    File(OpenFile),
    Call(amdsmi::LibraryCall),
    Kfd(Box<kfd::KfdQuery>),
    Host(Box<cpu::OpenQuery>),
    Throttling(Box<Self>, violation::Shares),
}

impl OpenRequest {
    /// The file underneath it, if it reads one.
    pub fn file(&mut self) -> Option<&mut OpenFile> {
        match self {
            Self::File(file) => Some(file),
            Self::Throttling(table, _) => table.file(),
            Self::Call(_) | Self::Kfd(_) | Self::Host(_) => None,
        }
    }

    /// Starts a hardware counter or a subscription. One that fails shows why in its own readings.
    pub fn start(&mut self) {
        match self {
            Self::Call(call) => call.start().unwrap_or(()),
            Self::Kfd(query) => query.start(),
            Self::Host(query) => query.start(),
            Self::File(_) | Self::Throttling(..) => {}
        }
    }

    pub fn stop(&mut self) {
        match self {
            Self::Call(call) => call.stop(),
            Self::Kfd(query) => query.stop(),
            Self::Host(query) => query.stop(),
            Self::File(_) | Self::Throttling(..) => {}
        }
    }

    /// Runs the request, without allocating.
    #[inline]
    pub fn fetch<'a>(&'a mut self, files: &Files, buffers: &'a mut Buffers) -> Result<Response<'a>, Gap> {
        match self {
            Self::File(file) => file.fetch(files, &mut buffers.files),
            Self::Call(call) => call.fetch(&mut buffers.library),
            Self::Kfd(query) => query.fetch(files),
            Self::Host(query) => query.fetch(),
            Self::Throttling(table, shares) => table.throttling(files, buffers, shares),
        }
    }

    /// Finds out whether the request has a response, without sleeping or changing anything.
    pub fn probe<'a>(&'a mut self, files: &Files, buffers: &'a mut Buffers) -> Result<Response<'a>, Gap> {
        match self {
            Self::File(file) => file.probe(files, &mut buffers.files),
            Self::Call(call) => call.probe(&mut buffers.library),
            Self::Kfd(query) => query.probe(files),
            Self::Host(query) => query.fetch(),
            Self::Throttling(table, shares) => {
                let cycles = violation::cycles(table.probe(files, buffers)?.table()?);
                *shares = violation::shares(cycles, cycles);
                Ok(Response::Bytes(shares))
            }
        }
    }

    #[cold]
    fn throttling<'a>(
        &mut self,
        files: &Files,
        buffers: &mut Buffers,
        shares: &'a mut violation::Shares,
    ) -> Result<Response<'a>, Gap> {
        let before = violation::cycles(self.fetch(files, buffers)?.table()?);
        files.pause(Duration::from_nanos(violation::WINDOW_NS));
        *shares = violation::shares(before, violation::cycles(self.fetch(files, buffers)?.table()?));
        Ok(Response::Bytes(shares))
    }
}
