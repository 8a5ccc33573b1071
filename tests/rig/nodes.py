"""Writes a node with AMD GPUs, made up or recorded, and keeps its files up to date."""

import json
import os
import re
import shutil
from dataclasses import asdict
from pathlib import Path

import host
from apu import Apu
from gpus import HIVE, Gpu
from models import MAX_PARTITIONED_GPUS, State
from tree import Tree, encode

# The XGMI links between the eight dies of a node of four MI250X.
MI250X_LINKS = [{0, 1}, {2, 3}, {4, 5}, {6, 7}, {0, 2}, {0, 6}, {1, 3}, {1, 5}, {2, 4}, {3, 7}, {4, 6}, {5, 7}]


def gpus_of(state: State) -> list[Gpu]:
    return [(Apu if state.model == "apu" else Gpu)(state, index) for index in range(state.gpus)]


def host_files(state: State, gpus: list[Gpu]) -> dict[str, object]:
    """The host's files that change."""
    counts = [gpu.readings().get("energy_accumulator") for gpu in gpus if state.model == "mi300a"]
    return host.changing_files(state, [count for count in counts if isinstance(count, int)])


def load(folder: Path) -> State:
    return State(**json.loads(Path(folder, "node.json").read_text()))


def save(folder: Path, state: State) -> None:
    """Replaces the file whole, because `run` and `show` read it while `advance` writes."""
    draft = Path(folder, f"node.json.{os.getpid()}")
    draft.write_text(json.dumps(asdict(state), indent=1) + "\n")
    draft.replace(Path(folder, "node.json"))


def kfd_numbers(gpu: Gpu) -> range:
    """KFD has the two CPUs first, then a node for each partition."""
    return range(2 + gpu.place * gpu.partitions, 2 + (gpu.place + 1) * gpu.partitions)


def xgmi_weight(gpu: Gpu, peer: Gpu) -> int:
    """As kfd_crat.c has it: 15 for each hop, and between partitions 13 for each way within a socket."""
    if gpu.partitions > 1:
        return 13 if peer is gpu else 13 + 15 + 13
    if gpu.model.dies == 1:
        return 15
    reached, hops = {gpu.index % 8}, 0
    while peer.index % 8 not in reached:
        reached, hops = reached.union(*(link for link in MI250X_LINKS if link & reached)), hops + 1
    return 15 * hops


def create(folder: Path, state: State) -> None:
    tree, gpus = Tree(folder), gpus_of(state)

    # As on most servers, card0 is the management controller's display.
    display = "devices/pci0000:00/0000:01:00.0"
    tree.write(display, {"vendor": "0x1a03", "device": "0x2000", "class": "0x030000", "uevent": "DRIVER=ast"})
    tree.pci(display, "ast")
    tree.drm(display, "card")

    for cpu in 0, 1:
        links = [(11, 1 - cpu, 32)] + [(2, n, 20) for g in gpus if g.numa == cpu for n in kfd_numbers(g)]
        tree.kfd_node(cpu, 0, "", links, cpu_cores_count=48)
    for gpu in sorted(gpus, key=lambda gpu: gpu.place):
        model = gpu.model
        tree.write(gpu.path, gpu.fixed_files() | gpu.changing_files())
        tree.pci(gpu.path, "amdgpu")
        tree.drm(gpu.path, "card")
        renders = [tree.drm(gpu.path, "renderD")]
        # An MI300 keeps seven more DRM devices ready for partitions it may never have.
        for spare in range(7 if model.xcds > 1 and state.gpus <= MAX_PARTITIONED_GPUS else 0):
            path = gpu.partition_folder(spare + 1)
            tree.write(path, {"uevent": f"MODALIAS=platform:{Path(path).name}"})
            tree.drm(path, "card")
            renders.append(tree.drm(path, "renderD"))
        tree.write(".", gpu.partition_tables())
        in_hive = not isinstance(gpu, Apu)
        hive = [
            (11, n, xgmi_weight(gpu, g)) for g in gpus if in_hive and g.domain == gpu.domain for n in kfd_numbers(g)
        ]
        for part, number in enumerate(kfd_numbers(gpu)):
            tree.kfd_gpu(
                number,
                [(2, gpu.numa, 20)] + [link for link in hive if link[1] != number],
                model.memory // gpu.partitions,
                model.compute_units // gpu.partitions,
                model.xcds // gpu.partitions,
                gfx_target_version=model.gfx_target,
                device_id=model.device,
                location_id=gpu.bus << 8 | part,
                domain=gpu.domain,
                drm_render_minor=renders[part],
                hive_id=HIVE + gpu.domain if in_hive else 0,
                unique_id=gpu.unique_id,
                max_engine_clk_fcompute=model.max_sclk,
            )
            if state.allowed is not None and gpu.index * gpu.partitions + part not in state.allowed:
                tree.withhold(number, renders[part])
    tree.write(".", host.fixed_files(state) | host_files(state, gpus))
    save(folder, state)


