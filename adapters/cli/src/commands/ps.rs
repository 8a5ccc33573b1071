//! `smitap ps`

use std::collections::HashMap;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use smitap::Smitap;

use super::report::warn;
use crate::global::Global;
use crate::render::processes::{HEADER, ProcessRow};
use crate::render::text::{print_json, print_table, ranges};

/// The names of the users seen so far. A look-up may ask a directory server.
#[derive(Default)]
pub struct Users(HashMap<u32, String>);

impl Users {
    fn name(&mut self, uid: u32) -> String {
        self.0.entry(uid).or_insert_with(|| login_name(uid).unwrap_or_else(|| uid.to_string())).clone()
    }
}

fn login_name(uid: u32) -> Option<String> {
    let (mut entry, mut strings, mut found) =
        (MaybeUninit::uninit(), vec![0; 16 << 10], std::ptr::null_mut());
    // SAFETY: the outputs are live locals. A result that is not null is `entry`, whose name lies in `strings`.
    unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
        Some(CStr::from_ptr(found.as_ref()?.pw_name).to_string_lossy().into_owned())
    }
}

/// A row for each process and device, and the devices whose processes cannot be listed, each with the reason.
pub fn rows(node: &Smitap, users: &mut Users) -> (Vec<ProcessRow>, Vec<(usize, smitap::Error)>) {
    let (mut rows, mut unlisted, mut owners) = (Vec::new(), Vec::new(), HashMap::new());
    for device in 0..node.devices().len() {
        match node.processes(device) {
            Ok(processes) => rows.extend(processes.into_iter().map(|process| {
                let owner = owners.entry(process.pid).or_insert_with(|| node.process_owner(&process)).clone();
                let user = owner.as_ref().and_then(|owner| owner.uid).map(|uid| users.name(uid));
                ProcessRow { process, owner, user }
            })),
            Err(error) => unlisted.push((device, error)),
        }
    }
    (rows, unlisted)
}

#[derive(Serialize)]
struct Record<'a> {
    pid: Option<u32>,
    host_pid: u32,
    command: Option<&'a str>,
    command_line: Option<&'a str>,
    user: Option<&'a str>,
    job: Option<&'a str>,
    device: usize,
    vram_bytes: Option<i64>,
    gtt_bytes: Option<i64>,
    cu_occupancy: Option<i64>,
    simulated: bool,
}

pub fn run(global: &Global) -> Result<ExitCode> {
    let node = global.open()?;
    let (rows, mut unlisted) = rows(&node, &mut Users::default());
    // An empty list would say that nobody uses the GPUs.
    if unlisted.len() == node.devices().len() {
        return Err(
            anyhow::Error::from(unlisted.remove(0).1).context("the compute driver lists no processes here")
        );
    }
    if global.json {
        let records = rows.iter().map(|row @ ProcessRow { process, owner, user }| Record {
            pid: process.pid,
            host_pid: process.host_pid,
            command: owner.as_ref().map(|owner| &*owner.command),
            command_line: owner.as_ref().map(|owner| &*owner.command_line),
            user: user.as_deref(),
            job: row.job(),
            device: process.device,
            vram_bytes: process.vram_bytes.ok(),
            gtt_bytes: process.gtt_bytes.ok(),
            cu_occupancy: process.cu_occupancy.ok(),
            simulated: node.is_simulated(),
        });
        print_json(&Vec::from_iter(records))?;
    } else {
        print_table(&node, &HEADER, rows.iter().map(|row| row.cells().into()))?;
    }
    if !unlisted.is_empty() {
        let devices: Vec<_> = unlisted.iter().map(|(device, _)| *device).collect();
        warn(&format!("the compute driver does not show this process who uses devices {}", ranges(&devices)));
    }
    Ok(ExitCode::SUCCESS)
}
