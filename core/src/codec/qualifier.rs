//! The parts around a name: the `amd_smi:::` prefix and the device qualifier.

use core::fmt;

use super::error::{MAX_NAME_BYTES, NameError};

/// A name may have this in place of any `=`, because PAPI's high-level API takes the first `=` for the start of
/// `=instant`.
pub(super) const POINT: u8 = b'.';

/// A PCI address, ordered as AMD SMI orders devices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[allow(missing_docs, reason = "the four parts of an address")]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl PciAddress {
    /// Parses `0000:05:00.0`, or `05:00.0` as `lspci` prints it.
    pub fn parse(text: &str) -> Option<Self> {
        let (rest, function) = cut(text, b'.')?;
        let (first, rest) = cut(rest, b':')?;
        let (domain, (bus, device)) = cut(rest, b':').map_or(("0", (first, rest)), |rest| (first, rest));
        let part = |text: &str, limit| digits(text.as_bytes(), 16).filter(|n| *n < limit).map(|n| n as u8);
        Some(Self {
            domain: digits(domain.as_bytes(), 16)?,
            bus: part(bus, 256)?,
            device: part(device, 32)?,
            function: part(function, 8)?,
        })
    }

    /// Bus, device and function in 16 bits, as the compute driver's `location_id` has them.
    pub const fn location(self) -> u16 {
        (self.bus as u16) << 8 | (self.device as u16) << 3 | self.function as u16
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{}", self.domain, self.bus, self.device, self.function)
    }
}

/// Which device a name asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Selector {
    /// No qualifier.
    Any,
    /// `:device=N`
    Device(u32),
    /// `:pci=ADDRESS`
    Pci(PciAddress),
    /// `:visible=N`
    Visible(u32),
    /// `:visible=all`, which stands for each of the job's GPUs
    AllVisible,
}

/// Splits `[amd_smi:::]NAME[:QUALIFIER]` into NAME, which is not looked up yet, and the device.
pub fn split_name(text: &str) -> Result<(&str, Selector), NameError<'_>> {
    if text.len() > MAX_NAME_BYTES {
        return Err(NameError::TooLong(text.len()));
    }
    let mut text = text.trim();
    if let Some((prefix, rest)) = cut(text, b':')
        && let Some(rest) = rest.strip_prefix("::")
    {
        if !prefix.trim().eq_ignore_ascii_case("amd_smi") {
            return Err(NameError::Component(prefix));
        }
        text = rest;
    }
    let (name, qualifier) = cut(text, b':').map_or((text, None), |(name, rest)| (name, Some(rest)));
    match name.trim() {
        "" => Err(NameError::Empty),
        name => Ok((name, qualifier.map_or(Ok(Selector::Any), |text| selector(text.trim()))?)),
    }
}

fn selector(qualifier: &str) -> Result<Selector, NameError<'_>> {
    let (key, value) =
        cut(qualifier, b'=').or_else(|| cut(qualifier, POINT)).ok_or(NameError::Qualifier(qualifier))?;
    // An address holds colons too, so a second qualifier shows by its `=`.
    if let Some((before, _)) = cut(value, b'=')
        && let Some(colon) = before.bytes().rposition(|byte| byte == b':')
    {
        return Err(NameError::Repeated(value.get(colon + 1..).unwrap_or(value)));
    }
    let number = digits(value.trim().as_bytes(), 10).ok_or(NameError::Number(qualifier));
    match key.trim() {
        key if key.eq_ignore_ascii_case("device") => number.map(Selector::Device),
        key if key.eq_ignore_ascii_case("visible") && value.trim().eq_ignore_ascii_case("all") => {
            Ok(Selector::AllVisible)
        }
        key if key.eq_ignore_ascii_case("visible") => number.map(Selector::Visible),
        key if key.eq_ignore_ascii_case("pci") => {
            PciAddress::parse(value.trim()).map(Selector::Pci).ok_or(NameError::Address(qualifier))
        }
        _ => Err(NameError::Qualifier(qualifier)),
    }
}

/// As `split_once`, for an ASCII byte. The standard function would link in panics, which the bare-metal build must not
/// have.
fn cut(text: &str, separator: u8) -> Option<(&str, &str)> {
    let at = text.bytes().position(|byte| byte == separator)?;
    text.get(..at).zip(text.get(at + 1..))
}

/// Parses digits and nothing else. `from_str_radix` would also accept a sign.
pub(super) fn digits(text: &[u8], radix: u8) -> Option<u32> {
    crate::decode::text::digits(text, radix).and_then(|number| number.try_into().ok())
}
