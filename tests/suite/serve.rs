//! `smitap serve`, with rude clients and with a real Prometheus, all on loopback.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use smitap_tests::{
    Background, Rig, Ruling, Server, eventually, exchange, http_get, intercept, json_of, series_values,
    smitap_bin, stdout_of, workspace,
};

fn simulating(model: &str) -> Command {
    let mut command = Command::new(smitap_bin());
    command.args(["--sim", model]);
    command
}

fn deploy(file: &str) -> PathBuf {
    workspace().join("adapters/cli/deploy").join(file)
}

/// The real Prometheus, with the shipped configuration and rules. Only their times are shorter.
struct Prometheus {
    address: String,
    _process: Background,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    fn scraping(addresses: &[&str], every: &str) -> Self {
        let (folder, shipped) =
            (tempfile::tempdir().unwrap(), fs::read_to_string(deploy("prometheus.yml")).unwrap());
        let config = shipped.replace("127.0.0.1:9755", &addresses.join("\", \"")).replace("15s", every);
        fs::write(
            folder.path().join("prometheus.yml"),
            format!("global: {{evaluation_interval: 500ms}}\n{config}"),
        )
        .unwrap();
        let shorten = |line: &str| {
            if line.trim().starts_with("for:") { "        for: 3s\n".into() } else { format!("{line}\n") }
        };
        let rules: String = fs::read_to_string(deploy("alerts.yml")).unwrap().lines().map(shorten).collect();
        fs::write(folder.path().join("alerts.yml"), rules).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = Command::new("prometheus");
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address",
            &address,
        ]);
        let process = Background::spawn(command.current_dir(&folder).stderr(Stdio::null()));
        Self { address, _process: process, _folder: folder }
    }

    fn get(&self, path: &str) -> Value {
        serde_json::from_str(&http_get(&self.address, path).unwrap_or_default()).unwrap_or_default()
    }

    /// Null while the query has no result.
    fn first_value(&self, query: &str) -> Value {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        self.get(&format!("/api/v1/query?query={encoded}"))["data"]["result"][0]["value"][1].clone()
    }
}

#[test]
fn it_listens_on_loopback_and_only_reads() {
    let server = Server::start(simulating("mi210"), &["-e", "hot", "--define", "hot[mdegC]=95500", "--only"]);
    assert!(server.address.starts_with("127.0.0.1:"));
    assert!(stdout_of(simulating("mi210").args(["serve", "--help"])).contains("[default: 127.0.0.1:9755]"));
    let page = server.scrape();
    assert_eq!(series_values(&page, "smitap_hot_celsius"), [95.5; 2]);
    assert!(page.contains("simulated=\"true\"") && !page.contains("smitap_power_watts"));

    let ask = |line: &str| {
        exchange(&server.address, format!("{line} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes()).unwrap()
    };
    assert!(ask("GET /metrics?x=1").contains("content-type: text/plain; version=0.0.4"));
    assert!(ask("HEAD /metrics").ends_with("\r\n\r\n"));
    for (line, status) in
        [("POST /metrics", "405"), ("PUT /power_cap", "405"), ("GET /other", "404"), ("\0", "400")]
    {
        assert_eq!(ask(line).split(' ').nth(1), Some(status), "{line}");
    }
}

#[test]
fn a_busy_port_or_an_unclear_address_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = taken.local_addr().unwrap().to_string();
    for (address, status, cause) in [(&*busy, 1, "already in use"), (":9755", 2, "for every interface")] {
        let output = simulating("mi210").args(["serve", "--listen", address]).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(status) && message.contains(cause) && message.contains(address),
            "{message}"
        );
    }
}

