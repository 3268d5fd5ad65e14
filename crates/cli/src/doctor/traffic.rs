//! What a primary's counters and policies say about the reads that it gets.

use super::facts::{Facts, stats};
use super::finding::Findings;
use crate::nodes::{Connection, condition};
use crate::report::counted;
use crate::text::printable;
use serde_json::Value;
use std::thread;
use std::time::Duration;

/// Between two readings of a counter, to tell the present from the past.
const WATCH: Duration = Duration::from_secs(1);

pub fn check(connection: &mut Connection, facts: &Facts, found: &mut Findings) {
    if let Some(count @ 1..) = facts.total("false_absent") {
        let policies = facts.stats["policies"].as_object().into_iter().flatten();
        let dry_runs = policies.filter(|(_, counts)| counts["dry_run"] == 1);
        let spared: u64 = dry_runs.filter_map(|(_, counts)| counts["false_absent"].as_u64()).sum();
        found.error(
            "false-absent",
            format!(
                "Audits have found {} that a filter lacks{}, so real rows {} turned away.",
                counted(count, "row"),
                where_it_rose("false_absent", &Value::Null, &facts.stats),
                if spared < count { "are being" } else { "would, but for the dry run, be" },
            ),
            "Make every writer add its ids, rebuild the filter with redis-guard load, then run \
             GUARD.RESETSTAT on the node.",
        );
    }
    let counts = [facts.total("gate_open"), facts.total("busy"), Some(facts.info.read_errors())];
    if counts.iter().any(|count| *count > Some(0)) {
        thread::sleep(WATCH);
        check_what_rises(connection, facts, found);
    }
    for (prefix, counts) in facts.stats["policies"].as_object().into_iter().flatten() {
        if counts["breaker_open"] == 1 {
            let prefix = printable(prefix);
            found.error(
                "breaker-open",
                format!("Loads under \"{prefix}\" keep failing, so its breaker refuses them."),
                "Find out why the database fails. The breaker closes by itself once a load succeeds.",
            );
        }
    }
    check_policies(facts, found);
}

fn check_what_rises(connection: &mut Connection, facts: &Facts, found: &mut Findings) {
    let now = found.checked("the module's counters", stats(connection)).unwrap_or_default();
    let rise = |counter| {
        let before = facts.total(counter).unwrap_or(0);
        now["total"][counter].as_u64().unwrap_or(0).saturating_sub(before)
    };
    if rise("gate_open") > 0 {
        found.warn(
            "gate-open",
            format!(
                "Reads{} are naming a filter that is missing or not gating, so unknown ids reach \
                 the database.",
                where_it_rose("gate_open", &facts.stats, &now)
            ),
            "Build the filter with redis-guard load, under the name and the number of shards that \
             the application uses.",
        );
    }
    if rise("busy") > rise("reads") / 10 {
        let place = where_it_rose("busy", &facts.stats, &now);
        found.warn(
            "reads-busy",
            format!("Reads{place} keep getting BUSY, because a load is slow or stuck."),
            "Find the hot key with redis-guard top, and see its lease with redis-guard explain.",
        );
    }
    let info = connection.info(&condition::SECTIONS).unwrap_or_default();
    if let Some(code) = info.failing_since(&facts.info) {
        found.error(
            "reads-failing",
            format!("Many reads get an error from Redis. Its commonest is {code}."),
            "For WRONGTYPE, run redis-guard explain on a key. For NOPERM, see ACL LOG.",
        );
    }
}

/// Settings that are meant for a while, and are easily forgotten.
fn check_policies(facts: &Facts, found: &mut Findings) {
    for (prefix, policy) in facts.each_policy() {
        let prefix = printable(prefix);
        if policy["gate_audit"] == 1.0 {
            found.warn(
                "audit-only",
                format!(
                    "\"{prefix}\" has a gate_audit of 1, a dry run: its filter turns no id away."
                ),
                "Once false_absent stays at zero, lower it, and run redis-guard policy apply.",
            );
        }
        if let Some(level) = policy["defence"]["level"].as_u64() {
            found.warn(
                "level-pinned",
                format!("The defence of \"{prefix}\" is pinned at level {level}, whatever the traffic."),
                "When the incident is over, remove defence.level, and run redis-guard policy apply.",
            );
        }
    }
}

/// ` under "order:"`, or nothing if it was under no policy.
fn where_it_rose(counter: &str, before: &Value, now: &Value) -> String {
    let policies = now["policies"].as_object().into_iter().flatten();
    let count = |counts: &Value| counts[counter].as_u64().unwrap_or(0);
    let risen = policies.filter(|(prefix, now)| count(now) > count(&before["policies"][prefix]));
    let prefixes = Vec::from_iter(risen.map(|(prefix, _)| format!("\"{}\"", printable(prefix))));
    if prefixes.is_empty() { String::new() } else { format!(" under {}", prefixes.join(", ")) }
}
