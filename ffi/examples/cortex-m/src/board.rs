//! Stands in for the bus to the GPUs: it makes up a version 1.3 table for each.

use smitap_core::decode::{Decoder, TableFile};
use smitap_core::{Backend, Gap, Response};

/// GPU N draws this much, plus 10 N.
pub const WATTS: u16 = 300;

pub struct Board {
    pub now_ns: u64,
    table: [u8; 120],
    decoder: Decoder,
}

impl Board {
    pub const NEW: Self = Self { now_ns: 0, table: [0xff; 120], decoder: Decoder::NEW };

    fn put(&mut self, offset: usize, bytes: &[u8]) {
        self.table.iter_mut().skip(offset).zip(bytes).for_each(|(place, byte)| *place = *byte);
    }
}

impl Backend for Board {
    /// A GPU's number. The plan asks for each table once, however many events it feeds.
    type Query = u8;

    fn fetch<'a>(&'a mut self, gpu: &'a mut u8) -> Result<Response<'a>, Gap> {
        let watts = WATTS + 10 * u16::from(*gpu);
        let energy_counts = (u64::from(watts) << 16) * (self.now_ns / 1_000_000) / 1000;
        self.put(0, &[120, 0, 1, 3]);
        // Three temperatures, two activities, the power and the graphics clock.
        for (offset, value) in [(4, 45), (6, 70), (8, 55), (16, 80), (18, 20), (22, watts), (54, 1700)] {
            self.put(offset, &value.to_le_bytes());
        }
        self.put(24, &energy_counts.to_le_bytes());
        self.put(32, &self.now_ns.to_le_bytes());
        self.decoder.decode(TableFile::Device, &self.table).map(Response::Table)
    }
}