#[test]
fn slow_idle_and_oversized_requests_are_dropped_and_hold_up_nobody() {
    let server = Server::start(simulating("mi210"), &[]);
    let connect = || TcpStream::connect(&server.address).unwrap();
    // More than the server keeps open.
    let mut idle: Vec<_> = (0..300).map(|_| connect()).collect();
    let mut slow = connect();
    slow.write_all(b"GET /metrics HTTP/1.1\r\nX: ").unwrap();
    assert_eq!(series_values(&server.scrape(), "smitap_power_watts").len(), 2);
    slow.set_nonblocking(true).unwrap();
    assert!(slow.peek(&mut [0]).is_err(), "the scrape was answered while the slow request was still open");

    let oversized = format!("GET /metrics HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(1 << 20));
    assert!(
        !exchange(&server.address, oversized.as_bytes()).is_ok_and(|response| response.contains("smitap_"))
    );
    eventually("the slow request is dropped", || slow.write(b"x").is_err());
    for stream in &mut idle {
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
    assert!(server.scrape().contains("smitap_power_watts"));
}

#[test]
#[ignore = "needs the rig"]
fn partitions_do_not_multiply_what_belongs_to_the_gpu() {
    let rig = Rig::new("mi300x", &["--gpus", "2", "--partition", "CPX"]);
    let page = Server::start(rig.smitap(), &[]).scrape();
    assert_eq!(series_values(&page, "smitap_power_watts"), [520.0, 523.0]);
    assert_eq!(series_values(&page, "smitap_memory_size_bytes"), [206_141_652_992.0; 2]);
    assert_eq!(series_values(&page, "smitap_energy_joules_total"), [0.0; 2]);
    assert_eq!(series_values(&page, "smitap_device_info").len(), 16);
    assert!(page.contains(
        r#"smitap_clock_hertz{device="15",pci="0000:25:00.0",package="1",partition="7",clk="sys"}"#
    ));
}

#[test]
#[ignore = "needs the rig and promtool"]
fn promtool_accepts_a_page_of_every_event() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    let listed = json_of(rig.smitap().args(["list", "--json"]));
    let numbers = listed.as_array().unwrap().iter().filter(|listing| listing["kind"] != "text");
    let names: Vec<_> = numbers.map(|listing| listing["event"].as_str().unwrap()).collect();
    let page = Server::start(rig.smitap(), &["-e", &names.join(",")]).scrape();
    assert!(page.matches("# TYPE").count() > 100);
    let file = rig.folder().join("page");
    fs::write(&file, page).unwrap();
    stdout_of(Command::new("promtool").args(["check", "metrics"]).stdin(fs::File::open(file).unwrap()));
}

#[test]
#[ignore = "needs promtool"]
fn the_shipped_rules_fire_on_metrics_that_are_served() {
    stdout_of(Command::new("promtool").args(["check", "config"]).arg(deploy("prometheus.yml")));
    stdout_of(
        Command::new("promtool").args(["test", "rules"]).arg(workspace().join("tests/suite/alerts_test.yml")),
    );

    let (page, rules) = (
        Server::start(simulating("mi300x:1"), &[]).scrape(),
        fs::read_to_string(deploy("alerts.yml")).unwrap(),
    );
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    let used: Vec<_> = words.filter(|word| word.starts_with("smitap_")).collect();
    assert!(
        !used.is_empty() && used.iter().all(|name| !series_values(&page, name).is_empty()),
        "{used:?}\n{page}"
    );
}

#[test]
#[ignore = "needs the rig and Prometheus"]
fn promql_gives_the_power_and_energy_that_the_rig_holds() {
    let rig = Rig::new("mi250x", &["--gpus", "4"]);
    rig.pin(0, &[("average_socket_power", 432)]);
    rig.pin(2, &[("average_socket_power", 100)]);
    let server = Server::start(rig.smitap(), &["-i", "100ms"]);

    let prometheus = Prometheus::scraping(&[&server.address], "200ms");
    let gives = |query: &str, expected: &str| {
        eventually(&format!("{query} is {expected}"), || prometheus.first_value(query) == expected);
    };
    gives(r#"smitap_power_watts{pci="0000:05:00.0"}"#, "432");
    gives("sum(smitap_energy_joules_total)", "0");
    gives("count(smitap_temperature_celsius)", "4");
    rig.pin(2, &[("average_socket_power", 200)]);
    gives("sum(smitap_power_watts)", "632");
    // The two packages' counters run at 410 W and 416 W.
    rig.advance(100.0);
    gives("round(sum(smitap_energy_joules_total)/100)", "826");
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_answers_every_query_of_the_dashboard_and_the_alerts_with_data() {
    let jobs = tempfile::tempdir().unwrap();
    let smitap = || {
        let mut command = simulating("mi300a:2");
        command.env("SMITAP_JOBS_DIR", jobs.path());
        command
    };
    stdout_of(smitap().args(["job", "begin", "7", "--user", "a\"b\\c\nd", "--gpus", "1"]));
    let server = Server::start(smitap(), &["-i", "100ms"]);
    let prometheus = Prometheus::scraping(&[&server.address], "200ms");

    let dashboard = fs::read_to_string(deploy("grafana.json")).unwrap();
    let filled = dashboard.replace("$node", ".+").replace("$__rate_interval", "1m").replace("$__range", "6h");
    let dashboard: Value = serde_json::from_str(&filled).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let mut queries: Vec<String> = targets.map(|target| target["expr"].as_str().unwrap().into()).collect();

    let rules = || prometheus.get("/api/v1/rules")["data"]["groups"][0]["rules"].clone();
    eventually("the rules are loaded", || rules().is_array());
    for rule in rules().as_array().unwrap() {
        // On a sound node an alert's comparison drops every series, and with `bool` it gives 0 for each.
        let query = rule["query"].as_str().unwrap().replace(" > ", " > bool ").replace(" == ", " == bool ");
        eventually(&query, || prometheus.first_value(&query) == "0");
    }
    queries.push(r#"smitap_job_info{device="1", job_id="7", user="a\"b\\c\nd"}"#.into());
    assert!(queries.len() > 15);
    for query in queries {
        eventually(&query, || prometheus.first_value(&query).as_str().is_some_and(|value| value != "NaN"));
    }
}

#[test]
fn every_generation_that_shows_throttling_has_a_series_for_it_in_the_first_scrape() {
    for model in ["mi100:2", "mi250x:2", "mi300x:2", "mi355x:2", "radeon:2"] {
        let page = Server::start(simulating(&format!("{model},hot=1")), &[]).scrape();
        let values = |name: &str, label: &str| {
            let lines: Vec<_> = page.lines().filter(|line| line.contains(label)).collect();
            series_values(&lines.join("\n"), name)
        };
        let shares = values("smitap_throttled_ratio", "cause=\"heat\"");
        assert!(matches!(shares[..], [0.0, 0.85..=1.0]), "{model}: {shares:?}");
        assert_eq!(values("smitap_health", "check=\"throttling\""), [0.0, 1.0], "{model}");
    }
}

#[test]
#[ignore = "needs the rig and Prometheus"]
fn prometheus_fires_every_alert_for_sick_nodes_of_both_generations_and_none_for_sound_ones() {
    let models = ["mi250x", "mi300x"];
    let start = |command| Server::start(command, &["-i", "20ms"]);
    let sound = models.map(|model| start(simulating(model)));
    // The rig's firmware counts no cycles of heat, so each generation has a simulated node for that.
    let hot = models.map(|model| start(simulating(&format!("{model},hot=2"))));
    let rigs = models.map(|model| Rig::new(model, &[]));
    for rig in &rigs {
        rig.pin(0, &[("current_gfxclk", 60)]);
        rig.pin(1, &[("pcie_link_width", 4)]);
        fs::write(rig.gpu_folder(2).join("ras/gpu_vram_bad_pages"), "0x00000001 : 0x00001000 : R\n").unwrap();
    }
    // Once the servers are up, one GPU of each node goes, one fails and one hangs.
    let faults = [
        (5, Ruling::Fail(libc::ENODEV)),
        (6, Ruling::Fail(libc::EREMOTEIO)),
        (7, Ruling::Hold(Duration::MAX)),
    ];
    let faults = faults.map(|(gpu, fault)| (rigs[0].gpu_folder(gpu).file_name().unwrap().to_owned(), fault));
    let has_begun = Arc::new(AtomicBool::new(false));
    let is_sick = has_begun.clone();
    intercept(&[libc::SYS_pread64], move |call| {
        let file = is_sick.load(Ordering::Relaxed).then(|| call.file()).flatten().unwrap_or_default();
        faults
            .iter()
            .find(|(gpu, _)| file.iter().any(|part| part == gpu))
            .map_or(Ruling::Allow, |(_, fault)| *fault)
    });
    let mut sick = rigs.each_ref().map(|rig| start(rig.smitap()));
    let addresses: Vec<_> =
        sound.iter().chain(&hot).chain(&sick).map(|server| server.address.clone()).collect();
    let prometheus = Prometheus::scraping(&Vec::from_iter(addresses.iter().map(String::as_str)), "1s");
    eventually("all are scraped", || prometheus.first_value("count(smitap_build_info)") == "6");
    has_begun.store(true, Ordering::Relaxed);
    rigs.iter()
        .for_each(|rig| fs::write(rig.gpu_folder(3).join("ras/umc_err_count"), "ue: 99\nce: 999\n").unwrap());

    let fires = |alert: &str, generation: usize| {
        let (hot, sick) = (&addresses[2 + generation], &addresses[4 + generation]);
        let query =
            format!(r#"ALERTS{{alertname="{alert}", alertstate="firing", instance=~"{hot}|{sick}"}}"#);
        eventually(&query, || prometheus.first_value(&query) == "1");
    };
    let rules = fs::read_to_string(deploy("alerts.yml")).unwrap();
    let alerts: Vec<_> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert_eq!((alerts.len(), alerts[0]), (10, "SmitapDown"));
    alerts[1..].iter().for_each(|alert| (0..2).for_each(|generation| fires(alert, generation)));
    sick.iter_mut().for_each(|server| server.process.0.kill().unwrap());
    (0..2).for_each(|generation| fires(alerts[0], generation));

    let of_sound = format!(r#"instance=~"{}|{}""#, addresses[0], addresses[1]);
    let query =
        format!(r#"count(count_over_time(ALERTS{{alertstate="firing", {of_sound}}}[1h])) or vector(0)"#);
    assert_eq!(prometheus.first_value(&query), "0");
}

#[test]
#[ignore = "needs promtool"]
fn no_chart_of_the_dashboard_has_more_than_8_lines_for_100_nodes_and_a_capped_gpu_shows() {
    let dashboard = fs::read_to_string(deploy("grafana.json")).unwrap();
    let filled = dashboard.replace("$node", ".+").replace("$__rate_interval", "4m").replace("$__range", "4m");
    let dashboard: Value = serde_json::from_str(&filled).unwrap();
    let mut series = Vec::new();
    for (node, device) in (0..100).flat_map(|node| [(node, 0), (node, 1)]) {
        let cap = if (node, device) == (57, 1) { 300 } else { 750 };
        let (gpu, job) = (
            format!(r#"instance="n{node}",device="{device}""#),
            format!(r#"job_id="{node}{device}",user="u""#),
        );
        for (name, labels, values) in [
            ("energy_joules_total", "", format!("0+{}x4", 6000 + node)),
            ("power_cap_watts", "", format!("{cap}x4")),
            ("activity_ratio", "", "0.5x4".into()),
            ("memory_used_bytes", r#"pool="vram""#, "1x4".into()),
            ("memory_size_bytes", r#"pool="vram""#, "2x4".into()),
            ("temperature_celsius", "", "70x4".into()),
            ("clock_hertz", r#"clk="sys""#, "1x4".into()),
            ("throttled_ratio", r#"cause="heat""#, "0x4".into()),
            ("estimated_steps_total", r#"event="energy""#, "0x4".into()),
            ("job_energy_joules_total", &job, "0+60x4".into()),
            ("job_energy_share_joules_total", &job, "0+60x4".into()),
            ("job_info", &job, "1x4".into()),
        ] {
            series.push(json!({"series": format!("smitap_{name}{{{gpu},{labels}}}"), "values": values}));
        }
    }
    let gives = |expr: String, value: u32| json!({"expr": expr, "eval_time": "4m", "exp_samples": [{"labels": "{}", "value": value}]});
    let mut queries = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        let expr = panel["targets"][0]["expr"].as_str().unwrap();
        queries.extend((panel["type"] == "timeseries").then(|| gives(format!("count({expr})"), 8)));
        queries.extend(expr.starts_with("smitap_power_cap").then(|| gives(format!("min({expr})"), 300)));
        // Grafana shows a label that looks like a number in the panel's unit, unless that is `string`.
        assert!(panel["type"] != "table" || panel["fieldConfig"]["defaults"]["unit"] == "string");
    }
    assert_eq!(queries.len(), 11);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &file,
        json!({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": queries}]})
            .to_string(),
    )
    .unwrap();
    stdout_of(Command::new("promtool").args(["test", "rules"]).arg(file.path()));
}

#[test]
#[ignore = "needs the rig"]
fn it_starts_beside_a_gpu_that_is_already_stuck_and_fails_its_check() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    crate::top::hang(&rig, 1);
    let server = Server::start(rig.smitap(), &["-i", "100ms"]);
    let values = |family: &str, label: &str| -> Vec<String> {
        let page = server.scrape();
        let lines = page.lines().filter(|line| line.starts_with(family) && line.contains(label));
        lines.map(|line| line.rsplit(' ').next().unwrap().into()).collect()
    };
    eventually("only GPU 1 fails", || values("smitap_health{", r#"check="responds""#) == ["0", "2"]);
    let powers = [r#"device="0""#, r#"device="1""#].map(|gpu| values("smitap_power_watts{", gpu).len());
    assert_eq!(powers, [1, 0]);
}

#[test]
fn the_largest_node_of_whole_gpus_is_served() {
    let server = Server::start(simulating("mi355x:128"), &[]);
    eventually("every GPU has its power", || {
        series_values(&server.scrape(), "smitap_power_watts").len() == 128
    });
}
