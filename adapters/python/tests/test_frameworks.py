"""The waits need a GPU, so here the frameworks are doubles with the calls that their sources have."""

import contextlib
import sys
from types import SimpleNamespace as Module

import pytest

import smitap

pytestmark = pytest.mark.usefixtures("simulated")


def waits_of_a_region(waits, **options):
    waits.clear()
    with smitap.region("step", **options):
        waits.append("body")
    return waits


def test_no_framework_is_imported():
    waits_of_a_region([])
    assert not {"torch", "jax", "cupy", "transformers", "lightning"} & set(sys.modules)


def test_a_framework_that_is_blocked_or_half_imported_is_left_alone(monkeypatch):
    for module in (None, Module(), Module(cuda=Module())):
        for name in ("torch", "jax", "cupy"):
            monkeypatch.setitem(sys.modules, name, module)
        assert waits_of_a_region([]) == ["body"]


def test_torch_is_waited_for_on_the_devices_that_it_has_used(monkeypatch):
    waits, cuda = [], Module(is_initialized=lambda: False)
    torch = Module(cuda=cuda, _C=Module(_cuda_hasPrimaryContext=lambda device: device in (1, 3)))
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert waits_of_a_region(waits) == ["body"]
    vars(cuda).update(is_initialized=lambda: True, device_count=lambda: 4, synchronize=waits.append)
    cuda.is_current_stream_capturing = lambda: False
    assert waits_of_a_region(waits) == [1, 3, "body", 1, 3]
    assert waits_of_a_region(waits, sync=False) == ["body"]
    cuda.is_current_stream_capturing = lambda: True
    assert waits_of_a_region(waits) == ["body"]


def test_jax_is_waited_for_once_it_has_started_a_gpu(monkeypatch):
    class Sharding:
        addressable_devices = {2}

    waits, started = [], {"cpu": None}
    jax = Module(ensure_compile_time_eval=contextlib.nullcontext, block_until_ready=waits.extend)
    jax.device_put = lambda _, device: device
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.setitem(sys.modules, "jax._src.xla_bridge", Module(_backends=started))
    assert waits_of_a_region(waits) == ["body"]
    array = Module(block_until_ready=lambda: waits.append("array"), sharding=Sharding())
    started["rocm"] = Module(live_arrays=lambda: [array])
    assert waits_of_a_region(waits) == ["array", -2, "body", "array", -2]


def test_cupy_is_waited_for_on_the_devices_where_it_has_memory(monkeypatch):
    class MemoryPool:
        __slots__ = ["pools"]

        def malloc(self):
            pass

    waits, pool = [], MemoryPool()
    pool.pools = None
    cuda = Module(MemoryPool=MemoryPool, get_allocator=lambda: pool.malloc)
    cuda.Device = lambda device: Module(synchronize=lambda: waits.append(device))
    monkeypatch.setitem(sys.modules, "cupy", Module(cuda=cuda))
    assert waits_of_a_region(waits) == ["body"]
    pool.pools = (Module(total_bytes=lambda: 0), Module(total_bytes=lambda: 512))
    assert waits_of_a_region(waits) == [1, "body", 1]
    cuda.get_allocator = lambda: lambda size: None
    assert waits_of_a_region(waits) == [None, "body", None]
