//! GUARD.STATS, INFO guard, GUARD.HOTKEYS and GUARD.POLICY.

use super::types::{FILTER_BYTES, NULL_MARKERS};
use super::{events, state};
use crate::engine::zone::Zone;
use crate::host::server;
use serde_json::{Map, Value, json};

/// About what the server spends on a null marker with a short name: its share of two tables, the
/// name, two object headers and the entry. A value is freed without its name, so this is not summed.
const NULL_MARKER_BYTES: u64 = 128;

pub fn totals() -> Vec<(String, u64)> {
    let (mut fields, waiters) =
        state::with(|state| (state.zones.total().named(), state.queue.len()));
    let gauges = [
        ("waiters", waiters as u64),
        ("null_markers", NULL_MARKERS.get()),
        ("null_marker_bytes", NULL_MARKERS.get() * NULL_MARKER_BYTES),
        ("filter_bytes", FILTER_BYTES.get()),
    ];
    fields.extend(gauges.map(|(name, value)| (name.to_owned(), value)));
    fields
}

pub fn stats() -> String {
    events::advance_defences();
    let describe = |zone: &Zone| {
        let level = ("level".to_owned(), zone.defence.level().into());
        (zone.prefix.clone(), zone.counters.named().into_iter().chain([level]).collect::<Value>())
    };
    let policies: Map<_, _> =
        state::with(|state| state.zones.configured().iter().map(describe).collect());
    json!({ "total": Value::from_iter(totals()), "policies": policies }).to_string()
}

pub fn hot_keys(count: usize) -> Vec<(Vec<u8>, u64)> {
    let now = server::now();
    state::with(|state| state.hot_keys.hottest(count, now))
}

pub fn policy(key: &[u8]) -> String {
    state::with(|state| json!(state.zones.of(key).policy).to_string())
}
