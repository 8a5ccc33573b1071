//! The library's structs: their sizes, and where the members that we read are, release by release.

use super::release::Abi;

/// Where a list's records and a string's letters begin.
pub(super) const RECORDS: usize = 8;

/// A struct's size in bytes, from each release that changed it.
pub(super) type Sizes = &'static [(Abi, u16)];

/// A member's offset and width, from each release that changed them. An array's width is its stride.
pub(super) type Member = &'static [(Abi, (u16, u16))];

macro_rules! structs {
    ($($sizes:ident $name:literal [$($since:literal: $size:literal),*] {
        $($member:ident $field:literal [$($from:literal: $offset:literal $width:literal),*])*
    })*) => {
        $(
            pub(super) const $sizes: Sizes = &[$(($since, $size)),*];
            $(pub(super) const $member: Member = &[$(($from, ($offset, $width))),*];)*
        )*

        /// Every struct and member, under its name in the header.
        #[cfg(test)]
        #[allow(clippy::type_complexity)]
        pub(super) const ALL: &[(&str, Sizes, &[(&str, Member)])] = &[$(($name, $sizes, &[$(($field, $member)),*])),*];
    };
}

// Calls that fill plain numbers or one string have no struct, and so suit any release.
pub(super) const NUMBERS: Sizes = &[(0, 128)];
pub(super) const STRING: Sizes = &[(0, 264)];
pub(super) const POINTER: Sizes = &[(0, size_of::<usize>() as u16)];
pub(super) const U16: Member = &[(0, (0, 2))];
pub(super) const U32: Member = &[(0, (0, 4))];
pub(super) const U64: Member = &[(0, (0, 8))];
pub(super) const BOOL: Member = &[(0, (0, 1))];
pub(super) const SECOND_U16: Member = &[(0, (8, 2))];
pub(super) const SECOND_U32: Member = &[(0, (8, 4))];
pub(super) const SECOND_U64: Member = &[(0, (8, 8))];
pub(super) const TEXT: Member = &[(0, (8, 256))];

