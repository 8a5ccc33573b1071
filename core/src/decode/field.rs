//! The fields of `gpu_metrics`.

macro_rules! fields {
    ($($field:ident)*) => {
        /// A field of `gpu_metrics`, under the driver's own name so that it can be searched for.
        /// An `apu_` field is the driver's `average_` field of an APU table, which has another unit.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[allow(missing_docs, non_camel_case_types)]
        #[repr(u8)]
        pub enum Field { $($field,)* }

        impl Field {
            /// Every field, in the order of its number.
            pub const ALL: &[Self] = &[$(Self::$field,)*];

            /// The variant's name.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$field => stringify!($field),)* }
            }
        }
    };
}

fields! {
    // A field's number up to `temperature_xcd` is its id in a tagged table.
    temperature_hotspot temperature_mem temperature_vrsoc curr_socket_power average_gfx_activity
    average_umc_activity mem_max_bandwidth energy_accumulator system_clock_counter accumulation_counter
    prochot_residency_acc ppt_residency_acc socket_thm_residency_acc vr_thm_residency_acc
    hbm_thm_residency_acc gfxclk_lock_status pcie_link_width pcie_link_speed xgmi_link_width xgmi_link_speed
    gfx_activity_acc mem_activity_acc pcie_bandwidth_acc pcie_bandwidth_inst pcie_l0_to_recov_count_acc
    pcie_replay_count_acc pcie_replay_rover_count_acc pcie_nak_sent_count_acc pcie_nak_rcvd_count_acc
    xgmi_read_data_acc xgmi_write_data_acc xgmi_link_status firmware_timestamp current_gfxclk current_socclk
    current_vclk0 current_dclk0 current_uclk num_partition pcie_lc_perf_other_end_recovery gfx_busy_inst
    jpeg_busy vcn_busy gfx_busy_acc gfx_below_host_limit_ppt_acc gfx_below_host_limit_thm_acc
    gfx_low_utilization_acc gfx_below_host_limit_total_acc temperature_hbm temperature_mid temperature_aid
    temperature_xcd

    temperature_edge temperature_vrgfx temperature_vrmem average_mm_activity average_socket_power
    average_gfxclk_frequency average_socclk_frequency average_uclk_frequency average_vclk0_frequency
    average_dclk0_frequency average_vclk1_frequency average_dclk1_frequency current_vclk1 current_dclk1
    throttle_status indep_throttle_status current_fan_speed voltage_soc voltage_gfx voltage_mem vcn_activity
    jpeg_activity gfx_below_host_limit_acc

    temperature_gfx temperature_soc temperature_core temperature_l3 temperature_skin apu_gfx_activity
    apu_mm_activity apu_socket_power average_cpu_power average_soc_power average_gfx_power average_core_power
    average_fclk_frequency average_vclk_frequency average_dclk_frequency current_fclk current_vclk current_dclk
    current_coreclk average_cpu_voltage average_soc_voltage average_gfx_voltage average_cpu_current
    average_soc_current average_gfx_current average_vcn_activity average_ipu_activity average_core_c0_activity
    average_dram_reads average_dram_writes average_ipu_reads average_ipu_writes average_ipu_power
    average_apu_power average_dgpu_power average_all_core_power average_sys_power current_stapm_power_limit
    average_vpeclk_frequency average_ipuclk_frequency average_mpipu_frequency throttle_residency_prochot
    throttle_residency_spl throttle_residency_fppt throttle_residency_sppt throttle_residency_thm_core
    throttle_residency_thm_gfx throttle_residency_thm_soc
}

impl Field {
    /// The field with this id in a tagged table.
    pub(super) fn tagged(id: usize) -> Option<Self> {
        Self::ALL.get(id).copied().filter(|_| id <= Self::temperature_xcd as usize)
    }

    /// Whether versions 1.6 to 1.8 repeat it for each partition.
    pub const fn is_per_partition(self) -> bool {
        use Field::*;
        matches!(self, jpeg_busy | vcn_busy) || self.is_per_xcd() && !matches!(self, current_gfxclk)
    }

    /// Whether it has an element for each compute die.
    pub const fn is_per_xcd(self) -> bool {
        use Field::*;
        matches!(
            self,
            current_gfxclk
                | gfx_busy_inst
                | gfx_busy_acc
                | gfx_below_host_limit_acc
                | gfx_below_host_limit_ppt_acc
                | gfx_below_host_limit_thm_acc
                | gfx_low_utilization_acc
                | gfx_below_host_limit_total_acc
        )
    }

    /// Whether 0 marks a missing value, because a running part cannot have it. Firmware leaves 0 for a sensor
    /// that the board lacks. The graphics, video and CPU core clocks and the graphics rail do stop, so their 0 is true.
    #[inline]
    #[rustfmt::skip]
    pub(super) const fn is_never_zero(self) -> bool {
        use Field::*;
        matches!(
            self,
            temperature_edge | temperature_hotspot | temperature_mem | temperature_vrgfx | temperature_vrsoc
                | temperature_vrmem | temperature_hbm | temperature_mid | temperature_aid | temperature_xcd
                | temperature_gfx | temperature_soc | temperature_core | temperature_l3 | temperature_skin
                | curr_socket_power | average_socket_power | apu_socket_power | average_apu_power
                | average_sys_power | current_stapm_power_limit
                | current_uclk | current_fclk | current_socclk | average_uclk_frequency | average_fclk_frequency
                | average_socclk_frequency | voltage_soc | voltage_mem | average_soc_voltage
                | mem_max_bandwidth | pcie_link_width | pcie_link_speed | xgmi_link_width | xgmi_link_speed
        )
    }

    /// The value that marks this field as missing where the firmware's field is narrower than the table's: all ones at
    /// the firmware's width.
    #[inline]
    pub(super) const fn narrow_sentinel(self) -> u64 {
        use Field::*;
        match self {
            gfx_busy_inst => 0xffff,
            accumulation_counter
            | prochot_residency_acc
            | ppt_residency_acc
            | socket_thm_residency_acc
            | vr_thm_residency_acc
            | hbm_thm_residency_acc
            | gfx_activity_acc
            | mem_activity_acc
            | pcie_bandwidth_inst
            | pcie_nak_sent_count_acc
            | pcie_nak_rcvd_count_acc
            | pcie_lc_perf_other_end_recovery => 0xffff_ffff,
            _ => u64::MAX,
        }
    }
}
