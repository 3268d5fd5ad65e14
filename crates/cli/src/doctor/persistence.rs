//! What a restart would bring back or lose, and whether the node can save.

use super::facts::Facts;
use super::finding::Findings;

pub fn check(facts: &Facts, found: &mut Findings) {
    let has_failed = |status| facts.info.text(status) == "err";
    let takes_snapshots = facts.setting("save").map(|points| !points.is_empty());
    let has_aof = facts.info.number("aof_enabled").map(|enabled| enabled == 1);
    // Where the settings cannot be read, Redis's defaults are assumed.
    let stops_writes = takes_snapshots != Some(false)
        && facts.setting("stop-writes-on-bgsave-error") != Some("no");
    let remedy = "Its log has the cause, often a full disk. Mend that, then run BGSAVE.";
    if has_failed("aof_last_write_status") || (has_failed("rdb_last_bgsave_status") && stops_writes)
    {
        let problem = "The node cannot save, so it refuses writes. GUARD.GET counts as one, and \
                       fails even for a hit.";
        found.error("save-failed", problem, remedy);
    } else if has_failed("rdb_last_bgsave_status") {
        found.warn("save-failed", "The node's last snapshot failed.", remedy);
    }
    if takes_snapshots == Some(true) && has_aof == Some(false) {
        found.warn(
            "snapshot-only",
            "The node takes snapshots and has no AOF. After a crash it would serve values that \
             were invalidated, and its filters would not gate until they were rebuilt.",
            "Save nothing (save \"\", and delete the dump), or turn the AOF on, in redis.conf too:\n\
             CONFIG SET appendonly yes",
        );
    }
    let has_no_file = facts.info.0.get("config_file").is_some_and(String::is_empty);
    if has_no_file && facts.each_policy().next().is_some() {
        found.warn(
            "no-config-file",
            "The node has no configuration file, so a restart loses its policies, unless they are \
             on its command line.",
            "Start it from a redis.conf that has guard.policies, or with --guard.policies.",
        );
    }
}
