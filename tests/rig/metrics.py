"""Builds the bytes of amdgpu's `gpu_metrics` file from named values.

The driver fills the table with 0xFF before it writes the fields it knows, so
whatever has no value here reads as all ones ("not supported"), padding too.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace

Value = int | list[int]


@dataclass(frozen=True)
class Field:
    name: str
    code: str  # of the struct module
    count: int


def fields(code: str, names: str) -> list[Field]:
    """`fields("H", "a b*4")` is one u16 named a, then four named b."""
    parts = (word.partition("*") for word in names.split())
    return [Field(name, code, int(count or 1)) for name, _, count in parts]


V1_3 = (
    fields(
        "H",
        """temperature_edge temperature_hotspot temperature_mem temperature_vrgfx
        temperature_vrsoc temperature_vrmem average_gfx_activity average_umc_activity
        average_mm_activity average_socket_power""",
    )
    + fields("Q", "energy_accumulator system_clock_counter")
    + fields(
        "H",
        """average_gfxclk_frequency average_socclk_frequency average_uclk_frequency
        average_vclk0_frequency average_dclk0_frequency average_vclk1_frequency
        average_dclk1_frequency current_gfxclk current_socclk current_uclk current_vclk0
        current_dclk0 current_vclk1 current_dclk1""",
    )
    + fields("I", "throttle_status")
    + fields("H", "current_fan_speed pcie_link_width pcie_link_speed padding")
    + fields("I", "gfx_activity_acc mem_activity_acc")
    + fields("H", "temperature_hbm*4")
    + fields("Q", "firmware_timestamp")
    + fields("H", "voltage_soc voltage_gfx voltage_mem padding1")
    + fields("Q", "indep_throttle_status")
)

V1_5 = (
    fields(
        "H",
        """temperature_hotspot temperature_mem temperature_vrsoc curr_socket_power
        average_gfx_activity average_umc_activity vcn_activity*4 jpeg_activity*32""",
    )
    + fields("Q", "energy_accumulator system_clock_counter")
    + fields("I", "throttle_status gfxclk_lock_status")
    + fields("H", "pcie_link_width pcie_link_speed xgmi_link_width xgmi_link_speed")
    + fields("I", "gfx_activity_acc mem_activity_acc")
    + fields(
        "Q",
        """pcie_bandwidth_acc pcie_bandwidth_inst pcie_l0_to_recov_count_acc
        pcie_replay_count_acc pcie_replay_rover_count_acc""",
    )
    + fields("I", "pcie_nak_sent_count_acc pcie_nak_rcvd_count_acc")
    + fields("Q", "xgmi_read_data_acc*8 xgmi_write_data_acc*8 firmware_timestamp")
    + fields("H", "current_gfxclk*8 current_socclk*4 current_vclk0*4 current_dclk0*4 current_uclk padding")
)
V3_0 = (
    fields(
        "H",
        """temperature_gfx temperature_soc temperature_core*16 temperature_skin average_gfx_activity
        average_vcn_activity average_ipu_activity*8 average_core_c0_activity*16 average_dram_reads
        average_dram_writes average_ipu_reads average_ipu_writes""",
    )
    + fields("Q", "system_clock_counter")
    + fields("I", "average_socket_power")
    + fields("H", "average_ipu_power")
    + fields("I", "average_apu_power average_gfx_power average_dgpu_power average_all_core_power")
    + fields(
        "H",
        """average_core_power*16 average_sys_power stapm_power_limit current_stapm_power_limit
        average_gfxclk_frequency average_socclk_frequency average_vpeclk_frequency average_ipuclk_frequency
        average_fclk_frequency average_vclk_frequency average_uclk_frequency average_mpipu_frequency
        current_coreclk*16 current_core_maxfreq current_gfx_maxfreq""",
    )
    + fields(
        "I",
        """throttle_residency_prochot throttle_residency_spl throttle_residency_fppt throttle_residency_sppt
        throttle_residency_thm_core throttle_residency_thm_gfx throttle_residency_thm_soc time_filter_alphavalue""",
    )
)


def socket_fields(minor: int) -> list[Field]:
    """The part that versions 1.6 to 1.9 start with."""
    return (
        fields(
            "H",
            """temperature_hotspot temperature_mem temperature_vrsoc curr_socket_power
            average_gfx_activity average_umc_activity""",
        )
        + fields("Q", "mem_max_bandwidth" if minor >= 7 else "")
        + fields("Q", "energy_accumulator system_clock_counter")
        + fields("Q" if minor >= 9 else "I", "accumulation_counter")
        + fields(
            "I",
            """prochot_residency_acc ppt_residency_acc socket_thm_residency_acc
            vr_thm_residency_acc hbm_thm_residency_acc gfxclk_lock_status""",
        )
        + fields("H", "pcie_link_width pcie_link_speed xgmi_link_width xgmi_link_speed")
        + fields("I", "gfx_activity_acc mem_activity_acc")
        + fields(
            "Q",
            """pcie_bandwidth_acc pcie_bandwidth_inst pcie_l0_to_recov_count_acc
            pcie_replay_count_acc pcie_replay_rover_count_acc""",
        )
        + fields("I", "pcie_nak_sent_count_acc pcie_nak_rcvd_count_acc")
        + fields("Q", "xgmi_read_data_acc*8 xgmi_write_data_acc*8")
        + fields("H", "xgmi_link_status*8" if minor >= 7 else "")
        + fields("H", "padding" if minor in (7, 8) else "")
        + fields("Q", "firmware_timestamp")
        + fields("H", "current_gfxclk*8 current_socclk*4 current_vclk0*4 current_dclk0*4 current_uclk")
    )


def partition_fields(minor: int) -> list[Field]:
    """What is reported for each compute partition."""
    limits = {6: "", 7: "gfx_below_host_limit_acc*8"}.get(
        minor,
        """
        gfx_below_host_limit_ppt_acc*8 gfx_below_host_limit_thm_acc*8
        gfx_low_utilization_acc*8 gfx_below_host_limit_total_acc*8""",
    )
    return (
        fields("I", "gfx_busy_inst*8")
        + fields("H", f"jpeg_busy*{40 if minor >= 8 else 32} vcn_busy*4")
        + fields("Q", "gfx_busy_acc*8 " + limits)
    )


RECOVERY = fields("I", "pcie_lc_perf_other_end_recovery")


def partitioned(minor: int) -> list[Field]:
    """Versions 1.6 to 1.8: eight partition slots, the first under plain names."""
    layout = socket_fields(minor) + fields("H", "num_partition") + fields("Q", "alignment*0")
    for slot in range(8):
        prefix = f"xcp{slot}." if slot else ""
        layout += [replace(f, name=prefix + f.name) for f in partition_fields(minor)]
    return layout + RECOVERY


# Version 1.9 is packed, and puts a tag (unit, type, id, count) before each field.
V1_9 = (
    socket_fields(9)
    + RECOVERY
    + partition_fields(9)
    + fields("H", "temperature_hbm*8 temperature_aid*4 temperature_xcd*8")
)
PARTITION_1_1 = fields("H", "current_gfxclk*8 current_vclk0*4 current_dclk0*4") + partition_fields(9)
TAG_IDS = [f.name for f in socket_fields(9) + fields("H", "num_partition") + RECOVERY + partition_fields(9)]
TAG_IDS += ["temperature_hbm", "temperature_mid", "temperature_aid", "temperature_xcd"]
TAG_TYPES = {"H": 2, "I": 4, "Q": 6}
TAG_UNITS = {  # keyed by a part of the field's name; 0 for the rest
    "current_": 1,
    "temperature_": 2,
    "_power": 3,
    "system_clock": 4,
    "timestamp": 5,
    "xgmi_link_speed": 6,
    "pcie_link_speed": 7,
    "max_bandwidth": 8,
    "bandwidth_inst": 8,
    "_data_": 9,
    "activity": 10,
    "busy": 10,
    "bandwidth_acc": 10,
}

LAYOUTS = {
    "1.3": V1_3,
    "1.5": V1_5,
    "1.6": partitioned(6),
    "1.7": partitioned(7),
    "1.8": partitioned(8),
    "1.9": V1_9,
    "3.0": V3_0,
}


def tag(field: Field) -> int:
    unit = next((u for part, u in TAG_UNITS.items() if part in field.name), 0)
    return unit << 24 | TAG_TYPES[field.code] << 20 | TAG_IDS.index(field.name) << 10 | field.count


def as_list(value: Value) -> list[int]:
    return value if isinstance(value, list) else [value]


def stored(field: Field, values: Mapping[str, Value]) -> list[int]:
    """The numbers a field holds: cut to its width, all ones where none is given."""
    ones = (1 << 8 * struct.calcsize(field.code)) - 1
    given = as_list(values.get(field.name, []))
    return [n & ones for n in (given + [ones] * field.count)[: field.count]]


def pack(version: str, values: Mapping[str, Value]) -> bytes:
    return pack_layout(version, LAYOUTS[version], version == "1.9", values)


def pack_partition(values: Mapping[str, Value]) -> bytes:
    """A partition's `xcp_metrics`, which is tagged like version 1.9."""
    return pack_layout("1.1", PARTITION_1_1, True, values)


def pack_layout(version: str, layout: list[Field], tagged: bool, values: Mapping[str, Value]) -> bytes:
    table = bytearray(4)
    if tagged:
        table += struct.pack("<i", len(layout))
    for field in layout:
        if tagged:
            table += struct.pack("<Q", tag(field))
        else:
            table += b"\xff" * (-len(table) % struct.calcsize(field.code))
        table += struct.pack(f"<{field.count}{field.code}", *stored(field, values))
    if not tagged:
        table += b"\xff" * (-len(table) % 8)
    struct.pack_into("<HBB", table, 0, len(table), *map(int, version.split(".")))
    return bytes(table)
