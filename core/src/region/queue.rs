//! One thread's recent edges, in a ring that overwrites the oldest.

use super::Fence;
use super::atomic::AtomicU64;
use super::atomic::Ordering::Relaxed;

/// An entry holds this many of a count's bits, which is far more than a reader can fall behind unnoticed.
pub(super) const COUNT_BITS: u32 = 37;
/// An entry holds this many bits of a region's id.
const REGION_BITS: u32 = 17;

/// What a thread did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeKind {
    /// It began a call.
    Begin,
    /// It ended a call.
    End,
    /// It added work, whose sum is in the totals. The entry has the bits of the amount in place of a time.
    Work,
    /// It left a [`Note`].
    Note,
}

/// Which call is the parent of one that begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parent {
    /// The thread's innermost call, whose place the new one takes.
    Innermost,
    /// The thread's innermost call, which stays that. The new one is nobody's parent.
    InnermostOfLeaf,
    /// It has none.
    None,
    /// This one, on whichever thread it began.
    Call {
        /// Its region's id.
        region: u32,
        /// Its begin.
        begin_ns: u64,
    },
}

/// What an entry says about those after it. The usual edges need no note.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    /// This thread writes the queue from here on.
    Thread(u32),
    /// The next edge begins a call with this parent.
    Parent(Parent),
    /// The next edge belongs to the call that began at this time.
    Call(u64),
}

impl From<Note> for Edge {
    #[inline]
    fn from(note: Note) -> Self {
        let (count, region, time_ns) = match note {
            Note::Thread(thread) => (0, 0, thread.into()),
            Note::Call(begin_ns) => (1, 0, begin_ns),
            Note::Parent(Parent::Call { region, begin_ns }) => (2, region % (1 << REGION_BITS), begin_ns),
            Note::Parent(Parent::None) => (3, 0, 0),
            Note::Parent(Parent::InnermostOfLeaf) => (4, 0, 0),
            Note::Parent(Parent::Innermost) => (5, 0, 0),
        };
        Self { time_ns, kind: EdgeKind::Note, region, owner: 0, count }
    }
}

/// An entry of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// When it happened.
    pub time_ns: u64,
    /// What happened.
    pub kind: EdgeKind,
    /// The slot whose totals count it, which for an outermost call is its region's id.
    pub region: u32,
    /// The queue whose totals count it. That is another one if this thread ended what another began.
    pub owner: u8,
    /// The number of begins or of ends in those totals, this one included. A reader gets only its low bits.
    pub count: u64,
}

impl Edge {
    /// The note that it holds, if it is one.
    pub fn note(&self) -> Option<Note> {
        (self.kind == EdgeKind::Note).then_some(match self.count {
            0 => Note::Thread(self.time_ns as u32),
            1 => Note::Call(self.time_ns),
            2 => Note::Parent(Parent::Call { region: self.region, begin_ns: self.time_ns }),
            3 => Note::Parent(Parent::None),
            4 => Note::Parent(Parent::InnermostOfLeaf),
            _ => Note::Parent(Parent::Innermost),
        })
    }

    #[inline]
    fn tag(&self) -> u64 {
        self.count << (64 - COUNT_BITS)
            | u64::from(self.owner) << (2 + REGION_BITS)
            | u64::from(self.region) << 2
            | self.kind as u64
    }

    fn from_words(time_ns: u64, tag: u64) -> Self {
        let kind = match tag & 3 {
            0 => EdgeKind::Begin,
            1 => EdgeKind::End,
            2 => EdgeKind::Work,
            _ => EdgeKind::Note,
        };
        let (region, owner) = ((tag >> 2) as u32 % (1 << REGION_BITS), (tag >> (2 + REGION_BITS)) as u8);
        Self { time_ns, kind, region, owner, count: tag >> (64 - COUNT_BITS) }
    }
}

/// The writer has overwritten edges that the reader had not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lapped;

/// A view of a queue of `WORDS / 2` entries, which starts as zeros. One thread at a time may push.
#[derive(Clone, Copy, Debug)]
pub struct Queue<'a, const WORDS: usize> {
    /// How many edges have been pushed.
    pub head: &'a AtomicU64,
    /// A time and a tag for each edge.
    pub entries: &'a [AtomicU64; WORDS],
}

impl<const WORDS: usize> Queue<'_, WORDS> {
    const EDGES: u64 = WORDS as u64 / 2;

    #[inline]
    fn entry(&self, number: u64) -> (&AtomicU64, &AtomicU64) {
        let at = (number % Self::EDGES) as usize * 2;
        (&self.entries[at], &self.entries[at + 1])
    }

    /// Adds an edge.
    #[inline]
    pub fn push(&self, edge: Edge) {
        let head = self.head.load(Relaxed);
        let (time, tag) = self.entry(head);
        Fence::BeforeEntry.apply();
        time.store(edge.time_ns, Relaxed);
        tag.store(edge.tag(), Relaxed);
        Fence::BeforeHead.apply();
        self.head.store(head.wrapping_add(1), Relaxed);
    }

    /// How many edges have been pushed.
    pub fn pushed(&self) -> u64 {
        self.head.load(Relaxed)
    }

    /// Whether the writer has overwritten the edge at `cursor`.
    pub fn has_lapped(&self, cursor: u64) -> bool {
        self.pushed().wrapping_sub(cursor) >= Self::EDGES
    }

    /// Visits the edges from `cursor` on, and moves it past them. After [`Lapped`] the caller must drop what was
    /// visited, and will find all that the cursor has passed in the totals.
    pub fn read(&self, cursor: &mut u64, mut visit: impl FnMut(Edge)) -> Result<(), Lapped> {
        let head = self.head.load(Relaxed);
        Fence::AfterHead.apply();
        let first = core::mem::replace(cursor, head);
        let waiting = head.wrapping_sub(first);
        if waiting >= Self::EDGES {
            return Err(Lapped);
        }
        for (time, tag) in (0..waiting).map(|n| self.entry(first.wrapping_add(n))) {
            visit(Edge::from_words(time.load(Relaxed), tag.load(Relaxed)));
        }
        Fence::BeforeCheck.apply();
        // The entry at the head may be half written.
        if self.has_lapped(first) { Err(Lapped) } else { Ok(()) }
    }
}
