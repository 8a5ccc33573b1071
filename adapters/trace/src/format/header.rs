//! How a trace stores its header.

use super::host;
use super::proto::{Dict, Lookup};
use smitap_node::literal;
use smitap_node::os::launch::Launch;
use smitap_node::source::cpu::domains::HostCounters;
use smitap_regions::frame::{Column, Gpu, Header, Setting};

/// `shift_ns` is what a merge has added to the trace's timestamps.
pub(super) fn store(header: &Header, shift_ns: u64) -> Dict {
    let gpu = |gpu: &Gpu| {
        Dict::default()
            .number("device", gpu.device as u64)
            .text("pci", &gpu.pci)
            .text("name", &gpu.name)
            .text("arch", &gpu.arch)
            .number("vram_bytes", gpu.vram_bytes)
            .number("kfd_node", gpu.kfd_node.map(u64::from))
            .number("package_owner", gpu.package_owner as u64)
            .number("rated_watts", u64::from(gpu.rated_watts))
            .flag("in_job", gpu.in_job)
            .flag("has_strangers", gpu.has_strangers)
    };
    let column = |column: &Column| {
        Dict::default()
            .text("event", &column.event)
            .number("device", column.device.map(|device| device as u64))
            .text("unit", &column.unit)
            .text("scope", &column.scope)
            .text("source", &column.source)
            .number("divisor", super::tracks::TrackStyle::of(column).divisor)
            .flag("counter", column.counter)
            .flag("detail", column.detail)
    };
    let setting = |setting: &Setting| {
        Dict::default()
            .number("device", setting.device as u64)
            .text("event", &setting.event)
            .number("value", setting.value)
    };
    Dict::default()
        .text("version", &header.version.clone().unwrap_or(env!("CARGO_PKG_VERSION").into()))
        .text("host", &header.launch.host)
        .number("pid", u64::from(header.launch.pid))
        .number("rank", header.launch.rank.map(u64::from))
        .number("ranks", header.launch.ranks.map(u64::from))
        .flag("uncounted", header.launch.uncounted)
        .number("local_rank", header.launch.local_rank.map(u64::from))
        .number("local_ranks", header.launch.local_ranks.map(u64::from))
        .text("job", &header.launch.job)
        .text("step", &header.launch.step)
        .text("machine", &header.machine)
        .text("command", &header.command)
        .list("argv", header.argv.iter().map(|word| Dict::default().text("word", word)))
        .text("driver", &header.driver)
        .flag("simulated", header.simulated)
        .flag("regions_only", header.regions_only)
        .flag("shares_gpus", header.shares_gpus)
        .number("period_ns", header.period_ns)
        .flag("thins", header.thins)
        .number("start_ns", header.start_ns)
        .number("realtime_ns", header.realtime_ns)
        .number("shift_ns", shift_ns)
        .list("gpus", header.gpus.iter().map(gpu))
        .list("settings", header.settings.iter().map(setting))
        .list("host_counters", header.host.counters.iter().map(host::store))
        .text("host_notice", &header.host.notice)
        .list("columns", header.columns.iter().map(column))
}

pub(super) fn load(stored: Lookup) -> Option<Header> {
    let gpu = |stored: Lookup| {
        Some(literal!(Gpu {
            device: stored.number("device")?,
            pci: stored.text("pci")?,
            name: stored.text("name")?,
            arch: stored.text("arch"),
            vram_bytes: stored.number("vram_bytes"),
            kfd_node: stored.number("kfd_node"),
            package_owner: stored.number("package_owner")?,
            rated_watts: stored.number("rated_watts").unwrap_or(0),
            in_job: stored.flag("in_job"),
            has_strangers: stored.flag("has_strangers"),
        }))
    };
    let column = |stored: Lookup| {
        Some(literal!(Column {
            event: stored.text("event")?,
            device: stored.number("device"),
            unit: stored.text("unit")?,
            scope: stored.text("scope")?,
            source: stored.text("source"),
            counter: stored.flag("counter"),
            detail: stored.flag("detail"),
        }))
    };
    let setting = |stored: Lookup| {
        Some(Setting {
            device: stored.number("device")?,
            event: stored.text("event")?,
            value: stored.number("value")?,
        })
    };
    Some(literal!(Header {
        launch: literal!(Launch {
            host: stored.text("host")?,
            pid: stored.number("pid")?,
            rank: stored.number("rank"),
            ranks: stored.number("ranks"),
            uncounted: stored.flag("uncounted"),
            local_rank: stored.number("local_rank"),
            local_ranks: stored.number("local_ranks"),
            job: stored.text("job"),
            step: stored.text("step"),
        }),
        machine: stored.text("machine")?,
        command: stored.text("command"),
        argv: stored.list("argv", |stored| stored.text("word")).unwrap_or_default(),
        version: stored.text("version"),
        driver: stored.text("driver"),
        simulated: stored.flag("simulated"),
        regions_only: stored.flag("regions_only"),
        shares_gpus: stored.flag("shares_gpus"),
        period_ns: stored.number("period_ns")?,
        thins: stored.flag("thins"),
        start_ns: stored.number("start_ns")?,
        realtime_ns: stored.number("realtime_ns")?,
        gpus: stored.list("gpus", gpu)?,
        settings: stored.list("settings", setting).unwrap_or_default(),
        host: literal!(HostCounters {
            counters: stored.list("host_counters", host::load).unwrap_or_default(),
            notice: stored.text("host_notice"),
        }),
        columns: stored.list("columns", column)?,
    }))
}
