//! What a test can do to a simulated GPU. Each method panics if the node has no such GPU or file.

use std::sync::atomic::Ordering::Relaxed;

use rustix::io::Errno;
use smitap_core::decode::Field;

use super::gpu::{Fault, Live};
use super::{FileContent, NodeState, Simulation};

impl NodeState {
    /// `hwmon/NAME` stands for a file of the GPU's hwmon folder.
    fn path(&self, gpu: usize, file: &str) -> String {
        let gpu = &self.gpus[gpu];
        let in_hwmon = file.strip_prefix("hwmon/").map(|name| format!("{}/{name}", gpu.hwmon_folder()));
        in_hwmon.unwrap_or_else(|| format!("{}/{file}", gpu.folder()))
    }

    fn bring_back(&mut self, gpu: usize) {
        let old = self.gpus[gpu].hwmon_folder();
        self.gpus[gpu].returns += 1;
        let new = self.gpus[gpu].hwmon_folder();
        let rename = |(path, entry): (String, usize)| (path.replacen(&old, &new, 1), entry);
        self.paths = std::mem::take(&mut self.paths).into_iter().map(rename).collect();
    }
}

impl Simulation {
    /// Puts a GPU in a state, or with `None` back in its usual one.
    pub fn set_fault(&self, gpu: usize, fault: Option<Fault>) {
        let now = self.now_ns();
        self.change(|state| {
            let before = std::mem::replace(&mut state.gpus[gpu].fault, fault);
            state.gpus[gpu].touched_ns.store(now, Relaxed);
            if let Some(Fault::Resetting { .. } | Fault::Removed) = before {
                state.gpus[gpu].started_ns = now;
            }
            if before == Some(Fault::Removed) {
                state.bring_back(gpu);
            }
        });
    }

    /// Gives a file fixed bytes, such as `gpu_metrics` or `hwmon/power1_cap`. A new file is made.
    pub fn set_file(&self, gpu: usize, file: &str, bytes: impl Into<Vec<u8>>) {
        self.change(|state| state.put(state.path(gpu, file), Some(gpu), FileContent::Bytes(bytes.into())));
    }

    /// Makes reads and writes of a file fail with an `errno`. A new file is made.
    pub fn fail_file(&self, gpu: usize, file: &str, errno: i32) {
        let error = FileContent::Error(Errno::from_raw_os_error(errno));
        self.change(|state| state.put(state.path(gpu, file), Some(gpu), error));
    }

    /// Lets `gpu_metrics` move again after [`set_file`](Self::set_file) or [`fail_file`](Self::fail_file).
    pub fn restore_table(&self, gpu: usize) {
        self.change(|state| {
            state.put(state.path(gpu, "gpu_metrics"), Some(gpu), FileContent::Live(Live::Table))
        });
    }

    /// Takes a file away.
    pub fn remove_file(&self, gpu: usize, file: &str) {
        self.change(|state| state.paths.remove(&state.path(gpu, file)).expect("the file exists"));
    }

    /// What a file holds now.
    pub fn file(&self, gpu: usize, file: &str) -> Vec<u8> {
        let path = self.state().path(gpu, file);
        smitap_node::os::files::Files { simulation: Some(std::sync::Arc::new(self.clone())), log: None }
            .read(&path)
            .expect("the file can be read")
    }

    /// Holds every element of a field of `gpu_metrics` at a value, or with `None` lets it move again.
    pub fn pin(&self, gpu: usize, field: Field, value: Option<u64>) {
        self.change(|state| {
            let pinned = &mut state.gpus[gpu].pinned;
            pinned.retain(|(other, _)| *other != field);
            pinned.extend(value.map(|value| (field, value)));
        });
    }

    /// How often a file has been read.
    pub fn reads(&self, gpu: usize, file: &str) -> u64 {
        let state = self.state();
        state.entries[state.paths[&state.path(gpu, file)]].reads.load(Relaxed)
    }
}
