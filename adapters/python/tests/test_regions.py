import asyncio
import copy
import gc
import inspect
import json
import pickle
import subprocess
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import smitap
from conftest import COMMAND, rig


def test_a_calls_joules_are_what_the_counters_rose_by(simulated):
    counters = simulated.set(simulated.events("energy"))
    with smitap.region("warm"):
        time.sleep(0.05)
    before = counters.read()
    with smitap.region("step") as step:
        inner_before = counters.read()
        time.sleep(1.05)  # On a busy machine, a shorter call may rightly be below resolution.
        step.work = 1000
        inner_after = counters.read()
    after = counters.read()
    step.settle()
    for gpu in (0, 1):
        least, most = (inner_after[gpu] - inner_before[gpu]) / 1e6, (after[gpu] - before[gpu]) / 1e6
        assert 0.97 * least < step.per_gpu[gpu] < 1.03 * most
    assert step.joules == pytest.approx(sum(step.per_gpu.values()))
    assert (step.joules_per_work, step.quality) == (step.joules / 1000, "measured")
    total = smitap.totals()["step"]
    assert (total.count, total.work, total.seconds) == (1, 1000, pytest.approx(step.seconds))
    assert total.joules == pytest.approx(step.joules, rel=0.03)


def test_figures_stay_as_they_were_first_shown(simulated):
    with smitap.region("step") as step:
        time.sleep(0.05)
    first = step.joules
    time.sleep(0.3)
    assert step.joules == first > 0


def test_a_pickled_call_keeps_its_figures(simulated):
    with smitap.region("step", work=2, sync=False) as step:
        time.sleep(0.05)
    sent = pickle.loads(pickle.dumps(step))
    for name in ("name", "work", "seconds", "joules", "quality", "per_gpu", "joules_per_work"):
        assert getattr(sent, name) == getattr(step, name) is not None
    with pickle.loads(pickle.dumps(smitap.region("step", work=3))):
        pass
    assert smitap.totals()["step"].work == 5


def test_a_call_that_is_asked_late_keeps_its_resolution():
    # At this period, the library's history has joined the samples of the call long before the question.
    smitap.open(sim="mi300x:1", period=0.0001)
    with smitap.region("step") as late:
        time.sleep(0.002)
    with smitap.region("other"):
        time.sleep(0.2)
    total = smitap.totals()["step"]
    time.sleep(2)
    assert (late.joules, late.quality) == (pytest.approx(total.joules, rel=0.002), total.quality)
    smitap.finish()


def test_an_exception_ends_the_region_and_passes_on(simulated):
    def wait():
        if waits.pop():
            raise RuntimeError("the device has failed")

    waits = [True, False]
    with pytest.raises(KeyError), smitap.region("step", sync=wait) as step:
        raise KeyError
    waits += [True, False]
    with pytest.raises(RuntimeError, match="device"), smitap.region("step", sync=wait):
        pass
    total = smitap.totals()["step"]
    assert (total.count, total.unfinished, step.seconds == step.seconds) == (2, False, True)


def test_the_wait_comes_before_each_edge_but_not_after_ctrl_c(simulated):
    times = []

    def wait():
        time.sleep(0.05)
        times.append(time.clock_gettime(time.CLOCK_BOOTTIME))

    with smitap.region("step", sync=wait) as step:
        pass
    assert 0.05 <= step.seconds <= time.clock_gettime(time.CLOCK_BOOTTIME) - times[0]
    with pytest.raises(KeyboardInterrupt), smitap.region("step", sync=wait):
        raise KeyboardInterrupt
    assert len(times) == 3


def test_a_decorator_covers_the_body_of_each_kind_of_function(simulated):
    @smitap.region("plain", work=2)
    def plain(depth):
        """Recurses."""
        time.sleep(0.02)
        return depth and plain(depth - 1) + 1

    @smitap.region("coroutine")
    async def coroutine():
        await asyncio.sleep(0.02)
        return 5

    @smitap.region("generator")
    def generator():
        time.sleep(0.02)
        yield (yield 1)

    @smitap.region("stream")
    async def stream():
        await asyncio.sleep(0.02)
        yield (yield 1)

    @smitap.region
    def bare():
        time.sleep(0.02)

    async def main():
        items = stream()
        sent = [await items.asend(None), await items.asend(7)]
        await items.aclose()
        return sent, await asyncio.gather(coroutine(), coroutine())

    assert (plain(2), list(generator()), asyncio.run(main()), bare()) == (2, [1, None], ([1, 7], [5, 5]), None)
    assert plain.__doc__ == "Recurses." and inspect.iscoroutinefunction(coroutine)
    assert plain.last.work == 2 and plain.last.joules > 0
    totals = smitap.totals()
    counts = {"plain": 3, "generator": 1, "stream": 1, "coroutine": 2, bare.__qualname__: 1}
    assert {name: total.count for name, total in totals.items()} == counts
    assert all(total.seconds >= 0.019 and not total.unfinished for total in totals.values())
    assert totals["plain"].work == 6


