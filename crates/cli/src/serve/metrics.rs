//! A poll in Prometheus's text format.

use crate::feed_info::FeedInfo;
use crate::filter_info::FilterInfo;
use crate::text::printable;
use crate::watch::{
    Counts, EVENTS, GAUGES, NodeState, Poll, Role, STATUSES, Snapshot, TAG_HISTORY_MS, TOTAL_EVENTS,
};
use std::collections::BTreeMap;
use std::fmt::{Display, Write};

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
    ("inherited", "1 if it may lack ids, which keeps its gate open.", |info| info.inherited.into()),
    ("items", "Ids in the filter.", |info| info.items as f64),
    ("capacity", "Ids that its layers have room for.", |info| info.capacity as f64),
    ("size_bytes", "Memory held by the filter.", |info| info.bytes as f64),
    ("fill_ratio", "Ids over the reserved capacity.", |info| info.fill_ratio),
    ("estimated_error_ratio", "Share of unknown ids that pass.", |info| info.estimated_error_rate),
];

type FeedMetric = (&'static str, &'static str, fn(&FeedInfo) -> Option<f64>);

const FEED_METRICS: [FeedMetric; 4] = [
    ("feed_age_seconds", "All that was committed this long ago is applied.", |it| {
        Some(it.age_ms? as f64 / 1000.0)
    }),
    ("barriers_total", "Barriers that passed.", |it| Some(it.barriers as f64)),
    ("barrier_seconds_total", "The time that those waited.", |it| {
        Some(it.barrier_ms as f64 / 1000.0)
    }),
    ("barriers_failed_total", "Barriers that gave no proof, so their reads loaded.", |it| {
        Some(it.barriers_failed as f64)
    }),
];

/// A node that did not answer has no series, so that it cannot pass for zero.
pub fn render(Poll { snapshot, summary }: &Poll) -> String {
    let mut page = String::new();
    let answers = [("database", &summary.answers.database), ("readers", &summary.answers.readers)];
    let verdicts = answers.map(|(name, it)| (label("question", name), it.severity as u8));
    let help = "The dashboard's answer: 0 fine, 1 warning, 2 unknown, 3 critical.";
    family(&mut page, "verdict", help, verdicts.into_iter());
    nodes(&mut page, snapshot);
    policies(&mut page, snapshot);
    filters(&mut page, snapshot);
    feeds(&mut page, snapshot);
    page
}

fn nodes(page: &mut String, snapshot: &Snapshot) {
    let all = || snapshot.iter().map(|(address, node)| (label("node", address), node));
    let up = || all().filter(|(_, node)| node.reading.is_ok());
    let answered = all().map(|(labels, node)| (labels, u8::from(node.reading.is_ok())));
    family(page, "up", "1 if the node answered the last poll.", answered);
    let primaries =
        up().map(|(labels, node)| (labels, u8::from(node.actual_role() == Role::Primary)));
    family(page, "primary", "1 for a primary.", primaries);
    let is_failing = |node: &NodeState| node.refusal().or(node.failing()).is_some();
    let failing = up().filter(|(_, node)| node.info().is_some());
    let failing = failing.map(|(labels, node)| (labels, u8::from(is_failing(node))));
    family(page, "reads_failing", "1 if it refuses GUARD.GET, or many reads fail.", failing);
    let readable = up().filter(|(_, node)| node.role == Role::Primary);
    let readable = readable.map(|(labels, it)| (labels, u8::from(it.current_listing().is_some())));
    family(page, "filters_readable", "1 if the primary's filters could be read.", readable);

    let totals = |name: &'static str| {
        up().filter_map(move |(labels, node)| {
            Some((labels, node.reading.as_ref().ok()?.stats.total.get(name)))
        })
    };
    for (name, help) in GAUGES {
        family(page, name, help, totals(name));
    }
    for (name, help) in TOTAL_EVENTS {
        family(page, &format!("{name}_total"), help, totals(name));
    }
    let reach = totals(TAG_HISTORY_MS).map(|(labels, ms)| (labels, ms as f64 / 1000.0));
    family(page, "tag_history_seconds", "How far back the tags' history reaches.", reach);
}

