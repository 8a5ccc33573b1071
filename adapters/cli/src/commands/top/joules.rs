//! What each package has used since `top` began, from the same account as every other figure.

use std::time::Duration;

use anyhow::Result;
use smitap::{Energy, Event, Reading, Smitap};
use smitap_regions::account::Account;
use smitap_regions::frame::Frame;
use smitap_trace::plan::{Depth, RecordingPlan};

pub struct Joules {
    account: Account,
    /// For each of the account's columns, its place among the sampled events.
    places: Vec<Option<usize>>,
}

impl Joules {
    pub fn new(node: &Smitap, events: &[Event], period: Duration) -> Result<Self> {
        let mut header = RecordingPlan::new(node, Some("all"), Depth::Energy, &[], period)?.header;
        header.host = Default::default();
        let place = |name: &str, device| {
            events.iter().position(|event| (event.name(), event.device()) == (name, device))
        };
        let places = header.columns.iter().map(|column| place(&column.event, column.device)).collect();
        let mut account = Account::default();
        account.join(&header);
        Ok(Self { account, places })
    }

    /// Takes a frame, and gives each package's energy so far, with the device that reports it.
    pub fn add_frame(&mut self, time_ns: u64, sampled: &[Reading]) -> Vec<(usize, Energy)> {
        let readings: Vec<_> =
            self.places.iter().map(|place| place.map_or(Reading::PENDING, |place| sampled[place])).collect();
        self.account.push(0, &Frame { time_ns, readings: &readings, ..Frame::default() });
        self.account.packages_so_far()
    }
}
