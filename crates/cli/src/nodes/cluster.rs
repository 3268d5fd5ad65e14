//! What a node says of its cluster: the other nodes, their roles and their slots.

use super::connection::Connection;
use super::reply::{Fields, field};
use crate::target::Target;
use anyhow::{Context, Result, ensure};
use redis::{Value, cmd, from_redis_value, from_redis_value_ref};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Or the only node, whatever its role.
    Primary,
    Replica,
    /// In a cluster, with no slots: it is new, or its replica has taken over.
    Spare,
}

pub struct Listed {
    pub target: Target,
    pub role: Role,
    pub is_failed: bool,
    /// A node has no port once another has taken its address.
    pub has_port: bool,
    /// Its shard's, each range with its first and last.
    pub slots: Vec<(usize, usize)>,
}

pub fn list(connection: &mut Connection) -> Result<Vec<Listed>> {
    let shards = connection.call(cmd("CLUSTER").arg("SHARDS"));
    in_shards(&connection.target, shards.context("cannot list the cluster's nodes")?)
}

/// From the reply of CLUSTER SHARDS.
pub fn in_shards(asked: &Target, shards: Vec<Fields>) -> Result<Vec<Listed>> {
    let text = |node: &Fields, name| field::<String>(node, name).unwrap_or_default();
    let is_failed = |node: &Fields| text(node, "health").starts_with("fail");
    let is_replica = |node: &Fields| text(node, "role") == "replica";
    let mut listed = Vec::new();
    for shard in &shards {
        let slots: Vec<_> = field(shard, "slots").context("CLUSTER SHARDS lists no slots")?;
        let nodes: Vec<Fields> = field(shard, "nodes").context("CLUSTER SHARDS lists no nodes")?;
        // A primary that has failed over is still listed as one, until it returns as a replica.
        let has_live_primary = nodes.iter().any(|node| !is_replica(node) && !is_failed(node));
        for node in &nodes {
            let role = match is_replica(node) {
                true => Role::Replica,
                false if slots.is_empty() || (is_failed(node) && has_live_primary) => Role::Spare,
                false => Role::Primary,
            };
            let port = field(node, if asked.is_tls() { "tls-port" } else { "port" }).unwrap_or(0);
            listed.push(Listed {
                target: peer(asked, field(node, "endpoint"), port),
                role,
                is_failed: is_failed(node),
                has_port: port != 0,
                slots: slots.clone(),
            });
        }
    }
    Ok(listed)
}

/// From the reply of CLUSTER SLOTS, for a user who may run only that. It leaves out failed nodes.
pub fn in_slots(asked: &Target, ranges: Vec<Vec<Value>>) -> Result<Vec<(Target, Role)>> {
    let mut listed = Vec::new();
    for (rank, node) in ranges.into_iter().flat_map(|range| range.into_iter().skip(2).enumerate()) {
        let node: Vec<Value> = from_redis_value(node)?;
        ensure!(node.len() >= 2, "CLUSTER SLOTS lists a node without an address");
        let target = peer(asked, from_redis_value_ref(&node[0])?, from_redis_value_ref(&node[1])?);
        listed.push((target, if rank == 0 { Role::Primary } else { Role::Replica }));
    }
    Ok(listed)
}

/// Where `MOVED slot HOST:PORT` or `ASK` points, and whether it is `ASK`.
pub fn redirect(reply: &Value, from: &Target) -> Option<(Target, bool)> {
    let Value::ServerError(error) = reply else { return None };
    let code = Some(error.code()).filter(|code| ["MOVED", "ASK"].contains(code))?;
    let (host, port) = error.details()?.split(' ').nth(1)?.rsplit_once(':')?;
    Some((peer(from, Some(host.to_owned()), port.parse().ok()?), code == "ASK"))
}

/// A node whose host is not known is on the host that was asked.
fn peer(asked: &Target, host: Option<String>, port: u16) -> Target {
    asked.peer(host.filter(|host| !["", "?"].contains(&host.as_str())), port)
}
