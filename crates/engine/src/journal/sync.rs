//! GUARD.BFSYNC: the adds since a cursor, and the next chunk of bits for a copy that is not whole.

use super::{Cursor, Journals};
use crate::cache::Cache;
use crate::filter::{Filter, Generation, Layout, Now, Role, State as FilterState};
use crate::{FOREVER, Millis};
use guard_filter::update::{GateState, LONGEST_REPLY, Pair, State, Update, pair};
use rand::Rng;
use std::time::Duration;

/// For adds and bits. The rest is more than the layers' shapes and the other fields can take.
const PAYLOAD: usize = LONGEST_REPLY - 2048;

#[derive(Clone, Copy)]
pub struct SyncRequest<'a> {
    /// `None` from a client with no copy.
    pub cursor: Option<Cursor>,
    pub most_bytes: u64,
    /// Of the keys that the client reads through this filter.
    pub prefix: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoCopy {
    NotGating,
    Compact,
    TooLarge,
    NoJournal,
}

impl NoCopy {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NotGating => "not gating",
            Self::Compact => "compact",
            Self::TooLarge => "too large",
            Self::NoJournal => "no journal",
        }
    }
}

impl Journals {
    pub fn sync<'a>(
        &mut self,
        filter: &'a mut Filter,
        request: SyncRequest,
        cache: &mut Cache,
        now: Now,
    ) -> Result<Update<&'a [u8]>, NoCopy> {
        self.sweep(cache);
        // A mark turns a lapsed gate on. Any other most likely waits for a commit, and other bits.
        if !matches!(filter.state(now), FilterState::Gating | FilterState::Lapsed) {
            return Err(NoCopy::NotGating);
        }
        let gate = gate_state(filter, request.prefix, cache, now);
        let live = filter.generation_mut(Role::Live).ok_or(NoCopy::NotGating)?;
        if live.recipe().layout == Layout::Compact {
            return Err(NoCopy::Compact);
        }
        if live.bytes() > request.most_bytes {
            return Err(NoCopy::TooLarge);
        }
        let now = cache.clock.steady();
        let epoch = match self.epoch_of(live) {
            Some(epoch) => epoch,
            None => self.start(live, cache.rng.next_u64(), now)?,
        };
        let journal = self.journals.get_mut(&epoch).ok_or(NoCopy::NoJournal)?;
        journal.synced_at = now;
        let (live, pages) = (&*live, &journal.pages);

        let beginning = Cursor { epoch, position: pages.end(), copied: Some(0) };
        let mut update = Update {
            state: State::New,
            cursor: beginning.to_string(),
            seed: live.seed(),
            layers: live.shapes().flat_map(|shape| pair(shape.probes, shape.bytes)).collect(),
            adds: Vec::new(),
            layer: 0,
            offset: 0,
            bits: &[][..],
            gate,
        };
        let mut cursor = match request.cursor.filter(|cursor| cursor.epoch == epoch) {
            // The chunks to come hold every add so far.
            Some(Cursor { copied: Some(0), .. }) => beginning,
            Some(cursor) if pages.reaches(cursor.position) && lies_within(cursor, live) => cursor,
            _ => return Ok(update),
        };
        let adds = pages.read(cursor.position, PAYLOAD / size_of::<Pair>());
        cursor.position += adds.len() as u64;
        update.adds = adds.into_flattened();
        if let Some(copied) = cursor.copied {
            let (layer, offset, rest) = live.bits_from(copied).unwrap_or_default();
            (update.layer, update.offset) = (layer, offset);
            update.bits = &rest[..rest.len().min(PAYLOAD - update.adds.len())];
            cursor.copied = Some(copied + update.bits.len() as u64).filter(|it| *it < live.bytes());
        }
        let is_current = cursor.copied.is_none() && cursor.position == pages.end();
        update.state = if is_current { State::Current } else { State::Partial };
        update.cursor = cursor.to_string();
        Ok(update)
    }
}

fn lies_within(cursor: Cursor, live: &Generation) -> bool {
    cursor.copied.is_none_or(|copied| copied < live.bytes())
}

fn gate_state(filter: &Filter, prefix: &[u8], cache: &Cache, now: Now) -> GateState {
    let time_left = |end: Millis| match end {
        FOREVER => Duration::MAX,
        end => Duration::from_millis(end - now.time),
    };
    GateState {
        gating_for: filter.gating_until(now).map_or(Duration::ZERO, time_left),
        mark_age: Duration::from_millis(filter.mark_age(now.time).unwrap_or(0)),
        is_dry_run: cache.policies.under(prefix).any(|state| state.policy.is_dry_run()),
    }
}
