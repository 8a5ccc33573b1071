"""Gives the workers that `multiprocessing` spawns what forked ones inherit: their parent's node and its trace."""

from __future__ import annotations

import os
import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Inheritance:
    """It is pickled with each new process, and unpickling it there sets that process's variables."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (_native.worker_variables(),)


def _inherit(variables: list[tuple[str, str]]) -> _Inheritance:
    os.environ.update(variables)
    return _Inheritance()


def prepare(is_traced: bool) -> None:
    """Runs whenever the regions get another node or trace."""
    # The import takes longer than a first read, so only a trace is worth it.
    if not is_traced and "multiprocessing.process" not in sys.modules:
        return
    import multiprocessing.process

    # This dict is how multiprocessing hands its own settings on to every new process.
    getattr(multiprocessing.process.current_process(), "_config", {})["smitap"] = _Inheritance()
    if is_traced and multiprocessing.process.parent_process() is not None:
        import multiprocessing.util

        # A forked worker leaves by `_exit`, which would cut its trace short.
        multiprocessing.util.Finalize(None, _native.finish, exitpriority=0)
