import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import smitap
from conftest import COMMAND, ROOT, rig


@pytest.mark.parametrize("source", ["sysfs", "amdsmi"])
def test_values_are_those_of_the_drivers_table(source):
    rig("pin", "0", "curr_socket_power=432", "temperature_hotspot=61")
    rig("pin", "1", "curr_socket_power=123")
    node = smitap.open(source=source)
    assert [device.pci for device in node.devices] == [gpu["address"] for gpu in json.loads(rig("show"))]
    readings = [(r.event, r.device, r.value, r.unit, r.status) for r in node.read("power")]
    assert readings == [("power", 0, 432_000_000, "uW", "ok"), ("power", 1, 123_000_000, "uW", "ok")]
    assert node.set(["power:device=1", "temp_current_sensor=1:device=0"]).read() == [123_000_000, 61]
    assert not node.simulated


def test_a_missing_value_is_none_with_a_status():
    node = smitap.open(sim="mi250x:2")
    events = node.set(node.events("power"))
    first, second = events.read()
    assert (first > 0, second, events.statuses) == (True, None, ["ok", "shared"])
    assert "device 0" in node.read("power:device=1")[0].reason


def test_a_listing_agrees_with_the_command(command):
    listed = smitap.open().list("temp")
    assert {event.name for event in listed} == {row["event"] for row in command("list") if "temp" in row["event"]}
    assert {(event.unit, event.device) for event in listed if event.name == "temperature"} == {
        ("mdegC", 0),
        ("mdegC", 1),
    }


def test_chosen_gpus_limit_names_without_a_qualifier():
    node = smitap.open(sim="mi300x", gpus=[2, 5])
    assert [reading.device for reading in node.read("power")] == [2, 5]
    assert [str(event) for event in node.set(["power", "power:device=0"]).events] == [
        "power:device=2",
        "power:device=0",
    ]
    assert {reading.device for reading in node.read_all()} - {None} == {2, 5}
    assert [process.device for process in node.processes()] == [2, 5]


def test_derived_events_come_from_formulas_and_files(tmp_path):
    rig("pin", "0", "curr_socket_power=432")
    (tmp_path / "events.toml").write_text('[events.double]\nformula = "2 * power"\n')
    node = smitap.open(define={"watts[W]": "power / 1000000"}, definitions=tmp_path / "events.toml")
    assert [(r.value, r.unit) for r in node.read("watts:device=0")] == [(432, "W")]
    assert node.set("double:device=0").read() == [864_000_000]


def test_a_write_reaches_the_drivers_file_only_if_every_check_passes():
    node = smitap.open()
    files = [next(Path("/sys/bus/pci/devices", d.pci).glob("hwmon/*/power1_cap")) for d in node.devices]
    before = [int(file.read_text()) for file in files]
    low, high = node.range("power_cap")
    with pytest.raises(smitap.InvalidError, match=f"{low} to {high}"):
        node.write("power_cap", high + 1)
    assert [reading.value for reading in node.write("power_cap", 400_000_000, gpus=1)] == [400_000_000]
    assert [int(file.read_text()) for file in files] == [before[0], 400_000_000]
    node.write("power_cap:device=1", before[1])


def test_a_guard_puts_the_old_setting_back_after_an_exception_or_a_kill(run):
    node = smitap.open()
    file = next(Path("/sys/bus/pci/devices", node.devices[0].pci).glob("hwmon/*/power1_cap"))
    before = int(file.read_text())
    with pytest.raises(KeyError), node.guard(power_cap="400W"):
        assert int(file.read_text()) == 400_000_000 != before
        raise KeyError
    assert int(file.read_text()) == before
    script = f"""
        with smitap.open().guard({{"power_cap:device=0": 300_000_000}}):
            print(open("{file}").read().strip(), flush=True)
            os.kill(os.getpid(), 9)
    """
    assert run(script, status=-signal.SIGKILL, SMITAP_SIM="").stdout == "300000000\n"
    deadline = time.monotonic() + 20
    while file.read_text().strip() != str(before):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_sampler_gives_each_frame_and_keeps_them_after_its_end(simulated):
    started_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    with simulated.sampler(["power", "energy"], period=0.001) as sampler:
        seen = [frame for _, frame in zip(range(50), sampler)]
        power, energy = sampler.latest()
    history = sampler.history()
    assert history[:50] == seen and [frame.number for frame in history] == list(range(1, len(history) + 1))
    assert started_ns < history[0].time_ns < history[-1].time_ns < time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    assert power > 0 and history[0][1] < energy <= history[-1][1]
    assert list(sampler) == history[50:]
    assert pickle.loads(pickle.dumps(history)) == history


def test_a_wait_lets_other_threads_run_and_ends_at_ctrl_c(simulated):
    with simulated.sampler("power", period=86_400) as sampler:
        next(sampler)
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            next(sampler)


