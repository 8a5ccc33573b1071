//! The fixed versions of `gpu_metrics`, as the members of their C structs in order.

use super::{Field, Layout, Slot, TableFile};

/// A member: its field, or none for one that is passed over; its width in bytes; its element count.
type TableMember = (Option<Field>, u8, u8);

/// `2: a b[4] _` is a u16, an array of four, and one that is passed over.
macro_rules! members {
    ($($width:literal: $($field:ident $([$count:literal])?)*;)*) => {
        &[$($((members!(@field $field), $width, 1 $(* $count)?),)*)*]
    };
    (@field skip) => { None };
    (@field $field:ident) => { Some(Field::$field) };
}

/// Places members as a C compiler would, after the four bytes of the header.
const fn layout(mut groups: &[&[TableMember]]) -> Layout {
    let (mut layout, mut offset) = (Layout::EMPTY, 4u16);
    while let [group, later @ ..] = groups {
        let mut members = *group;
        while let [(field, width, count), rest @ ..] = members {
            offset = offset.next_multiple_of(*width as u16);
            if let Some(field) = field {
                layout.put(*field, Slot { offset, width: *width, count: *count });
            }
            offset += *width as u16 * *count as u16;
            members = rest;
        }
        groups = later;
    }
    layout.size = offset.next_multiple_of(8);
    layout
}

/// Versions 1.6 to 1.8 end in eight partition blocks and one more counter.
const fn partitioned(groups: &[&[TableMember]]) -> Layout {
    let mut layout = layout(groups);
    let first = layout.slot(Field::gfx_busy_inst).offset;
    layout.partition_stride = layout.size - first;
    let offset = first + 8 * layout.partition_stride;
    layout.put(Field::pcie_lc_perf_other_end_recovery, Slot { offset, width: 4, count: 1 });
    layout.size = offset + 8;
    layout
}

const SENSORS: &[TableMember] = members! {
    2: temperature_edge temperature_hotspot temperature_mem temperature_vrgfx temperature_vrsoc
       temperature_vrmem average_gfx_activity average_umc_activity average_mm_activity average_socket_power;
};
const CLOCKS: &[TableMember] = members! {
    2: average_gfxclk_frequency average_socclk_frequency average_uclk_frequency average_vclk0_frequency
       average_dclk0_frequency average_vclk1_frequency average_dclk1_frequency current_gfxclk current_socclk
       current_uclk current_vclk0 current_dclk0 current_vclk1 current_dclk1;
    4: throttle_status;
    2: current_fan_speed;
};
const TIME: &[TableMember] = members! { 8: system_clock_counter; };
const ENERGY: &[TableMember] = members! { 8: energy_accumulator system_clock_counter; };
const SUMS: &[TableMember] = members! {
    2: pcie_link_width pcie_link_speed skip; 4: gfx_activity_acc mem_activity_acc; 2: temperature_hbm[4];
};
const STAMP: &[TableMember] = members! { 8: firmware_timestamp; };
const RAILS: &[TableMember] = members! { 2: voltage_soc voltage_gfx voltage_mem; 8: indep_throttle_status; };

const SOCKET: &[TableMember] = members! {
    2: temperature_hotspot temperature_mem temperature_vrsoc curr_socket_power average_gfx_activity
       average_umc_activity;
};
const VCN: &[TableMember] = members! { 2: vcn_activity[4]; };
const JPEG: &[TableMember] = members! { 2: jpeg_activity[32]; };
const THROTTLE: &[TableMember] = members! { 4: throttle_status; };
const PEAK: &[TableMember] = members! { 8: mem_max_bandwidth; };
const RESIDENCY: &[TableMember] = members! {
    4: accumulation_counter prochot_residency_acc ppt_residency_acc socket_thm_residency_acc
       vr_thm_residency_acc hbm_thm_residency_acc;
};
const LINKS: &[TableMember] = members! {
    4: gfxclk_lock_status;
    2: pcie_link_width pcie_link_speed xgmi_link_width xgmi_link_speed;
    4: gfx_activity_acc mem_activity_acc;
    8: pcie_bandwidth_acc pcie_bandwidth_inst pcie_l0_to_recov_count_acc pcie_replay_count_acc
       pcie_replay_rover_count_acc;
};
const NAKS: &[TableMember] = members! { 4: pcie_nak_sent_count_acc pcie_nak_rcvd_count_acc; };
const XGMI: &[TableMember] = members! { 8: xgmi_read_data_acc[8] xgmi_write_data_acc[8]; };
const XGMI_STATE: &[TableMember] = members! { 2: xgmi_link_status[8] skip; };
const DIE_CLOCKS: &[TableMember] = members! {
    2: current_gfxclk[8] current_socclk[4] current_vclk0[4] current_dclk0[4] current_uclk;
};
const PARTITIONS: &[TableMember] = members! { 2: num_partition; 8: skip[0]; };
const BUSY: &[TableMember] =
    members! { 4: gfx_busy_inst[8]; 2: jpeg_busy[32] vcn_busy[4]; 8: gfx_busy_acc[8]; };
const HELD: &[TableMember] = members! { 8: gfx_below_host_limit_acc[8]; };
const BUSY_AND_HELD: &[TableMember] = members! {
    4: gfx_busy_inst[8];
    2: jpeg_busy[40] vcn_busy[4];
    8: gfx_busy_acc[8] gfx_below_host_limit_ppt_acc[8] gfx_below_host_limit_thm_acc[8]
       gfx_low_utilization_acc[8] gfx_below_host_limit_total_acc[8];
};

