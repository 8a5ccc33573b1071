import contextlib
import io
import json
import random
import subprocess
import time
import tracemalloc

import numpy
import pandas
import polars
import pyarrow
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
        wanted = pytest.approx(wanted, abs=1e-6) if name.endswith("_j") else wanted
        assert list(column) == wanted, name
        assert [None if pandas.isna(value) else value for value in frame[name]] == wanted, name


@pytest.mark.parametrize("what", ["samples", "regions"])
def test_columns_go_into_polars_pyarrow_and_pandas_through_arrow(traces, what):
    columns = getattr(smitap.load(traces), what)
    expected = {name: list(column) for name, column in columns.items()}
    assert polars.DataFrame(columns).to_dict(as_series=False) == expected
    assert pyarrow.table(columns).to_pydict() == expected
    assert pyarrow.array(columns["rank"]).type == pyarrow.int64()
    assert pyarrow.RecordBatchReader.from_stream(columns).read_all().to_pydict() == expected
    assert pandas.DataFrame.from_arrow(columns)["unix_ns"].tolist() == expected["unix_ns"]
    assert pyarrow.array(columns["host"][1:3]).to_pylist() == expected["host"][1:3]


def test_a_json_summary_loads_as_it_is_and_has_no_rows(tmp_path, traces):
    text, path = (ROOT / "tests/data/summary-1.json").read_text(), tmp_path / "saved.json"
    for content in (text, "\ufeff" + text.replace("\n", "\r\n"), "\n" + text):
        path.write_text(content)
        stored = smitap.load(path)
        assert stored.summary == json.loads(text) and "J in" in repr(stored)
    assert polars.DataFrame(stored.regions).shape == (0, len(smitap.load(traces).regions))
    assert pyarrow.table(stored.samples).num_rows == 0
    with pytest.raises(smitap.InvalidError, match="alone"):
        smitap.load(path, traces)
    for content, cause in [(text[:-9], "not valid JSON"), ('{"driver": "6.12"}', "no summary")]:
        path.write_text(content)
        with pytest.raises(smitap.TraceError, match=cause):
            smitap.load(path)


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
        # Only the stored totals can be made anew, from the samples.
        with contextlib.suppress(smitap.TraceError):
            assert "stored totals are damaged" in " ".join(smitap.load(path).warnings)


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
