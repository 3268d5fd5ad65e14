//! A client's copy of one filter, and when it may turn an id away. It sends nothing and reads no
//! clock, so the module's simulation runs it too.

use crate::blocked::{BLOCK_BYTES, Blocked};
use crate::cpu::Portable;
use crate::hash;
use crate::update::{GateState, Pair, START, State, Update, unpair};
use std::ops::Sub;
use std::time::Duration;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the server's update does not fit the copy: {0}")]
pub struct Misfit(&'static str);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The copy may hold the id, or is not current.
    AskServer,
    /// The copy lacks the id, but the read is later than its last sync.
    NeedsSync,
    /// With the age of the filter's mark, or zero if there is nothing to confirm.
    Absent(Duration),
}

#[derive(Clone, Copy)]
struct Synced<Time> {
    sent_at: Time,
    gate: GateState,
}

struct Bits<Time> {
    seed: u64,
    layers: Vec<Blocked>,
    cursor: String,
    /// The last sync that made these bits equal the server's.
    synced: Option<Synced<Time>>,
    /// The client's last add before these bits were begun. They get that one only from a sync.
    missed_add: Option<Time>,
}

/// `Time` is a reading of any clock that never goes back.
pub struct FilterCopy<Time> {
    /// Zero for an exact copy.
    max_age: Duration,
    most_bytes: u64,
    bits: Option<Bits<Time>>,
    is_current: bool,
    last_add: Option<Time>,
}

impl<Time: Copy + Ord + Sub<Output = Duration>> FilterCopy<Time> {
    pub fn new(max_age: Duration, most_bytes: u64) -> Self {
        Self { max_age, most_bytes, bits: None, is_current: false, last_add: None }
    }

    pub fn cursor(&self) -> &str {
        self.bits.as_ref().map_or(START, |bits| &bits.cursor)
    }

    pub fn bytes(&self) -> u64 {
        self.bits.iter().flat_map(|bits| &bits.layers).map(|layer| layer.bits().len() as u64).sum()
    }

    /// When the last sync that left nothing to come was sent.
    pub fn synced_at(&self) -> Option<Time> {
        Some(self.bits.as_ref()?.synced?.sent_at)
    }

    /// Whether it may turn ids away.
    pub fn is_current(&self) -> bool {
        self.is_current
    }

    /// `sent_at` must be read before the request leaves. An update that does not fit ends the copy.
    pub fn apply(
        &mut self,
        update: &Update<impl AsRef<[u8]>>,
        sent_at: Time,
    ) -> Result<(), Misfit> {
        let old = self.bits.take().filter(|_| update.state != State::New);
        self.is_current = false;
        let mut bits = match old {
            Some(bits) => bits,
            None if update.state == State::New => Bits::empty(update.seed, self.last_add),
            None => return Err(Misfit("it continues a copy that was never begun")),
        };
        bits.take(update, self.most_bytes)?;
        if update.state == State::Current {
            bits.synced = Some(Synced { sent_at, gate: update.gate });
            self.is_current = update.gate.rejects();
        }
        self.bits = Some(bits);
        Ok(())
    }

    /// After a failed sync. The bits stay, for the next one and for an outage.
    pub fn doubt(&mut self) {
        self.is_current = false;
    }

    pub fn discard(&mut self) {
        self.bits = None;
        self.is_current = false;
    }

    /// For a read that began at `begun`. Only a copy with a max age asks for the time.
    #[inline]
    pub fn judge(&self, id: &[u8], begun: Time, now: impl FnOnce() -> Time) -> Verdict {
        let Some(bits) = self.bits.as_ref().filter(|bits| self.is_current && !bits.holds(id))
        else {
            return Verdict::AskServer;
        };
        let Some(Synced { sent_at, gate }) = bits.synced else { return Verdict::AskServer };
        // Strictly later: a coarse clock can give both the same time.
        let is_later = sent_at > begun;
        if self.max_age.is_zero() {
            return if is_later { Verdict::Absent(gate.mark_age) } else { Verdict::NeedsSync };
        }
        let has_own_adds = bits.missed_add.is_none_or(|added_at| sent_at > added_at);
        let is_young = now() - sent_at < self.max_age.min(gate.gating_for);
        if is_later || (has_own_adds && is_young) {
            Verdict::Absent(Duration::ZERO)
        } else {
            Verdict::NeedsSync
        }
    }