const APU_HEAT: &[TableMember] =
    members! { 2: temperature_gfx temperature_soc temperature_core[8] temperature_l3[2]; };
const APU_BUSY: &[TableMember] = members! { 2: apu_gfx_activity apu_mm_activity; };
const APU_POWER: &[TableMember] = members! { 2: apu_socket_power; };
// Fields that are skipped. From version 2.2 their units depend on the firmware, and the table does not say which
// firmware filled it.
const UNSURE_BUSY: &[TableMember] = members! { 2: skip skip; };
const UNSURE_POWER: &[TableMember] = members! { 2: skip; };
const APU_REST: &[TableMember] = members! {
    2: average_cpu_power average_soc_power average_gfx_power average_core_power[8] average_gfxclk_frequency
       average_socclk_frequency average_uclk_frequency average_fclk_frequency average_vclk_frequency
       average_dclk_frequency current_gfxclk current_socclk current_uclk current_fclk current_vclk current_dclk
       current_coreclk[8] skip[2];
    4: throttle_status;
    2: skip;
};
const APU_THROTTLE: &[TableMember] = members! { 8: indep_throttle_status; };
const APU_MEANS: &[TableMember] = members! { 2: skip[12]; };
const APU_RAILS: &[TableMember] = members! {
    2: average_cpu_voltage average_soc_voltage average_gfx_voltage average_cpu_current average_soc_current
       average_gfx_current;
};
const APU_3: &[TableMember] = members! {
    2: temperature_gfx temperature_soc temperature_core[16] temperature_skin skip average_vcn_activity
       average_ipu_activity[8] average_core_c0_activity[16] average_dram_reads average_dram_writes
       average_ipu_reads average_ipu_writes;
    8: system_clock_counter;
    4: apu_socket_power;
    2: average_ipu_power;
    4: average_apu_power average_gfx_power average_dgpu_power average_all_core_power;
    2: average_core_power[16] average_sys_power skip current_stapm_power_limit average_gfxclk_frequency
       average_socclk_frequency average_vpeclk_frequency average_ipuclk_frequency average_fclk_frequency
       average_vclk_frequency average_uclk_frequency average_mpipu_frequency current_coreclk[16] skip[2];
    4: throttle_residency_prochot throttle_residency_spl throttle_residency_fppt throttle_residency_sppt
       throttle_residency_thm_core throttle_residency_thm_gfx throttle_residency_thm_soc skip;
};

#[rustfmt::skip]
static DEVICE: [([u8; 2], Layout); 15] = [
    ([1, 8], partitioned(&[SOCKET, PEAK, ENERGY, RESIDENCY, LINKS, NAKS, XGMI, XGMI_STATE, STAMP, DIE_CLOCKS, PARTITIONS, BUSY_AND_HELD])),
    ([1, 3], layout(&[SENSORS, ENERGY, CLOCKS, SUMS, STAMP, RAILS])),
    ([1, 7], partitioned(&[SOCKET, PEAK, ENERGY, RESIDENCY, LINKS, NAKS, XGMI, XGMI_STATE, STAMP, DIE_CLOCKS, PARTITIONS, BUSY, HELD])),
    ([1, 6], partitioned(&[SOCKET, ENERGY, RESIDENCY, LINKS, NAKS, XGMI, STAMP, DIE_CLOCKS, PARTITIONS, BUSY])),
    ([1, 5], layout(&[SOCKET, VCN, JPEG, ENERGY, THROTTLE, LINKS, NAKS, XGMI, STAMP, DIE_CLOCKS])),
    ([1, 4], layout(&[SOCKET, VCN, ENERGY, THROTTLE, LINKS, XGMI, STAMP, DIE_CLOCKS])),
    ([1, 2], layout(&[SENSORS, ENERGY, CLOCKS, SUMS, STAMP])),
    ([1, 1], layout(&[SENSORS, ENERGY, CLOCKS, SUMS])),
    ([1, 0], layout(&[TIME, SENSORS, members! { 4: energy_accumulator; }, CLOCKS, members! { 1: pcie_link_width pcie_link_speed; }])),
    ([2, 0], layout(&[TIME, APU_HEAT, APU_BUSY, APU_POWER, APU_REST])),
    ([2, 1], layout(&[APU_HEAT, APU_BUSY, TIME, APU_POWER, APU_REST])),
    ([2, 2], layout(&[APU_HEAT, UNSURE_BUSY, TIME, UNSURE_POWER, APU_REST, APU_THROTTLE])),
    ([2, 3], layout(&[APU_HEAT, UNSURE_BUSY, TIME, APU_POWER, APU_REST, APU_THROTTLE, APU_MEANS])),
    ([2, 4], layout(&[APU_HEAT, UNSURE_BUSY, TIME, APU_POWER, APU_REST, APU_THROTTLE, APU_MEANS, APU_RAILS])),
    ([3, 0], layout(&[APU_3])),
];

static PARTITION: [([u8; 2], Layout); 1] = [([1, 0], layout(&[DIE_CLOCKS, BUSY_AND_HELD]))];

impl Layout {
    /// The layout of a version that has a fixed one.
    #[inline]
    pub fn of(file: TableFile, version: [u8; 2]) -> Option<&'static Self> {
        let known: &[_] = match file {
            TableFile::Device => &DEVICE,
            TableFile::Partition => &PARTITION,
        };
        known.iter().find(|(known, _)| *known == version).map(|(_, layout)| layout)
    }
}
