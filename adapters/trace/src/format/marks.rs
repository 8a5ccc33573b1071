//! How a trace stores the marks of regions whose single calls it has.

use prost::Message;
use smitap_regions::frame::{CallMark, Crowd, Mark, MarkKind};

/// One mark, at its packet's time. A call is given by how far its number lies below that of the latest call to begin,
/// so that the marks of a loop repeat and compress well.
#[derive(Message)]
pub struct StoredMark {
    #[prost(uint32, tag = "1")]
    pub kind: u32,
    #[prost(uint32, tag = "2")]
    region: u32,
    #[prost(uint64, optional, tag = "3")]
    call: Option<u64>,
    #[prost(uint32, optional, tag = "4")]
    path: Option<u32>,
    #[prost(uint64, tag = "5")]
    count: u64,
    #[prost(uint64, tag = "6")]
    ns: u64,
    #[prost(uint64, tag = "7")]
    slack_ns: u64,
    #[prost(uint64, tag = "8")]
    span_ns: u64,
    #[prost(double, optional, tag = "9")]
    work: Option<f64>,
    #[prost(bool, tag = "10")]
    flag: bool,
}

/// The kind of a mark that only tells readers to skip its packet's event.
pub const FOR_VIEWERS: u32 = 0;
const PATH: u32 = 1;
const ENTER: u32 = 2;
const EXIT: u32 = 3;
const CROWD: u32 = 4;
const BEGIN: u32 = 5;
const END: u32 = 6;
const JOINED: u32 = 7;
const FOLDED: u32 = 8;
const ANNOUNCE: u32 = 9;

/// The number of the latest call to begin, which a writer and a reader both follow.
#[derive(Clone, Copy, Default)]
pub struct MarkCodec(u64);

impl MarkCodec {
    /// It gives nothing for the marks that are always events.
    pub fn store(&mut self, mark: &Mark) -> Option<StoredMark> {
        let (latest, empty) = (self.0, StoredMark { region: mark.region, ..StoredMark::default() });
        let age = |call: u64| latest.wrapping_sub(call);
        Some(match mark.kind {
            MarkKind::Work(_) | MarkKind::Gone => return None,
            MarkKind::Call(CallMark::Announce) => StoredMark { kind: ANNOUNCE, ..empty },
            MarkKind::Begin => StoredMark { kind: BEGIN, ..empty },
            MarkKind::End => StoredMark { kind: END, ..empty },
            MarkKind::Joined(count) => StoredMark { kind: JOINED, count, ..empty },
            MarkKind::Folded { stretches, ns } => {
                StoredMark { kind: FOLDED, count: stretches.into(), ns, ..empty }
            }
            MarkKind::Call(CallMark::Path { parent, is_rest }) => {
                StoredMark { kind: PATH, path: parent, flag: is_rest, ..empty }
            }
            MarkKind::Call(CallMark::Enter { call, path, parent }) => {
                self.0 = call;
                StoredMark {
                    kind: ENTER,
                    count: call.wrapping_sub(latest),
                    call: parent.map(age),
                    path: Some(path),
                    ..empty
                }
            }
            MarkKind::Call(CallMark::Exit { call, work, unfinished }) => {
                StoredMark { kind: EXIT, call: Some(age(call)), work, flag: unfinished, ..empty }
            }
            MarkKind::Call(CallMark::Crowd(Crowd {
                path,
                within,
                calls: count,
                ns,
                slack_ns,
                span_ns,
                work,
            })) => StoredMark {
                kind: CROWD,
                call: within.map(age),
                path: Some(path),
                count,
                ns,
                slack_ns,
                span_ns,
                work,
                ..empty
            },
        })
    }

    /// It gives nothing if smitap cannot have stored it.
    pub fn load(&mut self, stored: &StoredMark, time_ns: u64) -> Option<Mark> {
        let &StoredMark { kind, region, call, path, count, ns, slack_ns, span_ns, work, flag } = stored;
        let call = call.map(|age| self.0.wrapping_sub(age));
        let kind = match kind {
            ANNOUNCE => MarkKind::Call(CallMark::Announce),
            BEGIN => MarkKind::Begin,
            END => MarkKind::End,
            JOINED => MarkKind::Joined(count),
            FOLDED => MarkKind::Folded { stretches: count.try_into().ok()?, ns },
            PATH => MarkKind::Call(CallMark::Path { parent: path, is_rest: flag }),
            ENTER => {
                self.0 = self.0.wrapping_add(count);
                MarkKind::Call(CallMark::Enter { call: self.0, path: path?, parent: call })
            }
            EXIT => MarkKind::Call(CallMark::Exit { call: call?, work, unfinished: flag }),
            CROWD => {
                let crowd = Crowd { path: path?, within: call, calls: count, ns, slack_ns, span_ns, work };
                MarkKind::Call(CallMark::Crowd(crowd))
            }
            _ => return None,
        };
        Some(Mark { time_ns, region, kind })
    }
}
