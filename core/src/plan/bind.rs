//! Bindings from metrics to the fields of `gpu_metrics`. Both backends use them, so the two agree.

use Scale::{One, Over, Times};

use super::{EnergyMode, Extractor, Locator, Scale};
use crate::Metric::*;
use crate::decode::Field::*;
use crate::decode::{Field, Place, Table, text};
use crate::{Gap, Key, Metric, Raw, RowIndex, row_index};

/// What the table itself does not say about its GPU.
#[derive(Clone, Copy, Debug)]
pub struct TableTraits {
    /// The partition that is asked about.
    pub place: Place,
    /// Its compute dies.
    pub xcds: u8,
    /// Whether an energy count is known to be 2^-16 J, as on MI200 and later.
    pub counts_energy: bool,
}

/// How a metric's indices choose a field and an element.
#[derive(Clone, Copy)]
enum FieldChoice {
    /// This field; the name's first index, if it has one, is the element.
    Is(Field),
    /// The name's first index chooses among these; its second, if any, is the element.
    Among(&'static [Field]),
    /// For this first index only: this field and element.
    When(u16, Field, u8),
    /// A function of the table and the first index.
    Worked(fn(&Table<'_>, u8, Place) -> Raw),
    /// A function of the table and the count of the partition's compute dies.
    OverDies(fn(&Table<'_>, u8, Place) -> Raw),
}
use FieldChoice::{Among, Is, OverDies, When, Worked};

/// No GPU or APU that answers a read draws less than this, and no APU draws as many watts. So a lower figure, other
/// than 0, is in the wrong unit.
pub const LEAST_SOCKET_MILLIWATTS: i64 = 400;

/// The throttling counters, in the order of a name's `cause` index.
const RESIDENCIES: &[Field] = &[
    ppt_residency_acc,
    socket_thm_residency_acc,
    vr_thm_residency_acc,
    hbm_thm_residency_acc,
    prochot_residency_acc,
];

/// A metric may have several rows, of which a table has at most one.
#[rustfmt::skip]
static ROWS: &[(Metric, FieldChoice, Scale)] = &[
    (Power, Worked(power), One),
    (PowerCurrent, Is(curr_socket_power), One),
    (PowerAverage, Is(average_socket_power), One),
    (PowerAverage, Worked(|table, _, _| apu_power(table)), Over(1000)),
    (ApuPower, Among(&[average_cpu_power, average_soc_power, average_gfx_power, average_ipu_power, average_apu_power, average_dgpu_power, average_all_core_power, average_sys_power]), One),
    (ApuCorePower, Is(average_core_power), One),
    (ApuPowerLimit, Is(current_stapm_power_limit), One),
    (EnergyTimestamp, Is(system_clock_counter), One),
    (FirmwareTimestamp, Worked(|table, _, _| nonzero(table.get(firmware_timestamp)?)), Times(10)),
    (Temperature, Worked(temperature), One),
    (Temp, Among(&[temperature_edge, temperature_hotspot, temperature_mem]), One),
    (Temp, When(0, temperature_gfx, 0), Over(100)),
    (Temp, When(3, temperature_hbm, 0), One),
    (Temp, When(4, temperature_hbm, 1), One),
    (Temp, When(5, temperature_hbm, 2), One),
    (Temp, When(6, temperature_hbm, 3), One),
    (Temp, When(7, temperature_vrsoc, 0), One),
    (TempSpot, Among(&[temperature_vrgfx, temperature_vrsoc, temperature_vrmem]), One),
    (TempSpot, When(3, temperature_soc, 0), Over(100)),
    (TempSpot, When(4, temperature_skin, 0), Over(100)),
    (TempDie, Among(&[temperature_hbm, temperature_mid, temperature_aid, temperature_xcd, temperature_core, temperature_l3]), One),
    (DeviceActivity, OverDies(mean_die_activity), One),
    (GfxActivity, Is(average_gfx_activity), One),
    (GfxActivity, Is(apu_gfx_activity), Over(100)),
    (UmcActivity, Is(average_umc_activity), One),
    (MmActivity, Is(average_mm_activity), One),
    (MmActivity, Is(apu_mm_activity), Over(100)),
    (MmActivity, Is(average_vcn_activity), One),
    (GfxActivitySum, Is(gfx_activity_acc), One),
    (MemActivitySum, Is(mem_activity_acc), One),
    (DecoderActivity, Worked(mean_video_activity), One),
    (XcdActivity, Is(gfx_busy_inst), One),
    (XcdActivitySum, Is(gfx_busy_acc), One),
    (VcnActivity, Is(vcn_busy), One),
    (VcnActivity, Is(vcn_activity), One),
    (JpegActivity, Is(jpeg_busy), One),
    (JpegActivity, Is(jpeg_activity), One),
    (ApuCoreActivity, Is(average_core_c0_activity), One),
    (ApuIpuActivity, Is(average_ipu_activity), One),
    (Clock, Among(&[current_gfxclk, current_uclk]), One),
    (ClockLocked, Worked(graphics_clock_locked), One),
    (ClockAverage, Among(&[average_gfxclk_frequency, average_uclk_frequency, average_socclk_frequency, average_fclk_frequency, average_vclk0_frequency, average_dclk0_frequency, average_vclk1_frequency, average_dclk1_frequency, average_vpeclk_frequency, average_ipuclk_frequency, average_mpipu_frequency]), One),
    (ClockAverage, When(4, average_vclk_frequency, 0), One),
    (ClockAverage, When(5, average_dclk_frequency, 0), One),
    (XcdClock, Is(current_gfxclk), One),
    (DieClock, Among(&[current_socclk, current_vclk0, current_dclk0]), One),
    (DieClock, Among(&[current_socclk, current_vclk, current_dclk]), One),
    (ApuCoreClock, Is(current_coreclk), One),
    (VramBandwidth, Is(mem_max_bandwidth), One),
    (ApuTraffic, Among(&[average_dram_reads, average_dram_writes, average_ipu_reads, average_ipu_writes]), One),
    (ThrottleStatus, Worked(throttle_causes), One),
    (ThrottleStatusCommon, Is(indep_throttle_status), One),
    (AccumulationCounter, Is(accumulation_counter), One),
    (ViolationCycles, Among(RESIDENCIES), One),
    (XcdHeld, Among(&[gfx_below_host_limit_acc, gfx_below_host_limit_ppt_acc, gfx_below_host_limit_thm_acc, gfx_low_utilization_acc, gfx_below_host_limit_total_acc]), One),
    (ApuThrottle, Among(&[throttle_residency_prochot, throttle_residency_spl, throttle_residency_fppt, throttle_residency_sppt, throttle_residency_thm_core, throttle_residency_thm_gfx, throttle_residency_thm_soc]), One),
    (SensorGfxVoltage, Is(voltage_gfx), One),
    (SensorSocVoltage, Is(voltage_soc), One),
    (SensorMemVoltage, Is(voltage_mem), One),
    // The second index is the statistic, and element 0 is the present value.
    (Voltage, Among(&[voltage_gfx, voltage_mem, voltage_soc]), One),
    (ApuVoltage, Among(&[average_cpu_voltage, average_soc_voltage, average_gfx_voltage]), One),
    (ApuCurrent, Among(&[average_cpu_current, average_soc_current, average_gfx_current]), One),
    (PcieWidth, Is(pcie_link_width), One),
    (PcieLinkWidth, Is(pcie_link_width), One),
    (PcieSpeed, Worked(link_speed), Times(100)),
    (PcieLinkSpeed, Worked(link_speed), One),
    (PciLevelRate, Worked(link_speed), Times(100_000_000)),
    (PciLevelLanes, Is(pcie_link_width), One),
    (PcieBandwidth, Is(pcie_bandwidth_inst), One),
    (PcieBandwidthInst, Is(pcie_bandwidth_inst), One),
    (PcieBandwidthSum, Is(pcie_bandwidth_acc), One),
    (PcieReplays, Is(pcie_replay_count_acc), One),
    (PcieReplaysAcc, Is(pcie_replay_count_acc), One),
    (PcieRecoveries, Is(pcie_l0_to_recov_count_acc), One),
    (PcieRecoveriesAcc, Is(pcie_l0_to_recov_count_acc), One),
    (PcieRollovers, Is(pcie_replay_rover_count_acc), One),
    (PcieRolloversAcc, Is(pcie_replay_rover_count_acc), One),
    (PcieNaksSent, Is(pcie_nak_sent_count_acc), One),
    (PcieNaksSentAcc, Is(pcie_nak_sent_count_acc), One),
    (PcieNaksReceived, Is(pcie_nak_rcvd_count_acc), One),
    (PcieNaksReceivedAcc, Is(pcie_nak_rcvd_count_acc), One),
    (PcieFarRecoveries, Is(pcie_lc_perf_other_end_recovery), One),
    (XgmiLanes, Is(xgmi_link_width), One),
    (XgmiSpeed, Is(xgmi_link_speed), One),
    (XgmiLinkRead, Worked(|table, link, _| of_one_link(table, link, xgmi_read_data_acc)), One),
    (XgmiLinkWritten, Worked(|table, link, _| of_one_link(table, link, xgmi_write_data_acc)), One),
    (XgmiLinkStatus, Worked(link_status), One),
    (LinksRead, Worked(|table, link, _| xgmi_sum(table, link, xgmi_read_data_acc)), One),
    (LinksWritten, Worked(|table, link, _| xgmi_sum(table, link, xgmi_write_data_acc)), One),
    (LinksBitRate, Worked(|table, link, _| xgmi_rate(table, link, &[UP])), One),
    (LinksMaxBandwidth, Worked(|table, link, _| xgmi_rate(table, link, &[DOWN, UP])?.checked_mul(table.get(xgmi_link_width)?).ok_or(Gap::Malformed)), One),
    (Xcds, Worked(|table, _, _| nonzero(table.values(current_gfxclk, Place::default()).count() as i64)), One),
    (TableSize, Worked(|table, _, _| header(table).map(|[a, b, ..]| u16::from_ne_bytes([a, b]).into())), One),
    (TableFormat, Worked(|table, _, _| header(table).map(|[.., format, _]| format.into())), One),
    (TableContent, Worked(|table, _, _| header(table).map(|[.., content]| content.into())), One),
];

/// The ways to read an event from a table, best first; none if no table holds it.
pub fn table_extractors(key: Key, traits: TableTraits) -> impl Iterator<Item = Extractor> {
    let (metric, energy) = match (key.metric(), traits.counts_energy) {
        (Energy, true) => (Some(Power), Some(EnergyMode::CounterOrIntegral)),
        (Energy, false) => (Some(Power), Some(EnergyMode::Integral)),
        (EnergyConsumed, counts) => (counts.then_some(Power), Some(EnergyMode::Counter)),
        (metric, _) => (Some(metric), None),
    };
    let [first, second, _] = key.indices();
    static INDEX: RowIndex = row_index!(ROWS);
    let rows = metric.map(|metric| INDEX.around(ROWS, metric)).unwrap_or_default();
    rows.iter().filter(move |row| Some(row.0) == metric).filter_map(move |&(_, choice, scale)| {
        let (field, element) = match choice {
            Worked(work) => {
                let extractor = Extractor::new(key, Locator::Table(work, first as u8, traits.place), scale);
                return Some(energy.map_or(extractor, |mode| extractor.into_energy(mode)));
            }
            OverDies(work) => {
                return Some(Extractor::new(key, Locator::Table(work, traits.xcds, traits.place), scale));
            }
            Is(field) => (field, first as u8),
            Among(fields) => (*fields.get(usize::from(first))?, second as u8),
            When(index, field, element) => (index == first).then_some((field, element))?,
        };
        // An APU gives hundredths of a degree.
        let scale = if matches!(field, temperature_core | temperature_l3) { Over(100) } else { scale };
        // MI200 holds 0 where it has no average video clock.
        let unfilled =
            traits.counts_energy && matches!(field, average_vclk0_frequency | average_dclk0_frequency);
        let elsewhere = field.is_per_xcd() && element >= traits.xcds;
        (!unfilled && !elsewhere)
            .then(|| Extractor::new(key, Locator::Field(field, element, traits.place), scale))
    })
}

fn nonzero(value: i64) -> Raw {
    Some(value).filter(|value| *value != 0).ok_or(Gap::Unsupported)
}

fn header(table: &Table<'_>) -> Result<[u8; 4], Gap> {
    table.bytes().first_chunk().copied().ok_or(Gap::Malformed)
}

/// The first of some fields that has a value, times its factor.
#[inline(always)]
fn first_of(table: &Table<'_>, fields: &[(Field, i64)]) -> Raw {
    for &(field, factor) in fields {
        if let Ok(value) = table.get(field) {
            return value.checked_mul(factor).ok_or(Gap::Malformed);
        }
    }
    Err(Gap::Unsupported)
}

fn power(table: &Table<'_>, _: u8, _: Place) -> Raw {
    first_of(table, &[(curr_socket_power, 1_000_000), (average_socket_power, 1_000_000)])
        .or_else(|_| apu_power(table)?.checked_mul(1000).ok_or(Gap::Malformed))
}

/// An APU's power in mW. On a laptop the socket's figure includes the discrete GPU, which reports its own power.
fn apu_power(table: &Table<'_>) -> Raw {
    match table.get(average_dgpu_power) {
        Ok(discrete @ 1..) => table
            .get(average_apu_power)
            .or_else(|_| nonzero(table.get(apu_socket_power)?.saturating_sub(discrete).max(0))),
        _ => table.get(apu_socket_power).and_then(|milliwatts| match milliwatts {
            1..LEAST_SOCKET_MILLIWATTS => Err(Gap::Malformed),
            _ => Ok(milliwatts),
        }),
    }
}

/// The way to read an event of the socket's power on an APU whose firmware may put watts in the field for milliwatts.
/// None for any other event.
pub fn apu_watts_extractor(key: Key) -> Option<Extractor> {
    let milliwatts = |table: &Table<'_>, _, _| {
        table
            .get(apu_socket_power)
            .map(|power| if power < LEAST_SOCKET_MILLIWATTS { 1000 * power } else { power })
    };
    let scaled = |scale| Extractor::new(key, Locator::Table(milliwatts, 0, Place::default()), scale);
    match key.metric() {
        Power => Some(scaled(Times(1000))),
        PowerAverage => Some(scaled(Over(1000))),
        Energy => Some(scaled(Times(1000)).into_energy(EnergyMode::Integral)),
        _ => None,
    }
}

/// The bits of the throttle status. In the tables of MI300 that have the field, the driver writes 0 whether the GPU is
/// throttled or not.
fn throttle_causes(table: &Table<'_>, _: u8, _: Place) -> Raw {
    let causes = table.get(throttle_status)?;
    if matches!(header(table)?, [.., 1, 4 | 5]) { nonzero(causes) } else { Ok(causes) }
}

fn temperature(table: &Table<'_>, _: u8, _: Place) -> Raw {
    first_of(table, &[(temperature_hotspot, 1000), (temperature_edge, 1000), (temperature_gfx, 10)])
}

fn mean_video_activity(table: &Table<'_>, _: u8, place: Place) -> Raw {
    mean(table.values(vcn_busy, place).chain(table.values(vcn_activity, place)))
}

fn mean_die_activity(table: &Table<'_>, dies: u8, place: Place) -> Raw {
    // Only the GPUs that give their current power can be partitioned.
    if table.layout().slot(curr_socket_power).count == 0 {
        return table.get(average_gfx_activity).or_else(|_| Ok(table.get(apu_gfx_activity)? / 100));
    }
    mean((0..dies).filter_map(|die| table.element(gfx_busy_inst, die, place).ok()))
}

fn mean(values: impl Iterator<Item = i64>) -> Raw {
    let (sum, count) = values.fold((0i64, 0), |(sum, count), value| (sum.saturating_add(value), count + 1));
    sum.checked_div(count).ok_or(Gap::Unsupported)
}

fn graphics_clock_locked(table: &Table<'_>, clock: u8, _: Place) -> Raw {
    table
        .get(gfxclk_lock_status)
        .and_then(|dies| (clock == 0).then_some((dies != 0).into()).ok_or(Gap::Unsupported))
}

/// The PCIe link's speed in 0.1 GT/s. Some firmware gives the PCIe generation instead.
fn link_speed(table: &Table<'_>, _: u8, _: Place) -> Raw {
    let speed = table.get(pcie_link_speed)?;
    Ok(text::PCIE_SPEEDS.get((speed as usize).wrapping_sub(1)).map_or(speed, |speed| speed / 100))
}

/// The states of an XGMI port.
const DOWN: i64 = 0;
const UP: i64 = 1;
const DISABLED: i64 = 2;

/// The ports' states, if any is up or down. A virtual function is told that all of them are disabled.
fn link_states<'a>(table: &Table<'a>) -> Result<impl Iterator<Item = i64> + use<'a>, Gap> {
    let states = || table.values(xgmi_link_status, Place::default());
    if states().any(|state| matches!(state, DOWN | UP)) { Ok(states()) } else { Err(Gap::Unsupported) }
}

/// The state of one XGMI port. A port that is all ones beside ports that have a state is disabled.
fn link_status(table: &Table<'_>, link: u8, place: Place) -> Raw {
    link_states(table).map(|_| table.element(xgmi_link_status, link, place).unwrap_or(DISABLED))
}

/// One XGMI link's element of an array. SMU 15.0.8 has one total in place of the array, and that is no link's.
fn of_one_link(table: &Table<'_>, link: u8, field: Field) -> Raw {
    if table.layout().slot(field).count > 1 {
        table.element(field, link, Place::default())
    } else {
        Err(Gap::Unsupported)
    }
}

/// The sum of a field over the links of one type. The table counts XGMI links only, which are link type 1 in a name.
fn xgmi_sum(table: &Table<'_>, link_type: u8, field: Field) -> Raw {
    let links = table.values(field, Place::default()).filter(|_| link_type == 1);
    links.reduce(i64::saturating_add).ok_or(Gap::Unsupported)
}

/// The lane rate times the ports that are in one of these states.
fn xgmi_rate(table: &Table<'_>, link_type: u8, counted: &[i64]) -> Raw {
    if link_type != 1 {
        return Err(Gap::Unsupported);
    }
    let ports = link_states(table)?.filter(|state| counted.contains(state)).count();
    table.get(xgmi_link_speed)?.checked_mul(ports as i64).ok_or(Gap::Malformed)
}

/// Throttling between two tables, worked out from their residency counters.
pub mod violation {
    use super::*;

    /// How far apart the two tables are read.
    pub const WINDOW_NS: u64 = 100_000_000;
    const NONE: u8 = u8::MAX;
    const NO_CYCLE: u8 = u8::MAX - 1;

    /// The firmware's cycles, then those throttled by each cause.
    pub type Cycles = [Raw; 6];

    /// For each cause its share in percent, then whether it is above zero.
    pub type Shares = [u8; 10];

    /// The counters of one table.
    pub fn cycles(table: &Table<'_>) -> Cycles {
        let mut fields = RESIDENCIES.iter().chain(&[accumulation_counter]);
        let mut cycles: Cycles =
            core::array::from_fn(|_| fields.next().map_or(Err(Gap::Unsupported), |f| table.get(*f)));
        cycles.rotate_right(1);
        cycles
    }

    /// The response that [`extractor`] reads. With two equal tables it still tells which causes exist.
    pub fn shares([start, before @ ..]: Cycles, [end, after @ ..]: Cycles) -> Shares {
        // The firmware counts in 32 bits, whatever the table declares.
        let rise = |from: Raw, to: Raw| Some(u64::from((to.ok()? as u32).wrapping_sub(from.ok()? as u32)));
        let mut shares = [NONE; 10];
        for (share, (from, to)) in shares.chunks_exact_mut(2).zip(before.into_iter().zip(after)) {
            share.copy_from_slice(&match (rise(from, to), rise(start, end)) {
                (Some(held), Some(all @ 1..0x8000_0000)) if held <= all => {
                    [(held * 100 / all) as u8, (held > 0).into()]
                }
                (Some(_), Some(_)) => [NO_CYCLE; 2],
                _ => [NONE; 2],
            });
        }
        shares
    }

    /// The extractor for a `*_violation_pct` or `*_violation_active` event.
    pub fn extractor(key: Key) -> Option<Extractor> {
        let part = [ViolationShare, ViolationActive].iter().position(|metric| *metric == key.metric())?;
        let locator = |shares: &[u8], at: u32| match shares.get(at as usize) {
            None | Some(&NONE) => Err(Gap::Unsupported),
            Some(&NO_CYCLE) => Err(Gap::Pending),
            Some(&value) => Ok(value.into()),
        };
        Some(Extractor::new(
            key,
            Locator::Number(locator, 2 * u32::from(key.indices()[0]) + part as u32),
            One,
        ))
    }
}
