//! The library's functions: what each takes and fills, and what must hold before it is safe to call.

use std::ffi::CStr;

use smitap_core::Gap;

use super::guards;
use super::guards::Guard;
use super::structs::*;

/// One argument of a call.
#[derive(Clone, Copy)]
pub(super) enum Arg {
    /// The handle of what is asked about.
    H,
    /// The call's first and second number.
    A,
    B,
    Zero,
    /// A pointer to the start of the response, or 8 or 16 bytes into it.
    Out,
    Out8,
    Out16,
    /// A pointer to the start of the response, where the room for records or letters is stored first.
    Room,
    /// The room for letters.
    Len,
}

/// What a call fills.
#[derive(Clone, Copy)]
pub(super) enum CallOutput {
    One(Sizes),
    /// The same, from E-SMI. The library turns the statuses of E-SMI that it does not know, such as a busy
    /// firmware, into a success and writes nothing.
    Cpu(Sizes),
    /// A count, then from byte 8 at most this many records.
    List(Sizes, u32),
    /// `amdsmi_gpu_metrics_t`, which is recognised by how much of it the library writes.
    Metrics,
    /// Nothing: the response is the status.
    Code,
}

/// `amdsmi_status_t`
pub(super) mod status {
    pub const SUCCESS: u32 = 0;
    pub const NOT_SUPPORTED: u32 = 2;
    pub const TIMEOUT: u32 = 8;
    pub const RETRY: u32 = 9;
    pub const NO_PERM: u32 = 10;
    pub const INTERRUPT: u32 = 11;
    pub const IO: u32 = 12;
    pub const OUT_OF_RESOURCES: u32 = 15;
    pub const INTERNAL_EXCEPTION: u32 = 16;
    pub const BUSY: u32 = 30;
    pub const NOT_INIT: u32 = 32;
    pub const DRIVER_NOT_LOADED: u32 = 34;
    pub const INSUFFICIENT_SIZE: u32 = 41;
    pub const UNEXPECTED_SIZE: u32 = 42;
    pub const UNEXPECTED_DATA: u32 = 43;
    pub const HSMP_TIMEOUT: u32 = 50;
    pub const CORRUPTED_EEPROM: u32 = 56;
}
use status::*;

/// Why a call that ended with this status has no value.
pub(super) fn gap(status: u32) -> Gap {
    match status {
        NO_PERM => Gap::Denied,
        TIMEOUT | RETRY | INTERRUPT | OUT_OF_RESOURCES | BUSY | HSMP_TIMEOUT => Gap::Busy,
        NOT_INIT | DRIVER_NOT_LOADED => Gap::Lost,
        IO | INTERNAL_EXCEPTION | INSUFFICIENT_SIZE | UNEXPECTED_SIZE | UNEXPECTED_DATA => Gap::Malformed,
        _ => Gap::Unsupported,
    }
}

/// The most bad pages that a name can reach.
pub(super) const MAX_PAGES: u32 = 16384;

macro_rules! functions {
    ($($function:ident $name:literal ($($arg:ident)*) $output:ident $(($($detail:expr),*))? $(if $guard:ident)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) enum Function { $($function,)* }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$function,)*];

            pub fn symbol(self) -> &'static CStr {
                let name = match self { $(Self::$function => concat!("amdsmi_", $name, "\0"),)* };
                CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default()
            }

            pub fn args(self) -> &'static [Arg] {
                match self { $(Self::$function => &[$(Arg::$arg),*],)* }
            }

            pub fn output(self) -> CallOutput {
                match self { $(Self::$function => CallOutput::$output $(($($detail),*))?,)* }
            }

            pub fn guard(self) -> Guard {
                match self { $(Self::$function => functions!(@guard $($guard)?),)* }
            }
        }
    };
    (@guard) => { guards::present };
    (@guard $guard:ident) => { guards::$guard };
}

