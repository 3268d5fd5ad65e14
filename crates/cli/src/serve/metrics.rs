//! A snapshot in Prometheus's text format.

use crate::filter_info::FilterInfo;
use crate::text::printable;
use crate::watch::{
    EVENTS, GAUGES, Reading, STATUSES, Snapshot, TAG_HISTORY_MS, TAG_INVALIDATIONS,
};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The metric, its field in GUARD.STATS, and its help.
const POLICY_GAUGES: [(&str, &str, &str); 2] = [
    ("defence_level", "level", "The defence level, 0 to 3."),
    ("breaker_open", "breaker_open", "1 while the policy's breaker is open."),
];

type FilterGauge = (&'static str, &'static str, fn(&FilterInfo) -> f64);

const FILTER_GAUGES: [FilterGauge; 9] = [
    ("gating", "1 while the filter turns unknown ids away.", |info| info.gating.into()),
    ("building", "1 while a new generation is being loaded.", |info| info.building.into()),
    ("saturated", "1 if the filter needed to grow and could not.", |info| info.saturated.into()),
    ("inherited", "1 if it predates a restart or a failover.", |info| info.inherited.into()),
    ("items", "Ids in the filter.", |info| info.items as f64),
    ("capacity", "Ids that its layers have room for.", |info| info.capacity as f64),
    ("size_bytes", "Memory held by the filter.", |info| info.bytes as f64),
    ("fill_ratio", "Ids over the reserved capacity.", |info| info.fill_ratio),
    ("estimated_error_ratio", "Share of unknown ids that pass.", |info| info.estimated_error_rate),
];

pub fn render(snapshot: &Snapshot) -> String {
    let up = || snapshot.iter().filter_map(|(node, read)| Some((node, read.as_ref().ok()?)));
    let policies = labelled(up(), "policy", |reading| &reading.stats.policies);
    let filters = labelled(up(), "filter", |reading| &reading.filters);
    let mut page = String::new();

    let nodes = snapshot.iter().map(|(node, read)| (label("node", node), u8::from(read.is_ok())));
    family(&mut page, "up", "1 if the node answered the last poll.", nodes);
    for (name, help) in EVENTS {
        let samples = policies.iter().map(|(labels, counts)| (labels.clone(), counts.get(name)));
        family(&mut page, &format!("{name}_total"), help, samples);
    }
    let answers = policies.iter().flat_map(|(labels, counts)| {
        STATUSES.map(|status| (format!("{labels},{}", label("status", status)), counts.get(status)))
    });
    family(&mut page, "answers_total", "Guarded reads answered, by status.", answers);
    for (name, field, help) in POLICY_GAUGES {
        let samples = policies.iter().map(|(labels, counts)| (labels.clone(), counts.get(field)));
        family(&mut page, name, help, samples);
    }
    let totals =
        |name| up().map(move |(node, read)| (label("node", node), read.stats.total.get(name)));
    for (name, help) in GAUGES {
        family(&mut page, name, help, totals(name));
    }
    family(&mut page, "tag_invalidations_total", "Tags invalidated.", totals(TAG_INVALIDATIONS));
    let reach = totals(TAG_HISTORY_MS).map(|(labels, ms)| (labels, ms as f64 / 1000.0));
    family(&mut page, "tag_history_seconds", "How far back the tags' history reaches.", reach);
    for (name, help, value) in FILTER_GAUGES {
        let samples = filters.iter().map(|(labels, info)| (labels.clone(), value(info)));
        family(&mut page, &format!("filter_{name}"), help, samples);
    }
    page
}

/// The policies or filters of every node, each with its labels.
fn labelled<'a, K: AsRef<[u8]> + 'a, V>(
    nodes: impl Iterator<Item = (&'a String, &'a Reading)>,
    name: &str,
    items: fn(&Reading) -> &std::collections::BTreeMap<K, V>,
) -> Vec<(String, &'a V)> {
    let of_node = |(node, reading): (&'a String, &'a Reading)| {
        let labels = move |key| format!("{},{}", label("node", node), label(name, key));
        items(reading).iter().map(move |(key, item)| (labels(key), item))
    };
    nodes.flat_map(of_node).collect()
}

pub fn family(
    page: &mut String,
    name: &str,
    help: &str,
    samples: impl Iterator<Item = (String, impl std::fmt::Display)>,
) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    page.push_str(&format!("# HELP guard_{name} {help}\n# TYPE guard_{name} {kind}\n"));
    page.extend(samples.map(|(labels, value)| format!("guard_{name}{{{labels}}} {value}\n")));
}

pub fn label(name: &str, value: impl AsRef<[u8]>) -> String {
    format!("{name}=\"{}\"", printable(value).replace('\\', r"\\").replace('"', "\\\""))
}