def test_overlapping_uses_of_one_object_each_get_their_own_call(simulated):
    shared = smitap.region("request")

    async def request(may_end, has_ended):
        with shared as call:
            await may_end.wait()
        length = call.seconds
        await asyncio.sleep(0.02)
        has_ended.set()
        return call, length

    async def main():
        events = [asyncio.Event() for _ in range(4)]
        events[0].set()
        return await asyncio.gather(*(request(events[n], events[n + 1]) for n in (1, 2, 0)))

    results = asyncio.run(main())
    assert [call.seconds for call, _ in results] == [length for _, length in results]
    assert results[2][1] < results[0][1] < results[1][1]

    barrier = threading.Barrier(4)

    def work(_):
        for _ in range(200):
            with shared:
                barrier.wait()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (smitap.totals()["request"].count, smitap.totals()["request"].unfinished) == (803, False)


def test_a_region_in_a_cycle_is_collected(simulated):
    class Trainer:
        def wait(self):
            pass

    trainer = Trainer()
    trainer.step, reference = smitap.region("step", sync=trainer.wait), weakref.ref(trainer)
    del trainer
    gc.collect()
    assert reference() is None


def test_a_plain_open_does_not_move_the_regions(simulated):
    with smitap.region("step"):
        pass
    smitap.open().close()
    assert smitap.totals()["step"].count == 1
    smitap.open(sim="mi250x:4", gpus="1-3")
    with smitap.region("other") as other:
        pass
    assert (list(smitap.totals()), list(other.per_gpu)) == (["other"], [1, 2])


@pytest.mark.parametrize(
    ("call", "exception", "cause"),
    [
        (lambda: smitap.region(3), TypeError, "name is a str, not int"),
        (lambda: smitap.region("").__enter__(), smitap.InvalidError, "1 to 1024"),
        (lambda: smitap.region("x" * 1025).__enter__(), smitap.InvalidError, "1 to 1024"),
        (lambda: smitap.region("step", work=-1), smitap.InvalidError, "work"),
        (lambda: smitap.region("step", work=float("nan")), smitap.InvalidError, "work"),
        (lambda: smitap.region("step", work="many"), TypeError, "str"),
        (lambda: smitap.region("step", sync="torch"), TypeError, "sync is True, False or a function"),
        (lambda: smitap.region("step")(3), TypeError, "decorates a function"),
        (lambda: copy.copy(smitap.region("step")).joules, smitap.StateError, "not begun"),
        (lambda: smitap.region("step").__exit__(None, None, None), smitap.StateError, "open"),
    ],
)
def test_bad_input_names_its_cause(simulated, call, exception, cause):
    with pytest.raises(exception, match=cause):
        call()


def test_a_failed_sensor_does_not_fail_the_step(run, tmp_path):
    script = """
        with smitap.region("step", work=3) as step:
            time.sleep(0.05)
        print(step.joules, step.joules_per_work, step.per_gpu, step.quality)
    """
    table = json.loads(rig("show"))[1]["sysfs"] + "/gpu_metrics"
    (tmp_path / "empty").touch()
    hide = f'mount --bind empty {table} && mount -t tmpfs none {table[:-11]}/hwmon && exec "$@"'
    done = run(script, under=["unshare", "-rm", "sh", "-c", hide, "-"], SMITAP_SIM="", SMITAP_GPUS="1")
    assert (done.stdout, done.stderr) == ("None None {1: None} unavailable\n", "")


def test_regions_follow_the_jobs_gpus(run):
    script = """
        with smitap.region("step") as step:
            pass
        print(*step.per_gpu, smitap.open().visible[0])
    """
    measured, visible = run(script, SMITAP_SIM="mi300x", ROCR_VISIBLE_DEVICES="5").stdout.split()
    assert measured == visible != "0"
    ranks = dict(SMITAP_GPUS="local", TORCHELASTIC_RUN_ID="r", RANK="1", LOCAL_RANK="1", WORLD_SIZE="2")
    assert run(script, **ranks).stdout == "1 1\n"


