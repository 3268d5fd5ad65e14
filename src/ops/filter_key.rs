//! A filter key that is open for writing: its changes are replicated, gauged and announced.

use super::cpu::ThisCpu;
use super::types::{FILTER_BYTES, FilterType};
use super::{APPLY, Error, quoted, room};
use crate::engine::Millis;
use crate::engine::filter::{Filter, Role};
use crate::engine::record::Record;
use crate::host::{Access, Context, Key, KeyEvent, Kind, Str, server};
use std::ffi::CStr;

pub struct FilterKey<'a> {
    ctx: &'a Context,
    name: &'a Str,
    key: Key<'a>,
    was_nearly_full: Option<u64>,
    is_changed: bool,
}

/// `None` for a missing key.
pub fn filter_in<'k>(key: &'k Key) -> Result<Option<&'k Filter>, Error> {
    match key.get::<FilterType>() {
        None if key.kind() != Kind::Absent => Err(Error::WrongType("filter")),
        filter => Ok(filter),
    }
}

impl<'a> FilterKey<'a> {
    pub fn open(ctx: &'a Context, name: &'a Str) -> Result<Self, Error> {
        let key = Key::open(ctx, name, Access::Write);
        let was_nearly_full = filter_in(&key)?.and_then(Filter::nearly_full);
        Ok(Self { ctx, name, key, was_nearly_full, is_changed: false })
    }

    pub fn filter(&self) -> Option<&Filter> {
        self.key.get::<FilterType>()
    }

    /// Makes the key if need be, and deletes it if no generation is left. Replicates nothing.
    pub fn edit<R>(&mut self, change: impl FnOnce(&mut Filter) -> R) -> R {
        self.is_changed = true;
        let Some(filter) = self.key.get_mut::<FilterType, _>() else {
            let mut filter = Box::<Filter>::default();
            let outcome = change(&mut filter);
            if filter.current().is_some() {
                self.key.set::<FilterType>(filter, None);
            }
            return outcome;
        };
        FILTER_BYTES.shift(filter.bytes(), false);
        let outcome = change(filter);
        FILTER_BYTES.shift(filter.bytes(), true);
        if filter.current().is_none() {
            self.key.delete();
        }
        outcome
    }

    /// Any change but an add. Replicas get the new outline.
    pub fn step(&mut self, change: impl FnOnce(&mut Filter)) {
        self.edit(change);
        match self.filter() {
            Some(filter) => self.replicate(&Record::FilterStep(filter.outline()), &[]),
            None => self.ctx.replicate_delete(self.name),
        }
    }

    /// Adds to one generation, growing it while that is allowed. Returns how many ids were new.
    pub fn add(&mut self, role: Role, mut ids: &[&Str], loaded_at: Millis) -> u64 {
        let (mut new, mut may_grow) = (0, true);
        while let Some(generation) =
            self.key.get_mut::<FilterType, _>().and_then(|it| it.generation_mut(role))
        {
            let progress = generation.add(ids, may_grow, ThisCpu);
            let (taken, rest) = ids.split_at(progress.taken);
            let growth = (!rest.is_empty()).then(|| (generation.next_layer(), generation.bytes()));
            if progress.new > 0 || loaded_at > 0 {
                self.is_changed = true;
                self.replicate(&Record::Ids { role, loaded_at }, taken);
            }
            (new, ids) = (new + progress.new, rest);
            let Some((shape, bytes)) = growth else { break };
            may_grow = room::ensure_for_filter(
                self.ctx.flags(),
                shape.bytes,
                bytes.saturating_add(shape.bytes),
            )
            .is_ok();
            if may_grow {
                self.step(|filter| {
                    filter.generation_mut(role).into_iter().for_each(|it| it.grow(shape))
                });
            }
        }
        new
    }

    fn replicate(&self, record: &Record, ids: &[&Str]) {
        self.ctx.replicate_record(APPLY, self.name, &record.encode(), ids);
    }

    pub fn close(self, event: &'static CStr) {
        if !self.is_changed {
            return;
        }
        let nearly_full = self.filter().and_then(Filter::nearly_full);
        let event = if self.filter().is_some() { KeyEvent::module(event) } else { KeyEvent::DEL };
        drop(self.key);
        // Replaying the AOF goes through every fill again, and that is no news.
        if nearly_full.is_some()
            && nearly_full != self.was_nearly_full
            && !self.ctx.flags().is_replay()
        {
            let name = quoted(self.name.bytes());
            server::warn(&format!(
                "filter {name} is over 70% of its reserved capacity; rebuild it larger"
            ));
            self.ctx.announce(self.name, &[event, KeyEvent::module(c"guard.nearly-full")]);
        } else {
            self.ctx.announce(self.name, &[event]);
        }
    }
}
