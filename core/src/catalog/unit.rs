//! Units, and what is physically possible in each.

super::worded! {
    /// The unit of an integer value.
    #[non_exhaustive]
    Unit {
        Microwatt "uW",
        Milliwatt "mW",
        Watt "W",
        Picojoule "pJ",
        Microjoule "uJ",
        Millicelsius "mdegC",
        Celsius "degC",
        Millivolt "mV",
        Milliampere "mA",
        Percent "%",
        /// One percentage added each millisecond.
        PercentMs "%*ms",
        Hertz "Hz",
        Megahertz "MHz",
        Rpm "RPM",
        /// A fan's duty, out of its full scale.
        Pwm "PWM",
        Nanosecond "ns",
        Bit "bits",
        Byte "bytes",
        Kilobyte "KB",
        Mebibyte "MiB",
        MegabitPerSecond "Mb/s",
        GigabitPerSecond "Gb/s",
        MegabytePerSecond "MB/s",
        GigabytePerSecond "GB/s",
        /// A running sum of rate samples.
        RateSum "GB/s*samples",
        TransferPerSecond "T/s",
        MegatransferPerSecond "MT/s",
        TenthGigatransferPerSecond "0.1 GT/s",
        MessagePerSecond "messages/s",
        Lane "lanes",
        Cycle "cycles",
        Count "count",
        Index "index",
        Flag "flag",
        Enum "enum",
        Mask "mask",
        Id "id",
        Version "version",
        Hash "hash",
    }
}

impl Unit {
    /// Whether a device could report this value. What fails comes from a garbled source.
    #[inline]
    pub const fn admits(self, value: i64) -> bool {
        let lowest = match self {
            Self::Celsius => -274,
            Self::Millicelsius => -274_000,
            Self::Mask | Self::Id | Self::Version | Self::Hash => i64::MIN,
            _ => 0,
        };
        lowest <= value && value <= self.highest()
    }

    #[inline]
    pub(crate) const fn highest(self) -> i64 {
        match self {
            Self::Percent => 100,
            Self::Celsius => 1000,
            Self::Millicelsius => 1_000_000,
            // One less than 0xffff, which marks a missing value and which the driver and the library can pass on as
            // watts.
            Self::Watt => 65_534,
            Self::Microwatt => 65_534_999_999,
            _ => i64::MAX,
        }
    }

    /// The most that a counter in this unit can rise in a millisecond. It tells a wrap from a restart, and a rise
    /// from a jump.
    pub const fn fastest_rise(self) -> u64 {
        match self {
            Self::Nanosecond => 1_050_000,
            // These are the rises of a CPU socket that draws 2 kW, and of eight links of 250 GB/s.
            Self::Microjoule | Self::Kilobyte => 2_000_000,
            Self::RateSum => 1 << 18,
            Self::PercentMs => 105,
            // The firmware's cycle is a millisecond on Instinct GPUs. An APU's is not documented.
            Self::Cycle => 4,
            // The rest count errors and packets. Only garbage rises faster than one each nanosecond.
            _ => 1 << 20,
        }
    }
}
