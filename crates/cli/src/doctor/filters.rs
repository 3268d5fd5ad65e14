//! Filters that are missing, do not gate, or cannot be trusted. Shards are reported together.

use super::facts::{Facts, Filter, stats};
use super::finding::{Findings, Severity};
use super::search::Search;
use crate::filter_info::{FilterInfo, Open};
use crate::keyspace::FILTER_TYPE;
use crate::nodes::{Connection, accepted, is_refusal};
use crate::shards::Family;
use crate::text::printable;
use anyhow::Result;
use redis::cmd;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// The key is no filter, or is another node's.
const NOT_HERE: [&str; 4] = ["ERR", "WRONGTYPE", "MOVED", "ASK"];
const OPEN: &str = "so unknown ids reach the database.";
const INHERITED: &str = "may have lost ids in a restart, a failover, a restore or a move, and does \
    not gate,";

type ByKey = BTreeMap<Vec<u8>, Filter>;

/// Those that are named, then others until the module's count of their bytes is accounted for.
pub fn read(
    connection: &mut Connection,
    named: &[String],
    time: Duration,
    found: &mut Findings,
) -> Result<Vec<Filter>> {
    let mut filters = ByKey::new();
    describe(connection, named.iter().map(|key| key.clone().into()).collect(), &mut filters)?;
    if has_more(connection, &filters) == Some(false) {
        return Ok(filters.into_values().collect());
    }
    let search = Search { what: "filter", option: ("TYPE", FILTER_TYPE), time };
    let has_finished = search.run(connection, found, |connection, keys| {
        if keys.is_empty() {
            return Ok(true);
        }
        describe(connection, keys, &mut filters)?;
        Ok(has_more(connection, &filters) != Some(false))
    });
    // Again, since a build may have begun meanwhile.
    describe(connection, filters.keys().cloned().collect(), &mut filters)?;
    if has_finished && has_more(connection, &filters) == Some(true) {
        found.warn(
            "unchecked",
            "The node has filters that are not in the database that --url names.",
            "Run this again with their database's number after the URL, as in redis://HOST/1.",
        );
    }
    Ok(filters.into_values().collect())
}

fn has_more(connection: &mut Connection, filters: &ByKey) -> Option<bool> {
    let all = stats(connection).ok()?["total"]["filter_bytes"].as_u64()?;
    Some(all > filters.values().map(|filter| filter.info.bytes).sum())
}

fn describe(connection: &mut Connection, keys: Vec<Vec<u8>>, filters: &mut ByKey) -> Result<()> {
    let questions = Vec::from_iter(keys.iter().map(|key| cmd("GUARD.BFINFO").arg(key).clone()));
    for (key, reply) in keys.into_iter().zip(connection.exchange(&Vec::from_iter(&questions))?) {
        if !NOT_HERE.iter().any(|code| is_refusal(&reply, code)) {
            let info = FilterInfo::parse(accepted(reply)?)?;
            filters.insert(key.clone(), Filter { key, info });
        }
    }
    Ok(())
}

/// Returns how many there are.
pub fn check(nodes: &[Facts], named: &[String], found: &mut Findings) -> usize {
    let named = BTreeSet::from_iter(named.iter().map(|key| Family::of(key.as_bytes())));
    let mut families: BTreeMap<Family, Vec<(&str, &Filter)>> =
        named.iter().map(|family| (family.clone(), Vec::new())).collect();
    for node in nodes {
        for filter in node.filters.iter().flatten() {
            families.entry(Family::of(&filter.key)).or_default().push((&node.address, filter));
        }
    }
    let has_every_primary = nodes.iter().all(|node| !node.is_primary || node.filters.is_some());
    // A scan that was cut short may have missed a shard, unless it was asked for by name.
    let has_every_filter = nodes.iter().filter(|node| node.is_primary).all(|node| {
        let bytes = node.filters.iter().flatten().map(|filter| filter.info.bytes).sum();
        node.total("filter_bytes").is_some_and(|all| all <= bytes)
    });
    for (family, shards) in &families {
        let missing = usize::from(family.shards.unwrap_or(1)).saturating_sub(shards.len());
        if missing > 0 && has_every_primary && (has_every_filter || named.contains(family)) {
            found.about_no_node().error(
                "filter-missing",
                format!("{} does not exist, {OPEN}", subject(family, missing)),
                format!("Build it:\n{}", family.load_command()),
            );
        }
        check_family(family, shards, found);
    }
    families.len()
}

fn subject(Family { name, shards }: &Family, count: usize) -> String {
    let part = shards.map(|all| format!(", in {count} of its {all} shards,")).unwrap_or_default();
    format!("The filter {}{part}", printable(name))
}

fn check_family(family: &Family, shards: &[(&str, &Filter)], found: &mut Findings) {
    let mut when = |severity, applies: &dyn Fn(&FilterInfo) -> bool, (code, problem, remedy)| {
        let affected = Vec::from_iter(shards.iter().filter(|(_, filter)| applies(&filter.info)));
        if !affected.is_empty() {
            let problem = format!("{} {problem}", subject(family, affected.len()));
            let nodes = BTreeSet::from_iter(affected.iter().map(|(node, _)| node));
            found.about(nodes).add(severity, code, problem, remedy);
        }
    };
    for why in BTreeSet::from_iter(shards.iter().filter_map(|(_, filter)| filter.info.why_open())) {
        if let Some((code, cause, remedy)) = open_gate(why, family) {
            let finding = (code, format!("{cause} {OPEN}"), remedy);
            when(Severity::Error, &|info| info.why_open() == Some(why), finding);
        }
    }
    let problem = "is over 70% full. Past 100% it gets slower, or lets more unknown ids pass.";
    let remedy =
        format!("Rebuild it, which makes room for twice its ids:\n{}", family.load_command());
    let is_full = |info: &FilterInfo| info.saturated || info.is_nearly_full();
    when(Severity::Warning, &is_full, ("filter-full", problem.to_owned(), remedy));
}

/// The finding's code, the cause and the remedy. None where it is no fault.
fn open_gate(why: Open, family: &Family) -> Option<(&'static str, &'static str, String)> {
    let (load, trust) = (family.load_command(), family.trust_command());
    Some(match why {
        Open::OnReplica => return None,
        Open::Uncommitted => (
            "filter-uncommitted",
            "has no build that gates,",
            format!("Unless a build is under way, run one:\n{load}"),
        ),
        Open::Suspended => (
            "filter-suspended",
            "is suspended,",
            format!(
                "A follower that is repairing it rebuilds it by itself. Otherwise run:\n{load}"
            ),
        ),
        Open::WritesLost => (
            "filter-suspended",
            "is suspended and may lack ids, as after a client has dropped writes,",
            format!("A client that has its source rebuilds it by itself. Otherwise run:\n{load}"),
        ),
        Open::Inherited => (
            "filter-inherited",
            INHERITED,
            format!(
                "If you know that it lost none, `{trust}` turns it on. A client that has its \
                 source rebuilds it by itself. Otherwise run:\n{load}"
            ),
        ),
        Open::AwaitingMark => (
            "filter-inherited",
            INHERITED,
            "Its follower turns it on once it has caught up: wait, or start that and read its \
             log. If it has none any more, delete it and build it again."
                .to_owned(),
        ),
        Open::TrustEnded => (
            "filter-lapsed",
            "has outlived its --trust,",
            format!("Find out why its scheduled load has stopped, and run:\n{load}"),
        ),
        Open::FeedStopped => (
            "filter-lapsed",
            "is no longer marked as current,",
            "Start its follower. If it has none any more, delete it and build it again.".to_owned(),
        ),
    })
}