WORKERS = """
    import multiprocessing

    def work(_):
        with smitap.region("task", work=1) as task:
            time.sleep(0.05)
        return task.joules

    if __name__ == "__main__":
        with smitap.region("all"), multiprocessing.get_context(os.environ["METHOD"]).Pool(2) as pool:
            assert min(pool.map(work, range(6))) > 0
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("way", ["stat", "record", "SMITAP_OUTPUT"])
def test_the_regions_of_workers_are_counted(run, tmp_path, method, way):
    under = {
        "stat": [COMMAND, "stat", "-o", "run.json", "--"],
        "record": [COMMAND, "record", "-o", "run.pftrace", "--"],
    }
    output = "run.pftrace" if way == "SMITAP_OUTPUT" else ""
    done = run(WORKERS, under=under.get(way, ()), METHOD=method, SMITAP_OUTPUT=output)
    assert "RuntimeWarning" not in done.stderr
    if way == "stat":
        summary = json.loads((tmp_path / "run.json").read_text())
    else:
        summary = smitap.load(tmp_path / "run.pftrace").summary
    assert {r["name"]: (r["count"], r["work"]) for r in summary["regions"]} == {"all": (1, None), "task": (6, 6)}


def test_spawned_workers_keep_their_parents_open(run, tmp_path):
    opening = 'if __name__ == "__main__":\n        smitap.open(sim="mi210", gpus=1, output="run.pftrace")'
    script = WORKERS.replace('if __name__ == "__main__":', opening).replace("task.joules", "min(task.per_gpu)")
    run(script, METHOD="spawn", SMITAP_SIM="")
    assert [region["count"] for region in smitap.load(tmp_path / "run.pftrace").summary["regions"]] == [1, 6]


def test_a_worker_completes_a_trace_of_its_own(run, tmp_path):
    script = """
        import multiprocessing
        multiprocessing.get_context("fork").Process(target=smitap.region("task")(lambda: None)).start()
    """
    run(script, SMITAP_OUTPUT="run.pftrace")
    assert list(smitap.load(tmp_path / "run.pftrace").regions["name"]) == ["task"]


def test_a_child_of_a_busy_parent_neither_hangs_nor_ends_the_parents_call(run):
    script = """
        import threading
        node = smitap.open()
        events, sampler = node.set("power"), node.sampler("power")

        def busy():
            while True:
                with smitap.region("busy") as call:
                    events.read()
                call.joules

        threading.Thread(target=busy, daemon=True).start()
        for _ in range(8):
            with smitap.region("outer") as outer:
                pid = os.fork()
            if pid == 0:
                for inherited in (events.read, sampler.latest):
                    try:
                        inherited()
                    except smitap.StateError as error:
                        assert "fork" in str(error)
                with smitap.region("own") as own:
                    time.sleep(0.03)
                sys.exit(not (own.joules > 0 and node.read("power")[0].value and "outer" not in smitap.totals()))
            assert os.waitpid(pid, 0)[1] == 0
        assert smitap.totals()["outer"].count == 8
    """
    run(script)


def test_the_exit_completes_a_trace_while_threads_are_still_at_work(run, tmp_path):
    script = """
        import atexit, threading
        atexit.register(smitap.region("late")(lambda: None))
        node = smitap.open()
        events, sampler = node.set("power"), node.sampler("power", period=0.001)

        def forever(call):
            while True:
                call()

        for call in (events.read, sampler.__next__, smitap.totals, smitap.region("busy")(events.read)):
            threading.Thread(target=forever, args=[call], daemon=True).start()
        smitap.region("open").__enter__()
        time.sleep(0.1)
        sys.exit(3)
    """
    assert run(script, status=3, SMITAP_OUTPUT="run.pftrace").stderr == ""
    regions = {region["name"]: region for region in smitap.load(tmp_path / "run.pftrace").summary["regions"]}
    assert (regions["open"]["unfinished"], regions["late"]["count"]) == (True, 1)


def test_names_past_the_limit_raise_nothing_and_are_counted_together(run):
    run("""
        for number in range(65_539):
            with smitap.region(str(number), sync=False) as last:
                pass
        assert last.joules is not None
        totals = smitap.totals()
        assert len(totals) == 65_537 and totals["(other names)"].count == 3, totals["(other names)"]
    """)


def test_no_thread_outlives_the_finish(run):
    run("""
        for _ in range(3):
            with smitap.region("step") as step:
                time.sleep(0.01)
            assert len(os.listdir("/proc/self/task")) > 1
            smitap.finish()
            assert os.listdir("/proc/self/task") == [str(os.getpid())] and step.joules > 0
    """)


def test_the_installed_command_leaves_a_closed_stream_closed(tmp_path):
    script = 'exec "$0" --sim mi210 stat -o summary -- sh -c "[ ! -e /proc/self/fd/0 ]" <&-'
    subprocess.run(["sh", "-c", script, COMMAND], cwd=tmp_path, check=True)


def test_steps_that_are_asked_for_at_once_have_the_truth_within_narrow_bounds(run):
    script = """
        qualities = []
        for _ in range(8):
            smitap.simulate_load(700)
            with smitap.region("step", sync=False) as step:
                time.sleep(0.2)
            smitap.simulate_load(150)
            low, high = step.bounds
            assert low - 1e-3 <= 700 * step.seconds <= high + 1e-3, step
            qualities.append(step.quality)
            time.sleep(0.02)
        assert "measured" in qualities, qualities
    """
    run(script, SMITAP_SIM="mi300x:1,hz=250")
    run(script, SMITAP_SIM="mi300x:1,hz=250", under=[COMMAND, "stat", "--"])
