"""AMD GPU telemetry, and the joules of any part of a program.

    with smitap.region("step", work=tokens) as step:
        train()
    print(step.joules, step.seconds, step.quality, step.joules_per_work)

`open` gives the GPUs' power, temperature and other events, and `load` reads a trace. With no GPU, try
`smitap.open(sim="mi300x")`.
"""

import os as _os

from . import _compiled, _frameworks, _native
from ._columns import Column
from ._errors import (
    DeniedError,
    Error,
    InvalidError,
    NoDeviceError,
    StateError,
    TraceError,
    UnavailableError,
    UnknownNameError,
)
from ._native import (
    Bench,
    Event,
    EventSet,
    Guard,
    Node,
    Region,
    Sampler,
    bench,
    finish,
    open,
    region,
    simulate_load,
    totals,
    true_joules,
)
from ._records import Device, Domain, Frame, Process, Reading, Total
from ._summary import summary
from ._trace import Trace, load

__version__ = _native.VERSION
__all__ = [
    "Bench",
    "Column",
    "DeniedError",
    "Device",
    "Domain",
    "Error",
    "Event",
    "EventSet",
    "Frame",
    "Guard",
    "InvalidError",
    "NoDeviceError",
    "Node",
    "Process",
    "Reading",
    "Region",
    "Sampler",
    "StateError",
    "Total",
    "Trace",
    "TraceError",
    "UnavailableError",
    "UnknownNameError",
    "bench",
    "finish",
    "load",
    "open",
    "region",
    "simulate_load",
    "summary",
    "totals",
    "true_joules",
]

_compiled.watch()
_os.register_at_fork(after_in_child=_native.after_fork)
_os.register_at_fork(after_in_child=_frameworks.forget_the_parents_runtimes)
