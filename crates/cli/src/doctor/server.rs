//! Whether a node is there, has the module, and is in touch with the others.

use super::facts::Facts;
use super::finding::Findings;
use crate::nodes::Connection;
use crate::text::{one_line, printable};
use redis::cmd;

const OLDEST_SERVER: [u64; 3] = [7, 0, 5];

pub fn unreachable(why: &str, found: &mut Findings) {
    found.error(
        "unreachable",
        format!("The node does not answer: {why}"),
        "Start it, or check its address and password. If it is gone for good, remove it with \
         CLUSTER FORGET or SENTINEL RESET.",
    );
}

pub fn lacks_module(connection: &Connection, found: &mut Findings) {
    check_version(connection, found);
    found.error(
        "no-module",
        "The guard module is not loaded, so the node can neither answer nor replicate its commands.",
        "Add this to its redis.conf, and restart it:\n\
         loadmodule /usr/lib/redis/modules/libredis_guard.so",
    );
}

pub fn has_old_module(refusal: &anyhow::Error, found: &mut Findings) {
    found.error(
        "old-module",
        format!("{}. Nothing else was checked on this node.", one_line(refusal)),
        "Install the new library and restart, on the replicas first.",
    );
}

fn check_version(connection: &Connection, found: &mut Findings) {
    let version =
        Vec::from_iter(connection.version.split('.').map(|part| part.parse().unwrap_or(0)));
    if version[..] < OLDEST_SERVER[..] {
        found.error(
            "old-server",
            format!("The module cannot work on Redis {}.", printable(&connection.version)),
            "Upgrade to Redis 7.0.5 or later, or to Valkey.",
        );
    }
}

pub fn versions(connection: &Connection) -> String {
    let module = connection.module.map(|version| version.to_string()).unwrap_or_default();
    printable(format!("{} {} with guard {module}", connection.server, connection.version))
}

pub fn check(connection: &mut Connection, facts: &Facts, found: &mut Findings) {
    check_version(connection, found);
    if facts.info.text("master_link_status") == "down" {
        found.error(
            "replica-unlinked",
            "The replica is not following its primary. It serves old values, and would lack \
             invalidations and ids if it were promoted.",
            "Wait, if its first sync is under way. Otherwise its log has the cause.",
        );
    }
    let wanted = facts.setting("min-replicas-to-write").and_then(|count| count.parse().ok());
    if let (true, Some(good), Some(wanted)) =
        (facts.is_primary, facts.info.number("min_slaves_good_slaves"), wanted)
        && good < wanted
    {
        found.error(
            "too-few-replicas",
            format!(
                "min-replicas-to-write is {wanted}, and the node has {good}. GUARD.GET counts as a \
                 write, so it fails even for a hit."
            ),
            "Bring a replica back, or lower min-replicas-to-write.",
        );
    }
    if connection.in_cluster {
        let state =
            found.checked("the cluster", connection.call::<String>(cmd("CLUSTER").arg("INFO")));
        if state.is_some_and(|state| !state.contains("cluster_state:ok")) {
            found.error(
                "cluster-down",
                "The cluster is down, so every read fails.",
                "Bring back the primaries that do not answer. To find slots with no owner:\n\
                 redis-cli --cluster check HOST:PORT",
            );
        }
    }
}
