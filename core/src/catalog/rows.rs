//! The rows: variant, name pattern, indices, unit, kind, scope and description, grouped by category.

use super::axis::*;
use super::{Category, Kind, Row, Scope, Unit};

macro_rules! catalog {
    ($($category:ident {
        $($metric:ident $pattern:literal [$($axis:ident)*] $unit:ident $kind:ident $scope:ident $about:literal)*
    })*) => {
        /// A catalog row's identity.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[repr(u16)]
        #[non_exhaustive]
        pub enum Metric { $($(#[doc = concat!("`", $pattern, "`")] $metric,)*)* }

        const COUNT: usize = [$($($pattern,)*)*].len();

        static ROWS: [Row; COUNT] = [$($(Row {
            axes: &[$(&$axis),*],
            unit: Unit::$unit,
            kind: Kind::$kind,
            scope: Scope::$scope,
            category: Category::$category,
        },)*)*];

        impl Metric {
            /// Every metric, in the order of its number.
            pub const ALL: &[Self; COUNT] = &[$($(Self::$metric,)*)*];

            /// Its name, with `{}` for each index.
            pub const fn pattern(self) -> &'static str {
                match self { $($(Self::$metric => $pattern,)*)* }
            }

            /// Its description in one sentence, with `{0}` to `{2}` for the indices.
            // This is no field of the row, so that a program which prints no description links none.
            pub const fn about(self) -> &'static str {
                match self { $($(Self::$metric => $about,)*)* }
            }

            /// Its catalog row.
            #[inline]
            pub fn row(self) -> &'static Row {
                // The remainder changes nothing, and lets the compiler see that no check is needed.
                &ROWS[self as usize % COUNT]
            }
        }
    };
}

