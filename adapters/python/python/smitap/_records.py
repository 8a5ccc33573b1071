"""Plain results, which can be compared and pickled. `vars()` turns one into a dict.

They are no dataclasses because importing that module takes longer than importing smitap and reading a value.
"""

from __future__ import annotations

from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    # The type of a SimpleNamespace has every attribute, which would hide a misspelt one.
    class _Record: ...
else:
    _Record = SimpleNamespace


class Device(_Record):
    """A GPU, or one partition of a GPU. `index` is the N of `:device=N`."""

    index: int
    name: str
    pci: str
    arch: str | None
    package: int
    partition: int
    partitions: int
    memory_bytes: int | None


class Reading(_Record):
    """One event's value, or None with a `status` and a `reason`. An event that stands for a text has `text`."""

    event: str
    device: int | None
    value: int | None
    unit: str
    status: str
    text: str | None
    reason: str | None


class Frame(_Record):
    """One sample of a sampler, which can be indexed and unpacked as its `values`.

    Frames are numbered from 1, and `time_ns` is by `time.CLOCK_BOOTTIME`.
    """

    number: int
    time_ns: int
    values: list[int | None]
    statuses: list[str]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int) -> int | None:
        return self.values[index]

    def __iter__(self) -> Iterator[int | None]:
        return iter(self.values)


class Process(_Record):
    """A process that uses a device. `pid` is None if it cannot be seen from this container."""

    pid: int | None
    command: str | None
    device: int
    vram_bytes: int | None
    cu_occupancy: int | None


class Domain(_Record):
    """What a part of the node beside the GPUs used. `in_packages` marks one that the GPUs' joules include."""

    joules: float | None
    bounds: tuple[float, float] | None
    quality: str
    in_packages: bool


class Total(_Record):
    """All calls of one region. Time during which several were open counts once, and so does its energy."""

    name: str
    count: int
    seconds: float
    joules: float | None
    bounds: tuple[float, float] | None
    quality: str
    work: float | None
    joules_per_work: float | None
    unfinished: bool
    domains: dict[str, Domain]
