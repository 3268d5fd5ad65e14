//! What is wrong, and what to do about it. Each kind of fault is one finding, however many have it.

use super::answers::Finding;
use super::answers::Question::{self, Database, Readers};
use super::answers::Severity::{self, Critical, Fine, Unknown, Warning};
use super::feeds::Feed;
use super::filter_summary::{Filter, Filters, Trouble};
use super::node::{NodeState, Snapshot};
use super::policies::Policy;
use crate::feed_info::FeedState;
use crate::filter_info::Open;
use crate::nodes::{Info, Role};
use crate::text::{grouped, per_second, printable};
use std::collections::BTreeSet;

const MOST_NAMES: usize = 3;
/// Below this many reads a second, a share says little.
const REAL_TRAFFIC: f64 = 10.0;
const UPGRADE: &str = "Upgrade the module first, on the replicas and then the primaries.";

struct Rule<Test> {
    question: Question,
    severity: Severity,
    /// Followed by the names of those that it holds for.
    what: &'static str,
    remedy: &'static str,
    test: Test,
}

/// Gives the figure to show beside the policy's name.
type PolicyTest = fn(&Policy) -> Option<String>;
type NodeTest = fn(&NodeState) -> bool;
/// Gives the error to show beside the node's address.
type ErrorTest = fn(&NodeState) -> Option<&str>;

const POLICY_RULES: [Rule<PolicyTest>; 13] = [
    Rule {
        question: Database,
        severity: Critical,
        what: "A policy is in a dry run, so its filter turns no id away",
        remedy: "Once audits find no row missing, lower `gate_audit`, and run `redis-guard policy apply`.",
        test: |policy| (policy.has_dry_run && policy.recent.get("reads") > 0.0).then(String::new),
    },
    Rule {
        question: Database,
        severity: Critical,
        what: "Reads name a filter that is missing or not gating, so unknown ids reach the database",
        remedy: "Check the filter's name and shards in the application. If they are right, follow the advice on that filter, or build a missing one with `redis-guard load`.",
        test: |policy| rate_of(policy, "gate_open"),
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "Most reads reach the database",
        remedy: "A cold cache fills by itself. If it goes on, add a filter, or cap the loads with `node_loads_per_second`.",
        test: |policy| {
            let (loads, reads) = (policy.recent.get("loads"), policy.recent.get("reads"));
            rate_of(policy, "loads").filter(|_| reads > REAL_TRAFFIC && loads > reads / 2.0)
        },
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "Leases run out before their load ends, so rows are loaded twice",
        remedy: "Look for slow queries or dying loaders, or lengthen the policy's `lease`.",
        test: |policy| {
            let is_common = policy.recent.get("leases_lapsed") > policy.recent.get("loads") / 10.0;
            rate_of(policy, "leases_lapsed").filter(|_| is_common)
        },
    },
    Rule {
        question: Database,
        severity: Fine,
        what: "The defence is raised against reads for rows that do not exist",
        remedy: "Find the caller. Unless it is pinned, the level falls when those reads stop.",
        test: |policy| (policy.level > 0).then(|| format!("level {}", policy.level)),
    },
    Rule {
        question: Readers,
        severity: Critical,
        what: "Audits are finding real rows that their filter calls ABSENT",
        remedy: "Open the gate with `GUARD.BFSUSPEND` on each shard, rebuild with `redis-guard load`, and find the writer that skips the filter. Then run `GUARD.RESETSTAT`.",
        test: |policy| {
            false_absent_of(policy).filter(|_| policy.has_gate && policy.is_false_absent_rising)
        },
    },
    Rule {
        question: Readers,
        severity: Warning,
        what: "Earlier audits found real rows that their filter called ABSENT",
        remedy: "Rebuild the filter with `redis-guard load`, unless that was done since. Then run `GUARD.RESETSTAT`.",
        test: |policy| {
            false_absent_of(policy).filter(|_| policy.has_gate && !policy.is_false_absent_rising)
        },
    },
    Rule {
        question: Readers,
        severity: Fine,
        what: "A dry run has found real rows that its filter would turn away",
        remedy: "Before you end it, find the writer that skips the filter, rebuild with `redis-guard load`, and run `GUARD.RESETSTAT`.",
        test: |policy| false_absent_of(policy).filter(|_| !policy.has_gate),
    },
    Rule {
        question: Readers,
        severity: Warning,
        what: "Reads keep getting BUSY, because a load is slow or stuck",
        remedy: "Explain a hot key to see its lease, and check the loaders' logs. `redis-guard invalidate` frees the key.",
        test: |policy| {
            // A few are part of every stampede that ends in a fill.
            let is_common = policy.recent.get("busy") > policy.recent.get("reads") / 10.0;
            rate_of(policy, "busy").filter(|_| is_common || policy.recent.get("fills") == 0.0)
        },
    },
    Rule {
        question: Readers,
        severity: Critical,
        what: "A breaker is open, so readers get a stale value or FAILED",
        remedy: "Loads keep failing: check the database and the loaders' logs. A trial load that succeeds closes it.",
        test: |policy| policy.is_breaker_open.then(String::new),
    },
    Rule {
        question: Readers,
        severity: Warning,
        what: "Reads get FAILED, because a load failed",
        remedy: "Check the database and the loaders' logs.",
        test: |policy| rate_of(policy, "failed").filter(|_| !policy.is_breaker_open),
    },
    Rule {
        question: Readers,
        severity: Warning,
        what: "Reads get LIMITED, and some may be for real rows",
        remedy: "Explain a refused key to see which limit it met. Raise `node_loads_per_second` only if the database has room.",
        test: |policy| rate_of(policy, "limited"),
    },
    Rule {
        question: Readers,
        severity: Warning,
        what: "Callers get CHALLENGE",
        remedy: "Make sure that the application verifies them, then reads without `CALLER`.",
        test: |policy| rate_of(policy, "challenge"),
    },
];

