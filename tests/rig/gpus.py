"""The made-up GPUs: their readings and the files that hold them.

Every reading is a function of the GPU's index and the node's clock, so the same
commands always give the same bytes.
"""

import math

import metrics
from models import MODELS, MODES, State

UPTIME = 3600  # seconds since boot when the node's clock reads 0
HIVE = 0x5A17C3E9D2B40681
FIRMWARE = "mec mec2 rlc rlc_srlc rlc_srlg rlc_srls sdma sdma2 smc sos ta_ras ta_xgmi vcn".split()
RAS_BLOCKS = "umc sdma gfx mmhub pcie_bif hdp xgmi_wafl".split()


def levels(clocks: list[int], current: int) -> str:
    return "\n".join(f"{n}: {mhz}Mhz {'*' if mhz == current else ''}" for n, mhz in enumerate(clocks))


def pool_files(pools: dict[str, tuple[int, int]]) -> dict[str, object]:
    """The files of memory pools, each given as its size and the bytes in use."""
    return {
        f"mem_info_{pool}_{name}": size
        for pool, sizes in pools.items()
        for name, size in zip(("total", "used"), sizes, strict=True)
    }


class Gpu:
    """One made-up GPU at one moment."""

    def __init__(self, state: State, index: int) -> None:
        self.model = MODELS[state.model]
        self.version = state.metrics
        self.index = index
        self.place = state.gpus - 1 - index if state.reversed else index  # in the order in which the driver found them
        self.partition = state.partition
        self.partitions = self.model.partitions(state.partition) or 1
        self.video_engines = self.model.xcds // 2
        self.linux = state.linux
        self.node_gpus = state.gpus
        self.seconds, self.built_seconds = state.table_times()
        self.pinned = state.pinned.get(str(index), {})
        self.domain, self.bus = index // 8, 0x05 + 0x20 * (index % 8)
        self.address = f"{self.domain:04x}:{self.bus:02x}:00.0"
        self.path = f"devices/pci{self.domain:04x}:{self.bus - 1:02x}/{self.address}"
        self.hwmon = f"hwmon/hwmon{index + 2}"
        self.numa = index % 8 // 4
        self.unique_id = 0x9C3E51A7D2460B10 + 0x0101010101 * index
        self.primary = index % self.model.dies == 0

    def readings(self) -> dict[str, metrics.Value]:
        """The fields of gpu_metrics. Each keeps its number of digits or gains one."""
        model, i, k, t = self.model, self.index, self.index % 8, self.seconds
        up, ms = UPTIME + t, round((UPTIME + t) * 1000)
        wave = math.sin(t)
        watts = model.mean_watts + 3 * k + i // 8
        joules = watts * up + 1000 * i + 40 * (1 - math.cos(t))  # the integral of the power
        power, busy = round(watts + 40 * wave), round(81 + k + 9 * wave)
        sclk = model.max_sclk - 250 + 9 * k + round(60 * wave)

        def row(first: int, count: int, step: int = 1) -> list[int]:
            return [first + step * n for n in range(count)]

        memory = round(55 + k + 2 * wave)
        common: dict[str, metrics.Value] = dict(
            temperature_hotspot=round(68 + k + 3 * wave),
            temperature_mem=memory,
            temperature_vrsoc=43 + k,
            average_gfx_activity=busy,
            average_umc_activity=round(23 + k + 6 * wave),
            energy_accumulator=round(joules * 65536) if self.primary else 0,
            system_clock_counter=round((UPTIME + self.built_seconds) * 1e9) + 1000 * i,
            firmware_timestamp=round(up * 1e8) - 777 - i,
            gfx_activity_acc=ms * (81 + k),
            mem_activity_acc=ms * (23 + k),
            pcie_link_width=16,
            pcie_link_speed=10 * model.pcie_gt,
        )
        if self.version == "1.3":
            return common | dict(
                temperature_edge=49 + k,
                temperature_vrgfx=46 + k,
                temperature_vrmem=39 + k,
                temperature_hbm=row(memory - 4, 4),
                average_socket_power=power if self.primary else 0,
                average_gfxclk_frequency=sclk - 13,
                average_socclk_frequency=1071 + k,
                average_uclk_frequency=1581 + k,
                average_vclk0_frequency=0,
                average_dclk0_frequency=0,
                current_gfxclk=sclk,
                current_socclk=1090,
                current_uclk=1600,
                current_vclk0=999,
                current_dclk0=857,
                throttle_status=0,
                indep_throttle_status=0,
                current_fan_speed=0,
            )
        xcds, engines = model.xcds, self.video_engines
        values = common | dict(
            curr_socket_power=power,
            mem_max_bandwidth=5325,
            accumulation_counter=ms + i,
            prochot_residency_acc=1100 + i,
            ppt_residency_acc=ms // 20 + i,
            socket_thm_residency_acc=3300 + i,
            vr_thm_residency_acc=4400 + i,
            hbm_thm_residency_acc=5500 + i,
            gfxclk_lock_status=0,
            xgmi_link_width=16,
            xgmi_link_speed=32,
            pcie_bandwidth_acc=ms * 18 + i,
            pcie_bandwidth_inst=180 + k,
            pcie_l0_to_recov_count_acc=210 + i,
            pcie_replay_count_acc=230 + i,
            pcie_replay_rover_count_acc=250 + i,
            pcie_nak_sent_count_acc=270 + i,
            pcie_nak_rcvd_count_acc=290 + i,
            pcie_lc_perf_other_end_recovery=310 + i,
            xgmi_read_data_acc=[0] + row(ms * 700 + i, 7, 1000),  # port 0 leads to no GPU
            xgmi_write_data_acc=[0] + row(ms * 600 + i, 7, 1000),
            xgmi_link_status=[2] * 8 if model.guest else [0xFFFF] + [1] * 7,
            current_gfxclk=row(sclk, xcds),
            current_socclk=row(1143, 4),
            current_vclk0=row(914, engines),
            current_dclk0=row(711, engines),
            current_uclk=1300,
            num_partition=self.partitions,
            gfx_busy_inst=row(busy - 8, xcds),
            jpeg_busy=row(1, 8 * engines),
            vcn_busy=row(35, engines),
            jpeg_activity=row(1, 8 * engines),
            vcn_activity=row(35, engines),
            throttle_status=0,  # in 1.5, whatever the GPU does
            gfx_busy_acc=row(ms * (73 + k), xcds, 1000),
            gfx_below_host_limit_acc=row(6100 + 10 * i, xcds),
            gfx_below_host_limit_ppt_acc=row(7100 + 10 * i, xcds),
            gfx_below_host_limit_thm_acc=row(8100 + 10 * i, xcds),
            gfx_low_utilization_acc=row(9100 + 10 * i, xcds),
            gfx_below_host_limit_total_acc=row(15200 + 10 * i, xcds),
        )
        return {name: value for name, value in values.items() if not (model.unified and name.startswith("pcie_"))}

    def first_readings(self) -> dict[str, int]:
        """The readings as the text files show them: one number for all of the GPU's engines."""
        return {name: metrics.as_list(value)[0] for name, value in self.readings().items()}

    def share(self, name: str, value: metrics.Value, partition: int) -> list[int]:
        """A partition's part of an array. In CPX, two partitions share a video engine."""
        units = self.model.xcds if "gfx" in name else self.video_engines
        engines = metrics.as_list(value)
        width = max(len(engines) // units, 1)
        first, count = partition * units // self.partitions, max(units // self.partitions, 1)
        return engines[first * width : (first + count) * width]

    def partition_folder(self, partition: int) -> str:
        """The first partition has the PCI device, and each other one of its seven platform devices."""
        return f"devices/platform/amdgpu_xcp_{7 * self.index + partition - 1}" if partition else self.path

    def partition_tables(self) -> dict[str, bytes]:
        """Each partition's xcp_metrics, by its path below /sys."""
        if self.linux != "7.2" or self.model.xcds == 1:
            return {}
        whole = self.fields()
        names = [f.name for f in metrics.PARTITION_1_1]
        return {
            f"{self.partition_folder(partition)}/xcp/xcp_metrics": metrics.pack_partition(
                {name: self.share(name, whole[name], partition) for name in names}
            )
            for partition in range(self.partitions)
        }

    def memory_files(self) -> dict[str, object]:
        """MI300A has no VRAM, and states the limit of the whole node as its GTT."""
        model, used = self.model, (20 << 30) + (self.index << 26) + (int(self.seconds * 10) % 64 << 20)
        if model.unified:
            pools = {"vram": (0, 0), "vis_vram": (0, 0), "gtt": (model.memory * self.node_gpus, used)}
        else:
            visible, gtt = used - (1 << 25), (1 << 39, (24 + self.index) << 20)
            pools = {"vram": (model.memory, used), "vis_vram": (model.memory, visible), "gtt": gtt}
        return pool_files(pools)

    def error_files(self) -> dict[str, object]:
        if self.model.guest and self.linux == "6.12":
            return {}
        files: dict[str, object] = {
            "features": "feature mask: 0x000000ef",
            "version": "table version: 0x21000",
            "schema": "schema: 0xf",
        }
        if not self.model.unified:
            files["gpu_vram_bad_pages"] = b""
        for n, block in enumerate(RAS_BLOCKS):
            counts = f"ue: {n + 1}\nce: {100 * (n + 1) + self.index}"
            deferred = 40 + self.index if block == "umc" else 0
            if self.linux == "7.2" and self.model.xcds > 1 and not self.model.guest:
                files[f"aca_{block}"] = f"{counts}\nde: {deferred}"
            else:
                files[f"{block}_err_count"] = counts + (f"\nde: {deferred}" if deferred and self.linux != "6.1" else "")
        return {f"ras/{name}": value for name, value in files.items()}

    def fields(self) -> dict[str, metrics.Value]:
        """The readings as gpu_metrics lays them out: before 1.9, each partition has a slot for its engines."""
        whole = self.readings()
        values = dict(whole)
        if self.version in ("1.6", "1.7", "1.8"):
            for name in (f.name for f in metrics.partition_fields(int(self.version[2:]))):
                for slot in range(self.partitions):
                    values[f"xcp{slot}.{name}" if slot else name] = self.share(name, whole[name], slot)
        return values | self.pinned

    def table(self) -> dict[str, metrics.Value]:
        """What gpu_metrics holds, by name, leaving out what was never written."""
        values = self.fields()
        layout = metrics.LAYOUTS[self.version]
        numbers = {f.name: metrics.stored(f, values) for f in layout if f.name in values}
        return {name: n[0] if len(n) == 1 else n for name, n in numbers.items()}

    def changing_files(self) -> dict[str, object]:
        now, hwmon = self.first_readings(), self.hwmon
        sclk = now["current_gfxclk"]
        files: dict[str, object] = {
            "gpu_metrics": metrics.pack(self.version, self.fields()),
            "gpu_busy_percent": now["average_gfx_activity"],
            "mem_busy_percent": now["average_umc_activity"],
            "pp_dpm_sclk": levels([500, sclk, self.model.max_sclk], sclk),
            f"{hwmon}/freq1_input": sclk * 10**6,
            f"{hwmon}/temp2_input": now["temperature_hotspot"] * 1000,
            f"{hwmon}/temp3_input": now["temperature_mem"] * 1000,
        }
        if self.version != "1.3":
            files[f"{hwmon}/power1_input"] = now["curr_socket_power"] * 10**6
        elif self.primary or self.linux == "6.1":
            files[f"{hwmon}/power1_average"] = now["average_socket_power"] * 10**6
        moving = "mem_info_gtt_used" if self.model.unified else "vram_used"
        return files | {name: size for name, size in self.memory_files().items() if name.endswith(moving)}

    def pci_files(self) -> dict[str, object]:
        model = self.model
        speed = f"{model.pcie_gt}.0 GT/s PCIe"
        return {
            "vendor": "0x1002",
            "device": f"0x{model.device:04x}",
            "class": f"0x{model.pci_class:06x}",
            "subsystem_vendor": "0x1002",
            "subsystem_device": f"0x{model.subsystem:04x}",
            "revision": "0x02",
            "uevent": f"DRIVER=amdgpu\nPCI_CLASS={model.pci_class:X}\nPCI_ID=1002:{model.device:04X}\n"
            f"PCI_SUBSYS_ID=1002:{model.subsystem:04X}\nPCI_SLOT_NAME={self.address}",
            "numa_node": self.numa,
            "local_cpulist": "0-1",
            "power_state": "D0",
            "power/control": "on",
            "power/runtime_status": "active",
            "current_link_speed": speed,
            "max_link_speed": speed,
            "current_link_width": 16,
            "max_link_width": 16,
        }

    def fixed_files(self) -> dict[str, object]:
        model, i, now = self.model, self.index, self.first_readings()
        cap = model.cap_watts * 10**6 if self.primary else 0
        files = self.pci_files() | self.memory_files() | self.error_files()
        files |= {
            "pcie_replay_count": 330 + i,
            "unique_id": f"{self.unique_id:016x}",
            "serial_number": f"6924{i:08d}",
            "product_name": model.product,
            "product_number": "102-G30211-00",
            "manufacturer": "AMD",
            "fru_id": "113-AMDG302110001",
            "vbios_version": "113-M3000100-102",
            "mem_info_preempt_used": 0,
            "power_dpm_force_performance_level": "auto",
            "power_dpm_state": "performance",
            "pp_features": "features high: 0x00000000 low: 0x0003ffff",
            "pp_od_clk_voltage": f"OD_SCLK:\n0: 500Mhz\n1: {model.max_sclk}Mhz\n"
            f"OD_MCLK:\n0: 900Mhz\n1: {now['current_uclk']}Mhz",
            "pp_dpm_mclk": levels([900, 1100, 1200, now["current_uclk"]], now["current_uclk"]),
            "pp_dpm_fclk": levels([1200, 1400, 1800], 1800),
            "xgmi_error": 0,
            "xgmi_device_id": self.unique_id,
            "xgmi_physical_id": i % 8,
            "xgmi_hive_info/xgmi_hive_id": HIVE + self.domain,
        }
        if not model.unified:
            files["mem_info_vram_vendor"] = "samsung"
        for name, clock in ("socclk", "current_socclk"), ("vclk", "current_vclk0"), ("dclk", "current_dclk0"):
            mhz = now[clock]
            files[f"pp_dpm_{name}"] = levels([mhz - 200, mhz], mhz)
        for n, name in enumerate(FIRMWARE):
            files[f"fw_version/{name}_fw_version"] = f"0x{0x90 + 7 * n:08x}"
        sensors: dict[str, object] = dict(
            name="amdgpu",
            power1_label="PPT",
            power1_cap=max(cap - 10**7, 0),
            power1_cap_min=0,
            power1_cap_max=cap,
            power1_cap_default=max(cap - 5 * 10**6, 0),
            temp2_label="junction",
            temp2_crit=100000,
            temp2_crit_hyst=-273150,
            temp2_emergency=110000,
            temp3_label="mem",
            temp3_crit=94000,
            temp3_crit_hyst=-273150,
            temp3_emergency=99000,
            freq1_label="sclk",
            freq2_label="mclk",
            freq2_input=now["current_uclk"] * 10**6,
        )
        if self.version == "1.3":
            sensors |= dict(
                temp1_label="edge",
                temp1_input=now["temperature_edge"] * 1000,
                temp1_crit=97000,
                temp1_crit_hyst=-273150,
                temp1_emergency=105000,
                in0_label="vddgfx",
                in0_input=793 + i,
            )
        elif not (model.guest and self.linux == "6.12"):
            files |= dict(
                current_compute_partition=self.partition,
                available_compute_partition=", ".join(filter(model.partitions, MODES)),
                current_memory_partition="NPS1",
                available_memory_partition="NPS1, NPS4",
            )
        return files | {f"{self.hwmon}/{name}": value for name, value in sensors.items()}