    /// Whether it would have turned the id away when it was last current.
    pub fn lacked(&self, id: &[u8]) -> bool {
        let rejected = |bits: &Bits<Time>| bits.synced.is_some_and(|synced| synced.gate.rejects());
        self.bits.as_ref().is_some_and(|bits| rejected(bits) && !bits.holds(id))
    }

    /// For an add of this client's own that has just returned. Only a max age needs that.
    pub fn add(&mut self, id: &[u8], now: Time) {
        self.last_add = self.last_add.max(Some(now));
        if let Some(bits) = &mut self.bits {
            let hash = hash(id, bits.seed);
            // A partial copy's bits only gain, so what it holds now it always will.
            if !bits.holds(id)
                && let Some(newest) = bits.layers.last_mut()
            {
                newest.insert::<Portable>(hash);
            }
        }
    }
}

impl<Time> Bits<Time> {
    fn empty(seed: u64, missed_add: Option<Time>) -> Self {
        Self { seed, layers: Vec::new(), cursor: String::new(), synced: None, missed_add }
    }

    #[inline]
    fn holds(&self, id: &[u8]) -> bool {
        let hash = hash(id, self.seed);
        self.layers.iter().rev().any(|layer| layer.contains::<Portable>(hash))
    }

    fn take(&mut self, update: &Update<impl AsRef<[u8]>>, most_bytes: u64) -> Result<(), Misfit> {
        ensure(update.seed == self.seed, "it has another seed")?;
        self.grow(pairs(&update.layers)?, most_bytes)?;
        let chunk = update.bits.as_ref();
        let place = self
            .layers
            .get_mut(update.layer)
            .and_then(|layer| layer.bits_mut().get_mut(update.offset..)?.get_mut(..chunk.len()));
        let place = place.ok_or(Misfit("its bits lie outside the filter"))?;
        place.iter_mut().zip(chunk).for_each(|(ours, theirs)| *ours |= theirs);
        for (layer, hash) in pairs(&update.adds)?.iter().map(unpair) {
            let layer = self.layers.get_mut(usize::from(layer));
            layer.ok_or(Misfit("it adds to a layer that it lacks"))?.insert::<Portable>(hash);
        }
        self.cursor.clone_from(&update.cursor);
        Ok(())
    }

    fn grow(&mut self, shapes: &[Pair], most_bytes: u64) -> Result<(), Misfit> {
        let shapes = shapes.iter().map(unpair);
        let bytes = shapes.clone().fold(0u64, |sum, (_, bytes)| sum.saturating_add(bytes));
        ensure(bytes <= most_bytes.min(isize::MAX as u64), "it is over the size limit")?;
        ensure(shapes.len() >= self.layers.len(), "it has fewer layers")?;
        for (index, (probes, bytes)) in shapes.enumerate() {
            let bytes = bytes as usize;
            let is_possible = probes > 0 && bytes > 0 && bytes.is_multiple_of(BLOCK_BYTES);
            ensure(is_possible, "a layer's shape is impossible")?;
            match self.layers.get(index) {
                Some(known) => ensure(known.bits().len() == bytes, "a layer has another size")?,
                None => self.layers.push(Blocked::new(bytes, probes, index)),
            }
        }
        Ok(())
    }
}

fn pairs(bytes: &[u8]) -> Result<&[Pair], Misfit> {
    let (pairs, rest) = bytes.as_chunks();
    ensure(rest.is_empty(), "a list is cut short").map(|()| pairs)
}

fn ensure(condition: bool, complaint: &'static str) -> Result<(), Misfit> {
    condition.then_some(()).ok_or(Misfit(complaint))
}
