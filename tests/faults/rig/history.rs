//! What the clients asked and were told. Each call took effect somewhere within its span.

/// Since the run began.
pub type Micros = u64;
pub const MS: Micros = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: Micros,
    pub end: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Refused,
    /// The connection broke, the server turned the call away, or no replica confirmed it.
    Unknown,
}

/// A value is its row's version. A null marker is version zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seen {
    Fresh(u64),
    Stale(u64),
    Absent,
    Busy,
    Other,
}

#[derive(Debug)]
pub struct Read {
    pub row: usize,
    pub span: Span,
    pub wait: Micros,
    pub seen: Seen,
}

#[derive(Debug)]
pub struct Fill {
    pub row: usize,
    /// Of the read that brought the token.
    pub granted: Span,
    pub span: Span,
    pub outcome: Outcome,
    /// It stays fresh, with no refresh, for longer than any run.
    pub lasts: bool,
    pub is_tagged: bool,
}

/// The cache is told that a row has reached `version`.
#[derive(Debug)]
pub struct Invalidation {
    pub row: usize,
    pub span: Span,
    pub version: u64,
    pub is_soft: bool,
    pub by_tag: bool,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub struct Locking {
    pub lock: usize,
    pub span: Span,
    pub wait: Micros,
    pub length: Micros,
    pub outcome: Outcome,
    pub release: Option<(Span, Outcome)>,
    /// An UNLOCK with a token that was never granted succeeded.
    pub was_stolen: bool,
}

/// What a fault is allowed to do. The checker excuses that and no more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Waits may stall or end early, and the history of tags may begin again.
    Interrupts,
    /// The same, as keys pass to another process. A lock that is evicted just then does not.
    HandsOver,
    /// Any key may vanish, with its lease or lock.
    DropsKeys,
    /// Any key may vanish, with its lease. A lock must stand.
    Evicts,
    /// Every key does vanish, which also counts as an invalidation.
    Empties,
    /// The last writes that no replica confirmed may be lost: leases, fills and releases.
    LosesUnconfirmed,
    /// Any earlier write may be lost, until the fault's span ends with its repair.
    LosesWrites,
}

#[derive(Default)]
pub struct History {
    pub reads: Vec<Read>,
    pub fills: Vec<Fill>,
    pub invalidations: Vec<Invalidation>,
    pub lockings: Vec<Locking>,
    pub faults: Vec<(Effect, Span)>,
}

impl History {
    pub fn absorb(&mut self, other: Self) {
        self.reads.extend(other.reads);
        self.fills.extend(other.fills);
        self.invalidations.extend(other.invalidations);
        self.lockings.extend(other.lockings);
        self.faults.extend(other.faults);
    }

    pub fn operations(&self) -> usize {
        self.reads.len() + self.fills.len() + self.invalidations.len() + self.lockings.len()
    }
}
