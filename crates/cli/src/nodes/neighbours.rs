//! The other nodes that one node, or Sentinel, knows of. Those that are down count too.

use super::cluster::{self, Listed, Role};
use super::connection::Connection;
use super::reply::{Fields, Info, field};
use crate::target::Target;
use anyhow::{Context, Result, ensure};
use redis::cmd;

pub struct Neighbour {
    pub target: Target,
    pub is_primary: bool,
}

pub fn in_cluster(connection: &mut Connection) -> Result<Vec<Neighbour>> {
    let neighbour = |node: Listed| Neighbour {
        is_primary: node.role == Role::Primary || (node.role == Role::Spare && !node.is_failed),
        target: node.target,
    };
    let mut found = Vec::from_iter(cluster::list(connection)?.into_iter().map(neighbour));
    found.sort_by_key(|node| (!node.is_primary, node.target.address()));
    Ok(found)
}

/// Redis 7.0 leaves a replica out of CLUSTER SHARDS until it has heard from that replica itself.
pub fn ensure_all_listed(connection: &mut Connection, listed: usize) -> Result<()> {
    let info: String =
        connection.call(cmd("CLUSTER").arg("INFO")).context("cannot count the cluster's nodes")?;
    let known = info.lines().find_map(|line| line.strip_prefix("cluster_known_nodes:"));
    let known = known.and_then(|count| count.parse().ok()).unwrap_or(listed);
    ensure!(
        known <= listed,
        "the cluster has {known} nodes, but lists only {listed}: try again once all have joined"
    );
    Ok(())
}

pub fn replicas_from_sentinel(service: &Target) -> Result<Vec<Neighbour>> {
    let replicas: Vec<Fields> = service.ask_sentinel("REPLICAS")?;
    let replica = |it: &Fields| {
        let target = service.peer(field(it, "ip"), field(it, "port")?);
        Some(Neighbour { target, is_primary: false })
    };
    Ok(replicas.iter().filter_map(replica).collect())
}

/// Those that are connected, from lines such as `slave0:ip=10.0.0.2,port=6379,state=online`.
pub fn replicas_of(node: &Target, info: &Info) -> Vec<Neighbour> {
    let replica = |index| {
        let line = info.text(&format!("slave{index}"));
        let part = |name| line.split(',').find_map(|part| part.strip_prefix(name));
        // A tool that reads the replication stream listens on no port.
        let port = part("port=")?.parse().ok().filter(|port| *port != 0)?;
        Some(Neighbour { target: node.peer(Some(part("ip=")?.into()), port), is_primary: false })
    };
    (0..info.number("connected_slaves").unwrap_or(0)).filter_map(replica).collect()
}

pub fn primary_of(node: &Target, info: &Info) -> Option<Neighbour> {
    let port = info.text("master_port").parse().ok()?;
    let target = node.peer(Some(info.text("master_host").to_owned()), port);
    Some(Neighbour { target, is_primary: true })
}