def wrap(folder: Path, recording: Path) -> None:
    """Makes a one-GPU node of a recorded card: a folder holding cardN/device, or that cardN."""
    found = [d for d in [recording / "device", *sorted(recording.glob("card*/device"))] if d.is_dir()]
    if not found:
        raise ValueError(f"{recording} holds no device folder")
    uevent = dict(line.split("=", 1) for line in (found[0] / "uevent").read_text().split() if "=" in line)
    address = uevent["PCI_SLOT_NAME"]
    domain, bus, slot, function = (int(part, 16) for part in address.replace(".", ":").split(":"))
    ids = f"{uevent['PCI_ID']}:{uevent['PCI_SUBSYS_ID']}".lower().split(":")

    tree, path = Tree(folder), f"devices/pci{domain:04x}:00/{address}"
    device = shutil.copytree(
        found[0],
        tree.sys / path,
        ignore=lambda parent, names: (
            {"drm", "driver", "subsystem", "device"} & {n for n in names if Path(parent, n).is_dir()}
        ),
    )
    for file in filter(Path.is_file, device.rglob("*")):  # some recordings pad text with zero bytes
        if padded := re.fullmatch(rb"([ -~\t\n]*\n)\0+", file.read_bytes()):
            file.write_bytes(padded[1])
    names = "vendor", "device", "subsystem_vendor", "subsystem_device"
    tree.write(
        path, {name: f"0x{value}" for name, value in zip(names, ids, strict=True) if not (device / name).exists()}
    )
    tree.pci(path, "amdgpu")
    tree.drm(path, "card")

    def number(name: str, base: int, default: int) -> int:
        text = (device / name).read_text().strip() if (device / name).exists() else ""
        return int(text, base) if text else default

    tree.kfd_node(0, 0, "", [(2, 1, 20)], cpu_cores_count=16)
    tree.kfd_gpu(
        1,
        [(2, 0, 20)],
        number("mem_info_vram_total", 10, 8 << 30),
        60,
        1,
        gfx_target_version=110000,
        device_id=int(ids[1], 16),
        location_id=bus << 8 | slot << 3 | function,
        domain=domain,
        drm_render_minor=tree.drm(path, "renderD"),
        unique_id=number("unique_id", 16, 0),
    )
    save(folder, State(model="recorded", gpus=1))


def update(folder: Path, state: State) -> None:
    """Brings the changing files up to `state`, each with one pwrite on the inode it has."""
    gpus = gpus_of(state)
    files = host_files(state, gpus)
    for gpu in gpus:
        files |= {f"{gpu.path}/{name}": value for name, value in gpu.changing_files().items()} | gpu.partition_tables()
    for path, value in files.items():
        try:
            fd = os.open(Path(folder, "sys", path), os.O_WRONLY)
        except FileNotFoundError:
            continue  # a test removed it
        try:
            os.pwrite(fd, encode(value), 0)
        finally:
            os.close(fd)
    save(folder, state)