const FILTER_RULES: [Rule<Trouble>; 11] = [
    Rule {
        question: Database,
        severity: Warning,
        what: "A filter has shards missing, which let every id through",
        remedy: "Rebuild it with `redis-guard load`. If they were evicted, use a `volatile-*` eviction policy.",
        test: Trouble::Missing,
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "A filter is suspended, and lets every id through",
        remedy: "Rebuild it with `redis-guard load`. A follower that is repairing it does so by itself.",
        test: Trouble::Open(Open::Suspended),
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "A filter has lapsed because its follower is down or behind, and lets every id through",
        remedy: "Check `redis-guard follow` and its log. Changed rows stay cached until it catches up; the gate then closes by itself.",
        test: Trouble::Open(Open::FeedStopped),
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "A filter has lapsed because it was not rebuilt in time, and lets every id through",
        remedy: "Run `redis-guard load`, and check the job that should have.",
        test: Trouble::Open(Open::TrustEnded),
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "A filter is uncommitted, and lets every id through",
        remedy: "Let its first build finish, or start one with `redis-guard load`.",
        test: Trouble::Open(Open::Uncommitted),
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "A filter is inherited, so it may have lost ids in a restart, failover, restore or move, and lets every id through",
        remedy: "Rebuild it with `redis-guard load`, unless a client has its source and does so. If you know that it lost none, run `redis-guard trust`.",
        test: Trouble::Open(Open::Inherited),
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "A filter is inherited after a restart, failover, restore or move, and lets every id through until its follower marks it",
        remedy: "Wait for the follower to catch up. If this lasts, check `redis-guard follow` and its log.",
        test: Trouble::Open(Open::AwaitingMark),
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "A filter is suspended and may lack ids, as after a client has dropped writes, and lets every id through",
        remedy: "Rebuild it with `redis-guard load`, unless a client has its source and does so.",
        test: Trouble::Open(Open::WritesLost),
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "A filter is saturated, and lets more unknown ids through",
        remedy: "Rebuild it with a larger `redis-guard load --capacity`, within `guard.filter-max-bytes` and `maxmemory`.",
        test: Trouble::Saturated,
    },
    Rule {
        question: Database,
        severity: Fine,
        what: "A filter is over 70% full",
        remedy: "Rebuild it with a larger `redis-guard load --capacity`. Past 100% it grows by slower layers.",
        test: Trouble::NearlyFull,
    },
    Rule {
        question: Readers,
        severity: Warning,
        what: "A filter's follower is over 5 s behind, so new rows are ABSENT to clients that do not confirm",
        remedy: "Check `redis-guard follow` and its log, and look for a bulk change.",
        test: Trouble::Behind,
    },
];

