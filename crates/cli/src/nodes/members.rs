//! Every node of a deployment, for commands that must go on while some are down.

use super::connection::Connection;
use super::neighbours::{self, Neighbour};
use crate::target::Target;
use crate::text::{one_line, printable};
use anyhow::Result;
use std::collections::HashSet;
use std::{panic, thread};

pub struct Nodes {
    /// The primaries come first.
    pub members: Vec<Member>,
    /// Why there may be more.
    pub gaps: Vec<String>,
}

pub struct Member {
    pub address: String,
    pub is_primary: bool,
    /// Or why it cannot be reached.
    pub connection: Result<Connection, String>,
}

impl Member {
    fn reach(node: &Neighbour) -> Self {
        let connection = Connection::open(&node.target).map_err(|error| one_line(&error));
        let is_primary =
            connection.as_ref().map_or(node.is_primary, |connection| connection.is_primary);
        Self { address: printable(node.target.address()), is_primary, connection }
    }

    pub fn role(&self) -> &'static str {
        if self.is_primary { "primary" } else { "replica" }
    }
}

impl Nodes {
    pub fn find(target: &Target) -> Result<Self> {
        let first = Neighbour { target: target.resolve()?, is_primary: true };
        if target.has_sentinels() {
            let mut known = vec![first];
            known.extend(neighbours::replicas_from_sentinel(target)?);
            return Ok(Self::by_replication(known));
        }
        let mut connection = Connection::open(&first.target)?;
        if !connection.in_cluster {
            return Ok(Self::by_replication(vec![first]));
        }
        let listed = neighbours::in_cluster(&mut connection)?;
        let gap = neighbours::ensure_all_listed(&mut connection, listed.len()).err();
        let gaps = Vec::from_iter(gap.map(|error| one_line(&error)));
        Ok(Self { members: at_once(&listed, Member::reach), gaps })
    }

    /// Goes up to the primary, and down through replicas of replicas.
    fn by_replication(mut next: Vec<Neighbour>) -> Self {
        let mut nodes = Self { members: Vec::new(), gaps: Vec::new() };
        // One server can go by several addresses.
        let (mut addresses, mut run_ids) = (HashSet::new(), HashSet::new());
        while !next.is_empty() {
            next.retain(|node| addresses.insert(node.target.address()));
            for mut member in at_once(&std::mem::take(&mut next), Member::reach) {
                if let Ok(connection) = &mut member.connection {
                    match connection.info(&["server", "replication"]) {
                        Ok(info) if !run_ids.insert(info.text("run_id").to_owned()) => continue,
                        Ok(info) => {
                            next.extend(neighbours::replicas_of(&connection.target, &info));
                            if !nodes.members.iter().any(|known| known.is_primary) {
                                next.extend(neighbours::primary_of(&connection.target, &info));
                            }
                        }
                        Err(error) => nodes.gaps.push(format!(
                            "cannot list the replicas of {}: {}",
                            member.address,
                            one_line(&error)
                        )),
                    }
                }
                nodes.members.push(member);
            }
        }
        nodes.members.sort_by_key(|member| (!member.is_primary, member.address.clone()));
        nodes
    }
}

/// A thread for each, so that nodes that hang are all waited for together.
pub fn at_once<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(items.into_iter().map(|item| scope.spawn(|| work(item))));
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
    })
}
