//! Tries each request once, however many events it may feed, and wakes no GPU for that.

use std::collections::HashMap;

use smitap_core::decode::{Layout, Table};
use smitap_core::{Gap, Response};

use super::node::Node;
use super::request::{Buffers, Request};
use super::sysfs::{FileRequest, Form};
use crate::device::Device;
use crate::device::discover::is_gone;
use crate::device::sleep::is_asleep;
use crate::os::files::Files;

/// A copy of a response.
struct CachedResponse(Vec<u8>, Option<Box<Layout>>);

impl CachedResponse {
    fn response(&self) -> Response<'_> {
        self.1
            .as_ref()
            .map_or(Response::Bytes(&self.0), |layout| Response::Table(Table::with_layout(&self.0, layout)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Awake,
    Asleep,
    Gone,
}

pub(super) struct Probes<'a> {
    node: &'a Node,
    files: &'a Files,
    buffers: Box<Buffers>,
    /// Each request that has been tried, with the place of its response.
    tried: HashMap<Request, usize>,
    responses: Vec<Result<CachedResponse, Gap>>,
    /// Whether each device is there and awake, once that has been looked up.
    presence: Vec<Option<Presence>>,
    /// For each device, the name of its folder in `hwmon`.
    hwmon: Vec<Option<String>>,
}

impl<'a> Probes<'a> {
    pub fn new(node: &'a Node) -> Self {
        let (files, devices) = (&node.files, node.devices.len());
        let (presence, hwmon) = (vec![None; devices], vec![None; devices]);
        Self {
            node,
            files,
            buffers: Box::default(),
            tried: HashMap::new(),
            responses: Vec::new(),
            presence,
            hwmon,
        }
    }

    fn presence(&mut self, gpu: &Device) -> Presence {
        *self.presence[gpu.index].get_or_insert_with(|| match self.files {
            files if is_gone(files, gpu) => Presence::Gone,
            files if is_asleep(files, gpu) => Presence::Asleep,
            _ => Presence::Awake,
        })
    }

    pub fn response(&mut self, request: &Request, gpu: Option<&Device>) -> Result<Response<'_>, Gap> {
        let place = self.tried.get(request).copied().unwrap_or_else(|| {
            let response = self.try_once(request, gpu);
            self.tried.insert(request.clone(), self.responses.len());
            self.responses.push(response);
            self.responses.len() - 1
        });
        self.responses[place].as_ref().map(CachedResponse::response).map_err(|gap| *gap)
    }

    /// Reads a file of text once. A listing tries hundreds of them, so none is held open.
    fn read_text(&mut self, file: &FileRequest, gpu: &Device) -> Result<CachedResponse, Gap> {
        let (files, page) = (self.files, &mut self.buffers.files.page);
        let length = match file.path.split_once('*') {
            Some((folder, below)) => {
                let first =
                    || files.list(folder.trim_end_matches('/')).into_iter().next().unwrap_or_default();
                let name = self.hwmon[gpu.index].get_or_insert_with(first);
                files.read_sensor(&[folder, name, below].concat(), page)
            }
            None => files.read_sensor(&file.path, page),
        };
        match length {
            Err(Gap::Unsupported) if self.presence(gpu) == Presence::Gone => Err(Gap::Lost),
            length => Ok(CachedResponse(self.buffers.files.page[..length?].to_vec(), None)),
        }
    }

    fn try_once(&mut self, request: &Request, gpu: Option<&Device>) -> Result<CachedResponse, Gap> {
        // What would wake a GPU is also what has to wait for it.
        let withheld = gpu.filter(|_| request.wakes()).and_then(|gpu| match self.node.is_stuck(gpu) {
            true => Some(Gap::Busy),
            false => (gpu.may_sleep && self.presence(gpu) == Presence::Asleep).then_some(Gap::Asleep),
        });
        if let (Request::File(file), Some(gpu)) = (request, gpu)
            && file.form == Form::Text
            && !(withheld.is_some() || file.has_effect())
        {
            return self.read_text(file, gpu);
        }
        let mut open = request.open(self.files).map_err(|_| Gap::Busy)?;
        match (open.file().and_then(|file| file.closed()), withheld) {
            (Some(Gap::Unsupported), _) if gpu.is_some_and(|gpu| self.presence(gpu) == Presence::Gone) => {
                Err(Gap::Lost)
            }
            (None, Some(gap)) => Err(gap),
            _ => Ok(match open.probe(self.files, &mut self.buffers)? {
                Response::Bytes(bytes) => CachedResponse(bytes.to_vec(), None),
                Response::Table(table) => {
                    CachedResponse(table.bytes().to_vec(), Some(table.layout().clone().into()))
                }
            }),
        }
    }
}
