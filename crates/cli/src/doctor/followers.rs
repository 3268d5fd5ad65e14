//! Whether followers are at work, by the record that each keeps in Redis.

use super::facts::{Facts, Follower};
use super::finding::Findings;
use super::search::Search;
use crate::follow::decisions::record::Record;
use crate::follow::ledger::first_key;
use crate::follow::status::{MISS_SHOWN_MS, unix_ms};
use crate::keyspace::POSITION_PREFIX;
use crate::nodes::{Connection, accepted, is_refusal};
use crate::report::{counted, lasting};
use crate::text::printable;
use anyhow::Result;
use redis::cmd;
use std::collections::BTreeSet;
use std::time::Duration;

const NOT_HERE: [&str; 3] = ["WRONGTYPE", "MOVED", "ASK"];

pub fn read(
    connection: &mut Connection,
    named: &[String],
    time: Duration,
    found: &mut Findings,
) -> Result<Vec<Follower>> {
    let mut names = BTreeSet::from_iter(named.iter().cloned());
    // Nothing tells when all are found, so whoever names theirs is spared a whole scan.
    if names.is_empty() {
        let pattern = format!("{POSITION_PREFIX}*");
        Search { what: "follower", option: ("MATCH", &pattern), time }.run(
            connection,
            found,
            |_, keys| {
                let rests = keys
                    .iter()
                    .filter_map(|it| str::from_utf8(it).ok()?.strip_prefix(POSITION_PREFIX));
                // The follower's other keys have more after the name.
                names.extend(rests.filter(|rest| !rest.contains(':')).map(str::to_owned));
                Ok(true)
            },
        );
    }
    let mut followers = Vec::new();
    for name in names {
        // First, so that a slow reply cannot pass for lag.
        let (seconds, micros): (u64, u64) = connection.call(&cmd("TIME"))?;
        let now = seconds * 1000 + micros / 1000;
        let reply = connection.reply(cmd("GET").arg(first_key(&name)))?;
        if NOT_HERE.iter().any(|code| is_refusal(&reply, code)) {
            continue;
        }
        if let Some(record) = Record::parse(&accepted::<Vec<u8>>(reply)?) {
            let lag_ms = record.current_at.map(|at| now.saturating_sub(at));
            followers.push(Follower { name, record, lag_ms });
        }
    }
    Ok(followers)
}

/// Returns how many there are.
pub fn check(nodes: &[Facts], named: &[String], found: &mut Findings) -> usize {
    let all = Vec::from_iter(nodes.iter().flat_map(|node| node.followers.iter().flatten()));
    let found = found.about_no_node();
    for Follower { name, record, lag_ms } in &all {
        let name = printable(name);
        if lag_ms.is_none_or(|lag| lag > record.trust_ms) {
            let behind = lag_ms.map(|lag| format!("is {} behind", lasting(lag)));
            found.error(
                "follower-behind",
                format!(
                    "The follower {name} {}. Old values are served, and the database keeps its \
                     log waiting.",
                    behind.as_deref().unwrap_or("has not yet caught up")
                ),
                "Start it, or read its log. If it is no longer wanted, run its command with --remove.",
            );
        } else if record.condition.repairing > 0 {
            found.warn(
                "follower-repairing",
                format!(
                    "The follower {name} is repairing {}. Until it is done, old values may be served.",
                    counted(record.condition.repairing, "cache")
                ),
                "Wait. Its log has the cause, and says if the repair fails.",
            );
        }
        for trouble in &record.condition.troubles {
            found.error(
                "follower-in-trouble",
                format!("The follower {name} is in trouble: {}.", printable(trouble)),
                "Mend that, and it goes on by itself. Until then that filter is open, and old values may be served.",
            );
        }
        let miss =
            record.condition.last_miss.as_ref().map(|(it, at)| (it, unix_ms().saturating_sub(*at)));
        if let Some((finding, age)) = miss.filter(|(_, age)| *age < MISS_SHOWN_MS) {
            found.error(
                "follower-missed-row",
                format!("{} ago, the follower {name} found that {}. It began a repair.", lasting(age), printable(finding)),
                "Find what wrote that row past the log, such as a session with sql_log_bin = 0. Its UPDATEs and DELETEs cannot be found.",
            );
        }
        for problem in &record.condition.uninspected {
            found.warn(
                "follower-uninspected",
                format!(
                    "The inspector of the follower {name} cannot check {}.",
                    printable(problem)
                ),
                "Mend that, or a row that the log lacks would go unnoticed.",
            );
        }
    }
    let has_every_primary = nodes.iter().all(|node| !node.is_primary || node.followers.is_some());
    let is_missing = |name: &&String| has_every_primary && all.iter().all(|it| it.name != **name);
    for name in named.iter().filter(is_missing) {
        found.error(
            "follower-missing",
            format!("Redis has no record of a follower named {}.", printable(name)),
            "Start redis-guard follow with that name, and with this Redis and database number.",
        );
    }
    all.len()
}
