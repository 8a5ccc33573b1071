//! `amdsmi_gpu_metrics_t`: the library's copy of the driver's table, as a layout of the core.
//!
//! The library also copies some fields into others and leaves zeros in some. So a layout takes only the
//! fields that the driver's own table has, and both backends then find the same events.

use smitap_core::Gap;
use smitap_core::decode::{Field, Layout, Slot, Table};

/// The struct's size from each release that changed it. Development builds differ from the release whose
/// number they carry, so the size that a call wrote decides, and not the version.
pub(super) const SIZES: [usize; 5] = [1832, 2368, 4544, 4720, 4736];
pub(super) const LARGEST: usize = SIZES[4];
/// From here the struct ends in a pointer to an APU's own fields.
const WITH_APU: usize = SIZES[3];

const ABSENT: Slot = Slot { offset: 0, width: 0, count: 0 };

/// A member: its field, or none for one that is passed over; its width in bytes; its element count.
type TableMember = (Option<Field>, u8, u8);

/// `2: a b[4] skip;` is a u16, an array of four, and one that is passed over.
macro_rules! members {
    ($($width:tt: $($field:ident $([$count:expr])?)*;)*) => {
        [$($((members!(@field $field), $width, 1 $(* $count)?),)*)*]
    };
    (@field skip) => { None };
    (@field $field:ident) => { Some(Field::$field) };
}

/// Places members as a C compiler would.
struct Builder<'a> {
    layout: &'a mut Layout,
    driver: Option<&'a Layout>,
    offset: u16,
}

impl Builder<'_> {
    fn add(&mut self, members: &[TableMember]) {
        for &(field, width, count) in members {
            self.offset = self.offset.next_multiple_of(width.into());
            if let Some(field) = field {
                // A field that became an array is there twice. The later one serves if it holds more.
                let count = self.driver.map_or(count, |driver| count.min(driver.slot(field).count));
                if count > self.layout.slot(field).count {
                    self.layout.put(field, Slot { offset: self.offset, width, count });
                }
            }
            self.offset += u16::from(width) * u16::from(count);
        }
    }

    fn align(&mut self) -> u16 {
        self.offset = self.offset.next_multiple_of(8);
        self.offset
    }
}

/// The layout of the struct of this size, with the fields that `driver` has; with all, if there is none.
pub(super) fn describe(size: usize, driver: Option<&Layout>, layout: &mut Layout) -> Result<(), Gap> {
    let age = SIZES.iter().position(|known| *known == size).ok_or(Gap::Unsupported)?;
    let since = |first: usize| u8::from(age >= first);
    let wide = 4 + 4 * since(4);
    *layout = Layout::EMPTY;
    let mut builder = Builder { layout, driver, offset: 4 };
    builder.add(&members! {
        2: temperature_edge temperature_hotspot temperature_mem temperature_vrgfx temperature_vrsoc
           temperature_vrmem average_gfx_activity average_umc_activity average_mm_activity average_socket_power;
        8: energy_accumulator system_clock_counter;
        2: average_gfxclk_frequency average_socclk_frequency average_uclk_frequency average_vclk0_frequency
           average_dclk0_frequency average_vclk1_frequency average_dclk1_frequency current_gfxclk current_socclk
           current_uclk current_vclk0 current_dclk0 current_vclk1 current_dclk1;
        4: throttle_status;
        2: current_fan_speed pcie_link_width pcie_link_speed;
        wide: gfx_activity_acc mem_activity_acc;
        2: temperature_hbm[4];
        8: firmware_timestamp;
        2: voltage_soc voltage_gfx voltage_mem;
        8: indep_throttle_status;
        2: curr_socket_power vcn_activity[4];
        4: gfxclk_lock_status;
        2: xgmi_link_width xgmi_link_speed;
        8: pcie_bandwidth_acc pcie_bandwidth_inst pcie_l0_to_recov_count_acc pcie_replay_count_acc
           pcie_replay_rover_count_acc xgmi_read_data_acc[8] xgmi_write_data_acc[8];
        2: current_gfxclk[8] current_socclk[4] current_vclk0[4] current_dclk0[4] jpeg_activity[32];
        wide: pcie_nak_sent_count_acc pcie_nak_rcvd_count_acc;
        8: accumulation_counter prochot_residency_acc ppt_residency_acc socket_thm_residency_acc
           vr_thm_residency_acc hbm_thm_residency_acc;
        2: num_partition;
    });
    let first = builder.align();
    builder.add(&members! {
        4: gfx_busy_inst[8];
        2: jpeg_busy[32 + 8 * since(2)] vcn_busy[4];
        8: gfx_busy_acc[8] gfx_below_host_limit_acc[8 * since(1)] gfx_below_host_limit_ppt_acc[8 * since(2)]
           gfx_below_host_limit_thm_acc[8 * since(2)] gfx_low_utilization_acc[8 * since(2)]
           gfx_below_host_limit_total_acc[8 * since(2)];
        2: temperature_xcd[8 * since(3)];
    });
    let stride = builder.align() - first;
    builder.offset = first + 8 * stride;
    builder.add(&members! {
        wide: pcie_lc_perf_other_end_recovery;
        8: mem_max_bandwidth[since(1)];
        2: xgmi_link_status[8 * since(1)] temperature_hbm[12 * since(3)] temperature_mid[2 * since(3)]
           temperature_aid[2 * since(3)] skip[4 * since(3)];
        8: skip[since(3)];
    });
    layout.size = builder.align();

    // The library copies the flat arrays of a tagged table into the first partition's block.
    let driver_stride = driver.map_or(0, |driver| driver.partition_stride);
    layout.partition_stride = if driver_stride > 0 { stride } else { 0 };
    // From ROCm 7.13 it steps 456 bytes through the 440-byte blocks of table 1.8, and so misreads all that
    // follows the first block.
    if size >= WITH_APU && driver_stride == 440 {
        layout.partition_stride = 0;
        layout.put(Field::pcie_lc_perf_other_end_recovery, ABSENT);
    }
    Ok(())
}

