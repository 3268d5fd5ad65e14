//! GUARD.APPLY: makes a key follow a record from the primary, the AOF or a migration tool.
//!
//! Any client can send one, so it is checked as a dump is, and is held to this node's limits
//! unless it is a replay.

use super::cpu::ThisCpu;
use super::filter_key::FilterKey;
use super::types::WindowType;
use super::{locks, memory_limits, operation, throttle};
use crate::host::{Access, Context, Key, KeyEvent, Kind, Str, server};
use guard_engine::codec::ensure;
use guard_engine::filter::{Filter, Outline, Shape};
use guard_engine::keyspace::Keyspace;
use guard_engine::record::Record;
use guard_engine::{Error, quoted};

pub fn apply(ctx: &mut Context, key: &Str, encoded: &[u8], data: &[&Str]) -> Result<(), Error> {
    let record = Record::decode(encoded)?;
    let flags = ctx.flags();
    let fits = match &record {
        Record::Entry(entry) => data.is_empty() || entry.is_body(data),
        Record::Bits { .. } | Record::Lock(_) => data.len() == 1,
        Record::Ids { .. } => true,
        Record::Window(_) | Record::FilterStart(_) | Record::FilterStep(_) => data.is_empty(),
    };
    ensure(fits, "the record has the wrong number of arguments after it")?;
    if !flags.is_replay() {
        memory_limits::read(&mut Key::new(ctx, key)).ensure_room()?;
    }
    let is_stored = !matches!(record, Record::Lock(_));
    match follow(ctx, key, record, encoded, data) {
        // This copy has parted from the primary's, by its own eviction or for lack of memory. An
        // absent key is safe, where a filter that lacks ids would reject real rows.
        Err(error) if flags.is_replay() => drop_copy(ctx, key, &error),
        outcome => outcome?,
    }
    if is_stored {
        ctx.replicate_verbatim();
    }
    Ok(())
}

fn follow(
    ctx: &mut Context,
    key: &Str,
    record: Record,
    encoded: &[u8],
    data: &[&Str],
) -> Result<(), Error> {
    match record {
        Record::Entry(entry) => operation::run(ctx, key, |cache, key| {
            entry.lease.inspect(|lease| cache.lease_replicated(*lease));
            key.put(entry, encoded, data)
        }),
        Record::Lock(lock) => {
            locks::watch_evictions(ctx);
            operation::run(ctx, key, |cache, key| {
                cache.lock_replicated(key, data[0].bytes(), lock);
                key.tell_replicas(data[0], lock);
            });
            Ok(())
        }
        Record::Window(window) => {
            let expiry = window.expiry();
            let window = Box::new(window.into_owned());
            Key::new(ctx, key).open(Access::Write).set::<WindowType>(window, Some(expiry));
            ctx.announce(key, &[throttle::EVENT]);
            Ok(())
        }
        Record::FilterStart(outline) => edit_filter(ctx, key, |key| {
            ensure_room(key, &Filter::default().missing_layers(&outline), &outline)?;
            key.edit(|filter| {
                *filter = Filter::default();
                filter.adopt(outline.suspended());
            });
            Ok(())
        }),
        Record::FilterStep(outline) => edit_filter(ctx, key, |key| {
            let missing = key.filter().unwrap_or(&Filter::default()).missing_layers(&outline);
            let has_every_id = missing.iter().all(|(_, items)| *items == 0);
            ensure(has_every_id, "the record continues a filter that the key does not hold")?;
            ensure_room(key, &missing, &outline)?;
            key.edit(|filter| filter.adopt(outline));
            Ok(())
        }),
        Record::Bits { role, layer, offset } => edit_filter(ctx, key, |key| {
            let merge = |bits: &&Str| key.edit(|it| it.merge(role, layer, offset, bits.bytes()));
            Ok(data.iter().try_for_each(merge)?)
        }),
        Record::Ids { role, loaded_at } => edit_filter(ctx, key, |key| {
            key.edit(|filter| {
                let added = filter
                    .generation_mut(role)
                    .map(|generation| generation.add(data, false, ThisCpu));
                ensure(
                    added.is_some(),
                    "the record adds to a generation that the key does not hold",
                )?;
                if loaded_at > 0 {
                    filter.touch_build(loaded_at);
                }
                Ok(())
            })
        }),
    }
}

/// `change` must leave the filter as it was when it fails.
fn edit_filter(
    ctx: &mut Context,
    name: &Str,
    change: impl FnOnce(&mut FilterKey) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut key = FilterKey::open(ctx, name)?;
    change(&mut key)?;
    key.close(c"guard.bfapply");
    Ok(())
}

fn ensure_room(
    key: &mut FilterKey,
    layers: &[(Shape, u64)],
    outline: &Outline,
) -> Result<(), Error> {
    match layers.iter().map(|(shape, _)| shape.bytes).sum() {
        0 => Ok(()),
        new => key.ensure_room(new, outline.largest_generation()),
    }
}

fn drop_copy(ctx: &mut Context, key: &Str, why: &Error) {
    let mut copy = Key::new(ctx, key);
    if copy.open(Access::Write).kind() != Kind::Absent {
        copy.open(Access::Write).delete();
        copy.close().announce(key, &[KeyEvent::DEL]);
        server::warn(&format!(
            "dropped {}, which cannot follow its primary: {why}",
            quoted(key.bytes())
        ));
    }
}
