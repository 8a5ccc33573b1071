"""The call tree of threads and tasks, the shares of overlapping calls, and `bench`."""

import json
import pickle
import time

import pytest

import smitap
from conftest import COMMAND

SERVER = """
import asyncio

async def request(number):
    with smitap.region("request", work=number) as call:
        for phase in ("prefill", "decode"):
            with smitap.region(phase):
                await asyncio.sleep(0.05 + 0.01 * number)
    return call.as_dict()

async def serve():
    with smitap.region("serve"):
        return await asyncio.gather(*map(request, range(32)))

print(json.dumps(asyncio.run(serve())))
"""


def counts(tree):
    return {path["name"]: (path["count"], counts(path["children"])) for path in tree}


def test_each_overlapping_request_has_its_own_children_row_and_share(run, command, tmp_path):
    logged = json.loads(run(SERVER, under=[COMMAND, "record", "-o", "run.pftrace", "--"]).stdout)
    tree = command("report", "run.pftrace")["tree"]
    assert counts(tree) == {"serve": (1, {"request": (32, {"prefill": (32, {}), "decode": (32, {})})})}
    together = tree[0]["children"][0]["share_j"]
    assert sum(call["share"] for call in logged) == pytest.approx(together, rel=0.03)
    assert sum(call["joules"] for call in logged) > 10 * together
    rows = smitap.load(tmp_path / "run.pftrace").regions
    rows = [row for row in zip(rows["path"], rows["work"], rows["share_j"]) if row[0] == "serve;request"]
    assert sorted(work for _, work, _ in rows) == list(range(32))
    assert sum(share for *_, share in rows) == pytest.approx(together)


def test_a_thread_starts_a_tree_of_its_own_and_a_task_outlives_its_parent(run):
    script = """
    import asyncio, threading

    async def later():
        await asyncio.sleep(0.01)
        with smitap.region("later"):
            pass

    async def main():
        with smitap.region("main"):
            thread = threading.Thread(target=smitap.region("worker")(time.time))
            thread.start()
            thread.join()
            with smitap.region("spawn"):
                task = asyncio.create_task(later())
            await task

    asyncio.run(main())
    print(json.dumps(smitap.summary()["tree"]))
    """
    expected = {"main": (1, {"spawn": (1, {}), "later": (1, {})}), "worker": (1, {})}
    assert counts(json.loads(run(script).stdout)) == expected


def test_a_lone_call_has_all_its_joules_as_its_share_also_when_pickled(simulated):
    with smitap.region("outer") as outer, smitap.region("inner") as inner:
        time.sleep(0.2)
    assert inner.settle().share == pytest.approx(inner.joules, rel=1e-3)
    assert pickle.loads(pickle.dumps(outer)).share == outer.share == pytest.approx(outer.joules, rel=1e-3)


def test_bench_gives_the_joules_of_one_call_and_waits_only_around_batches(simulated):
    waits = []
    for device in range(2):
        smitap.simulate_load(300, device=device)
    result = smitap.bench(lambda: time.sleep(5e-5), seconds=1, sync=lambda: waits.append(1))
    low, high = result.bounds
    assert low <= 2 * 300 * result.seconds <= high
    assert result.seconds > 5e-5 and len(waits) < 30 and "alone and warm" in repr(result)


def test_bench_refuses_bad_arguments_and_passes_the_functions_error_on(simulated):
    for arguments in ({"seconds": 0}, {"seconds": float("nan")}, {"warmup": -1}):
        with pytest.raises(smitap.InvalidError):
            smitap.bench(time.time, **arguments)
    with pytest.raises(ZeroDivisionError):
        smitap.bench(lambda: 1 / 0)
    assert not smitap.totals()["bench"].unfinished
