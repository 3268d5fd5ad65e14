//! A reply of GUARD.BFSYNC that has a copy to give.

use std::time::Duration;

/// The cursor of a client that has no copy.
pub const START: &str = "0";
/// In bytes.
pub const LONGEST_REPLY: usize = 256 << 10;

/// A byte and a little-endian word: a layer's probes and bytes, or an add's layer and hash.
pub type Pair = [u8; 9];

#[inline]
pub fn pair(byte: u8, word: u64) -> Pair {
    let mut pair = [byte; size_of::<Pair>()];
    pair[1..].copy_from_slice(&word.to_le_bytes());
    pair
}

#[inline]
pub fn unpair([byte, word @ ..]: &Pair) -> (u8, u64) {
    (*byte, u64::from_le_bytes(*word))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Update<Bits> {
    pub state: State,
    pub cursor: String,
    pub seed: u64,
    /// Pairs, oldest layer first.
    pub layers: Vec<u8>,
    /// Pairs.
    pub adds: Vec<u8>,
    /// Where `bits` go.
    pub layer: usize,
    pub offset: usize,
    pub bits: Bits,
    /// It counts only with `State::Current`.
    pub gate: GateState,
}

impl<Bits> Update<Bits> {
    pub fn map_bits<T>(self, change: impl FnOnce(Bits) -> T) -> Update<T> {
        let Self { state, cursor, seed, layers, adds, layer, offset, bits, gate } = self;
        Update { state, cursor, seed, layers, adds, layer, offset, bits: change(bits), gate }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// The copy begins again, empty.
    New,
    Partial,
    /// With this update, the copy equals the filter.
    Current,
}

impl State {
    pub const ALL: [Self; 3] = [Self::New, Self::Partial, Self::Current];

    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Partial => "partial",
            Self::Current => "current",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GateState {
    /// Zero once it has lapsed, and `Duration::MAX` with no end.
    pub gating_for: Duration,
    /// Zero with no mark.
    pub mark_age: Duration,
    pub is_dry_run: bool,
}

impl GateState {
    pub fn rejects(self) -> bool {
        !self.gating_for.is_zero() && !self.is_dry_run
    }
}
