"""Waits for the GPUs that PyTorch, JAX and CuPy are using, without importing or starting any of them.

Starting one would take memory on a GPU, and break the workers that a program forks later. Each framework is therefore
asked only what it knows without its runtime. A module that another thread is still importing has no such answer yet.
"""

from __future__ import annotations

import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _wait_for_torch() -> None:
    torch: Any = sys.modules.get("torch")
    cuda: Any = getattr(torch, "cuda", None)
    # PyTorch's build for ROCm keeps the name `cuda`. This is also false in a forked child.
    if not getattr(cuda, "is_initialized", bool)():
        return
    has_context = getattr(getattr(torch, "_C", None), "_cuda_hasPrimaryContext", None)
    # A wait on a device that the process has not used would make a context there. For HIP, "has one" means has a queue.
    devices = [device for device in range(cuda.device_count()) if has_context(device)] if has_context else None
    # A wait would spoil a graph that is being captured, and no kernel of it runs meanwhile.
    if devices == [] or getattr(cuda, "is_current_stream_capturing", bool)():
        return
    if devices is None:
        cuda.synchronize()
    for device in devices or ():
        cuda.synchronize(device)


_JAX_PLATFORMS = ("rocm", "cuda", "gpu")
# A small array on each device that JAX has used.
_jax_markers: dict[Any, Any] = {}


def _started_jax_backends() -> list[Any]:
    # Every public way to ask for a backend starts it.
    started = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", {})
    return [started[platform] for platform in _JAX_PLATFORMS if platform in started]


def _wait_for_jax() -> None:
    """JAX has no call that waits for a device, so this waits for its arrays, and then for one more computation."""
    for backend in _started_jax_backends():
        jax, arrays = sys.modules["jax"], backend.live_arrays()
        for array in arrays:
            try:
                array.block_until_ready()
            except RuntimeError:
                # Another thread may have donated it. The computation below reports a failure of the device.
                continue
        # Inside `jax.jit`, the computation would otherwise be traced and not run.
        with jax.ensure_compile_time_eval():
            for sharding in {array.sharding for array in arrays}:
                for device in sharding.addressable_devices - _jax_markers.keys():
                    _jax_markers[device] = jax.device_put(0, device)
            # A device runs its computations in order, so these also follow those whose results were dropped.
            jax.block_until_ready([-marker for marker in list(_jax_markers.values())])


def _cupy_pools() -> dict[int | None, Any]:
    """CuPy's memory pool for each device, once it has allocated. An allocator without pools gives {None: None}."""
    cuda: Any = getattr(sys.modules.get("cupy"), "cuda", None)
    if not hasattr(cuda, "Device"):
        return {}
    # Every method of the pool starts the runtime, but its table of devices can be seen without that.
    # The table is None before the first allocation; in older releases it is a dict.
    pool = getattr(getattr(cuda, "get_allocator", bool)(), "__self__", None)
    for table in gc.get_referents(pool) if isinstance(pool, getattr(cuda, "MemoryPool", ())) else ():
        if table is None or isinstance(table, (tuple, dict)):
            return dict(table) if isinstance(table, dict) else dict(enumerate(table or ()))
    return {None: None}


def _wait_for_cupy() -> None:
    # The device None is the current one.
    for device in [device for device, pool in _cupy_pools().items() if pool is None or pool.total_bytes()]:
        cuda = sys.modules["cupy"].cuda
        stream = getattr(cuda, "get_current_stream", bool)()
        # A build for HIP that cannot capture refuses the question.
        try:
            is_capturing = getattr(stream, "is_capturing", bool)()
        except RuntimeError:
            is_capturing = False
        if not is_capturing:
            cuda.Device(device).synchronize()


_waits = {"torch": _wait_for_torch, "jax": _wait_for_jax, "cupy": _wait_for_cupy}


def forget_the_parents_runtimes() -> None:
    """Runs in a forked child, where a runtime that the parent had started hangs or fails."""
    if _started_jax_backends():
        _waits.pop("jax", None)
    if _cupy_pools():
        _waits.pop("cupy", None)


def wait_for_gpus() -> None:
    """Returns once the work that has been queued on the GPUs is done."""
    for name, wait in _waits.items():
        if name in sys.modules:
            wait()
