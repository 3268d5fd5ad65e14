//! GUARD.STATS, INFO guard, GUARD.RESETSTAT, GUARD.HOTKEYS and GUARD.POLICY.

use super::types::{FILTER_BYTES, NULL_MARKERS, TAGGED_ENTRIES};
use super::{journals, operation, state};
use crate::host::Context;
use guard_engine::cache::Cache;
use guard_engine::feeds::{FedCache, Feed};
use guard_engine::policy::PolicyState;
use serde_json::{Map, Value, json};

/// About what the server spends on a null marker with a short name: its share of two tables, the
/// name, two object headers and the entry. A value is freed without its name, so this is not summed.
const NULL_MARKER_BYTES: u64 = 128;

fn is_breaker_open(cache: &Cache, state: &PolicyState) -> u64 {
    state.breaker.pause(cache.clock.steady()).is_some().into()
}

pub fn totals(cache: &mut Cache) -> Vec<(String, u64)> {
    state::count_lapses(cache);
    let breakers = cache.policies.configured().iter().map(|state| is_breaker_open(cache, state));
    let gauges = [
        ("waiters", cache.waiters() as u64),
        ("barrier_waiters", cache.feeds.waiters() as u64),
        ("locks", cache.locks.len() as u64),
        ("lock_bytes", cache.locks.bytes()),
        ("replicas_silent", cache.replicas.silent(cache.clock.steady()) as u64),
        ("null_markers", NULL_MARKERS.get()),
        ("null_marker_bytes", NULL_MARKERS.get() * NULL_MARKER_BYTES),
        ("filter_bytes", FILTER_BYTES.get()),
        ("journals", journals::with(|all| all.count())),
        ("journal_bytes", journals::with(|all| all.bytes())),
        ("breakers_open", breakers.sum()),
        ("tag_invalidations", cache.tag_invalidations),
        ("tags_remembered", cache.tag_history.tags() as u64),
        ("tags_forgotten", cache.tags_forgotten),
        ("tag_history_bytes", cache.tag_history.bytes()),
        ("tag_history_ms", cache.tag_history.reach(cache.clock)),
        ("tagged_entries", TAGGED_ENTRIES.get()),
    ];
    let mut fields = cache.policies.total().named();
    fields.extend(gauges.map(|(name, value)| (name.to_owned(), value)));
    fields
}

pub fn stats(ctx: &Context) -> String {
    operation::on_cache(ctx, |cache| {
        cache.tick();
        let total = Value::from_iter(totals(cache));
        let describe = |state: &PolicyState| {
            let gauges = [
                ("level".to_owned(), state.defence.level().into()),
                ("breaker_open".to_owned(), is_breaker_open(cache, state)),
                ("dry_run".to_owned(), state.policy.is_dry_run().into()),
            ];
            (
                state.prefix.clone(),
                Value::from_iter(state.counters.named().into_iter().chain(gauges)),
            )
        };
        let policies: Map<_, _> = cache.policies.configured().iter().map(describe).collect();
        let feeds = Vec::from_iter(cache.feeds.all().iter().map(|feed| describe_feed(cache, feed)));
        json!({ "total": total, "policies": policies, "feeds": feeds }).to_string()
    })
}

fn describe_feed(cache: &Cache, feed: &Feed) -> Value {
    let now = cache.now(|| feed.database);
    let describe = |(index, it): (usize, &FedCache)| {
        json!({
            "prefixes": Vec::from_iter(it.prefixes.iter().chain(&it.tagged_prefixes)),
            "filter": it.filter,
            "state": feed.state(index, now),
            "misses": feed.misses[index],
        })
    };
    json!({
        "name": feed.declaration.name,
        "database": feed.database,
        "age_ms": feed.age(now),
        "caches": Vec::from_iter(feed.declaration.caches.iter().enumerate().map(describe)),
        "barriers": feed.barriers.passed,
        "barriers_failed": feed.barriers.failed,
        "barrier_ms": feed.barriers.total_ms,
        "longest_barrier_ms": feed.barriers.longest_ms,
    })
}

pub fn reset() {
    state::with(|cache| {
        state::count_lapses(cache);
        cache.policies.reset_counters();
        cache.feeds.reset_counters();
        cache.tag_invalidations = 0;
        cache.tags_forgotten = 0;
    });
}

pub fn hot_keys(count: usize) -> Vec<(Vec<u8>, u64)> {
    state::with(|cache| cache.hot_keys.hottest(count, cache.clock.steady()))
}

pub fn policy(key: &[u8]) -> String {
    state::with(|cache| json!(cache.policies.of(key).policy).to_string())
}
