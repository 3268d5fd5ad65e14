//! Whether a node is there, has the module, and is in touch with the others.

use super::finding::Findings;
use super::node::Facts;
use crate::nodes::Link;
use crate::text::printable;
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

pub fn lacks_module(link: &Link, found: &mut Findings) {
    check_version(link, found);
    found.error(
        "no-module",
        "The guard module is not loaded, so the node can neither answer nor replicate its commands.",
        "Add this to its redis.conf, and restart it:\n\
         loadmodule /usr/lib/redis/modules/libredis_guard.so",
    );
}

fn check_version(link: &Link, found: &mut Findings) {
    let version = Vec::from_iter(link.version.split('.').map(|part| part.parse().unwrap_or(0)));
    if version[..] < OLDEST_SERVER[..] {
        found.error(
            "old-server",
            format!("The module cannot work on Redis {}.", printable(&link.version)),
            "Upgrade to Redis 7.0.5 or later, or to Valkey.",
        );
    }
}

pub fn versions(link: &Link) -> String {
    let number = link.module.unwrap_or(0);
    let module = format!("{}.{}.{}", number / 10_000, number / 100 % 100, number % 100);
    printable(format!("{} {} with guard {module}", link.server, link.version))
}

pub fn check(link: &mut Link, facts: &Facts, found: &mut Findings) {
    check_version(link, found);
    // The first release is told by what it lacks, since later builds have had the same number.
    if facts.total("reads").is_some() && facts.total("tag_invalidations").is_none() {
        found.warn(
            "old-module",
            "The node has the module's first release, which lacks tags, marks and GUARD.EXPLAIN, \
             and can crash a server that has io-threads.",
            "Install the new library and restart, on the replicas first.",
        );
    }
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
    if link.in_cluster {
        let state = found.checked("the cluster", link.call::<String>(cmd("CLUSTER").arg("INFO")));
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