const NODE_RULES: [Rule<NodeTest>; 9] = [
    Rule {
        question: Readers,
        severity: Critical,
        what: "A primary's memory is full and it may not evict, so every miss gets LIMITED",
        remedy: "Raise `maxmemory`, shorten the TTLs, or choose a `maxmemory-policy` that evicts.",
        test: |node| {
            node.actual_role() == Role::Primary
                && node.info().and_then(Info::percent_full) >= Some(100)
        },
    },
    Rule {
        question: Database,
        severity: Unknown,
        what: "A node that was named as the primary is a replica, where no filter gates",
        remedy: "Give its primary as `--url`, here and in the application, or use `--sentinel`.",
        test: is_demoted,
    },
    Rule {
        question: Readers,
        severity: Unknown,
        what: "Nothing is known of the readers of the primary that this replica follows",
        remedy: "Check the application's error rate.",
        test: is_demoted,
    },
    Rule {
        question: Database,
        severity: Unknown,
        what: "A primary is down, so its readers may be failing or going to the database",
        remedy: "Bring it back or fail over, and watch the database's own load meanwhile.",
        test: |node| node.is_down() && node.role == Role::Primary,
    },
    Rule {
        question: Readers,
        severity: Unknown,
        what: "Nothing is known of the readers of a primary that is down",
        remedy: "Check the application's error rate.",
        test: |node| node.is_down() && node.role == Role::Primary,
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "A replica or a former primary is down, so the next failure may have no stand-in",
        remedy: "Bring it back. If it is gone for good, remove it with `CLUSTER FORGET` or `SENTINEL RESET`.",
        test: |node| node.is_down() && node.role != Role::Primary,
    },
    Rule {
        question: Database,
        severity: Unknown,
        what: "A primary's module is too old to be read",
        remedy: UPGRADE,
        test: |node| node.has_old_module && node.role == Role::Primary,
    },
    Rule {
        question: Readers,
        severity: Unknown,
        what: "Nothing is known of the readers of a primary whose module is too old",
        remedy: UPGRADE,
        test: |node| node.has_old_module && node.role == Role::Primary,
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "A replica's module is too old, so clients would refuse it after a failover",
        remedy: UPGRADE,
        test: |node| node.has_old_module && node.role != Role::Primary,
    },
];

const ERROR_RULES: [Rule<ErrorTest>; 4] = [
    Rule {
        question: Database,
        severity: Critical,
        what: "A primary refuses writes, and so every GUARD.GET. Nothing more is cached",
        remedy: "Run `redis-guard doctor`: a save has failed, or too few replicas are in step.",
        test: |node| node.refusal(),
    },
    Rule {
        question: Readers,
        severity: Warning,
        what: "While a primary refuses writes, our clients refuse the misses that they have no turn to load",
        remedy: "Check the application's error rate.",
        test: |node| node.refusal(),
    },
    Rule {
        question: Database,
        severity: Warning,
        what: "Reads that fail are in none of these figures, and may go to the database",
        remedy: "Watch the database's own load meanwhile.",
        test: |node| node.failing().filter(|_| node.refusal().is_none()),
    },
    Rule {
        question: Readers,
        severity: Critical,
        what: "Many reads get an error from Redis",
        remedy: "Run `redis-guard doctor`. For WRONGTYPE, explain a key: other code writes it, or its filter's key.",
        test: |node| node.failing(),
    },
];

const FEED_RULE: Rule<FeedState> = Rule {
    question: Database,
    severity: Warning,
    what: "A follower is down or behind, so changed rows stay cached, and reads that need a barrier reach the database",
    remedy: "Check `redis-guard follow` and its log. If it is gone for good, run it with `--remove`.",
    test: FeedState::Lapsed,
};

fn is_demoted(node: &NodeState) -> bool {
    node.role == Role::Primary && node.actual_role() == Role::Replica
}

