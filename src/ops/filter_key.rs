//! A filter key that is open for writing: its changes are replicated, gauged and announced.

use super::types::{FILTER_BYTES, FilterType};
use super::{APPLY, journals, memory_limits};
use crate::host::{Access, Context, Key, KeyEvent, Kind, OpenKey, Str, server};
use guard_engine::filter::{Filter, NEARLY_FULL, Role};
use guard_engine::record::Record;
use guard_engine::{Error, Millis, quoted};
use std::ffi::CStr;

pub struct FilterKey<'a> {
    key: Key<'a>,
    was_nearly_full: Option<u64>,
    is_changed: bool,
}

/// `None` for a missing key.
#[inline]
pub fn filter_in(key: &OpenKey) -> Result<Option<&Filter>, Error> {
    match key.get::<FilterType>() {
        None if key.kind() != Kind::Absent => Err(Error::WrongType("filter")),
        filter => Ok(filter),
    }
}

impl<'a> FilterKey<'a> {
    pub fn open(ctx: &'a mut Context, name: &'a Str) -> Result<Self, Error> {
        let mut key = Key::new(ctx, name);
        let was_nearly_full = filter_in(key.open(Access::Write))?.and_then(Filter::nearly_full);
        Ok(Self { key, was_nearly_full, is_changed: false })
    }

    fn ctx(&self) -> &Context {
        self.key.ctx()
    }

    /// For `new` more bytes of bits, which bring a generation to `total`.
    pub fn ensure_room(&mut self, new: u64, total: u64) -> Result<(), Error> {
        memory_limits::ensure_for_filter(&mut self.key, new, total)
    }

    /// For what is neither stored nor replicated.
    pub fn in_memory(&mut self) -> Option<&mut Filter> {
        self.writable().get_mut::<FilterType, _>()
    }

    pub fn filter(&mut self) -> Option<&Filter> {
        self.writable().get::<FilterType>()
    }

    fn writable(&mut self) -> &mut OpenKey {
        self.key.open(Access::Write)
    }

    /// Makes the key if need be, and deletes it if no generation is left. Replicates nothing.
    pub fn edit<R>(&mut self, change: impl FnOnce(&mut Filter) -> R) -> R {
        self.is_changed = true;
        let key = self.writable();
        let Some(filter) = key.get_mut::<FilterType, _>() else {
            let mut filter = Box::<Filter>::default();
            let outcome = change(&mut filter);
            if filter.current().is_some() {
                key.set::<FilterType>(filter, None);
            }
            return outcome;
        };
        FILTER_BYTES.shift(filter.bytes(), false);
        let outcome = change(filter);
        FILTER_BYTES.shift(filter.bytes(), true);
        if filter.current().is_none() {
            key.delete();
        }
        outcome
    }

    /// Any change but an add. Replicas get the new outline.
    pub fn step(&mut self, change: impl FnOnce(&mut Filter)) {
        self.edit(change);
        match self.filter().map(Filter::outline) {
            Some(outline) => self.replicate(&Record::FilterStep(outline), &[]),
            None => self.ctx().replicate_delete(self.key.name()),
        }
    }

    /// Adds to one generation, growing it while that is allowed. Returns how many ids were new.
    pub fn add(&mut self, role: Role, mut ids: &[&Str], loaded_at: Millis) -> u64 {
        let mut new = 0;
        let mut may_grow = true;
        while let Some(generation) = self.in_memory().and_then(|it| it.generation_mut(role)) {
            let progress = journals::add(generation, ids, may_grow);
            let (taken, rest) = ids.split_at(progress.taken);
            let growth = (!rest.is_empty())
                .then(|| (generation.next_layers(rest.len() as u64), generation.bytes()));
            if progress.new > 0 || loaded_at > 0 {
                self.is_changed = true;
                self.replicate(&Record::Ids { role, loaded_at }, taken);
            }
            new += progress.new;
            ids = rest;
            let Some((mut shapes, bytes)) = growth else { break };
            let shape = shapes.find(|shape| {
                let total = bytes.saturating_add(shape.bytes);
                self.ensure_room(shape.bytes, total).is_ok()
            });
            may_grow = shape.is_some();
            if let Some(shape) = shape {
                self.step(|filter| {
                    filter.generation_mut(role).into_iter().for_each(|it| it.grow(shape))
                });
            }
        }
        new
    }

    fn replicate(&self, record: &Record, ids: &[&Str]) {
        self.ctx().replicate_record(APPLY, self.key.name(), &record.encode(), ids);
    }

    pub fn close(mut self, event: &'static CStr) {
        if !self.is_changed {
            return;
        }
        let nearly_full = self.filter().and_then(Filter::nearly_full);
        let event = if self.filter().is_some() { KeyEvent::module(event) } else { KeyEvent::DEL };
        let name = self.key.name();
        let ctx = self.key.close();
        // Replaying the AOF goes through every fill again, and that is no news.
        if nearly_full.is_some() && nearly_full != self.was_nearly_full && !ctx.flags().is_replay()
        {
            server::warn(&format!(
                "filter {} is over {:.0}% of its reserved capacity; rebuild it larger",
                quoted(name.bytes()),
                NEARLY_FULL * 100.0
            ));
            ctx.announce(name, &[event, KeyEvent::module(c"guard.nearly-full")]);
        } else {
            ctx.announce(name, &[event]);
        }
    }
}
