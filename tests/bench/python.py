"""Times the Python package in the rig, and prints "name nanoseconds". Its arguments come from python.rs."""

import ctypes
import importlib
import importlib.util
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import smitap

Job = Callable[[int], object]
FIRST_VALUE = {
    "first_smitap": "import smitap; assert smitap.open().read('power')[0].value",
    "first_amdsmi": "import amdsmi as a; a.amdsmi_init(); a.amdsmi_get_power_info(a.amdsmi_get_processor_handles()[0])",
}


def compare(jobs: dict[str, Job], rounds: int = 101, clock: Callable[[], int] = time.thread_time_ns) -> None:
    """Prints the median time of one call of each job. They take turns, in batches of at least 2 ms.

    Jobs that never wait are timed by the thread's CPU time, which leaves out what else the machine does.
    """

    def batch(job: Job, calls: int) -> int:
        start = clock()
        job(calls)
        return clock() - start

    for job in jobs.values():
        job(1)
    # Each size is tried several times, because one disturbed batch would leave too few calls to warm the caches.
    sizes = {
        name: next(2**n for n in range(30) if all(batch(job, 2**n) > 2e6 for _ in range(5)))
        for name, job in jobs.items()
    }
    times = [{name: batch(job, sizes[name]) / sizes[name] for name, job in jobs.items()} for _ in range(rounds)]
    for name in jobs:
        print(name, statistics.median(each[name] for each in times))


def repeated(call: Callable[[], object]) -> Job:
    def job(calls: int) -> None:
        for _ in range(calls):
            call()

    return job


class Empty:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass


def empty(calls: int) -> None:
    for _ in range(calls):
        with Empty():
            pass


def region(calls: int) -> None:
    for _ in range(calls):
        with smitap.region("step"):
            pass


def region_with_joules(calls: int) -> None:
    for _ in range(calls):
        with smitap.region("step") as step:
            pass
        _ = step.joules


def zeus_window() -> Job:
    monitor = importlib.import_module("zeus.monitor").ZeusMonitor(cpu_indices=[])

    def window() -> None:
        monitor.begin_window("step", sync_execution=False)
        monitor.end_window("step", sync_execution=False)

    return repeated(window)


def first_value(code: str) -> float:
    timed = f"import time; start = time.perf_counter_ns(); {code}; print(time.perf_counter_ns() - start)"
    return float(subprocess.check_output([sys.executable, "-c", timed]))


def main(library: str, short_trace: str, long_trace: str, *names: str) -> None:
    starts = [{name: first_value(code) for name, code in FIRST_VALUE.items()} for _ in range(15)]
    for name in FIRST_VALUE:
        print(name, statistics.median(each[name] for each in starts))

    amdsmi: Any = importlib.import_module("amdsmi")
    amdsmi.amdsmi_init()
    handles = amdsmi.amdsmi_get_processor_handles()
    energies = repeated(lambda: [amdsmi.amdsmi_get_energy_count(handle) for handle in handles])
    from_c = ctypes.CDLL(library)
    from_c.open_standard_set()
    compare({"c": from_c.read_standard_set, "read": repeated(smitap.open().set(names).read), "energies": energies})

    compare({"empty": empty, "region": region})
    peers = {"zeus": zeus_window()} if importlib.util.find_spec("zeus") else {}
    compare(
        {"joules": region_with_joules, "window": lambda calls: energies(2 * calls), **peers}, clock=time.perf_counter_ns
    )
    smitap.finish()

    # Ten of the short to one of the long, so that both are equally likely to be disturbed.
    ten_short = repeated(lambda: [smitap.load(short_trace).samples for _ in range(10)])
    compare({"ten_short": ten_short, "long": repeated(lambda: smitap.load(long_trace).samples)}, rounds=9)


if __name__ == "__main__":
    main(*sys.argv[1:])