functions! {
    Init "init" (A) Code;
    ShutDown "shut_down" () Code;
    Version "get_lib_version" (Out) One(NUMBERS);
    Sockets "get_socket_handles" (Room Out8) List(POINTER, 1024);
    Processors "get_processor_handles" (H Room Out8) List(POINTER, 2048);
    ProcessorsOfType "get_processor_handles_by_type" (H A Out8 Room) List(POINTER, 2048);
    ProcessorType "get_processor_type" (H Out) One(NUMBERS);
    ProcessorIndex "get_processor_info" (H Len Out8) One(STRING);
    Address "get_gpu_device_bdf" (H Out) One(NUMBERS);
    AddressAndPartition "get_gpu_bdf_id" (H Out) One(NUMBERS);

    Metrics "get_gpu_metrics_info" (H Out) Metrics;
    EnergyCount "get_energy_count" (H Out Out16 Out8) One(NUMBERS) if table_is_whole;
    Activity "get_gpu_activity" (H Out) One(ENGINES) if table_is_whole;
    ClockInfo "get_clock_info" (H A Out) One(CLOCK) if table_is_whole;
    BusyPercent "get_gpu_busy_percent" (H Out) One(NUMBERS);
    TempMetric "get_temp_metric" (H A B Out) One(NUMBERS);
    VoltMetric "get_gpu_volt_metric" (H A B Out) One(NUMBERS);
    FanRpms "get_gpu_fan_rpms" (H Zero Out) One(NUMBERS);
    FanDuty "get_gpu_fan_speed" (H Zero Out) One(NUMBERS) if fan_is_read_as_it_runs;
    FanScale "get_gpu_fan_speed_max" (H Zero Out) One(NUMBERS) if fan_is_read_as_it_runs;
    PowerCapInfo "get_power_cap_info" (H Zero Out) One(POWER_CAP);
    PowerManagement "is_gpu_power_management_enabled" (H Out) One(NUMBERS);
    SocPolicy "get_soc_pstate" (H Out) One(POLICIES);
    LinkPolicy "get_xgmi_plpd" (H Out) One(POLICIES);
    ClockFrequencies "get_clk_freq" (H A Out) One(FREQUENCIES) if levels_are_sound;
    Performance "get_gpu_perf_level" (H Out) One(NUMBERS);
    OverdriveLevel "get_gpu_overdrive_level" (H Out) One(NUMBERS);
    MemOverdriveLevel "get_gpu_mem_overdrive_level" (H Out) One(NUMBERS);

    MemoryTotal "get_gpu_memory_total" (H A Out) One(NUMBERS) if total_is_a_number;
    MemoryUsage "get_gpu_memory_usage" (H A Out) One(NUMBERS) if usage_needs_no_fork;
    VramInfo "get_gpu_vram_info" (H Out) One(VRAM) if render_node_opens;
    VramMaker "get_gpu_vram_vendor" (H Out8 Len) One(STRING);
    CacheInfo "get_gpu_cache_info" (H Out) One(CACHES);

    PcieInfo "get_pcie_info" (H Out) One(PCIE) if link_limits_exist;
    PcieLevels "get_gpu_pci_bandwidth" (H Out) One(PCIE_LEVELS) if link_level_is_marked;
    PcieReplayCount "get_gpu_pci_replay_counter" (H Out) One(NUMBERS) if replays_are_a_number;
    XgmiInfo "get_xgmi_info" (H Out) One(XGMI);
    XgmiError "gpu_xgmi_error_status" (H Out) One(NUMBERS) if link_errors_exist;
    PeerBandwidth "get_minmax_bandwidth_between_processors" (H A Out Out8) One(NUMBERS);
    PeerWeight "topo_get_link_weight" (H A Out) One(NUMBERS);
    PeerLink "topo_get_link_type" (H A Out Out8) One(NUMBERS);
    PeerAccess "is_P2P_accessible" (H A Out) One(NUMBERS);
    TopologyNuma "topo_get_numa_node_number" (H Out) One(NUMBERS);
    SlotNuma "get_gpu_topo_numa_affinity" (H Out) One(NUMBERS) if numa_node_is_a_number;

    ErrorTotal "get_gpu_total_ecc_count" (H Out) One(ERRORS) if counts_are_sound;
    ErrorCount "get_gpu_ecc_count" (H A Out) One(ERRORS) if count_is_sound;
    ErrorState "get_gpu_ecc_status" (H A Out) One(NUMBERS) if blocks_are_sound;
    ErrorBlocks "get_gpu_ecc_enabled" (H Out) One(NUMBERS) if blocks_are_sound;
    BlockState "get_gpu_ras_block_features_enabled" (H A Out) One(NUMBERS) if blocks_are_sound;
    RasFeatures "get_gpu_ras_feature_info" (H Out) One(RAS);
    EepromCheck "gpu_validate_ras_eeprom" (H) Code;
    // `amdsmi_get_gpu_bad_page_info` reads the same list, and writes all of it whatever room it is given.
    RetiredPages "get_gpu_memory_reserved_pages" (H Room Out8) List(PAGE, MAX_PAGES) if pages_are_sound;
    PageThreshold "get_gpu_bad_page_threshold" (H Out) One(NUMBERS);

    Isolation "get_gpu_process_isolation" (H Out) One(NUMBERS);

    FirmwareInfo "get_fw_info" (H Out) One(FIRMWARE);
    VbiosInfo "get_gpu_vbios_info" (H Out) One(VBIOS) if render_node_opens;
    AsicInfo "get_gpu_asic_info" (H Out) One(ASIC) if render_node_opens;
    BoardInfo "get_gpu_board_info" (H Out) One(BOARD);
    DriverInfo "get_gpu_driver_info" (H Out) One(DRIVER) if render_node_opens;
    KfdInfo "get_gpu_kfd_info" (H Out) One(KFD);
    Enumeration "get_gpu_enumeration_info" (H Out) One(ENUMERATION);
    VirtualMode "get_gpu_virtualization_mode" (H Out) One(NUMBERS) if render_node_opens;
    DeviceId "get_gpu_id" (H Out) One(NUMBERS);
    Revision "get_gpu_revision" (H Out) One(NUMBERS);
    SubsystemId "get_gpu_subsystem_id" (H Out) One(NUMBERS);
    DeviceUuid "get_gpu_device_uuid" (H Room Out8) One(STRING) if uuid_can_be_derived;
    VendorText "get_gpu_vendor_name" (H Out8 Len) One(STRING);
    SubsystemText "get_gpu_subsystem_name" (H Out8 Len) One(STRING);
    ComputeMode "get_gpu_compute_partition" (H Out8 Len) One(STRING);
    MemoryMode "get_gpu_memory_partition" (H Out8 Len) One(STRING);

    CounterGroup "gpu_counter_group_supported" (H Zero) Code;
    CountersFree "get_gpu_available_counters" (H Zero Out) One(NUMBERS);
    CounterCreate "gpu_create_counter" (H A Out) One(NUMBERS);
    CounterControl "gpu_control_counter" (H A Zero) Code;
    CounterRead "gpu_read_counter" (H Out) One(COUNTER);
    CounterDestroy "gpu_destroy_counter" (H) Code;

    SocketPower "get_cpu_socket_power" (H Out) Cpu(NUMBERS);
    SocketEnergy "get_cpu_socket_energy" (H Out) Cpu(NUMBERS);
    SocketRange "get_cpu_socket_freq_range" (H Out Out8) Cpu(NUMBERS);
    SocketCap "get_cpu_socket_power_cap" (H Out) Cpu(NUMBERS);
    SocketCapMax "get_cpu_socket_power_cap_max" (H Out) Cpu(NUMBERS);
    // It also writes up to eight pointers to the names of the limit's causes.
    SocketLimit "get_cpu_socket_current_active_freq_limit" (H Out Out8) Cpu(NUMBERS);
    SocketCoreLimit "get_cpu_cclk_limit" (H Out) Cpu(NUMBERS);
    SocketClocks "get_cpu_fclk_mclk" (H Out Out8) Cpu(NUMBERS);
    SocketDdr "get_cpu_ddr_bw" (H Out) Cpu(DDR);
    SocketDriver "get_cpu_hsmp_driver_version" (H Out) Cpu(HSMP_DRIVER);
    SocketProtocol "get_cpu_hsmp_proto_ver" (H Out) Cpu(NUMBERS);
    SocketProchot "get_cpu_prochot_status" (H Out) Cpu(NUMBERS);
    SocketRails "get_cpu_pwr_svi_telemetry_all_rails" (H Out) Cpu(NUMBERS);
    SocketFirmware "get_cpu_smu_fw_version" (H Out) Cpu(SMU_FIRMWARE);
    // These two take a direction and a link's name in one struct, which travels in two registers.
    SocketIo "get_cpu_current_io_bandwidth" (H A B Out) Cpu(NUMBERS);
    SocketXgmi "get_cpu_current_xgmi_bw" (H A B Out) Cpu(NUMBERS);
    CoreJoules "get_cpu_core_energy" (H Out) Cpu(NUMBERS);
    CoreLimit "get_cpu_core_current_freq_limit" (H Out) Cpu(NUMBERS);
    CoreBoost "get_cpu_core_boostlimit" (H Out) Cpu(NUMBERS);
    DimmThermal "get_cpu_dimm_thermal_sensor" (H A Out) Cpu(DIMM_THERMAL);
    DimmConsumption "get_cpu_dimm_power_consumption" (H A Out) Cpu(DIMM_POWER);
    DimmRange "get_cpu_dimm_temp_range_and_refresh_rate" (H A Out) Cpu(DIMM_RANGE);
    Threads "get_threads_per_core" (Out) Cpu(NUMBERS);
    Family "get_cpu_family" (Out) Cpu(NUMBERS);
    Model "get_cpu_model" (Out) Cpu(NUMBERS);
}

impl Function {
    /// Whether the part of the response that we read is still filled when the call ends with this status.
    pub fn answers_with(self, status: u32) -> bool {
        match self {
            // The link's limits are filled before the table is read.
            Self::PcieInfo => matches!(status, SUCCESS | NOT_SUPPORTED | UNEXPECTED_DATA),
            // No level is marked as in use.
            Self::ClockFrequencies => matches!(status, SUCCESS | UNEXPECTED_DATA),
            Self::EepromCheck => matches!(status, SUCCESS | CORRUPTED_EEPROM),
            _ => status == SUCCESS,
        }
    }
}
