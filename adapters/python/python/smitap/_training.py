"""What the callbacks for Transformers and Lightning share: regions for the phases, and figures for all ranks together.

A step does not wait for the GPU, so its last kernels may run after its region has ended. The figures for each step and
token therefore come from all of training's time except that of evaluation and checkpoints, whose edges do wait.
"""

from __future__ import annotations

import itertools
import socket
import sys
import time
import warnings
from collections import Counter
from typing import Any, NamedTuple

from . import _native
from ._errors import Error
from ._native import Region

# The library keeps single samples for 5 s, so the joules are collected well within that.
_COLLECT_AFTER_NS = 2_000_000_000
# The samples around a moment have come after this long, so collecting until then waits for nothing.
_LAG_NS = 300_000_000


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


class _Tally(NamedTuple):
    """What has been counted since training began. One rank has the joules by package, and all together their sum."""

    joules: Any
    step_joules: Any
    # How often some joules were not known. A figure that spans such a hole is left out.
    holes: int = 0
    tokens: float = 0.0
    steps: int = 0
    seconds: float = 0.0


_NOTHING = _Tally(0.0, 0.0)


def _added(ranks: list[tuple[str, _Tally]]) -> _Tally:
    """The sum of the tallies of all ranks, each with its host. The first rank that has a package speaks for it."""
    joules, step_joules = (
        sum({(host, name): used for host, own in ranks[::-1] for name, used in getattr(own, key).items()}.values())
        for key in ("joules", "step_joules")
    )
    holes, tokens = sum(own.holes for _, own in ranks), sum(own.tokens for _, own in ranks)
    return ranks[0][1]._replace(joules=joules, step_joules=step_joules, holes=holes, tokens=tokens)


class Meter:
    """One rank's regions and joules. Without a GPU it counts nothing, but still takes part in the ranks' exchange."""

    def __init__(self) -> None:
        self._is_started = self._has_gpus = False
        self._devices: list[int] | None = None
        self._step: Region | None = None
        self._pause: Region | None = None
        self._collected_ns: int | None = None
        self._tally, self._logged = _Tally(Counter(), Counter()), _NOTHING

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
        self._tally, self._logged, self._collected_ns = _Tally(Counter(), Counter()), _NOTHING, _now_ns()

    def end_training(self) -> None:
        """Ends whatever is open, as after an exception, and so waits for nothing."""
        for region in (self._pause, self._step):
            if region is not None:
                region.__exit__(SystemExit, SystemExit(), None)
        self._step = self._pause = self._collected_ns = None

    def begin_step(self) -> None:
        self.end_pause()
        if self._step is None and self._has_gpus:
            self._step = _native.region("step", sync=False).__enter__()

    def end_step(self, tokens: float) -> None:
        """`tokens` are this rank's own part of the step's, or 0 if they are not counted."""
        if self._step is not None:
            step, self._step = self._step, None
            step.work = tokens or None
            step.__exit__(None, None, None)
        self._tally = self._tally._replace(steps=self._tally.steps + 1, tokens=self._tally.tokens + tokens)
        if self._collected_ns is not None and _now_ns() - self._collected_ns > _COLLECT_AFTER_NS:
            self._collect(is_training=True, lag_ns=_LAG_NS)

    def begin_pause(self, name: str) -> None:
        """Begins an evaluation or a checkpoint, unless that is open already."""
        if self._has_gpus and (self._pause is None or self._pause.name != name):
            self.end_pause()
            self._pause = _native.region(name).__enter__()
            self._collect(is_training=True)

    def end_pause(self, *, had_no_begin: bool = False) -> None:
        """A pause that `had_no_begin` is taken to have lasted since the one before it."""
        pause, self._pause = self._pause, None
        if pause is not None:
            pause.__exit__(None, None, None)
        if pause is not None or had_no_begin:
            self._collect(is_training=False)

    def _until(self, end_ns: int, *, is_training: bool, settle: bool) -> _Tally:
        """The tally with the joules from the last collection until then. To settle is to wait for the next reading."""
        tally, begin_ns = self._tally, self._collected_ns
        if begin_ns is None:
            return tally
        try:
            used = _native.packages_used(begin_ns, end_ns, self._devices, settle) if self._has_gpus else {}
        except (Error, OSError):
            used = {}
        known = Counter({name: joules for name, joules in used.items() if joules is not None})
        return tally._replace(
            joules=tally.joules + known,
            step_joules=tally.step_joules + known if is_training else tally.step_joules,
            holes=tally.holes + (not used or len(known) < len(used)),
            seconds=tally.seconds + (end_ns - begin_ns) / 1e9,
        )

    def _collect(self, *, is_training: bool, lag_ns: int = 0) -> None:
        """Adds the joules until so long ago for good, so they must be settled."""
        if self._collected_ns is not None:
            end_ns = _now_ns() - lag_ns
            self._tally, self._collected_ns = self._until(end_ns, is_training=is_training, settle=True), end_ns

    def figures(self, *, of_whole_run: bool = False) -> dict[str, float]:
        """The joules so far, and the rates since the last call or of the whole run. All ranks must call it."""
        if self._collected_ns is None:
            return {}
        # A log does not wait for the sensor. What it has extrapolated is measured anew for the next one.
        own = self._until(_now_ns(), is_training=self._pause is None, settle=of_whole_run)
        now = _added(_of_all_ranks((socket.gethostname(), own)))
        before, self._logged = _NOTHING if of_whole_run else self._logged, now
        rise = _Tally(*(new - old for new, old in zip(now, before)))
        ratios = {
            "energy/joules": (now.joules, now.holes == 0),
            "energy/joules_per_step": (rise.step_joules, rise.steps),
            "energy/joules_per_token": (rise.step_joules, rise.tokens),
            "energy/watts": (rise.joules, rise.seconds),
        }
        is_known = self._has_gpus and rise.holes <= 0
        return {name: top / bottom for name, (top, bottom) in ratios.items() if bottom and is_known}
