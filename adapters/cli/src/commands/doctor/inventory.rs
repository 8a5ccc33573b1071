//! What is there, and what is missing.

use std::collections::HashSet;

use anyhow::Result;
use rustix::fs::{Access, access};
use serde::Serialize;
use smitap::Smitap;
use smitap_core::{Key, Metric};

use super::section::Section;
use crate::render::text::{or_dash, ranges};

#[derive(Serialize)]
pub(super) struct Driver {
    version: Option<String>,
    devices: usize,
}

/// The version of a device's `gpu_metrics`, or why it cannot be read.
#[derive(Serialize)]
pub(super) struct TableVersion {
    device: usize,
    version: Option<String>,
    problem: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Library {
    Found { path: String, version: String, rocm: Option<&'static str> },
    Absent { problem: String },
}

#[derive(Serialize)]
pub(super) struct Permissions {
    root: bool,
    #[serde(rename = "/dev/kfd")]
    compute: bool,
    #[serde(rename = "/dev/dri")]
    render: bool,
}

/// The name patterns of a category that no device has, for one reason.
#[derive(Serialize)]
pub(super) struct Missing {
    category: &'static str,
    reason: String,
    events: Vec<String>,
}

pub(super) fn driver(node: &Smitap) -> Section<Driver> {
    let version = node.driver_version();
    let line = format!(
        "amdgpu {}, {} devices, source {}",
        or_dash(version.as_ref()),
        node.devices().len(),
        node.source()
    );
    Section { record: Driver { version, devices: node.devices().len() }, lines: vec![line] }
}

pub(super) fn tables(node: &Smitap) -> Result<Section<Vec<TableVersion>>> {
    let mut found = Vec::new();
    for device in node.devices() {
        let mut set = node.set(
            &["format", "content"].map(|part| format!("metrics_header_{part}_rev:device={}", device.index)),
        )?;
        let readings = set.read();
        let (format, content) = (readings[0], readings[1]);
        let version =
            format.value().zip(content.value()).map(|(format, content)| format!("{format}.{content}"));
        let problem = version
            .is_none()
            .then(|| format!("{}: {}", format.status(), node.reason(&set.events()[0], format.status())));
        found.push((device, version, problem));
    }
    let lines = found.chunk_by(|a, b| (&a.0.name, &a.1, &a.2) == (&b.0.name, &b.1, &b.2)).map(|alike| {
        let (device, version, problem) = &alike[0];
        let devices: Vec<_> = alike.iter().map(|(device, ..)| device.index).collect();
        format!(
            "device {} ({}): gpu_metrics {}",
            ranges(&devices),
            device.name,
            or_dash(version.as_ref().or(problem.as_ref()))
        )
    });
    let lines = lines.collect();
    let record = found.into_iter().map(|(device, version, problem)| TableVersion {
        device: device.index,
        version,
        problem,
    });
    Ok(Section { record: record.collect(), lines })
}

pub(super) fn library(node: &Smitap) -> Section<Library> {
    let absent = |problem: String| (Library::Absent { problem: problem.clone() }, problem);
    let (record, line) = match node.library() {
        Ok(library) => {
            let version = library.version.map(|number| number.to_string()).join(".");
            let layouts = library.release.map_or_else(
                || "an unknown version, so only calls that are safe in any are used".into(),
                |release| format!("with the layouts of ROCm {release}"),
            );
            let path = library.path.display().to_string();
            let line = format!("{path}: AMD SMI {version}, {layouts}");
            (Library::Found { path, version, rocm: library.release }, line)
        }
        Err(smitap::Error::NoLibrary(reason)) => absent(reason),
        Err(error) => absent(error.to_string()),
    };
    Section { record, lines: vec![line] }
}

pub(super) fn permissions(node: &Smitap) -> Section<Permissions> {
    let usable = |path: &str| access(path, Access::READ_OK | Access::WRITE_OK).is_ok();
    let mut render_nodes = node.devices().iter().filter_map(|device| device.render_minor);
    let checks = [
        ("root", rustix::process::geteuid().is_root(), "writes and XGMI counters"),
        ("/dev/kfd", usable("/dev/kfd"), "notifications"),
        (
            "/dev/dri",
            render_nodes.all(|minor| usable(&format!("/dev/dri/renderD{minor}"))),
            "VRAM type and some identity",
        ),
    ];
    let line =
        |(name, held, use_)| format!("{name}: {} (needed only for {use_})", if held { "yes" } else { "no" });
    let [root, compute, render] = checks.map(|(_, held, _)| held);
    Section { record: Permissions { root, compute, render }, lines: checks.map(line).into() }
}

/// For each category, the name patterns that no device has, grouped by the reason.
pub(super) fn missing(node: &Smitap) -> Result<Section<Vec<Missing>>> {
    let listings = node.list()?;
    let present: HashSet<_> =
        listings.iter().filter_map(|listing| listing.event.key()).map(Key::metric).collect();
    let mut families: Vec<Missing> = Vec::new();
    for &metric in Metric::ALL.iter().filter(|metric| !present.contains(metric)) {
        let event = node.event(&Key::first_of(metric).to_string())?;
        let mut set = node.create_set(vec![event.clone()], smitap::Access::Shared)?;
        // A query that sleeps or programs a counter runs only when the user names it.
        let harmless = !metric.sleeps() && !metric.counts_from_start() && set.start().is_ok();
        let status = if harmless { set.read()[0].status() } else { smitap::Status::Unsupported };
        let (category, reason) =
            (metric.row().category.name(), format!("{status}: {}", node.reason(&event, status)));
        let pattern = metric.pattern().replace("{}", "*");
        match families.iter_mut().find(|family| (family.category, &family.reason) == (category, &reason)) {
            Some(family) => family.events.push(pattern),
            None => families.push(Missing { category, reason, events: vec![pattern] }),
        }
    }
    let lines = families.iter().flat_map(|Missing { category, reason, events }| {
        let names = events.chunks(4).map(|patterns| format!("    {}", patterns.join(", ")));
        std::iter::once(format!("{category} ({reason})")).chain(names)
    });
    Ok(Section { lines: lines.collect(), record: families })
}
