//! The bindings from metrics to the library's calls. What the table holds is bound in the core.

use std::ffi::CStr;

use smitap_core::Metric::{self, *};
use smitap_core::Scale::{self, One, Over, Times};
use smitap_core::decode::{levels, text};
use smitap_core::{Raw, TextFn};

use super::functions::Function;
use super::functions::Function::*;
use super::locators::*;
use super::structs::*;
use crate::source::sysfs::levels::{self as selectable, LEVEL_FILES};
use crate::source::sysfs::settings::board_form;
use crate::source::sysfs::{clock_limit, overdrive};

/// What the choice of a call's numbers may depend on.
pub(super) struct Arguments {
    /// The indices of the name.
    pub indices: [u64; 3],
    /// Whether the library's version is one that we do not know.
    pub unverified: bool,
    pub instinct: bool,
}

/// Chooses a call's two numbers; none when the row does not serve this name.
pub(super) type Numbers = fn(&Arguments) -> Option<[u64; 2]>;
pub(super) type PickFn = fn(&[u8], u32) -> Raw;

#[derive(Clone, Copy)]
pub(super) enum Method {
    Ask(Function),
    With(Function, Numbers),
    /// The function's first number is the handle of the device that the name's index gives.
    Peer(Function),
    File(&'static str),
    /// The file that the name's first index chooses, counted from this value.
    Files(usize, &'static [&'static str]),
    /// A function of the library's version, the device's id and the name's first index.
    Known(fn([u32; 3], i64, usize) -> i64),
    Neighbours,
    Counter,
}

