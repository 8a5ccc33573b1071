//! `smitap serve`, with rude clients and with a real Prometheus, all on loopback.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use smitap_tests::{
    Background, Rig, Server, eventually, exchange, http_get, json_of, series_values, smitap_bin, stdout_of,
    workspace,
};

fn simulating(model: &str) -> Command {
    let mut command = Command::new(smitap_bin());
    command.args(["--sim", model]);
    command
}

fn deploy(file: &str) -> PathBuf {
    workspace().join("adapters/cli/deploy").join(file)
}

/// The real Prometheus, with the shipped configuration and rules.
struct Prometheus {
    address: String,
    _process: Background,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    fn scraping(server: &Server) -> Self {
        let (folder, shipped) =
            (tempfile::tempdir().unwrap(), fs::read_to_string(deploy("prometheus.yml")).unwrap());
        let config = shipped.replace("127.0.0.1:9755", &server.address).replace("15s", "200ms");
        fs::write(folder.path().join("prometheus.yml"), config).unwrap();
        fs::copy(deploy("alerts.yml"), folder.path().join("alerts.yml")).unwrap();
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

    let prometheus = Prometheus::scraping(&server);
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
    let prometheus = Prometheus::scraping(&server);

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
