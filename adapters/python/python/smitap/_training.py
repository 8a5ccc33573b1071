"""What the callbacks for Transformers and Lightning share: regions for the phases, and figures for all ranks together.

A step does not wait for the GPU, so its last kernels may run after its region has ended. The figures for each step and
token therefore come from all of training's time except that of evaluation and checkpoints, whose edges do wait.
"""

from __future__ import annotations

import itertools
import math
import socket
import sys
import time
import warnings
from collections import Counter
from typing import Any

from . import _native
from ._errors import Error
from ._native import Region

# The library keeps single samples for 5 s, so the joules are collected well within that.
_COLLECT_AFTER_NS = 2_000_000_000


def _now_ns() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def _warn(message: str) -> None:
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    except Warning:
        # The program has turned warnings into errors, and its training must go on all the same.
        print(message, file=sys.stderr)


def own_gpus(model: Any, device: Any, local_rank: int) -> list[int]:
    """The runtime's numbers of the GPUs that a rank trains on. A rank on the CPU is given that of its local rank."""
    devices = itertools.chain([device], (parameter.device for parameter in model.parameters()))
    return sorted({own.index for own in devices if own.type == "cuda" and own.index is not None}) or [local_rank]


def _of_all_ranks(own: Any) -> list[Any]:
    distributed = sys.modules["torch"].distributed
    if not (distributed.is_available() and distributed.is_initialized()):
        return [own]
    gathered = [None] * distributed.get_world_size()
    distributed.all_gather_object(gathered, own)
    return gathered


class _Tally:
    """What one rank has counted over some time. The joules are by package."""

    def __init__(self) -> None:
        self.joules: Any = Counter()
        self.step_joules: Any = Counter()
        self.seconds = self.tokens = 0.0
        self.steps = 0


def _once_for_each_package(ranks: list[tuple[str, Any]]) -> float:
    """The sum of the ranks' joules, in which the first rank that measures a package speaks for it."""
    packages = {(host, name): joules for host, own in reversed(ranks) for name, joules in own.items()}
    return float(sum(packages.values())) if packages else math.nan


class Meter:
    """One rank's regions and joules. Without a GPU it counts nothing, but still takes part in the ranks' exchange."""

    def __init__(self) -> None:
        self._is_started = self._has_gpus = False
        self._devices: list[int] | None = None
        self._step: Region | None = None
        self._pause: Region | None = None
        self._collected_ns: int | None = None
        self._whole, self._recent = _Tally(), _Tally()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process has other GPUs, so it starts anew."""
        return Meter, ()

    @property
    def is_in_step(self) -> bool:
        return self._step is not None

    def start(self, gpus: list[int]) -> None:
        """Starts the process's regions on these GPUs of the runtime's, or with none on the job's."""
        if self._is_started:
            return
        self._is_started = True
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                self._devices, self._has_gpus = _native.start_on_gpus(gpus), True
                messages = [str(warning.message) for warning in caught]
            except (Error, OSError) as error:
                messages = [f"smitap logs no energy: {error}"]
        for message in messages:
            _warn(message)

    def begin_training(self) -> None:
        self.end_training()
        self._whole, self._recent, self._collected_ns = _Tally(), _Tally(), _now_ns()

    def end_training(self) -> None:
        """Ends whatever is open, as after an exception, and so waits for nothing."""
        for region in (self._pause, self._step):
            if region is not None:
                region.__exit__(SystemExit, SystemExit(), None)
        self._step = self._pause = self._collected_ns = None

    def _enter(self, name: str, sync: bool) -> Region:
        return _native.region(name, sync=sync).__enter__()

    def begin_step(self) -> None:
        self.end_pause()
        if self._step is None and self._has_gpus:
            self._step = self._enter("step", sync=False)

    def end_step(self, tokens: float) -> None:
        """`tokens` are this rank's own part of the step's, or 0 if they are not counted."""
        if self._step is not None:
            step, self._step = self._step, None
            step.work = tokens or None
            step.__exit__(None, None, None)
        for tally in (self._whole, self._recent):
            tally.steps += 1
            tally.tokens += tokens
        if self._collected_ns is not None and _now_ns() - self._collected_ns > _COLLECT_AFTER_NS:
            self._collect(is_training=True)

    def begin_pause(self, name: str) -> None:
        """Begins an evaluation or a checkpoint, unless that is open already."""
        if self._has_gpus and (self._pause is None or self._pause.name != name):
            self.end_pause()
            self._pause = self._enter(name, sync=True)
            self._collect(is_training=True)

    def end_pause(self, *, had_no_begin: bool = False) -> None:
        """A pause that `had_no_begin` is taken to have lasted since the one before it."""
        pause, self._pause = self._pause, None
        if pause is not None:
            pause.__exit__(None, None, None)
        if pause is not None or had_no_begin:
            self._collect(is_training=False)

    def _collect(self, is_training: bool) -> None:
        """Adds the joules since the last collection."""
        if self._collected_ns is None or not self._has_gpus:
            return
        begin_ns, self._collected_ns = self._collected_ns, _now_ns()
        try:
            used = _native.packages_used(begin_ns, self._collected_ns, self._devices)
        except (Error, OSError):
            used = {"": math.nan}
        for tally in (self._whole, self._recent):
            tally.seconds += (self._collected_ns - begin_ns) / 1e9
            tally.joules.update(used)
            tally.step_joules.update(used if is_training else {})

    def figures(self, *, of_whole_run: bool = False) -> dict[str, float]:
        """What to log: the joules so far, and the rates since the last call or of the whole run. All ranks must call it."""
        if self._collected_ns is None:
            return {}
        self._collect(is_training=self._pause is None)
        tally, self._recent = self._whole if of_whole_run else self._recent, _Tally()
        # A rank without figures leaves a hole in the sum, and no sum is better than one that is too low.
        hole = {} if self._has_gpus else {"": math.nan}
        own = [{**joules, **hole} for joules in (self._whole.joules, tally.joules, tally.step_joules)]
        ranks = _of_all_ranks((socket.gethostname(), own, tally.tokens))
        so_far, joules, step_joules = (
            _once_for_each_package([(host, sums[place]) for host, sums, _ in ranks]) for place in range(3)
        )
        ratios = {
            "energy/joules": (so_far, 1),
            "energy/joules_per_step": (step_joules, tally.steps),
            "energy/joules_per_token": (step_joules, sum(tokens for _, _, tokens in ranks)),
            "energy/watts": (joules, tally.seconds),
        }
        return {name: top / bottom for name, (top, bottom) in ratios.items() if bottom and math.isfinite(top)}
