//! What each node in a reply to CLUSTER SHARDS is to its cluster.

use super::link::{Fields, field};
use crate::target::Target;
use anyhow::{Context, Result};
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
}

pub fn listed_in(asked: &Target, shards: &[Fields]) -> Result<Vec<Listed>> {
    let text = |node: &Fields, name| field::<String>(node, name).unwrap_or_default();
    let is_failed = |node: &Fields| text(node, "health").starts_with("fail");
    let is_replica = |node: &Fields| text(node, "role") == "replica";
    let mut listed = Vec::new();
    for shard in shards {
        let has_slots = field::<Vec<u16>>(shard, "slots").is_some_and(|slots| !slots.is_empty());
        let nodes: Vec<Fields> = field(shard, "nodes").context("CLUSTER SHARDS lists no nodes")?;
        // A primary that has failed over is still listed as one, until it returns as a replica.
        let has_live_primary = nodes.iter().any(|node| !is_replica(node) && !is_failed(node));
        for node in &nodes {
            let role = match is_replica(node) {
                true => Role::Replica,
                false if !has_slots || (is_failed(node) && has_live_primary) => Role::Spare,
                false => Role::Primary,
            };
            let port = field(node, if asked.is_tls() { "tls-port" } else { "port" }).unwrap_or(0);
            let target = listed_peer(asked, field(node, "endpoint"), port);
            listed.push(Listed { target, role, is_failed: is_failed(node), has_port: port != 0 });
        }
    }
    Ok(listed)
}

/// A node whose host is not known is on the host that was asked.
pub fn listed_peer(asked: &Target, host: Option<String>, port: u16) -> Target {
    asked.peer(host.filter(|host| !["", "?"].contains(&host.as_str())), port)
}