catalog! {
    Power {
        Power "power" [] Microwatt Gauge Package "Socket power: the current value where there is one, else the average."
        PackagePower "package_power" [] Microwatt Gauge Package "As power, but every die and partition of the package shows it. Never add it over devices."
        PowerCurrent "power_current" [] Watt Gauge Package "Socket power at the firmware's last sample."
        PowerAverage "power_average" [] Watt Gauge Package "Socket power as the firmware's moving average."
        PowerLimit "power_limit" [] Microwatt Gauge Package "The power limit in force."
        PowerCap "power_cap" [] Microwatt Gauge Package "The power cap. The driver keeps whole watts."
        PowerCapMin "power_cap_range_min" [] Microwatt Constant Package "The lowest power cap allowed."
        PowerCapMax "power_cap_range_max" [] Microwatt Constant Package "The highest power cap allowed."
        PowerCapDefault "power_cap_default" [] Microwatt Constant Package "The power cap after boot."
        PowerCapFast "power_cap_fast" [] Microwatt Gauge Package "The second cap, on short bursts, where there is one."
        PowerCapDpm "power_cap_dpm" [] Index Gauge Device "Number of the highest graphics clock level."
        SensorPowerCurrent "power_sensor_current_watts_sensor={}" [POWER_SENSOR] Watt Gauge Package "As power_current; only sensor 0 exists."
        SensorPowerAverage "power_sensor_average_watts_sensor={}" [POWER_SENSOR] Watt Gauge Package "As power_average; only sensor 0 exists."
        SensorPower "power_sensor_socket_microwatts_sensor={}" [POWER_SENSOR] Microwatt Gauge Package "As power; only sensor 0 exists."
        SensorPowerLimit "power_sensor_limit_watts_sensor={}" [POWER_SENSOR] Microwatt Gauge Package "As power_limit; only sensor 0 exists."
        PowerProfiles "power_profiles_count" [] Count Constant Device "Power profiles on offer."
        PowerProfile "power_profile_current" [] Mask Gauge Device "The power profile in use, as AMD SMI's preset bit."
        PowerManaged "pm_enabled" [] Flag Constant Device "Whether power management is on."
        SocPstate "soc_pstate_policy" [] Id Gauge Device "Id of the SoC power state policy in use."
        SocPstates "soc_pstate_supported" [] Count Constant Device "SoC power state policies on offer."
        ApuPower "apu_power_{}" [APU_PART] Milliwatt Gauge Package "Average power of an APU's {0} domain."
        ApuCorePower "apu_power_core={}" [APU_CORE] Milliwatt Gauge Package "Average power of an APU's CPU core {0}."
        ApuPowerLimit "apu_stapm_limit" [] Milliwatt Gauge Package "An APU's sustained power limit in force."
    }
    Energy {
        Energy "energy" [] Microjoule Counter Package "Energy used: the hardware counter where its unit is known, else the integral of power."
        PackageEnergy "package_energy" [] Microjoule Counter Package "As energy, but every die and partition of the package shows it. Never add it over devices."
        EnergyConsumed "energy_consumed" [] Microjoule Counter Package "Energy by the hardware counter."
        EnergyResolution "energy_resolution" [] Microjoule Constant Device "One count of the energy counter, rounded."
        EnergyResolutionFine "energy_resolution_pj" [] Picojoule Constant Device "One count of the energy counter."
        EnergyTimestamp "energy_timestamp" [] Nanosecond Counter Device "Time since boot at which the driver built the table."
        FirmwareTimestamp "firmware_timestamp" [] Nanosecond Counter Device "The firmware's clock at its last sample."
    }
    Temperature {
        Temperature "temperature" [] Millicelsius Gauge Device "Junction temperature where there is one, else edge."
        Temp "temp_current_sensor={}" [SENSOR] Celsius Gauge Device "Temperature at sensor {0} (0 edge, 1 junction, 2 memory, 3 to 6 HBM, 7 voltage regulator)."
        TempLimit "temp_{}_sensor={}" [TEMP_LIMIT SENSOR] Celsius Constant Device "The {0} mark of temperature sensor {1}."
        TempSpot "temp_{}" [TEMP_SPOT] Celsius Gauge Device "Temperature at {0}; vr is a voltage regulator."
        TempDie "temp_{}={}" [TEMP_DIE DIE] Celsius Gauge Device "Temperature of {0} {1}."
    }
    Activity {
        DeviceActivity "activity" [] Percent Gauge Partition "How busy this device is: the mean over a partition's own compute dies, or gfx_activity on a whole GPU."
        GfxActivity "gfx_activity" [] Percent Gauge Device "Share of time that the graphics and compute engine is busy."
        UmcActivity "umc_activity" [] Percent Gauge Device "Share of time that the memory controller is busy."
        MmActivity "mm_activity" [] Percent Gauge Device "Share of time that the multimedia engine is busy."
        GfxActivitySum "util_counter_gfx" [] PercentMs Counter Device "Running sum of graphics activity."
        MemActivitySum "util_counter_mem" [] PercentMs Counter Device "Running sum of memory activity."
        DecoderActivity "util_counter_dec" [] Percent Gauge Partition "Mean activity of the video engines."
        XcdActivity "gfx_activity_xcd={}" [XCD] Percent Gauge Partition "Activity of compute die {0}."
        XcdActivitySum "util_counter_gfx_xcd={}" [XCD] PercentMs Counter Partition "Running sum of compute die {0}'s activity."
        VcnActivity "vcn_activity_engine={}" [VCN] Percent Gauge Partition "Activity of video engine {0}."
        JpegActivity "jpeg_activity_engine={}" [JPEG] Percent Gauge Partition "Activity of JPEG engine {0}."
        ApuCoreActivity "apu_activity_core={}" [APU_CORE] Percent Gauge Device "Share of time that an APU's CPU core {0} is running."
        ApuIpuActivity "apu_activity_ipu={}" [XCD] Percent Gauge Device "Activity of column {0} of an APU's inference unit."
    }
    Clock {
        Clock "clk_{}_current" [MAIN_CLOCK] Megahertz Gauge Partition "The {0} clock now."
        ClockMin "clk_{}_min" [MAIN_CLOCK] Megahertz Constant Device "The {0} clock's lowest level."
        ClockMax "clk_{}_max" [MAIN_CLOCK] Megahertz Constant Device "The {0} clock's highest level."
        ClockLimit "clk_sys_limit" [] Megahertz Gauge Device "The most that the graphics clock may run at. A write sets perf_level to manual."
        ClockLocked "clk_{}_locked" [MAIN_CLOCK] Flag Gauge Device "Whether the {0} clock is locked."
        ClockSleep "clk_{}_deep_sleep" [MAIN_CLOCK] Megahertz Gauge Device "The {0} clock's deep sleep level, while it is listed."
        ClockAverage "clk_{}_average" [TABLE_CLOCK] Megahertz Gauge Device "The {0} clock as the firmware's moving average."
        XcdClock "clk_sys_current_xcd={}" [XCD] Megahertz Gauge Partition "The clock of compute die {0}."
        DieClock "clk_{}_current_instance={}" [DIE_CLOCK VCN] Megahertz Gauge Device "Instance {1} of the {0} clock."
        ApuCoreClock "apu_clk_core={}" [APU_CORE] Megahertz Gauge Device "The clock of an APU's CPU core {0}."
        ClockLevels "clk_freq_{}_count" [CLOCK] Count Gauge Device "Numbered levels of the {0} clock."
        ClockLevelCurrent "clk_freq_{}_current" [CLOCK] Hertz Gauge Device "The {0} clock's level in use."
        ClockLevel "clk_freq_{}_level_{}" [CLOCK LEVEL] Hertz Gauge Device "Level {1} of the {0} clock."
        ClockLevelSelected "clk_freq_{}_index" [CLOCK] Index Gauge Device "Number of the {0} clock's level in use. A write sets perf_level to manual."
        PerfLevel "perf_level" [] Enum Gauge Device "Performance level: 0 auto, 1 low, 2 high, 3 manual, 4 to 7 stable profiles, 8 determinism."
    }
    Memory {
        ComputeMemUsed "memory_used" [] Byte Gauge Device "Memory in use in the pool that compute allocates from: VRAM, or an APU's unified memory."
        ComputeMemTotal "memory_total" [] Byte Constant Device "Size of the pool that compute allocates from."
        MemTotal "mem_total_{}" [POOL] Byte Constant Device "Size of the {0} pool."
        MemUsed "mem_usage_{}" [POOL] Byte Gauge Device "Memory in use in the {0} pool."
        MemPreemptUsed "mem_usage_PREEMPT" [] Byte Gauge Device "Preemptible memory in use."
        VramSize "vram_size_bytes" [] Byte Constant Device "Size of the VRAM."
        VramTotalMib "vram_total_mb" [] Mebibyte Constant Device "Size of the VRAM."
        VramUsedMib "vram_used_mb" [] Mebibyte Gauge Device "VRAM in use."
        VramWidth "vram_bus_width" [] Bit Constant Device "Width of the VRAM's bus."
        VramType "vram_type" [] Enum Constant Device "Kind of VRAM, as AMD SMI numbers it."
        VramVendorId "vram_vendor_id" [] Enum Constant Device "Maker of the VRAM, as ROCm 6.4 numbers it."
        VramBandwidth "vram_max_bandwidth" [] GigabytePerSecond Constant Device "Peak VRAM bandwidth."
        VramVendor "vram_vendor_hash" [] Hash Text Device "Maker of the VRAM."
        ApuTraffic "apu_{}_bandwidth" [APU_TRAFFIC] MegabytePerSecond Gauge Device "An APU's {0} traffic."
    }
    Throttle {
        ThrottleStatus "gpu_throttle_status" [] Mask Gauge Device "Causes of throttling, in bits particular to the chip."
        ThrottleStatusCommon "gpu_indep_throttle_status" [] Mask Gauge Device "Causes of throttling: bits 0-7 power, 16-23 current, 32-47 heat."
        AccumulationCounter "accumulation_counter" [] Cycle Counter Device "Firmware cycles, against which the throttle counters run."
        ViolationCycles "{}_violation_acc" [CAUSE] Cycle Counter Device "Firmware cycles throttled by {0}."
        ViolationShare "{}_violation_pct" [CAUSE] Percent Gauge Device "Share of 100 ms throttled by {0}. A read takes that long."
        ViolationActive "{}_violation_active" [CAUSE] Flag Gauge Device "Whether {0} throttled within 100 ms. A read takes that long."
        XcdHeld "gfx_below_limit_{}_acc_xcd={}" [HOLD XCD] Cycle Counter Partition "Firmware cycles that compute die {1} ran below its clock limit ({0})."
        ApuThrottle "apu_throttle_{}_acc" [APU_CAUSE] Cycle Counter Device "Firmware cycles that an APU was throttled by {0}."
        ThermalEvents "thermal_throttle_events" [] Count Counter Device "Thermal throttling notices since the set started."
    }
    Voltage {
        Voltage "voltage_{}_{}" [RAIL RAIL_STAT] Millivolt Gauge Device "The {1} voltage of rail {0}."
        SensorGfxVoltage "power_sensor_gfx_voltage_mv_sensor={}" [POWER_SENSOR] Millivolt Gauge Device "Graphics voltage; only sensor 0 exists."
        SensorSocVoltage "power_sensor_soc_voltage_mv_sensor={}" [POWER_SENSOR] Millivolt Gauge Device "SoC voltage; only sensor 0 exists."
        SensorMemVoltage "power_sensor_mem_voltage_mv_sensor={}" [POWER_SENSOR] Millivolt Gauge Device "Memory voltage; only sensor 0 exists."
        ApuVoltage "apu_voltage_{}" [APU_RAIL] Millivolt Gauge Device "Average voltage of an APU's {0} rail."
        ApuCurrent "apu_current_{}" [APU_RAIL] Milliampere Gauge Device "Average current of an APU's {0} rail."
    }
    Fan {
        FanRpm "fan_rpms_sensor={}" [FAN] Rpm Gauge Device "Fan speed."
        FanSpeed "fan_speed_sensor={}" [FAN] Pwm Gauge Device "Fan duty. A write ends automatic control."
        FanSpeedMax "fan_rpms_max_sensor={}" [FAN] Pwm Constant Device "Full scale of the fan's duty."
        FanMode "fan_mode_sensor={}" [FAN] Enum Gauge Device "Fan control: 0 none, 1 manual, 2 automatic."
        FanTarget "fan_target_sensor={}" [FAN] Rpm Gauge Device "The speed that the fan is steered to."
        FanLimit "fan_limit_{}_sensor={}" [END FAN] Rpm Constant Device "The fan's {0} speed."
    }
    Overdrive {
        Overdrive "gpu_overdrive_percent" [] Percent Gauge Device "Graphics clock overdrive."
        MemOverdrive "gpu_mem_overdrive_percent" [] Percent Gauge Device "Memory clock overdrive."
        OdRange "od_curr_{}_{}" [OD_CLOCK END] Hertz Gauge Device "The {1} of {0} as set."
        OdLimit "od_{}_limit_{}" [OD_CLOCK END] Hertz Constant Device "The {1} that {0} may be set to."
        CurveRegions "volt_curve_regions" [] Count Constant Device "Regions of the voltage curve."
        CurveRegionClock "volt_curve_freq_{}_region={}" [END REGION] Hertz Constant Device "The {0} clock of curve region {1}."
        CurveRegionVoltage "volt_curve_volt_{}_region={}" [END REGION] Millivolt Constant Device "The {0} voltage of curve region {1}."
        CurvePointClock "volt_curve_point_freq_point={}" [POINT] Hertz Gauge Device "Clock at curve point {0}."
        CurvePointVoltage "volt_curve_point_volt_point={}" [POINT] Millivolt Gauge Device "Voltage at curve point {0}."
    }
    Pcie {
        PcieMaxWidth "pcie_max_width" [] Lane Constant Device "The link's greatest width."
        PcieMaxSpeed "pcie_max_speed" [] MegatransferPerSecond Constant Device "The link's greatest speed."
        PcieGeneration "pcie_interface_version" [] Version Constant Device "PCIe generation of the greatest speed."
        PcieMaxGeneration "pcie_max_interface_version" [] Version Constant Device "Highest PCIe generation of the card."
        PcieSlot "pcie_slot_type" [] Enum Constant Device "Form factor: 0 PCIe, 1 OAM, 2 CEM."
        PcieWidth "pcie_width" [] Lane Gauge Device "The link's width now."
        PcieSpeed "pcie_speed" [] MegatransferPerSecond Gauge Device "The link's speed now."
        PcieBandwidth "pcie_bandwidth" [] MegabitPerSecond Gauge Device "Traffic now: pcie_bandwidth_inst, in the unit that AMD SMI states."
        PcieReplays "pcie_replay_count" [] Count Counter Device "Packets sent again."
        PcieRecoveries "pcie_l0_to_recovery_count" [] Count Counter Device "Times that the link went into recovery."
        PcieRollovers "pcie_replay_rollover_count" [] Count Counter Device "Times that replays ran out."
        PcieNaksSent "pcie_nak_sent_count" [] Count Counter Device "Packets that the GPU refused."
        PcieNaksReceived "pcie_nak_received_count" [] Count Counter Device "Packets that the other end refused."
        PcieFarRecoveries "pcie_other_end_recovery_count" [] Count Counter Device "Recoveries begun by the other end."
        PciSent "pci_throughput_sent" [] MessagePerSecond Gauge Device "Messages sent. A read takes 1 s."
        PciReceived "pci_throughput_received" [] MessagePerSecond Gauge Device "Messages received. A read takes 1 s."
        PciMaxPacket "pci_throughput_max_packet" [] Byte Constant Device "Largest payload. The first read takes 1 s."
        PciReplays "pci_replay_counter" [] Count Counter Device "Refusals sent and received, as the driver counts them."
        PciLevels "pci_bandwidth_supported" [] Count Constant Device "Link speed and width levels on offer."
        PciLevelRate "pci_bandwidth_current" [] TransferPerSecond Gauge Device "Speed of the link level in use."
        PciLevelLanes "pci_bandwidth_lanes" [] Lane Gauge Device "Width of the link level in use."
        PcieLinkWidth "pcie_link_width" [] Lane Gauge Device "The link's width in the firmware's table."
        PcieLinkSpeed "pcie_link_speed" [] TenthGigatransferPerSecond Gauge Device "The link's speed in the firmware's table."
        PcieBandwidthSum "pcie_bandwidth_acc" [] RateSum Counter Device "Running sum of pcie_bandwidth_inst."
        PcieBandwidthInst "pcie_bandwidth_inst" [] GigabytePerSecond Gauge Device "Traffic now, in the unit that the driver states; AMD SMI states Mb/s."
        PcieRecoveriesAcc "pcie_l0_to_recovery_count_acc" [] Count Counter Device "As pcie_l0_to_recovery_count."
        PcieReplaysAcc "pcie_replay_count_acc" [] Count Counter Device "As pcie_replay_count."
        PcieRolloversAcc "pcie_replay_rollover_count_acc" [] Count Counter Device "As pcie_replay_rollover_count."
        PcieNaksSentAcc "pcie_nak_sent_count_acc" [] Count Counter Device "As pcie_nak_sent_count."
        PcieNaksReceivedAcc "pcie_nak_rcvd_count_acc" [] Count Counter Device "As pcie_nak_received_count."
    }
    Xgmi {
        XgmiLanes "xgmi_lanes" [] Lane Constant Device "Width of an XGMI link."
        XgmiSpeed "xgmi_link_speed" [] GigabitPerSecond Gauge Device "Bit rate of an XGMI lane."
        XgmiHive "xgmi_hive_id" [] Id Constant Device "The hive that the GPU is in."
        XgmiNode "xgmi_node_id" [] Id Constant Device "The GPU's id in its hive."
        XgmiIndex "xgmi_index" [] Index Constant Device "The GPU's place in its hive."
        XgmiMinBandwidth "xgmi_min_bandwidth_dst={}" [PEER] MegabytePerSecond Constant Partition "Least bandwidth to device {0}."
        XgmiMaxBandwidth "xgmi_max_bandwidth_dst={}" [PEER] MegabytePerSecond Constant Partition "Greatest bandwidth to device {0}."
        XgmiCounter "xgmi_{}_link={}" [XGMI_EVENT COUNTER_LINK] Count Counter Device "Hardware count of {0} on link {1} since the set started. Needs root."
        XgmiLinkRead "xgmi_read_kb_link={}" [LINK] Kilobyte Counter Device "Data read over link {0}."
        XgmiLinkWritten "xgmi_write_kb_link={}" [LINK] Kilobyte Counter Device "Data written over link {0}."
        XgmiLinkStatus "xgmi_link_status_link={}" [LINK] Enum Gauge Device "State of link {0}: 0 down, 1 up, 2 disabled."
        XgmiErrors "xgmi_error_status" [] Enum Gauge Device "Link errors since the last read by anyone: 0 none, 1 one, 2 several."
        XgmiPolicy "xgmi_plpd" [] Id Gauge Device "Id of the link power-down policy in use."
        XgmiPolicies "xgmi_plpd_supported" [] Count Constant Device "Link power-down policies on offer."
        LinksRead "{}_read_kb" [LINK_TYPE] Kilobyte Counter Device "Data read over all {0} links."
        LinksWritten "{}_write_kb" [LINK_TYPE] Kilobyte Counter Device "Data written over all {0} links."
        LinksBitRate "{}_bit_rate" [LINK_TYPE] GigabitPerSecond Gauge Device "Lane bit rate, summed over the {0} links that are up."
        LinksMaxBandwidth "{}_max_bandwidth" [LINK_TYPE] GigabitPerSecond Constant Device "Peak bandwidth, summed over the {0} links."
    }
    Topology {
        Nearest "{}_nearest_count" [LINK_TYPE] Count Constant Partition "Devices reached by a link of type {0}."
        LinkWeight "link_weight_peer={}" [PEER] Count Constant Partition "Relative cost of the way to device {0}."
        LinkHops "link_hops_peer={}" [PEER] Count Constant Partition "Hops to device {0}."
        LinkType "link_type_peer={}" [PEER] Enum Constant Partition "The way to device {0}: 1 PCIe, 2 XGMI."
        TopoNumaNode "topo_numa_node" [] Index Constant Partition "Nearest NUMA node in the compute topology."
        NumaNode "numa_node" [] Index Constant Device "NUMA node of the PCI slot."
    }
    Ras {
        EccTotal "ecc_total_{}" [ERROR_CLASS] Count Counter Device "All {0} errors."
        EccCount "ecc_{}_{}" [BLOCK ERROR_CLASS] Count Counter Device "The {1} errors of block {0}."
        EccStatus "ecc_{}_status" [BLOCK] Enum Constant Device "Error correction in block {0}: 1 off, 6 on."
        EccEnabled "ecc_enabled_mask" [] Mask Constant Device "Blocks that have error correction on."
        EccSchema "ecc_correction_mask" [] Mask Constant Device "Kinds of error that are detected."
        RasState "ras_block_{}_state" [BLOCK] Enum Constant Device "Error reporting in block {0}: 1 off, 6 on."
        EepromVersion "ras_eeprom_version" [] Version Constant Device "Version of the error log's format."
        EepromValid "ras_eeprom_valid" [] Enum Gauge Device "The error log's checksum: 0 valid, 1 corrupt. Needs root."
        ReservedPages "memory_reserved_pages" [] Count Gauge Device "Pages taken out of use."
        BadPages "bad_page_count" [] Count Gauge Device "Pages found bad."
        BadPageAddress "bad_page_address_page={}" [PAGE] Id Constant Device "Page number of bad page {0}."
        BadPageSize "bad_page_size_page={}" [PAGE] Byte Constant Device "Size of bad page {0}."
        BadPageStatus "bad_page_status_page={}" [PAGE] Enum Gauge Device "Bad page {0}: 0 reserved, 1 pending, 2 cannot be reserved."
        BadPageThreshold "bad_page_threshold" [] Count Constant Device "Bad pages at which the GPU is given up. Needs root."
    }
    Cache {
        CacheSize "L{}_{}_size_type_{}" [CACHE_LEVEL CACHE_TYPE CACHE_ENTRY] Byte Constant Partition "Size of one level {0} {1}."
        CacheSharers "L{}_{}_cu_shared_type_{}" [CACHE_LEVEL CACHE_TYPE CACHE_ENTRY] Count Constant Partition "Compute units on one level {0} {1}."
        CacheInstances "L{}_{}_instances_type_{}" [CACHE_LEVEL CACHE_TYPE CACHE_ENTRY] Count Constant Partition "Copies of the level {0} {1}."
    }
    Process {
        Processes "process_count" [] Count Gauge Partition "Processes that use the GPU."
        ProcessPid "process_pid_proc={}" [PROCESS] Id Gauge Partition "Process id in slot {0}."
        ProcessMemory "process_mem_proc={}" [PROCESS] Byte Gauge Partition "Memory of the process in slot {0}."
        ProcessGfxTime "process_eng_gfx_proc={}" [PROCESS] Nanosecond Gauge Partition "Graphics engine time so far of the process now in slot {0}."
        ProcessEncodeTime "process_eng_enc_proc={}" [PROCESS] Nanosecond Gauge Partition "Encoder time so far of the process now in slot {0}."
        ProcessGtt "process_gtt_mem_proc={}" [PROCESS] Byte Gauge Partition "GTT memory of the process in slot {0}."
        ProcessHostMemory "process_cpu_mem_proc={}" [PROCESS] Byte Gauge Partition "Host memory of the process in slot {0}."
        ProcessVram "process_vram_mem_proc={}" [PROCESS] Byte Gauge Partition "VRAM of the process in slot {0}."
        ProcessUnits "process_cu_occupancy_proc={}" [PROCESS] Count Gauge Partition "Compute units held by the process in slot {0}."
        ProcessIsolation "process_isolation" [] Flag Gauge Partition "Whether processes are kept apart."
    }
    Firmware {
        Firmware "fw_version_{}" [FIRMWARE] Version Constant Device "Version of the {0} firmware."
        FirmwareById "fw_version_id{}" [FIRMWARE_ID] Version Constant Device "Version of firmware {0}, for ids without a name."
        TableSize "metrics_header_size" [] Byte Constant Device "Size of the firmware's table."
        TableFormat "metrics_header_format_rev" [] Version Constant Device "Major version of the firmware's table."
        TableContent "metrics_header_content_rev" [] Version Constant Device "Minor version of the firmware's table."
        Vbios "vbios_version_hash" [] Hash Text Device "Version of the video BIOS."
    }
    Identity {
        GpuId "gpu_id" [] Id Constant Device "PCI device id."
        GpuRevision "gpu_revision" [] Id Constant Device "PCI revision."
        GpuSubsystem "gpu_subsystem_id" [] Id Constant Device "PCI subsystem id."
        GpuAddress "gpu_bdfid" [] Id Constant Partition "PCI address in one number, with the partition in bits 28-31."
        GpuAddressPart "gpu_bdf_{}" [BDF_PART] Id Constant Device "The {0} of the PCI address."
        KfdId "kfd_id" [] Id Constant Partition "The compute driver's id for the GPU."
        KfdNode "kfd_node_id" [] Index Constant Partition "Node in the compute topology."
        KfdPartition "kfd_current_partition_id" [] Index Constant Partition "Partition number."
        Virtualization "gpu_virtualization_mode" [] Enum Constant Device "1 bare metal, 2 host, 3 guest, 4 pass-through."
        Xcds "xcd_counter" [] Count Constant Device "Compute dies."
        Partitions "partition_count" [] Count Constant Device "Compute partitions."
        ComputeUnits "compute_units" [] Count Constant Partition "Compute units."
        AsicVendor "asic_vendor_id" [] Id Constant Device "PCI vendor id."
        AsicDevice "asic_device_id" [] Id Constant Device "PCI device id."
        AsicSubsystemVendor "asic_subsystem_vendor_id" [] Id Constant Device "PCI subsystem vendor id."
        AsicSubsystem "asic_subsystem_id" [] Id Constant Device "PCI subsystem id."
        AsicRevision "asic_revision" [] Id Constant Device "PCI revision."
        RenderMinor "enum_drm_render" [] Index Constant Partition "N of /dev/dri/renderDN."
        CardMinor "enum_drm_card" [] Index Constant Partition "N of /dev/dri/cardN."
        HsaId "enum_hsa_id" [] Index Constant Partition "The HSA agent's node."
        HipId "enum_hip_id" [] Index Constant Partition "HIP's number for the GPU when no variable hides any."
        BoardSerial "board_serial_hash" [] Hash Text Device "The board's serial number."
        BoardModel "board_model_number_hash" [] Hash Text Device "The board's model number."
        BoardFru "board_fru_id_hash" [] Hash Text Device "The board's spare part id."
        BoardProduct "board_product_name_hash" [] Hash Text Device "The board's product name."
        BoardMaker "board_manufacturer_hash" [] Hash Text Device "The board's maker."
        Uuid "uuid_hash" [] Hash Text Partition "The UUID that AMD SMI derives."
        UuidLength "uuid_length" [] Byte Constant Partition "Length of that UUID."
        VendorName "vendor_name_hash" [] Hash Text Device "Name of the PCI vendor."
        SubsystemName "subsystem_name_hash" [] Hash Text Device "Name of the PCI subsystem."
        ComputePartition "compute_partition_hash" [] Hash Text Device "Compute partition mode, such as SPX."
        MemoryPartition "memory_partition_hash" [] Hash Text Device "Memory partition mode, such as NPS1."
        DriverName "driver_name_hash" [] Hash Text Device "The driver's name."
        DriverDate "driver_date_hash" [] Hash Text Device "The driver's date."
        DriverVersion "driver_version_hash" [] Hash Text Device "The driver's version."
        Devices "NUMDevices" [] Count Constant Node "GPUs, a partition counting as one."
        LibraryVersion "lib_version_{}" [VERSION_PART] Version Constant Node "The {0} number of the AMD SMI library."
    }
    Cpu {
        CpuPower "power_socket={}" [SOCKET] Milliwatt Gauge Node "Power of CPU socket {0}."
        CpuEnergy "energy_socket={}" [SOCKET] Microjoule Counter Node "Energy of CPU socket {0}. That of an APU includes its GPU."
        CpuClockMax "freq_max_socket={}" [SOCKET] Megahertz Constant Node "Highest clock of socket {0}."
        CpuClockMin "freq_min_socket={}" [SOCKET] Megahertz Constant Node "Lowest clock of socket {0}."
        CpuPowerCap "power_cap_socket={}" [SOCKET] Milliwatt Gauge Node "Power cap of socket {0}."
        CpuPowerCapMax "power_cap_max_socket={}" [SOCKET] Milliwatt Constant Node "Highest power cap of socket {0}."
        CpuClockLimit "freq_limit_socket={}" [SOCKET] Megahertz Gauge Node "Clock limit in force on socket {0}."
        CpuCoreClockLimit "cclk_limit_socket={}" [SOCKET] Megahertz Gauge Node "Core clock limit of socket {0}."
        CpuFabricClock "fclk_socket={}" [SOCKET] Megahertz Gauge Node "Fabric clock of socket {0}."
        CpuMemoryClock "mclk_socket={}" [SOCKET] Megahertz Gauge Node "Memory clock of socket {0}."
        DdrMax "ddr_bw_max_socket={}" [SOCKET] GigabytePerSecond Constant Node "Peak DDR bandwidth of socket {0}."
        DdrUsed "ddr_bw_utilized_socket={}" [SOCKET] GigabytePerSecond Gauge Node "DDR traffic of socket {0}."
        DdrUsedShare "ddr_bw_utilized_pct_socket={}" [SOCKET] Percent Gauge Node "DDR traffic of socket {0}, out of its peak."
        HsmpMajor "hsmp_driver_major_socket={}" [SOCKET] Version Constant Node "Major version of the HSMP driver."
        HsmpMinor "hsmp_driver_minor_socket={}" [SOCKET] Version Constant Node "Minor version of the HSMP driver."
        HsmpProtocol "hsmp_proto_ver_socket={}" [SOCKET] Version Constant Node "HSMP protocol of socket {0}."
        CpuProchot "prochot_status_socket={}" [SOCKET] Flag Gauge Node "Whether socket {0} is signalled too hot."
        CpuRailPower "svi_power_socket={}" [SOCKET] Milliwatt Gauge Node "Power on all rails of socket {0}."
        CpuFirmware "smu_fw_version_socket={}" [SOCKET] Version Constant Node "SMU firmware of socket {0}, a byte for each part."
        CpuIoBandwidth "io_bw_{}_{}_socket={}" [IO_LINK DIRECTION SOCKET] MegabitPerSecond Gauge Node "The {1} traffic on I/O link {0} of socket {2}."
        CpuXgmiBandwidth "xgmi_bw_{}_{}_socket={}" [CPU_LINK DIRECTION SOCKET] MegabitPerSecond Gauge Node "The {1} traffic on XGMI link {0} of socket {2}."
        CoreEnergy "energy_socket={}_core={}" [SOCKET CORE] Microjoule Counter Node "Energy of core {1} of socket {0}."
        CoreClockLimit "freq_limit_socket={}_core={}" [SOCKET CORE] Megahertz Gauge Node "Clock limit of core {1} of socket {0}."
        CoreBoostLimit "boostlimit_socket={}_core={}" [SOCKET CORE] Megahertz Gauge Node "Boost limit of core {1} of socket {0}."
        DimmTemp "dimm_temp_socket={}_dimm={}" [SOCKET DIMM] Celsius Gauge Node "Temperature of DIMM {1} of socket {0}, rounded."
        DimmPower "dimm_power_socket={}_dimm={}" [SOCKET DIMM] Milliwatt Gauge Node "Power of DIMM {1} of socket {0}."
        DimmTempRange "dimm_temp_range_socket={}_dimm={}" [SOCKET DIMM] Enum Gauge Node "Temperature range code of DIMM {1} of socket {0}."
        DimmRefresh "dimm_refresh_rate_socket={}_dimm={}" [SOCKET DIMM] Enum Gauge Node "Refresh rate code of DIMM {1} of socket {0}."
        ThreadsPerCore "threads_per_core" [] Count Constant Node "Hardware threads on a CPU core."
        CpuFamily "cpu_family" [] Id Constant Node "CPU family."
        CpuModel "cpu_model" [] Id Constant Node "CPU model."
        SocketPartEnergy "energy_{}_socket={}" [SOCKET_PART SOCKET] Microjoule Counter Node "The {0} part of the energy of MI300A socket {1}."
        AllCpuEnergy "cpu_energy" [] Microjoule Counter Node "Energy of all CPUs, by Cray's counter, or of the CPU cores of all MI300A."
        MemoryEnergy "memory_energy" [] Microjoule Counter Node "Energy of the host's memory. On MI300A it is a part of the packages'."
        NodeEnergy "node_energy" [] Microjoule Counter Node "Energy of the whole node by Cray's counter; else, estimated, that of its GPU baseboard, without the CPUs."
        PlatformEnergy "platform_energy" [] Microjoule Counter Node "Energy by powercap's psys, which covers what the board's maker chose and often leaves out the GPUs."
    }
    Power {
        NodePower "node_power" [] Microwatt Gauge Node "Power of the GPUs' node, as their node power management measures it."
        NodePowerLimit "node_power_limit" [] Microwatt Gauge Node "The limit that node power management holds node_power to."
        NodePowerLimitMax "node_power_limit_max" [] Microwatt Constant Node "The highest node_power_limit allowed."
        BaseboardPower "baseboard_power" [] Microwatt Gauge Node "Power of the baseboard that holds the GPUs."
        BaseboardPowerLimit "baseboard_power_limit" [] Microwatt Gauge Node "The baseboard's power threshold."
    }
    Throttle {
        NodeThrottling "node_power_violation_acc" [] Count Counter Node "Rises while node_power_limit holds the GPUs back. The driver does not give its unit."
    }
}