fn policies(page: &mut String, snapshot: &Snapshot) {
    let mut policies: Vec<(String, &Counts)> = Vec::new();
    for (address, node) in snapshot {
        for (prefix, counts) in node.reading.iter().flat_map(|reading| &reading.stats.policies) {
            policies
                .push((format!("{},{}", label("node", address), label("policy", prefix)), counts));
        }
    }
    let samples = |field: &'static str| {
        policies.iter().map(move |(labels, counts)| (labels, counts.get(field)))
    };
    for (name, help) in EVENTS {
        family(page, &format!("{name}_total"), help, samples(name));
    }
    let answers = policies.iter().flat_map(|(labels, counts)| {
        STATUSES.map(|status| (format!("{labels},{}", label("status", status)), counts.get(status)))
    });
    family(page, "answers_total", "Guarded reads answered, by status.", answers);
    for (name, field, help) in POLICY_GAUGES {
        family(page, name, help, samples(field));
    }
}

fn filters(page: &mut String, snapshot: &Snapshot) {
    let mut filters: Vec<(String, &FilterInfo)> = Vec::new();
    for (address, node) in snapshot {
        let node_label = label("node", address);
        for (key, info) in node.current_listing().into_iter().flat_map(|listing| &listing.filters) {
            filters.push((format!("{node_label},{}", label("filter", key)), info));
        }
    }
    for (name, help, value) in FILTER_GAUGES {
        let samples = filters.iter().map(|(labels, info)| (labels, value(info)));
        family(page, &format!("filter_{name}"), help, samples);
    }
    let states = filters
        .iter()
        .map(|(labels, info)| (format!("{labels},{}", label("state", info.state.name())), 1));
    family(page, "filter_state", "1, with the filter's state as a label.", states);
    let ages = filters
        .iter()
        .filter_map(|(labels, info)| Some((labels, info.mark_age_ms? as f64 / 1000.0)));
    family(page, "filter_mark_age_seconds", "The age of its mark: its follower's lag.", ages);
}

fn feeds(page: &mut String, snapshot: &Snapshot) {
    let (mut feeds, mut states) = (Vec::new(), BTreeMap::new());
    for (address, node) in snapshot.iter().filter(|(_, node)| node.role == Role::Primary) {
        for feed in node.reading.iter().flat_map(|reading| &reading.stats.feeds) {
            let labels =
                [("node", address), ("feed", &feed.name), ("database", &feed.database.to_string())];
            let labels = labels.map(|(name, value)| label(name, value)).join(",");
            for cache in &feed.caches {
                for prefix in &cache.prefixes {
                    // Several caches can have one prefix, and a series must not stand twice.
                    let state = states
                        .entry(format!("{labels},{}", label("prefix", prefix)))
                        .or_insert(cache.state);
                    *state = cache.state.max(*state);
                }
            }
            feeds.push((labels, feed));
        }
    }
    let states = states
        .iter()
        .map(|(labels, state)| (format!("{labels},{}", label("state", state.name())), 1));
    family(page, "feed_state", "1, with a followed prefix and its state as labels.", states);
    for (name, help, value) in FEED_METRICS {
        family(
            page,
            name,
            help,
            feeds.iter().filter_map(|(labels, feed)| Some((labels, value(feed)?))),
        );
    }
}

pub fn family(
    page: &mut String,
    name: &str,
    help: &str,
    samples: impl Iterator<Item = (impl Display, impl Display)>,
) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    page.push_str(&format!("# HELP guard_{name} {help}\n# TYPE guard_{name} {kind}\n"));
    for (labels, value) in samples {
        writeln!(page, "guard_{name}{{{labels}}} {value}").ok();
    }
}

pub fn label(name: &str, value: impl AsRef<[u8]>) -> String {
    format!("{name}=\"{}\"", printable(value).replace('\\', r"\\").replace('"', "\\\""))
}
