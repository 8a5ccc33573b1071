import io
import random
import subprocess
import time
import tracemalloc

import numpy
import pandas
import pytest

import smitap
from conftest import COMMAND, ROOT


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    """Two recordings, of which the first has devices that lack some values."""
    folder = tmp_path_factory.mktemp("traces")
    for name, model in [("a", "mi250x:4"), ("b", "mi300x:1")]:
        with smitap.open(sim=model, output=folder / f"{name}.pftrace", period=0.001):
            for step in ["=step", "étape", "=step"]:
                with smitap.region(step):
                    time.sleep(0.1)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("what", ["samples", "regions"])
def test_columns_hold_what_the_command_exports(traces, what):
    rows = subprocess.check_output([COMMAND, "export", "--json", "--what", what, *traces])
    expected = pandas.read_json(io.BytesIO(rows), lines=True, dtype=False, precise_float=True)
    columns = getattr(smitap.load(traces), what)
    frame = pandas.DataFrame(columns)
    assert list(frame) == list(expected) and len(frame) == len(expected) > 5
    for name, column in columns.items():
        wanted = [None if pandas.isna(value) else value for value in expected[name]]
        wanted = pytest.approx(wanted) if name == "energy_j" else wanted
        assert list(column) == wanted, name
        assert [None if pandas.isna(value) else value for value in frame[name]] == wanted, name


def test_the_summary_is_that_of_the_report(traces, command):
    for path in (traces[0], ROOT / "tests/data/format-1.pftrace"):
        assert smitap.load(path).summary == command("report", path)


def test_numpy_takes_a_column_without_an_object_for_each_value(traces):
    samples = smitap.load(*traces).samples
    assert numpy.shares_memory(numpy.asarray(samples["time_ns"]), numpy.asarray(samples["time_ns"]))
    tracemalloc.start()
    frame = pandas.DataFrame(samples)
    blocks = len(tracemalloc.take_snapshot().traces)
    tracemalloc.stop()
    assert blocks < len(frame) / 4


def test_a_damaged_trace_is_refused_unless_parts_are_asked_for(traces, tmp_path):
    whole, path = traces[0].read_bytes(), tmp_path / "bad.pftrace"
    for content in (b"", b"time,power\n", whole[:-20]):
        path.write_bytes(content)
        with pytest.raises(smitap.TraceError, match="bad.pftrace"):
            smitap.load(path)
    part = smitap.load(path, partial=True)
    assert not part.summary["complete"] and "cut" in part.warnings[0] and len(part.samples["value"]) > 0
    seeded = random.Random(1)
    for _ in range(20):
        place = seeded.randrange(len(whole) // 2, len(whole))
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        with pytest.raises(smitap.TraceError):
            smitap.load(path)


@pytest.mark.parametrize(
    ("given", "exception"),
    [
        ("/nowhere.pftrace", FileNotFoundError),
        ("/", IsADirectoryError),
        ("/dev/zero", smitap.TraceError),
        ([], smitap.InvalidError),
        (0, TypeError),
        ([0], TypeError),
        (io.BytesIO(), TypeError),
    ],
)
def test_what_is_no_file_is_refused(given, exception):
    with pytest.raises(exception):
        smitap.load(given)
