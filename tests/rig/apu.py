"""A made-up Strix Halo, whose files are like those of the recorded Strix Point."""

import math

import metrics
from gpus import UPTIME, Gpu, levels, pool_files


class Apu(Gpu):
    def readings(self) -> dict[str, metrics.Value]:
        """Milliwatts and hundredths of a degree. The firmware leaves 0 for the cores' and the skin's temperature."""
        wave = math.sin(self.seconds)
        power = round(1000 * (self.model.mean_watts + 8 * wave))
        return dict(
            temperature_gfx=round(4900 + 200 * wave),
            temperature_soc=4650,
            temperature_core=[0] * 16,
            temperature_skin=0,
            average_gfx_activity=round(81 + 9 * wave),
            average_vcn_activity=0,
            system_clock_counter=round((UPTIME + self.built_seconds) * 1e9),
            average_socket_power=power,
            average_apu_power=power,
            average_gfx_power=power // 2,
            average_dgpu_power=0,
            average_all_core_power=power // 4,
            average_gfxclk_frequency=self.model.max_sclk - 250 + round(60 * wave),
            average_uclk_frequency=1000,
        )

    def memory_files(self) -> dict[str, object]:
        carve_out = 512 << 20, 150 << 20
        return pool_files({"vram": carve_out, "vis_vram": carve_out, "gtt": (self.model.memory, 60 << 30)})

    def changing_files(self) -> dict[str, object]:
        """The driver's power files hold the socket's figure, which includes a discrete GPU."""
        now = {name: metrics.as_list(value)[0] for name, value in self.fields().items()}
        sclk = now["average_gfxclk_frequency"]
        return {
            "gpu_metrics": metrics.pack(self.version, self.fields()),
            "gpu_busy_percent": now["average_gfx_activity"],
            "pp_dpm_sclk": levels([600, sclk, self.model.max_sclk], sclk),
            f"{self.hwmon}/freq1_input": sclk * 10**6,
            f"{self.hwmon}/temp1_input": now["temperature_gfx"] // 100 * 1000,
            f"{self.hwmon}/power1_average": now["average_socket_power"] * 1000,
            f"{self.hwmon}/power1_input": now["average_socket_power"] * 1000,
        }

    def fixed_files(self) -> dict[str, object]:
        labels = dict(name="amdgpu", freq1_label="sclk", temp1_label="edge", power1_label="PPT")
        labels |= dict(in0_label="vddgfx", in0_input="0", in1_label="vddnb", in1_input="0")
        files = self.pci_files() | self.memory_files()
        files |= {"power_dpm_force_performance_level": "auto", "pp_dpm_mclk": levels([400, 800, 1000], 1000)}
        return files | {f"{self.hwmon}/{name}": value for name, value in labels.items()}