#[derive(Clone, Copy)]
pub(super) enum Take {
    /// A function of a member's place.
    At(PickFn, Member),
    /// The same, with the member chosen by the name's last indices.
    Among(PickFn, &'static [Member]),
    /// A number in the record of a list that the name's index chooses.
    Record(Member),
    /// A function of the name's indices.
    Worked(PickFn),
    /// A function of a clock's list of levels.
    Levels(PickFn),
    Text(Member),
    /// Text that a function makes of a member.
    Name(TextFn, Member),
    /// The response is a table with the energy counter.
    Joules,
}
use Method::*;
use Take::*;

const MEGA: u32 = 1_000_000;
const MIB: Scale = Over(1 << 20);
const CLASSES: &[Member] = &[ERRORS_CORRECTED, ERRORS_UNCORRECTED, ERRORS_DEFERRED];
const PROFILES: Method = File("pp_power_profile_mode");
/// A read of it sleeps for a second.
const TRAFFIC: &str = "pcie_bw";
/// For these clocks ROCm 6 gives an average in MHz, and later releases take level 0 when none is in use.
const VIDEO_LEVELS: Method = Files(7, &["pp_dpm_vclk", "pp_dpm_vclk1", "pp_dpm_dclk", "pp_dpm_dclk1"]);
/// The library takes the present value of a fine-grained clock for a level.
const LEVELS: Method = Files(0, &LEVEL_FILES);
const OVERDRIVE: Method = File(overdrive::FILE);

/// Firmware ids up to this one have names.
const LAST_NAMED_FIRMWARE: u64 = 78;
const RAIL_BOARD: u64 = 7;

const FIRST: Numbers = |arguments| Some([arguments.indices[0], 0]);
const BLOCK: Numbers = |arguments| Some([1 << arguments.indices[0], 0]);
const UNNAMED: Numbers = |arguments| (arguments.indices[0] > LAST_NAMED_FIRMWARE).then_some([0; 2]);
/// A name has both `sys` and `gfx` for the library's clock 0. From `pcie` on there are no true levels.
const ANY_CLOCK: Numbers =
    |arguments| (arguments.indices[0] < 6).then(|| [arguments.indices[0].saturating_sub(1), 0]);
const MAIN_CLOCK: Numbers = |arguments| Some([arguments.indices[0] * 4, 0]);
/// A Radeon's graphics clock may run far from its level in use.
const AT_ITS_LEVEL: Numbers =
    |arguments| MAIN_CLOCK(arguments).filter(|[clock, _]| arguments.instinct || *clock != 0);
/// The later sensors come from the table, which has no limits.
const SENSOR: Numbers = |arguments| FIRST(arguments).filter(|[sensor, _]| *sensor < 3);
/// The library has no file for the last limit, `shutdown`, and prints when it is asked for it.
const SENSOR_LIMIT: Numbers = |arguments| match arguments.indices {
    [limit @ ..13, sensor @ ..3, _] => Some([sensor, limit + 1]),
    _ => None,
};
/// The library has two rails, and prints when it is asked for another.
const RAIL: Numbers = |arguments| match arguments.indices {
    [0, statistic, _] => Some([0, statistic]),
    [RAIL_BOARD, statistic, _] => Some([1, statistic]),
    _ => None,
};
/// Applies only to a library of unknown version, whose struct for the table cannot be trusted. These calls copy from
/// the table, in a unit that is certain on Instinct.
const UNVERIFIED: Numbers =
    |arguments| MAIN_CLOCK(arguments).filter(|_| arguments.unverified && arguments.instinct);
/// With its top bit set, a DIMM's address names the first slot of the memory channel in its low four bits.
/// Without that bit, it is a place on the board's I3C bus.
const DIMM: Numbers = |arguments| Some([0x80 | arguments.indices[1], 0]);
const IO_LINK: Numbers = |arguments| link(arguments, &[c"P0", c"P1", c"P2", c"P3", c"P4"]);
const CPU_LINK: Numbers =
    |arguments| link(arguments, &[c"G0", c"G1", c"G2", c"G3", c"G4", c"G5", c"G6", c"G7"]);

/// `amdsmi_link_id_bw_type_t`: the direction's bit, and the link's name.
fn link(
    &Arguments { indices: [link, direction, _], .. }: &Arguments,
    names: &[&'static CStr],
) -> Option<[u64; 2]> {
    Some([1 << direction, names.get(link as usize)?.as_ptr().expose_provenance() as u64])
}

/// A metric's rows are together, best first.
#[rustfmt::skip]
pub(super) static ROWS: &[(Metric, Method, Take, Scale)] = &[
    (PowerLimit, Ask(PowerCapInfo), At(nonzero, CAP_NOW), One),
    (PowerCap, Ask(PowerCapInfo), At(nonzero, CAP_NOW), One),
    (PowerCapMin, Ask(PowerCapInfo), At(lowest_cap, CAP_MIN), One),
    (PowerCapMax, Ask(PowerCapInfo), At(nonzero, CAP_MAX), One),
    (PowerCapDefault, Ask(PowerCapInfo), At(nonzero, CAP_DEFAULT), One),
    (PowerCapDpm, File("pp_dpm_sclk"), Levels(selectable::last_number), One),
    // `amdsmi_get_gpu_power_profile_presets` aborts on cards that list their profiles in columns, and on any
    // card while a profile that it does not know is in use.
    (PowerProfiles, PROFILES, Worked(levels::profile_count), One),
    (PowerProfile, PROFILES, Worked(levels::profile_in_use), One),
    (PowerManaged, Ask(PowerManagement), At(bits, BOOL), One),
    (SocPstate, Ask(SocPolicy), At(policy_in_use, POLICY_LIST), One),
    (SocPstates, Ask(SocPolicy), At(nonzero, POLICY_COUNT), One),
    (Energy, With(EnergyCount, UNVERIFIED), Joules, One),
    (EnergyConsumed, With(EnergyCount, UNVERIFIED), Joules, One),

    (Temperature, With(TempMetric, |_| Some([1, 0])), At(nonzero, U64), Times(1000)),
    (Temperature, With(TempMetric, |_| Some([0, 0])), At(nonzero, U64), Times(1000)),
    (Temp, With(TempMetric, SENSOR), At(nonzero, U64), One),
    (TempLimit, With(TempMetric, SENSOR_LIMIT), At(sensor, U64), One),
    (Voltage, With(VoltMetric, RAIL), At(sensor, U64), One),
    (FanRpm, Ask(FanRpms), At(sensor, U64), One),
    (FanSpeed, Ask(FanDuty), At(sensor, U64), One),
    (FanSpeedMax, Ask(FanScale), At(nonzero, U64), One),

    (GfxActivity, Ask(BusyPercent), At(sensor, U32), One),
    (GfxActivity, With(Activity, UNVERIFIED), At(sensor, ENGINE_GFX), One),
    (UmcActivity, With(Activity, UNVERIFIED), At(sensor, ENGINE_UMC), One),
    (MmActivity, With(Activity, UNVERIFIED), At(sensor, ENGINE_MM), One),

    (Clock, With(ClockInfo, UNVERIFIED), At(sensor, CLOCK_NOW), One),
    (Clock, With(ClockFrequencies, AT_ITS_LEVEL), At(level::current, LEVELS_LIST), Over(MEGA)),
    (ClockMin, With(ClockFrequencies, MAIN_CLOCK), Worked(level::lowest), Over(MEGA)),
    (ClockMax, With(ClockFrequencies, MAIN_CLOCK), Worked(level::highest), Over(MEGA)),
    (ClockLimit, OVERDRIVE, Worked(clock_limit::upper_end), One),
    (ClockSleep, With(ClockFrequencies, MAIN_CLOCK), Worked(level::sleep), Over(MEGA)),
    (ClockLevels, LEVELS, Levels(selectable::count), One),
    (ClockLevelCurrent, With(ClockFrequencies, ANY_CLOCK), At(level::current, LEVELS_LIST), One),
    (ClockLevelCurrent, VIDEO_LEVELS, Worked(levels::current), Times(MEGA)),
    (ClockLevel, LEVELS, Levels(selectable::level), Times(MEGA)),
    (ClockLevelSelected, LEVELS, Levels(selectable::current_number), One),
    (PerfLevel, Ask(Performance), At(performance_level, U32), One),

    (Overdrive, Ask(OverdriveLevel), At(number, U32), One),
    (MemOverdrive, Ask(MemOverdriveLevel), At(number, U32), One),
    (OdRange, OVERDRIVE, Worked(overdrive::setting), Times(MEGA)),
    (OdLimit, OVERDRIVE, Worked(overdrive::limit), Times(MEGA)),
    (CurveRegions, OVERDRIVE, Worked(overdrive::region_count), One),
    (CurveRegionClock, OVERDRIVE, Worked(overdrive::region::<0>), Times(MEGA)),
    (CurveRegionVoltage, OVERDRIVE, Worked(overdrive::region::<1>), One),
    (CurvePointClock, OVERDRIVE, Worked(overdrive::point::<0>), Times(MEGA)),
    (CurvePointVoltage, OVERDRIVE, Worked(overdrive::point::<1>), One),

    (MemTotal, With(MemoryTotal, FIRST), At(number, U64), One),
    (MemUsed, With(MemoryUsage, FIRST), At(number, U64), One),
    (VramSize, Ask(MemoryTotal), At(number, U64), One),
    (VramTotalMib, Ask(MemoryTotal), At(number, U64), MIB),
    (VramUsedMib, Ask(MemoryUsage), At(number, U64), MIB),
    (VramWidth, Ask(VramInfo), At(nonzero, VRAM_WIDTH), One),
    (VramType, Ask(VramInfo), At(nonzero, VRAM_TYPE), One),
    (VramVendorId, Ask(VramMaker), At(vram_vendor_id, TEXT), One),
    (VramVendor, Ask(VramMaker), Name(vram_vendor, TEXT), One),
    (CacheSize, Ask(CacheInfo), Worked(cache_size), Times(1024)),
    (CacheSharers, Ask(CacheInfo), Worked(cache_sharers), One),
    (CacheInstances, Ask(CacheInfo), Worked(cache_instances), One),

    (PcieMaxWidth, Ask(PcieInfo), At(lanes, PCIE_WIDTH), One),
    (PcieMaxSpeed, Ask(PcieInfo), At(nonzero, PCIE_SPEED), One),
    (PcieGeneration, Ask(PcieInfo), At(nonzero, PCIE_GENERATION), One),
    (PcieMaxGeneration, Ask(PcieInfo), At(nonzero, PCIE_MAX_GENERATION), One),
    (PcieSlot, With(PcieInfo, |arguments| (!arguments.instinct).then_some([0; 2])), At(form_factor, PCIE_SLOT), One),
    // The library says PCIe whenever this file is missing, which may be wrong for an Instinct.
    (PcieSlot, File("board_info"), Worked(board_form), One),
    (PcieWidth, Ask(PcieLevels), At(level::current, PCIE_LANES), One),
    (PcieSpeed, Ask(PcieLevels), At(level::current, PCIE_RATES), Over(MEGA)),
    // `amdsmi_get_gpu_pci_throughput` would keep every other call out for a second, and swaps the directions.
    (PciReceived, File(TRAFFIC), Worked(traffic::<0>), One),
    (PciSent, File(TRAFFIC), Worked(traffic::<1>), One),
    (PciMaxPacket, File(TRAFFIC), Worked(traffic::<2>), One),
    (PciReplays, Ask(PcieReplayCount), At(number, U64), One),
    (PciLevels, Ask(PcieLevels), Worked(level::count), One),
    (PciLevelRate, Ask(PcieLevels), At(level::current, PCIE_RATES), One),
    (PciLevelLanes, Ask(PcieLevels), At(level::current, PCIE_LANES), One),

    (XgmiHive, Ask(XgmiInfo), At(nonzero, XGMI_HIVE), One),
    // No release fills these two members of `amdsmi_xgmi_info_t`.
    (XgmiNode, File("xgmi_device_id"), Worked(text::number), One),
    (XgmiIndex, File("xgmi_physical_id"), Worked(text::number), One),
    (XgmiMinBandwidth, Peer(PeerBandwidth), At(nonzero, U64), One),
    (XgmiMaxBandwidth, Peer(PeerBandwidth), At(nonzero, SECOND_U64), One),
    (XgmiCounter, Counter, At(bits, U64), One),
    (XgmiErrors, Ask(XgmiError), At(number, U32), One),
    (XgmiPolicy, Ask(LinkPolicy), At(policy_in_use, POLICY_LIST), One),
    (XgmiPolicies, Ask(LinkPolicy), At(nonzero, POLICY_COUNT), One),
    (Nearest, Neighbours, Worked(nth_word), One),
    // ROCm 6 overwrites the weight of a direct link with 0.
    (LinkWeight, Peer(PeerWeight), At(nonzero, U64), One),
    (LinkHops, Peer(PeerLink), At(number, U64), One),
    (LinkType, Peer(PeerLink), At(number, SECOND_U32), One),
    (TopoNumaNode, Ask(TopologyNuma), At(number, U32), One),
    (NumaNode, Ask(SlotNuma), At(number, U32), One),

    (EccTotal, Ask(ErrorTotal), Among(number, CLASSES), One),
    (EccCount, With(ErrorCount, BLOCK), Among(number, CLASSES), One),
    (EccStatus, With(ErrorState, BLOCK), At(number, U32), One),
    (EccEnabled, Ask(ErrorBlocks), At(number, U64), One),
    (EccSchema, Ask(RasFeatures), At(number, RAS_SCHEMA), One),
    (RasState, With(BlockState, BLOCK), At(number, U32), One),
    (EepromVersion, Ask(RasFeatures), At(number, RAS_EEPROM), One),
    (EepromValid, Ask(EepromCheck), At(eeprom_state, U32), One),
    (ReservedPages, Ask(RetiredPages), Worked(reserved_pages), One),
    (BadPages, Ask(RetiredPages), At(number, U32), One),
    (BadPageAddress, Ask(RetiredPages), Record(PAGE_ADDRESS), One),
    (BadPageSize, Ask(RetiredPages), Record(PAGE_SIZE), One),
    (BadPageStatus, Ask(RetiredPages), Record(PAGE_STATUS), One),
    (BadPageThreshold, Ask(PageThreshold), At(number, U32), One),

    (ProcessIsolation, Ask(Isolation), At(number, U32), One),

    (Firmware, Ask(FirmwareInfo), Worked(named_firmware), One),
    (FirmwareById, With(FirmwareInfo, UNNAMED), Worked(firmware), One),
    (Vbios, Ask(VbiosInfo), Text(VBIOS_PART), One),
    (GpuId, Ask(DeviceId), At(number, U16), One),
    (GpuRevision, Ask(Revision), At(number, U16), One),
    (GpuSubsystem, Ask(SubsystemId), At(number, U16), One),
    (GpuAddress, Known(|_, id, _| id), At(bits, U64), One),
    (GpuAddressPart, Known(|_, id, part| [id >> 32, id >> 8 & 0xff, id >> 3 & 0x1f, id & 7][part]), At(bits, U64), One),
    (KfdId, Ask(KfdInfo), At(number, KFD_ID), One),
    (KfdNode, Ask(KfdInfo), At(number, KFD_NODE), One),
    (KfdPartition, Ask(KfdInfo), At(number, KFD_PARTITION), One),
    (Virtualization, Ask(VirtualMode), At(nonzero, U32), One),
    (ComputeUnits, Ask(AsicInfo), At(nonzero, ASIC_UNITS), One),
    (AsicVendor, Ask(AsicInfo), At(nonzero, ASIC_VENDOR), One),
    (AsicDevice, Ask(DeviceId), At(number, U16), One),
    (AsicSubsystemVendor, Ask(AsicInfo), At(nonzero, ASIC_SUBVENDOR), One),
    (AsicSubsystem, Ask(SubsystemId), At(number, U16), One),
    (AsicRevision, Ask(Revision), At(number, U16), One),
    (RenderMinor, Ask(Enumeration), At(number, ENUM_RENDER), One),
    (CardMinor, Ask(Enumeration), At(number, ENUM_CARD), One),
    (HsaId, Ask(Enumeration), At(number, ENUM_HSA), One),
    (HipId, Ask(Enumeration), At(number, ENUM_HIP), One),
    (BoardSerial, Ask(BoardInfo), Text(BOARD_SERIAL), One),
    (BoardModel, Ask(BoardInfo), Text(BOARD_MODEL), One),
    (BoardFru, Ask(BoardInfo), Text(BOARD_FRU), One),
    (BoardProduct, Ask(BoardInfo), Text(BOARD_PRODUCT), One),
    (BoardMaker, Ask(BoardInfo), Text(BOARD_MAKER), One),
    (Uuid, Ask(DeviceUuid), Text(TEXT), One),
    (UuidLength, Ask(DeviceUuid), At(string_length, TEXT), One),
    (VendorName, Ask(VendorText), Text(TEXT), One),
    (SubsystemName, Ask(SubsystemText), Text(TEXT), One),
    (ComputePartition, Ask(ComputeMode), Text(TEXT), One),
    (MemoryPartition, Ask(MemoryMode), Text(TEXT), One),
    (DriverName, Ask(DriverInfo), Text(DRIVER_NAME), One),
    (DriverDate, Ask(DriverInfo), Text(DRIVER_DATE), One),
    (DriverVersion, Ask(DriverInfo), Text(DRIVER_VERSION), One),
    (LibraryVersion, Known(|version, _, part| version[part].into()), At(bits, U64), One),

    (CpuPower, Ask(SocketPower), At(milliwatts, U64), One),
    (CpuEnergy, Ask(SocketEnergy), At(number, U64), One),
    (CpuClockMax, Ask(SocketRange), At(number, U16), One),
    (CpuClockMin, Ask(SocketRange), At(number, SECOND_U16), One),
    (CpuPowerCap, Ask(SocketCap), At(milliwatts, U64), One),
    (CpuPowerCapMax, Ask(SocketCapMax), At(milliwatts, U64), One),
    (CpuClockLimit, Ask(SocketLimit), At(number, U16), One),
    (CpuCoreClockLimit, Ask(SocketCoreLimit), At(sensor, U32), One),
    (CpuFabricClock, Ask(SocketClocks), At(sensor, U32), One),
    (CpuMemoryClock, Ask(SocketClocks), At(sensor, SECOND_U32), One),
    (DdrMax, Ask(SocketDdr), At(number, DDR_MAX), One),
    (DdrUsed, Ask(SocketDdr), At(number, DDR_USED), One),
    (DdrUsedShare, Ask(SocketDdr), At(number, DDR_SHARE), One),
    (HsmpMajor, Ask(SocketDriver), At(number, HSMP_MAJOR), One),
    (HsmpMinor, Ask(SocketDriver), At(number, HSMP_MINOR), One),
    (HsmpProtocol, Ask(SocketProtocol), At(number, U32), One),
    (CpuProchot, Ask(SocketProchot), At(number, U32), One),
    (CpuRailPower, Ask(SocketRails), At(milliwatts, U64), One),
    (CpuFirmware, Ask(SocketFirmware), Worked(smu_version), One),
    (CpuIoBandwidth, With(SocketIo, IO_LINK), At(number, U32), One),
    (CpuXgmiBandwidth, With(SocketXgmi, CPU_LINK), At(number, U32), One),
    (CoreEnergy, Ask(CoreJoules), At(number, U64), One),
    (CoreClockLimit, Ask(CoreLimit), At(sensor, U32), One),
    (CoreBoostLimit, Ask(CoreBoost), At(sensor, U32), One),
    (DimmTemp, With(DimmThermal, DIMM), At(dimm_degrees, DIMM_DEGREES), One),
    (DimmPower, With(DimmConsumption, DIMM), At(dimm_milliwatts, DIMM_MILLIWATTS), One),
    (DimmTempRange, With(DimmRange, DIMM), At(bit_field::<0, 3>, DIMM_CODES), One),
    (DimmRefresh, With(DimmRange, DIMM), At(bit_field::<3, 1>, DIMM_CODES), One),
    (ThreadsPerCore, Ask(Threads), At(nonzero, U32), One),
    (CpuFamily, Ask(Family), At(number, U32), One),
    (CpuModel, Ask(Model), At(number, U32), One),
];