/// For some tables, some releases turn the firmware's time from its unit of 10 ns into ns. The driver's
/// value of a moment ago tells whether this one did; without it, the field is dropped.
pub(super) fn restore_timestamp(bytes: &mut [u8], layout: &mut Layout, driver: Option<i64>) {
    let ours = Table::with_layout(bytes, layout).get(Field::firmware_timestamp);
    match (ours, driver) {
        (Ok(ours), Some(driver)) if ours / 5 > driver => {
            let offset = layout.slot(Field::firmware_timestamp).offset.into();
            bytes[offset..][..8].copy_from_slice(&(ours / 10).to_ne_bytes());
        }
        (_, None) => layout.put(Field::firmware_timestamp, ABSENT),
        _ => {}
    }
}

/// Replaces a struct that the library filled for an APU with the `amdsmi_apu_metrics_t` that it points to,
/// after the header and the time. The pointer must be from a call that this thread has just made.
pub(super) fn follow_apu(
    bytes: &mut [u8],
    size: usize,
    driver: &Layout,
    layout: &mut Layout,
) -> Result<(), Gap> {
    const TIME: u16 = 32;
    const START: u16 = TIME + 8;
    let pointer = bytes[..size].last_chunk().map(|pointer| usize::from_ne_bytes(*pointer));
    let pointer = pointer.filter(|pointer| *pointer != 0 && SIZES.contains(&size) && size >= WITH_APU);
    let source = std::ptr::with_exposed_provenance::<u8>(pointer.ok_or(Gap::Unsupported)?);

    *layout = Layout::EMPTY;
    let mut builder = Builder { layout, driver: Some(driver), offset: TIME };
    builder.add(&members! {
        8: system_clock_counter;
        2: temperature_gfx temperature_soc temperature_core[16] temperature_l3[2] temperature_skin
           apu_gfx_activity apu_mm_activity average_vcn_activity average_ipu_activity[8]
           average_core_c0_activity[16] average_dram_reads average_dram_writes average_ipu_reads average_ipu_writes;
        4: apu_socket_power;
        2: average_cpu_power average_soc_power;
        4: average_gfx_power;
        2: average_core_power[16] average_ipu_power;
        4: average_apu_power average_dgpu_power average_all_core_power;
        2: average_sys_power skip current_stapm_power_limit average_gfxclk_frequency average_socclk_frequency
           average_uclk_frequency average_fclk_frequency average_vclk_frequency average_dclk_frequency
           average_vpeclk_frequency average_ipuclk_frequency average_mpipu_frequency current_gfxclk
           current_socclk current_uclk current_fclk current_vclk current_dclk current_coreclk[16] skip[4];
        4: throttle_status;
        8: indep_throttle_status;
        4: throttle_residency_prochot throttle_residency_spl throttle_residency_fppt throttle_residency_sppt
           throttle_residency_thm_core throttle_residency_thm_gfx throttle_residency_thm_soc;
        2: skip[21] average_cpu_voltage average_soc_voltage average_gfx_voltage average_cpu_current
           average_soc_current average_gfx_current;
    });
    layout.size = builder.offset;
    // Table 2.4 has 16 bits for these, and so marks a missing value at that width.
    for field in [Field::apu_socket_power, Field::average_gfx_power] {
        layout.put(field, Slot { width: driver.slot(field).width, ..layout.slot(field) });
    }
    let copy = &mut bytes[START.into()..layout.size.into()];
    // SAFETY: in the releases whose struct has these sizes, a pointer that is not null leads to this
    // thread's `amdsmi_apu_metrics_t`, which is at least as long as the members above and stays until the
    // thread's next call.
    copy.copy_from_slice(unsafe { std::slice::from_raw_parts(source, copy.len()) });
    Ok(())
}

/// What `amdsmi_get_energy_count` fills: the count and the time.
pub(super) static ENERGY_COUNT: Layout = {
    let mut layout = Layout::EMPTY;
    layout.put(Field::energy_accumulator, Slot { offset: 0, width: 8, count: 1 });
    layout.put(Field::system_clock_counter, Slot { offset: 8, width: 8, count: 1 });
    layout
};
