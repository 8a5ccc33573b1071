//! A lane is the part of a sampler's events that can turn slow on its own: one GPU's files, its calls
//! of the library, or one query that sleeps.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use smitap_core::{Gap, PciAddress, Reading};

use crate::error::Result;
use crate::event::Event;
use crate::os::clock::now_ns;
use crate::os::thread::lock;
use crate::read::plan::OpenPlan;
use crate::source::node::Node;
use crate::source::route::{Buffers, Request, Reserve, Route};

/// A worker's readings stand for at least this long, so that a busy machine does not make them flicker.
const SHELF_LIFE_NS: u64 = 50_000_000;

/// The leader's one wait before it calls lanes stuck, which all the lanes of a frame share. Their threads may
/// only have been kept from a processor, or the whole process stopped.
#[derive(Default)]
pub(super) struct Grace {
    until_ns: Option<u64>,
}

impl Grace {
    const LENGTH_NS: u64 = 50_000_000;

    fn left_ns(&mut self) -> u64 {
        let now = now_ns();
        self.until_ns.get_or_insert(now + Self::LENGTH_NS).saturating_sub(now)
    }
}

struct Work {
    plan: OpenPlan,
    readings: Vec<Reading>,
}

/// A worker's last delivery.
struct Mail {
    readings: Vec<Reading>,
    began_ns: u64,
    ended_ns: u64,
    /// The lane's best time, which tells slow from stuck.
    quickest_ns: u64,
    /// Whether the leader has given up waiting for the next.
    stuck: bool,
}

pub(super) struct Lane {
    /// Where its readings go in a frame.
    slots: Vec<usize>,
    pub sleeps: bool,
    /// Library calls take turns, so their lanes gain from threads of their own only by leaving others in peace.
    pub gains_from_a_thread: bool,
    /// Whether a worker reads it, and not the leader.
    pub away: AtomicBool,
    work: Mutex<Work>,
    mail: Mutex<Mail>,
    delivered: Condvar,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Files(PciAddress),
    /// A GPU, and whether the calls have a standby. Those that have none wait behind a stuck call.
    Library(PciAddress, bool),
    /// A read of a GPU's processes takes many files, and must not hold up its sensors.
    Processes(PciAddress),
    /// A GPU, and whether it is the PCIe throughput or the throttling.
    Sleeping(PciAddress, bool),
}

/// The lanes, and a frame that holds the readings that never change.
pub(super) fn divide(
    node: &Arc<Node>,
    events: &[Event],
    routes: Vec<Route>,
) -> Result<(Vec<Lane>, Vec<Reading>)> {
    let mut frame = vec![Reading::PENDING; routes.len()];
    let mut groups = BTreeMap::<Group, (Vec<usize>, Vec<Route>)>::new();
    for (slot, (route, event)) in routes.into_iter().zip(events).enumerate() {
        let gpu = route.device.map(|device| node.devices[device].pci).unwrap_or_default();
        let group = match &route.live {
            None if matches!(route.reserve, Reserve::Later(_)) => Group::Library(gpu, false),
            None => {
                frame[slot] = route.reading;
                continue;
            }
            Some(_) if event.key().is_some_and(|key| key.metric().sleeps()) => {
                Group::Sleeping(gpu, event.category() == smitap_core::Category::Pcie)
            }
            Some((Request::File(_), _)) => Group::Files(gpu),
            Some((Request::Kfd(_), _)) => Group::Processes(gpu),
            Some((Request::Call(call), _)) => Group::Library(gpu, call.has_standby()),
        };
        let (slots, routes) = groups.entry(group).or_default();
        slots.push(slot);
        routes.push(route);
    }
    let any_files = groups.keys().any(|group| matches!(group, Group::Files(_)));
    let lanes = groups.into_iter().map(|(group, (slots, routes))| {
        let mut plan = OpenPlan::new(node, routes)?;
        plan.start();
        let readings = vec![Reading::PENDING; slots.len()];
        Ok(Lane {
            slots,
            sleeps: matches!(group, Group::Sleeping(..)),
            gains_from_a_thread: any_files,
            away: AtomicBool::new(false),
            mail: Mutex::new(Mail {
                readings: readings.clone(),
                began_ns: 0,
                ended_ns: 0,
                quickest_ns: u64::MAX,
                stuck: false,
            }),
            work: Mutex::new(Work { plan, readings }),
            delivered: Condvar::new(),
        })
    });
    Ok((lanes.collect::<Result<_>>()?, frame))
}

