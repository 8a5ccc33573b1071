"""A region as a decorator. Each call of the function is a call of the region, for as long as its body runs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from . import _compiled, _native
from ._native import Region


def unpickle(name: str, work: float | None, sync: Any) -> Region:
    """Makes a region again. cloudpickle sends one along with each function that it decorates."""
    return _native.region(name, work=work, sync=sync)


def decorate(region: Region, function: Any) -> Any:
    """Wraps a function in one of the same kind, whose attribute `last` is the Region of its latest call."""
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(region, function.__func__))
    if isinstance(function, type):
        raise TypeError(f"a region decorates a function, not the class {function.__name__}")

    def begin() -> Region:
        wrapper.last = call = region.__copy__()
        return call

    def plain(*args: Any, **kwargs: Any) -> Any:
        if _compiled.is_tracing():
            _compiled.warn_once()
            return function(*args, **kwargs)
        with begin():
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with begin():
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Any:
        if _compiled.is_tracing():
            _compiled.warn_once()
            return (yield from function(*args, **kwargs))
        with begin():
            return (yield from function(*args, **kwargs))

    async def async_generator(*args: Any, **kwargs: Any) -> Any:
        with begin():
            inner = function(*args, **kwargs)
            step = inner.asend(None)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield item))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    step = inner.athrow(error)

    kinds: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
        (inspect.iscoroutinefunction, coroutine),
        (inspect.isgeneratorfunction, generator),
        (inspect.isasyncgenfunction, async_generator),
    ]
    # An object that can be called is of the kind of its `__call__`.
    bodies = (function, type(function).__call__)
    chosen = next((wrap for is_kind, wrap in kinds if any(map(is_kind, bodies))), plain)
    # torch.compile gives up on a code object that it has compiled eight times, so no two wrappers may share one.
    chosen.__code__ = chosen.__code__.replace()
    wrapper: Any = functools.wraps(function)(chosen)
    wrapper.last = None
    return wrapper
