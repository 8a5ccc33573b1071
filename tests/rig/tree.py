"""Lays out the folders, links and device files of /sys and /dev."""

import itertools
import math
import os
from collections.abc import Mapping
from pathlib import Path

KFD = "devices/virtual/kfd/kfd"
WITHHELD = "/dev/withheld"  # a file whose reads give EPERM inside `rig run`
Link = tuple[int, int, int]  # kind (2 is PCIe, 11 is XGMI), the KFD node at the other end, weight


def pairs(**values: object) -> str:
    return "\n".join(f"{key} {value}" for key, value in values.items())


def encode(value: object) -> bytes:
    return value if isinstance(value, bytes) else f"{value}\n".encode()


class Tree:
    """A node's folder while it is being laid out."""

    def __init__(self, folder: Path) -> None:
        self.sys, self.dev = Path(folder, "sys").resolve(), Path(folder, "dev").resolve()
        extended = itertools.count(192)  # both kinds share these once their own 64 are taken
        self.minors = {
            "card": itertools.chain(range(64), extended),
            "renderD": itertools.chain(range(128, 192), extended),
        }
        for name in "devices/system", "fs", "class/drm", "class/hwmon", "class/net", "class/scsi_host":
            (self.sys / name).mkdir(parents=True)
        for name in "dri", "shm":
            (self.dev / name).mkdir(parents=True)
        (self.dev / "shm").chmod(0o1777)
        self.device_file("kfd")
        self.write("module/amdgpu", {"initstate": "live", "version": "6.14.14"})
        self.write(KFD, {"dev": "235:0", "topology/generation_id": 1})
        (self.sys / KFD / "proc").mkdir()
        self.link("class/kfd/kfd", KFD)

    def device_file(self, name: str) -> None:
        (self.dev / name).touch()
        (self.dev / name).chmod(0o666)

    def write(self, folder: str, files: Mapping[str, object]) -> None:
        for name, value in files.items():
            path = self.sys / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode(value))

    def link(self, name: str | Path, target: str | Path) -> None:
        source, folder = self.sys / name, self.sys / target
        source.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        source.symlink_to(os.path.relpath(folder, source.parent))

    def drm(self, device: str, kind: str) -> int:
        """Gives a device its next cardN or renderDN, and returns N."""
        minor = next(self.minors[kind])
        name = f"{kind}{minor}"
        path = f"{device}/drm/{name}"
        self.write(path, {"dev": f"226:{minor}", "uevent": f"MAJOR=226\nMINOR={minor}\nDEVNAME=dri/{name}"})
        self.link(f"{path}/device", device)
        self.link(f"class/drm/{name}", path)
        self.link(f"dev/char/226:{minor}", path)
        self.device_file(f"dri/{name}")
        return minor

    def pci(self, device: str, driver: str) -> None:
        address = Path(device).name
        self.link(f"bus/pci/devices/{address}", device)
        self.link(f"bus/pci/drivers/{driver}/{address}", device)
        self.link(f"{device}/driver", f"bus/pci/drivers/{driver}")
        self.link(f"{device}/subsystem", "bus/pci")
        for hwmon in (self.sys / device).glob("hwmon/hwmon*"):
            self.link(f"class/hwmon/{hwmon.name}", hwmon)
            self.link(hwmon / "device", device)

    def kfd_node(self, number: int, gpu_id: int, name: str, links: list[Link], **properties: int) -> str:
        files = {
            "gpu_id": gpu_id,
            "name": name,
            "properties": pairs(
                **dict(
                    cpu_cores_count=0,
                    simd_count=0,
                    mem_banks_count=1,
                    caches_count=0,
                    p2p_links_count=0,
                    io_links_count=len(links),
                    vendor_id=0,
                    device_id=0,
                    location_id=0,
                    domain=0,
                    drm_render_minor=0,
                    hive_id=0,
                )
                | properties
            ),
        }
        for n, (kind, peer, weight) in enumerate(links):
            files[f"io_links/{n}/properties"] = pairs(
                type=kind,
                version_major=0,
                version_minor=0,
                node_from=number,
                node_to=peer,
                weight=weight,
                min_latency=0,
                max_latency=0,
                min_bandwidth=312 if kind == 2 else 50000,
                max_bandwidth=64000,
                recommended_transfer_size=0,
                recommended_sdma_engine_id_mask=0,
                flags=1,
            )
        folder = f"{KFD}/topology/nodes/{number}"
        self.write(folder, files)
        for empty in "caches", "p2p_links":
            (self.sys / folder / empty).mkdir()
        return folder

    def withhold(self, number: int, render_minor: int) -> None:
        """Does to a KFD node what a device cgroup does: its folders stay, and every read in them gives EPERM."""
        for file in [path for path in (self.sys / KFD / f"topology/nodes/{number}").rglob("*") if path.is_file()]:
            file.unlink()
            file.symlink_to(WITHHELD)
        (self.dev / f"dri/renderD{render_minor}").unlink()

    def kfd_gpu(
        self, number: int, links: list[Link], vram: int, compute_units: int, xcds: int, **properties: int
    ) -> None:
        folder = self.kfd_node(
            number,
            20011 + 317 * number,
            "ip discovery",
            links,
            vendor_id=0x1002,
            simd_count=4 * compute_units,
            simd_per_cu=4,
            array_count=4 * xcds,
            simd_arrays_per_engine=1,
            cu_per_simd_array=math.ceil(compute_units / (4 * xcds)),
            wave_front_size=64,
            caches_count=2,
            local_mem_size=0,
            num_xcc=xcds,
            **properties,
        )
        files = {
            "mem_banks/0/properties": pairs(heap_type=1, size_in_bytes=vram, flags=0, width=8192, mem_clk_max=1300)
        }
        for n, kib in enumerate((32, 4096)):
            files[f"caches/{n}/properties"] = pairs(
                processor_id_low=0x80001000,
                level=n + 1,
                size=kib,
                cache_line_size=128,
                cache_lines_per_tag=0,
                association=0,
                latency=0,
                type=9,
                sibling_map="1,1" if n else "1,0",
            )
        self.write(folder, files)