def test_threads_share_a_set(simulated):
    events, counts = simulated.set(["power", "temperature"]), []
    read = lambda: counts.append(sum(None not in events.read() for _ in range(300)))  # noqa: E731
    threads = [threading.Thread(target=read) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert counts == [300] * 4


BAD_INPUT = [
    (lambda node: node.read("powr"), smitap.UnknownNameError, "nearest: power"),
    (lambda node: node.read("power:device=9"), smitap.UnknownNameError, "9"),
    (lambda node: node.read("power:colour=1"), smitap.InvalidError, "colour"),
    (lambda node: node.read(3), TypeError, "a str or an Event, not int"),
    (lambda node: node.read("\ud800"), UnicodeError, "surrogate"),
    (lambda node: node.set(["power", None]), TypeError, "not NoneType"),
    (lambda node: node.set(iter(lambda: "power", None)), smitap.InvalidError, "4096"),
    (lambda node: node.sampler("power", period=float("nan")), smitap.InvalidError, "period"),
    (lambda node: node.sampler("power", period=1e-9), smitap.InvalidError, "period"),
    (lambda node: node.sampler("power", period="1ms"), TypeError, "str"),
    (lambda node: node.sampler("power", history=-1), smitap.InvalidError, "history"),
    (lambda node: node.write("power", 1), smitap.InvalidError, "read-only"),
    (lambda node: node.write("power_cap", 4e8), TypeError, "not float"),
    (lambda node: node.write("power_cap", 10**30), smitap.InvalidError, "power_cap"),
    (lambda node: node.guard(), smitap.InvalidError, "needs a setting"),
    (lambda node: smitap.open(sim="h100"), smitap.InvalidError, "mi300x"),
    (lambda node: smitap.open(source="nvml"), smitap.InvalidError, "sysfs"),
    (lambda node: smitap.open(gpus="7"), smitap.InvalidError, "7"),
    (lambda node: smitap.open(gpus=0.5), TypeError, "gpus"),
    (lambda node: smitap.open(define={"x": "power +"}), smitap.InvalidError, "x"),
    (lambda node: smitap.open(output="/nowhere/run.pftrace"), FileNotFoundError, "nowhere"),
]


@pytest.mark.parametrize(("call", "exception", "cause"), BAD_INPUT)
def test_bad_input_names_its_cause(simulated, call, exception, cause):
    with pytest.raises(exception, match=cause):
        call(simulated)


def test_closed_handles_are_refused(simulated):
    events, sampler = simulated.set("power"), simulated.sampler("power")
    for handle, use in [(events, events.read), (sampler, sampler.latest), (simulated, simulated.list)]:
        handle.close()
        handle.close()
        with pytest.raises(smitap.StateError, match="is closed"):
            use()


def test_with_no_gpu_the_error_mentions_sim_and_a_region_only_warns(run):
    script = """
        with smitap.region("step", work=1) as step:
            pass
        print(step.joules, step.joules_per_work, step.per_gpu, step.quality, step.seconds > 0)
        smitap.open()
    """
    hidden = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /sys && exec "$@"', "-"]
    done = run(script, under=hidden, status=1, SMITAP_SIM="")
    assert done.stdout == "None None {} unavailable True\n"
    assert "RuntimeWarning" in done.stderr
    assert "NoDeviceError" in done.stderr.splitlines()[-1] and "sim=" in done.stderr.splitlines()[-1]


def test_the_import_brings_in_nothing_heavy():
    script = "import sys; old = set(sys.modules); import smitap; print(*set(sys.modules) - old)"
    added = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.split(".")[0] for name in added} <= {"smitap", "__future__", "types", "gc"}


def test_every_public_name_has_a_docstring():
    public = [getattr(smitap, name) for name in smitap.__all__]
    members = []
    for item in public:
        if isinstance(item, type):
            members += [member for name, member in vars(item).items() if not name.startswith("_")]
    assert [item for item in public + members if not item.__doc__] == []


def test_the_command_passes_on_statuses_signals_and_its_environment():
    stat = [COMMAND, "--sim", "mi300x:1", "stat", "--"]
    assert subprocess.run([COMMAND, "read", "powr"], capture_output=True).returncode == 2
    assert subprocess.run([*stat, "sh", "-c", "exit 7"], capture_output=True).returncode == 7
    assert subprocess.run([*stat, "sh", "-c", "kill -INT $$"], capture_output=True).returncode == -signal.SIGINT
    for probe in (["grep", "SigIgn", "/proc/self/status"], ["sh", "-c", "echo $LC_CTYPE"]):
        direct, measured = (subprocess.check_output(w, env={"PATH": os.defpath}) for w in (probe, stat + probe))
        assert measured == direct


def test_the_manuals_examples_run(run):
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md")), ROOT / "adapters/python/README.md"]
    pages.append(ROOT / "tests/data/a513e72/examples.md")
    blocks = {block.split("```")[0] for page in pages for block in page.read_text().split("\n```python\n")[1:]}
    light = [block for block in blocks if "import torch" not in block]
    assert len(light) >= 4
    for block in light:
        assert run(block, MPLBACKEND="agg", MPLCONFIGDIR=".").stderr == ""
