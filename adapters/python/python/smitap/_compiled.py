"""Keeps regions from changing what `torch.compile` compiles.

PyTorch's compiler, Dynamo, cannot trace into a compiled extension, so it would stop at each edge. Once the program has
imported Dynamo, it is given Python versions of the edges, which do nothing. Those regions are not measured.
"""

from __future__ import annotations

import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_DYNAMO = "torch._dynamo"
_ADVICE = (
    "a smitap region inside code that torch.compile compiles is not measured, as that would split the graph; "
    "put the region around the call of the compiled function or model"
)

# Whether Dynamo is tracing the caller. It becomes PyTorch's own function when Dynamo is imported.
is_tracing: Callable[[], bool] = bool
_has_warned = False


def warn_once() -> None:
    """Dynamo runs this while it traces, and leaves it out of the compiled code."""
    global _has_warned
    if not _has_warned:
        import warnings

        _has_warned = True
        warnings.warn(_ADVICE, RuntimeWarning, stacklevel=1)


class Unmeasured:
    """What `with` gives in compiled code."""

    joules = bounds = share = joules_per_work = None
    quality, seconds = "unavailable", float("nan")

    def __init__(self, name: Any = None, work: Any = None) -> None:
        self.name, self.work = name, work
        self.per_gpu: dict[int, float | None] = {}

    def settle(self) -> Unmeasured:
        return self


def _teach_dynamo() -> None:
    import contextlib

    global is_tracing
    compiler = sys.modules["torch"].compiler
    native: Any = _native.Region
    enter, leave = native.__enter__, native.__exit__

    def region(name: Any, *, work: Any = None, sync: Any = True) -> Any:
        warn_once()
        # Dynamo can resume after a break in the graph within this context manager, and within few others.
        return name if callable(name) else contextlib.nullcontext(Unmeasured(name, work))

    def traceable_enter(self: Any) -> Any:
        if is_tracing():
            warn_once()
            return Unmeasured()
        return enter(self)

    def traceable_exit(self: Any, kind: Any, error: Any, traceback: Any) -> Any:
        return None if is_tracing() else leave(self, kind, error, traceback)

    compiler.assume_constant_result(warn_once)
    is_tracing = compiler.is_dynamo_compiling
    native.__enter__, native.__exit__ = traceable_enter, traceable_exit
    compiler.substitute_in_graph(_native.region, skip_signature_check=True)(region)


def _try_to_teach_dynamo() -> None:
    try:
        _teach_dynamo()
    except Exception:
        # PyTorch before 2.5 lacks some of these calls. Regions then split its graphs, but its import must not fail.
        return


class _ImportWatcher:
    """A finder that finds nothing by itself, and only has Dynamo taught at the end of its import."""

    is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != _DYNAMO or self.is_searching:
            return None
        import importlib.util

        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        loader: Any = getattr(spec, "loader", None)
        if hasattr(loader, "exec_module"):
            execute = loader.exec_module

            def execute_and_teach(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == _DYNAMO:
                    _try_to_teach_dynamo()

            loader.exec_module = execute_and_teach
        return spec


def watch() -> None:
    """Teaches Dynamo now, or whenever it is imported. That may be just before it traces the program's first region."""
    if sys.modules.get(_DYNAMO) is not None:
        _try_to_teach_dynamo()
    else:
        sys.meta_path.insert(0, _ImportWatcher())