pub fn all(
    policies: &[Policy],
    filters: &Filters,
    feeds: &[Feed],
    snapshot: &Snapshot,
    roster_error: Option<&str>,
) -> Vec<Finding> {
    let of_nodes = NODE_RULES.iter().filter_map(|rule| {
        let nodes = snapshot.iter().filter(|(_, node)| (rule.test)(node));
        rule.finding(nodes.map(|(address, _)| printable(address)))
    });
    let of_errors = ERROR_RULES.iter().filter_map(|rule| {
        let with_error =
            |(address, node)| Some(format!("{} ({})", printable(address), (rule.test)(node)?));
        rule.finding(snapshot.iter().filter_map(with_error))
    });
    let of_policies = POLICY_RULES.iter().filter_map(|rule| {
        rule.finding(policies.iter().filter_map(|it| Some(named(it, &(rule.test)(it)?))))
    });
    let of_filters = FILTER_RULES.iter().filter_map(|rule| {
        let filters = filters.listed.iter().filter(|it| it.troubles.contains_key(&rule.test));
        let mut finding = rule.finding(filters.clone().map(|it| format!("\"{}\"", it.name)))?;
        if rule.remedy.contains("`redis-guard load") {
            finding.remedy.extend(shards_advice(filters));
        }
        Some(finding)
    });
    let blind_spots = blind_spots(snapshot, roster_error);
    let lapsed = feeds.iter().filter(|feed| feed.state == FEED_RULE.test);
    let of_feeds = FEED_RULE.finding(lapsed.map(|feed| printable(&feed.name)));
    of_nodes
        .chain(of_errors)
        .chain(of_policies)
        .chain(of_filters)
        .chain(of_feeds)
        .chain(blind_spots)
        .collect()
}

/// Without `--shards`, a command would make or look for another filter.
fn shards_advice<'a>(filters: impl Iterator<Item = &'a Filter>) -> impl Iterator<Item = String> {
    let counts = BTreeSet::from_iter(filters.filter_map(|filter| filter.shards_option));
    let advice = |count| format!(" For `NAME:{count}:{{*}}`, give `NAME --shards {count}`.");
    counts.into_iter().take(MOST_NAMES).map(advice)
}

/// What could not be read, although a node answers.
fn blind_spots(snapshot: &Snapshot, roster_error: Option<&str>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let unknown = |what: String, remedy: &str| {
        [Database, Readers].map(|question| Finding {
            question,
            severity: Unknown,
            what: what.clone(),
            remedy: remedy.to_owned(),
        })
    };
    if let Some(error) = snapshot.values().find_map(NodeState::listing_error) {
        let remedy = match error.contains("NOPERM") {
            true => "Give this user `+scan +guard.bfinfo`.",
            false => "Readers of this node probably get the same error. Mend its cause first.",
        };
        findings.extend(unknown(format!("The filters are unknown: {error}."), remedy));
    }
    let mut readings = snapshot.values().flat_map(|node| &node.reading);
    if let Some(error) = readings.find_map(|reading| reading.info.as_ref().err()) {
        let what = format!("Whether reads fail is unknown: {error}.");
        findings.extend(unknown(what, "Give this user `+info`."));
    }
    if let Some(error) = roster_error.filter(|_| snapshot.values().any(|it| it.reading.is_ok())) {
        findings.push(Finding {
            question: Database,
            severity: Warning,
            what: format!("The list of nodes may be out of date: {error}."),
            remedy: "Mend that, or a failover will go unseen here.".to_owned(),
        });
    }
    findings
}

impl<Test> Rule<Test> {
    fn finding(&self, mut names: impl Iterator<Item = String>) -> Option<Finding> {
        let first = Vec::from_iter(names.by_ref().take(MOST_NAMES));
        let rest = match names.count() {
            0 => String::new(),
            count => format!(" and {} more", grouped(count as u64)),
        };
        let Self { question, severity, remedy, .. } = *self;
        let what = format!("{}: {}{rest}.", self.what, first.join(", "));
        (!first.is_empty()).then_some(Finding {
            question,
            severity,
            what,
            remedy: remedy.to_owned(),
        })
    }
}

fn named(policy: &Policy, figure: &str) -> String {
    let name = match policy.prefix.as_str() {
        "" => "other keys".to_owned(),
        prefix => format!("\"{prefix}\""),
    };
    if figure.is_empty() { name } else { format!("{name} ({figure})") }
}

fn rate_of(policy: &Policy, counter: &str) -> Option<String> {
    let rate = policy.recent.get(counter);
    (rate > 0.0).then(|| format!("{} a second", per_second(rate)))
}

fn false_absent_of(policy: &Policy) -> Option<String> {
    (policy.false_absent > 0).then(|| format!("{} so far", grouped(policy.false_absent)))
}
