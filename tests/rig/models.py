"""The models of GPU, and the settings that a node's files follow from."""

import math
from dataclasses import dataclass, field, replace

RELEASES = ("6.1", "6.12", "7.2")  # of Linux


@dataclass(frozen=True)
class Model:
    product: str
    device: int
    subsystem: int
    pci_class: int
    gfx_target: int
    compute_units: int
    memory: int  # the pool that compute allocates from
    cap_watts: int
    mean_watts: int
    max_sclk: int
    pcie_gt: int
    versions: tuple[str, ...]  # of gpu_metrics; the first is the default
    gpus: int
    releases: tuple[str, ...] = RELEASES
    xcds: int = 1
    dies: int = 1  # GPUs on one package, of which only the first reports power
    unified: bool = False  # whether its memory is the host's
    guest: bool = False  # whether it is a virtual function

    def partitions(self, mode: str) -> int | None:
        """How many partitions a compute mode gives, if the model has that mode."""
        count = {"SPX": 1, "DPX": 2, "TPX": 3, "QPX": 4, "CPX": self.xcds}[mode]
        return count if mode == "SPX" or (self.xcds > 1 and self.xcds % count == 0) else None

    def version(self, linux: str) -> str:
        """The gpu_metrics that a release gives."""
        by_release = {"6.12": "1.5", "7.2": "1.9"} if self.xcds > 1 else {}
        return by_release.get(linux, self.versions[0])


MI210 = Model(
    "AMD Instinct MI210", 0x740F, 0x0C34, 0x038000, 90010, 104, 68702699520, 300, 190, 1700, 16, ("1.3",), gpus=2
)
MI300X = Model(
    product="AMD Instinct MI300X OAM",
    device=0x74A1,
    subsystem=0x74A1,
    pci_class=0x120000,
    gfx_target=90402,
    compute_units=304,
    memory=206141652992,
    cap_watts=750,
    mean_watts=520,
    max_sclk=2100,
    pcie_gt=32,
    versions=("1.8", "1.5", "1.6", "1.7", "1.9"),
    gpus=8,
    releases=RELEASES[1:],
    xcds=8,
)
MODELS = {
    "mi300x": MI300X,
    "mi300a": replace(
        MI300X,
        product="AMD Instinct MI300A",
        device=0x74A0,
        subsystem=0x74A0,
        compute_units=228,
        memory=96 << 30,
        cap_watts=550,
        mean_watts=430,
        gpus=4,
        xcds=6,
        unified=True,
    ),
    "mi355x": replace(
        MI300X,
        product="AMD Instinct MI355X",
        device=0x75A3,
        subsystem=0x75A3,
        gfx_target=90500,
        compute_units=256,
        memory=288 << 30,
        cap_watts=1400,
        mean_watts=1100,
        max_sclk=2400,
        versions=("1.9", "1.8"),
        releases=RELEASES[2:],
    ),
    "mi300x-vf": replace(MI300X, product="AMD Instinct MI300X VF", device=0x74B5, gpus=1, guest=True),
    "mi210": MI210,
    "mi250x": replace(
        MI210,
        product="AMD Instinct MI250X OAM",
        device=0x7408,
        subsystem=0x0B0C,
        compute_units=110,
        cap_watts=560,
        mean_watts=410,
        gpus=8,
        dies=2,
    ),
    "apu": Model(
        product="AMD Radeon 8060S Graphics",
        device=0x1586,
        subsystem=0x1586,
        pci_class=0x038000,
        gfx_target=110501,
        compute_units=40,
        memory=110 << 30,
        cap_watts=120,
        mean_watts=80,
        max_sclk=2900,
        pcie_gt=16,
        versions=("3.0",),
        gpus=1,
        releases=RELEASES[1:],
        unified=True,
    ),
}
MODES = ("SPX", "DPX", "TPX", "QPX", "CPX")
MAX_GPUS = 120
MAX_PARTITIONED_GPUS = 8  # the driver has 64 amdgpu_xcp devices, and a GPU takes seven


@dataclass
class State:
    """All that a node's files follow from. It is kept in node.json."""

    model: str
    gpus: int
    metrics: str = ""
    partition: str = "SPX"
    linux: str = ""  # empty for a driver between 6.12 and 7.2, such as AMD's own
    hz: int = 0  # 0 for a driver without caches
    allowed: list[int] | None = None  # the devices that a cgroup allows
    host: str = ""  # which energy counters the host has: "powercap" or "cray"
    reversed: bool = False  # whether the driver found the GPUs against their PCI order
    seconds: float = 0
    pinned: dict[str, dict[str, list[int]]] = field(default_factory=dict)

    def refreshed(self, life_ms: int) -> float:
        """When a busy reader last refreshed a cache. Its life is whole ticks, and it ends one tick late."""
        if not self.hz:
            return self.seconds
        ticks = math.ceil(life_ms * self.hz / 1000) + 1
        return math.floor(self.seconds * self.hz / ticks + 1e-9) * ticks / self.hz

    def table_times(self) -> tuple[float, float]:
        """When the firmware took the readings in gpu_metrics, and when the driver built the table from them."""
        if self.linux in ("", "7.2"):
            return self.refreshed(5), self.refreshed(5)
        bypassed = MODELS[self.model].xcds > 1
        return self.seconds if bypassed else self.refreshed(1), self.seconds