impl Lane {
    fn scatter(&self, readings: &[Reading], frame: &mut [Reading]) {
        self.slots.iter().zip(readings).for_each(|(slot, reading)| frame[*slot] = *reading);
    }

    /// The leader's way: read, straight into the frame.
    #[inline]
    pub fn read_into(&self, buffers: &mut Buffers, now_ns: u64, frame: &mut [Reading]) {
        let Work { plan, readings } = &mut *lock(&self.work);
        plan.read_at(now_ns, buffers, readings);
        self.scatter(readings, frame);
    }

    /// A worker's way: read, and leave the readings for the leader. Returns how long it took.
    pub fn read_and_deliver(&self, buffers: &mut Buffers) -> u64 {
        let began_ns = now_ns();
        let Work { plan, readings } = &mut *lock(&self.work);
        plan.read_at(began_ns, buffers, readings);
        self.deliver(readings, began_ns)
    }

    /// Leaves what the leader read last, for the time until a worker delivers.
    pub fn deliver_last(&self, began_ns: u64) {
        self.deliver(&lock(&self.work).readings, began_ns);
    }

    fn deliver(&self, readings: &[Reading], began_ns: u64) -> u64 {
        let (mut mail, ended_ns) = (lock(&self.mail), now_ns());
        mail.readings.copy_from_slice(readings);
        (mail.began_ns, mail.ended_ns) = (began_ns, ended_ns);
        mail.quickest_ns = mail.quickest_ns.min(ended_ns - began_ns);
        mail.stuck = false;
        drop(mail);
        self.delivered.notify_one();
        ended_ns - began_ns
    }

    /// Takes a worker's readings into the frame of `tick_ns`, and waits for them until `deadline_ns` if
    /// there is hope of that. Older ones are used only for as long as the lane is known to take.
    pub fn collect(
        &self,
        tick_ns: u64,
        deadline_ns: u64,
        period_ns: u64,
        grace: &mut Grace,
        frame: &mut [Reading],
    ) {
        let mail = lock(&self.mail);
        // A lane that has never delivered is pending if it sleeps, and else stuck.
        let usual_ns =
            if self.sleeps || mail.quickest_ns < SHELF_LIFE_NS * 10 { mail.quickest_ns } else { 0 };
        let shelf_life = SHELF_LIFE_NS.max(period_ns + period_ns / 2).max(usual_ns.saturating_mul(3));
        let is_stale = |mail: &Mail| tick_ns.saturating_sub(mail.ended_ns) > shelf_life;
        let was_stale = is_stale(&mail);
        let patience_ns = match was_stale {
            _ if self.sleeps || mail.stuck => 0,
            true => grace.left_ns(),
            false if tick_ns.saturating_add(mail.quickest_ns) < deadline_ns => {
                deadline_ns.saturating_sub(now_ns())
            }
            false => 0,
        };
        let awaited = |mail: &mut Mail| if was_stale { is_stale(mail) } else { mail.began_ns < tick_ns };
        let waited = self.delivered.wait_timeout_while(mail, Duration::from_nanos(patience_ns), awaited);
        let (mut mail, _) = waited.unwrap_or_else(PoisonError::into_inner);
        mail.stuck = is_stale(&mail);
        if mail.stuck {
            self.slots.iter().for_each(|slot| frame[*slot] = Reading::missing(Gap::Busy));
        } else {
            self.scatter(&mail.readings, frame);
        }
    }

    pub fn is_away(&self) -> bool {
        self.away.load(Relaxed)
    }
}
