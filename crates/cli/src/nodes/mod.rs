//! Every node of a deployment, for commands that must go on while some are down.
//!
//! `primaries` is for work that needs them all, and must learn of every failover.

mod link;
mod neighbours;
mod roles;
mod router;
mod settings;

pub use link::{Fields, Info, Link, field, is_unknown_command};
pub use neighbours::replicas_from_sentinel;
pub use roles::{Role, listed_in, listed_peer};
pub use router::Router;
pub use settings::SettingsArgs;

use crate::target::Target;
use crate::text::{one_line, printable};
use anyhow::Result;
use neighbours::Neighbour;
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
    pub link: Result<Link, String>,
}

impl Member {
    fn reach(node: &Neighbour) -> Self {
        let link = Link::open(&node.target).map_err(|error| one_line(&error));
        let is_primary = link.as_ref().map_or(node.is_primary, |link| link.is_primary);
        Self { address: printable(node.target.address()), is_primary, link }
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
        let mut link = Link::open(&first.target)?;
        if !link.in_cluster {
            return Ok(Self::by_replication(vec![first]));
        }
        let listed = neighbours::in_cluster(&mut link)?;
        let gap = neighbours::ensure_all_listed(&mut link, listed.len()).err();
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
                if let Ok(link) = &mut member.link {
                    match link.info(&["server", "replication"]) {
                        Ok(info) if !run_ids.insert(info.text("run_id").to_owned()) => continue,
                        Ok(info) => {
                            next.extend(neighbours::replicas_of(&link.target, &info));
                            if !nodes.members.iter().any(|known| known.is_primary) {
                                next.extend(neighbours::primary_of(&link.target, &info));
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
