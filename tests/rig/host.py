"""The host's own energy counters: powercap zones, Cray's pm_counters and HSMP's table."""

import struct

from gpus import UPTIME
from models import MODELS, State

SOCKET_WATTS = (200, 180)
MEMORY_WATTS = 30
BOARD_WATTS = 150
HIGHEST_UJ = 65532610987  # an EPYC's 32 bits of 2^-16 J, as the kernel scales them
PARTS = (100, 20, 50, 18, 12)  # percent of an MI300A's socket: all, CCD, XCD, AID and HBM
POWERCAP = "class/powercap"


def zones(state: State) -> dict[str, tuple[str, int]]:
    """Each powercap folder's name and watts. A core's zone is a part of its package's."""
    found: dict[str, tuple[str, int]] = {}
    for socket, watts in enumerate(SOCKET_WATTS if state.host == "powercap" else ()):
        folder = f"{POWERCAP}/intel-rapl:{socket}"
        found |= {
            folder: (f"package-{socket}", watts),
            f"{folder}:0": ("core", 2),
            f"{folder}:1": ("dram", MEMORY_WATTS),
        }
    return found


def fixed_files(state: State) -> dict[str, object]:
    files: dict[str, object] = {}
    for folder, (name, _) in zones(state).items():
        files |= {f"{folder}/name": name, f"{folder}/max_energy_range_uj": HIGHEST_UJ}
    if state.host == "cray":
        files["cray/pm_counters/raw_scan_hz"] = 10
    return files


def changing_files(state: State, counts: list[int]) -> dict[str, object]:
    """`counts` are the GPUs' energy counters."""
    seconds, model = UPTIME + state.seconds, MODELS[state.model]
    files: dict[str, object] = {}
    for folder, (_, watts) in zones(state).items():
        # A file is rewritten in place, so a number that has wrapped is padded to cover the longer one.
        files[f"{folder}/energy_uj"] = f"{round(seconds * watts * 1e6) % (HIGHEST_UJ + 1):011}"
    if state.host == "cray":
        own = {} if model.unified else {"cpu_energy": sum(SOCKET_WATTS), "memory_energy": 2 * MEMORY_WATTS}
        cards = {f"accel{n}_energy": model.mean_watts for n in range(state.gpus // model.dies)}
        scans = int(seconds * 10)
        for name, watts in (own | cards | {"energy": BOARD_WATTS + sum((own | cards).values())}).items():
            files[f"cray/pm_counters/{name}"] = f"{scans * watts // 10} J {scans * 100_000} us"
        files["cray/pm_counters/freshness"] = scans
    for socket, count in enumerate(counts if state.model == "mi300a" else []):
        # struct hsmp_metric_table is packed to 4 bytes. Its timestamp and five totals follow 52 bytes.
        table = struct.pack("=52x6Q1304x", round(seconds * 1e8), *(count * part // 100 for part in PARTS))
        files[f"devices/platform/amd_hsmp/socket{socket}/metrics_bin"] = table
    return files
