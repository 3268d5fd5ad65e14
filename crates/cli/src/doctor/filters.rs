//! Filters that are missing, do not gate, or cannot be trusted. Shards are reported together.

use super::finding::{Findings, Severity};
use super::node::Facts;
use super::search::Search;
use super::traffic;
use crate::clear::FILTER;
use crate::filter_info::{FilterInfo, NEARLY_FULL};
use crate::nodes::Link;
use crate::primaries::{accepted, is_refusal};
use crate::row::load_command;
use crate::text::printable;
use anyhow::Result;
use redis::cmd;
use regex::bytes::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

/// The key is no filter, or is another node's.
const NOT_HERE: [&str; 4] = ["ERR", "WRONGTYPE", "MOVED", "ASK"];
const OPEN: &str = "so unknown ids reach the database.";

static SHARD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s-u)^(.*):([1-9][0-9]{0,4}):\{[0-9]+\}$").expect("a valid pattern")
});

pub struct Filter {
    key: Vec<u8>,
    info: FilterInfo,
}

/// A filter's name and its number of shards.
type Family = (Vec<u8>, Option<u16>);
type ByKey = BTreeMap<Vec<u8>, Filter>;

/// Those that are named, then others until the module's count of their bytes is accounted for.
pub fn read(
    link: &mut Link,
    named: &[String],
    time: Duration,
    found: &mut Findings,
) -> Result<Vec<Filter>> {
    let mut filters = ByKey::new();
    describe(link, named.iter().map(|key| key.clone().into()).collect(), &mut filters)?;
    if has_more(link, &filters) == Some(false) {
        return Ok(filters.into_values().collect());
    }
    let search = Search { what: "filter", option: ("TYPE", FILTER), time };
    let has_finished = search.run(link, found, |link, keys| {
        if keys.is_empty() {
            return Ok(true);
        }
        describe(link, keys, &mut filters)?;
        Ok(has_more(link, &filters) != Some(false))
    });
    // Again, since a build may have begun meanwhile.
    describe(link, filters.keys().cloned().collect(), &mut filters)?;
    if has_finished && has_more(link, &filters) == Some(true) {
        found.warn(
            "unchecked",
            "The node has filters that are not in the database that --url names.",
            "Run this again with their database's number after the URL, as in redis://HOST/1.",
        );
    }
    Ok(filters.into_values().collect())
}

fn has_more(link: &mut Link, filters: &ByKey) -> Option<bool> {
    let all = traffic::stats(link).ok()?["total"]["filter_bytes"].as_u64()?;
    Some(all > filters.values().map(|filter| filter.info.bytes).sum())
}

fn describe(link: &mut Link, keys: Vec<Vec<u8>>, filters: &mut ByKey) -> Result<()> {
    let questions = Vec::from_iter(keys.iter().map(|key| cmd("GUARD.BFINFO").arg(key).clone()));
    for (key, reply) in keys.into_iter().zip(link.exchange(&Vec::from_iter(&questions))?) {
        if !NOT_HERE.iter().any(|code| is_refusal(&reply, code)) {
            let info = FilterInfo::parse(accepted(reply)?)?;
            filters.insert(key.clone(), Filter { key, info });
        }
    }
    Ok(())
}

fn family_of(key: &[u8]) -> Family {
    let sharded = SHARD.captures(key).and_then(|parts| {
        Some((parts[1].to_vec(), Some(str::from_utf8(&parts[2]).ok()?.parse().ok()?)))
    });
    sharded.unwrap_or((key.to_vec(), None))
}

/// Returns how many there are.
pub fn check(nodes: &[Facts], named: &[String], found: &mut Findings) -> usize {
    let named = BTreeSet::from_iter(named.iter().map(|key| family_of(key.as_bytes())));
    let mut families: BTreeMap<Family, Vec<(&str, &Filter)>> =
        named.iter().map(|family| (family.clone(), Vec::new())).collect();
    for node in nodes {
        for filter in node.filters.iter().flatten() {
            families.entry(family_of(&filter.key)).or_default().push((&node.address, filter));
        }
    }
    let has_every_primary = nodes.iter().all(|node| !node.is_primary || node.filters.is_some());
    // A scan that was cut short may have missed a shard, unless it was asked for by name.
    let has_every_filter = nodes.iter().filter(|node| node.is_primary).all(|node| {
        let bytes = node.filters.iter().flatten().map(|filter| filter.info.bytes).sum();
        node.total("filter_bytes").is_some_and(|all| all <= bytes)
    });
    for (family, shards) in &families {
        let missing = usize::from(family.1.unwrap_or(1)).saturating_sub(shards.len());
        if missing > 0 && has_every_primary && (has_every_filter || named.contains(family)) {
            found.about_no_node().error(
                "filter-missing",
                format!("{} does not exist, {OPEN}", subject(family, missing)),
                format!("Build it:\n{}", load_command(&family.0, family.1)),
            );
        }
        check_family(family, shards, found);
    }
    families.len()
}

fn subject((name, shards): &Family, count: usize) -> String {
    let part = shards.map(|all| format!(", in {count} of its {all} shards,")).unwrap_or_default();
    format!("The filter {}{part}", printable(name))
}

fn check_family(family: &Family, shards: &[(&str, &Filter)], found: &mut Findings) {
    let load = load_command(&family.0, family.1);
    let mut when = |severity, code, applies: fn(&Filter) -> bool, problem: &str, remedy: String| {
        let affected = Vec::from_iter(shards.iter().filter(|(_, filter)| applies(filter)));
        if !affected.is_empty() {
            let problem = format!("{} {problem}", subject(family, affected.len()));
            let nodes = BTreeSet::from_iter(affected.iter().map(|(node, _)| node));
            found.about(nodes).add(severity, code, problem, remedy);
        }
    };
    when(
        Severity::Error,
        "filter-uncommitted",
        // The module's first release does not say why a filter is not gating.
        |it| it.info.state == "uncommitted" || (it.info.state.is_empty() && !it.info.gating),
        &format!("has no build that gates, {OPEN}"),
        format!("Unless a build is under way, run one:\n{load}"),
    );
    when(
        Severity::Error,
        "filter-suspended",
        |it| it.info.state == "suspended",
        &format!("is suspended, {OPEN}"),
        format!("A follower rebuilds it by itself. Otherwise run:\n{load}"),
    );
    when(
        Severity::Error,
        "filter-lapsed",
        |it| it.info.state == "lapsed" && it.info.mark_age_ms.is_none(),
        &format!("has outlived its --trust, {OPEN}"),
        format!("Find out why its scheduled load has stopped, and run:\n{load}"),
    );
    when(
        Severity::Error,
        "filter-lapsed",
        |it| it.info.state == "lapsed" && it.info.mark_age_ms.is_some(),
        &format!("is no longer marked as current, {OPEN}"),
        "Start its follower. If it has none any more, delete it and build it again.".to_owned(),
    );
    when(
        Severity::Warning,
        "filter-inherited",
        |it| it.info.gating && it.info.inherited && it.info.mark_age_ms.is_none(),
        "is older than a restart, a promotion or a slot's move. It may lack its last ids, and \
         turn those rows away.",
        format!("Rebuild it:\n{load}"),
    );
    when(
        Severity::Warning,
        "filter-full",
        |it| it.info.saturated || it.info.fill_ratio > NEARLY_FULL,
        "is over 70% full. Past 100% it gets slower, or lets more unknown ids pass.",
        format!("Rebuild it, which makes room for twice its ids:\n{load}"),
    );
}
