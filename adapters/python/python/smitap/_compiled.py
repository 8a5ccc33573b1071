"""Keeps regions from changing what `torch.compile` compiles.

PyTorch's compiler, Dynamo, cannot trace into a compiled extension, so it would stop at each edge. Once the program has
imported Dynamo, it is given versions of the edges that do nothing. Those regions are not measured.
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

    def __init__(self) -> None:
        self.name = self.work = None
        self.per_gpu: dict[int, float | None] = {}

    def settle(self) -> Unmeasured:
        return self

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, "work": self.work, "joules": None, "quality": self.quality}


class _Skipped:
    """What `smitap.region` gives in compiled code."""

    def __enter__(self) -> Unmeasured:
        return Unmeasured()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        return None

    def __call__(self, function: Any) -> Any:
        return function


_SKIPPED = _Skipped()


def _teach_dynamo() -> None:
    global is_tracing
    compiler = sys.modules["torch"].compiler

    def region(name: Any, *, work: Any = None, sync: Any = True) -> Any:
        warn_once()
        return name if callable(name) else _SKIPPED if can_enter_any else _Skipped()

    compiler.assume_constant_result(warn_once)
    is_tracing, can_enter_any = compiler.is_dynamo_compiling, False
    compiler.substitute_in_graph(_native.region, skip_signature_check=True)(region)
    can_enter_any = _teach_entering()


def _teach_entering() -> bool:
    """Lets Dynamo resume after a break in the graph within a region, and enter one that was made outside compiled code.

    It has no public way to do either. Gives False, and changes nothing, if its inner classes are not as expected.
    """
    variables = sys.modules[f"{_DYNAMO}.variables"]
    contexts, builder = variables.ctx_manager, variables.builder
    if "active_generic_context_managers" not in contexts.GenericContextWrappingVariable.exit.__code__.co_names:
        return False

    def enter_unmeasured(self: Any, tx: Any) -> Any:
        warn_once()
        source = builder.AttrSource(tx.import_source(__name__), Unmeasured.__name__)
        return builder.VariableBuilder(tx, source)(Unmeasured).call_function(tx, [], {})

    class SkippedVariable(contexts.NullContextVariable):  # type: ignore[misc, name-defined]
        enter = enter_unmeasured

        def call_function(self, tx: Any, args: Any, kwargs: Any) -> Any:
            return args[0]

    # A real region must keep its attributes, so it cannot be a null context.
    class RegionVariable(contexts.GenericContextWrappingVariable):  # type: ignore[misc, name-defined]
        enter = enter_unmeasured

        def exit(self, tx: Any, *args: Any) -> Any:
            tx.active_generic_context_managers.pop()
            return variables.ConstantVariable.create(None)

    def wrap(own: Any, value: Any) -> Any:
        own.install_guards(builder.GuardBuilder.TYPE_MATCH)
        if value is _SKIPPED:
            return SkippedVariable(source=own.source)
        return own.tx.output.side_effects.track_object_existing(value, RegionVariable(value, source=own.source))

    builder.VariableBuilder._type_dispatch().update({_native.Region: wrap, _Skipped: wrap})
    return True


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