structs! {
    ASIC "asic_info" [2407: 456, 2503: 896, 2603: 904, 2604: 896] {
        ASIC_VENDOR "vendor_id" [2407: 256 4]
        ASIC_SUBVENDOR "subvendor_id" [2407: 324 4, 2503: 516 4]
        ASIC_UNITS "num_of_compute_units" [2407: 376 4, 2503: 792 4]
    }
    BOARD "board_info" [2407: 768, 2503: 1536, 2600: 1792] {
        BOARD_MODEL "model_number" [2407: 0 256]
        BOARD_SERIAL "product_serial" [2407: 256 32, 2503: 256 256]
        BOARD_FRU "fru_id" [2407: 288 32, 2503: 512 256]
        BOARD_PRODUCT "product_name" [2407: 320 256, 2503: 768 256]
        BOARD_MAKER "manufacturer_name" [2407: 576 64, 2503: 1024 256]
    }
    CACHES "gpu_cache_info" [2407: 384] {
        CACHE_COUNT "num_cache_types" [2407: 0 4]
        CACHE_LIST "cache" [2407: 4 32]
        CACHE_PROPERTIES "cache[0].cache_properties" [2407: 4 4]
        CACHE_SIZE "cache[0].cache_size" [2407: 8 4]
        CACHE_LEVEL "cache[0].cache_level" [2407: 12 4]
        CACHE_SHARERS "cache[0].max_num_cu_shared" [2407: 16 4]
        CACHE_INSTANCES "cache[0].num_cache_instance" [2407: 20 4]
    }
    CLOCK "clk_info" [2407: 32] {
        CLOCK_NOW "clk" [2407: 0 4]
    }
    COUNTER "counter_value" [2407: 24] {
        COUNTER_RISE "value" [2407: 0 8]
        COUNTER_ENABLED "time_enabled" [2407: 8 8]
        COUNTER_RUNNING "time_running" [2407: 16 8]
    }
    DDR "ddr_bw_metrics" [2407: 12] {
        DDR_MAX "max_bw" [2407: 0 4]
        DDR_USED "utilized_bw" [2407: 4 4]
        DDR_SHARE "utilized_pct" [2407: 8 4]
    }
    DIMM_POWER "dimm_power" [2407: 6] {
        DIMM_MILLIWATTS "power" [2407: 0 2]
    }
    DIMM_RANGE "temp_range_refresh_rate" [2407: 1] {
        DIMM_CODES "range" [2407: 0 1]
    }
    DIMM_THERMAL "dimm_thermal" [2407: 12] {
        DIMM_DEGREES "temp" [2407: 8 4]
    }
    DRIVER "driver_info" [2407: 192, 2503: 768] {
        DRIVER_VERSION "driver_version" [2407: 0 64, 2503: 0 256]
        DRIVER_DATE "driver_date" [2407: 64 64, 2503: 256 256]
        DRIVER_NAME "driver_name" [2407: 128 64, 2503: 512 256]
    }
    ENGINES "engine_usage" [2407: 64] {
        ENGINE_GFX "gfx_activity" [2407: 0 4]
        ENGINE_UMC "umc_activity" [2407: 4 4]
        ENGINE_MM "mm_activity" [2407: 8 4]
    }
    ENUMERATION "enumeration_info" [2503: 272, 2604: 276, 2701: 280] {
        ENUM_RENDER "drm_render" [2503: 0 4]
        ENUM_CARD "drm_card" [2503: 4 4]
        ENUM_HSA "hsa_id" [2503: 8 4]
        ENUM_HIP "hip_id" [2503: 12 4]
    }
    ERRORS "error_count" [2407: 64] {
        ERRORS_CORRECTED "correctable_count" [2407: 0 8]
        ERRORS_UNCORRECTED "uncorrectable_count" [2407: 8 8]
        ERRORS_DEFERRED "deferred_count" [2407: 16 8]
    }
    FIRMWARE "fw_info" [2407: 2568, 2505: 2600] {
        FIRMWARE_COUNT "num_fw_info" [2407: 0 1]
        FIRMWARE_LIST "fw_info_list" [2407: 8 32]
        FIRMWARE_ID "fw_info_list[0].fw_id" [2407: 8 4]
        FIRMWARE_VERSION "fw_info_list[0].fw_version" [2407: 16 8]
    }
    FREQUENCIES "frequencies" [2407: 280] {
        LEVELS_SLEEP "has_deep_sleep" [2407: 0 1]
        LEVELS_COUNT "num_supported" [2407: 4 4]
        LEVELS_CURRENT "current" [2407: 8 4]
        LEVELS_LIST "frequency" [2407: 16 8]
    }
    HSMP_DRIVER "hsmp_driver_version" [2503: 8] {
        HSMP_MAJOR "major" [2503: 0 4]
        HSMP_MINOR "minor" [2503: 4 4]
    }
    KFD "kfd_info" [2407: 64] {
        KFD_ID "kfd_id" [2407: 0 8]
        KFD_NODE "node_id" [2407: 8 4]
        KFD_PARTITION "current_partition_id" [2407: 12 4]
    }
    PAGE "retired_page_record" [2407: 24] {
        PAGE_ADDRESS "page_address" [2407: 0 8]
        PAGE_SIZE "page_size" [2407: 8 8]
        PAGE_STATUS "status" [2407: 16 4]
    }
    PCIE "pcie_info" [2407: 512] {
        PCIE_WIDTH "pcie_static.max_pcie_width" [2407: 0 2]
        PCIE_SPEED "pcie_static.max_pcie_speed" [2407: 4 4]
        PCIE_GENERATION "pcie_static.pcie_interface_version" [2407: 8 4]
        PCIE_SLOT "pcie_static.slot_type" [2407: 12 4]
        PCIE_MAX_GENERATION "pcie_static.max_pcie_interface_version" [2503: 16 4]
    }
    // It begins with a `frequencies`.
    PCIE_LEVELS "pcie_bandwidth" [2407: 416] {
        PCIE_RATES "transfer_rate.frequency" [2407: 16 8]
        PCIE_LANES "lanes" [2407: 280 4]
    }
    POLICIES "dpm_policy" [2407: 1160, 2600: 8328] {
        POLICY_COUNT "num_supported" [2407: 0 4]
        POLICY_CURRENT "current" [2407: 4 4]
        POLICY_LIST "policies" [2407: 8 36, 2600: 8 260]
    }
    POWER_CAP "power_cap_info" [2407: 64] {
        CAP_NOW "power_cap" [2407: 0 8]
        CAP_DEFAULT "default_power_cap" [2407: 8 8]
        CAP_MIN "min_power_cap" [2407: 24 8]
        CAP_MAX "max_power_cap" [2407: 32 8]
    }
    RAS "ras_feature" [2407: 8, 2603: 16] {
        RAS_EEPROM "ras_eeprom_version" [2407: 0 4]
        RAS_SCHEMA "ecc_correction_schema_flag" [2407: 4 4]
    }
    SMU_FIRMWARE "smu_fw_version" [2407: 4] {
        SMU_DEBUG "debug" [2407: 0 1]
        SMU_MINOR "minor" [2407: 1 1]
        SMU_MAJOR "major" [2407: 2 1]
    }
    VBIOS "vbios_info" [2407: 256, 2503: 1056, 2600: 1568] {
        VBIOS_PART "part_number" [2407: 96 64, 2503: 288 256, 2600: 512 256]
    }
    VRAM "vram_info" [2407: 64, 2600: 584] {
        VRAM_TYPE "vram_type" [2407: 0 4]
        VRAM_WIDTH "vram_bit_width" [2407: 16 4, 2600: 272 4]
    }
    XGMI "xgmi_info" [2407: 64] {
        XGMI_HIVE "xgmi_hive_id" [2407: 8 8]
    }
}
