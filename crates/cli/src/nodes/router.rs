//! Sends a command to the primary that has its key, and connects to no node that it does not need.

use super::link::Link;
use super::neighbours;
use super::roles::listed_peer;
use crate::primaries::Keyed;
use crate::target::Target;
use crate::text::one_line;
use anyhow::{Result, anyhow};
use redis::{Cmd, Value, cmd};
use std::collections::HashMap;

/// Redirects to follow, and replicas of replicas to climb.
const MOST_HOPS: usize = 8;

pub struct Router {
    /// The first node to ask. Outside a cluster it is the primary, unless `is_on_replica`.
    pub home: Target,
    pub in_cluster: bool,
    pub is_on_replica: bool,
    /// By address. A failure is kept, so that a node that is down is waited for once.
    links: HashMap<String, Result<Link, String>>,
}

impl Router {
    pub fn new(target: &Target) -> Result<Self> {
        let mut link = Link::open(&target.resolve()?)?;
        for _ in 0..MOST_HOPS {
            let Some(primary) = primary_of(&mut link) else { break };
            link = primary;
        }
        link.ensure_module()?;
        Ok(Self {
            home: link.target.clone(),
            in_cluster: link.in_cluster,
            is_on_replica: !link.in_cluster && !link.is_primary,
            links: HashMap::from([(link.target.address(), Ok(link))]),
        })
    }

    pub fn link(&mut self, node: &Target) -> Result<&mut Link> {
        let open = || Link::open(node).and_then(|link| link.ensure_module().map(|()| link));
        let link = self.links.entry(node.address());
        let link = link.or_insert_with(|| open().map_err(|error| one_line(&error)));
        link.as_mut().map_err(|why| anyhow!("{why}"))
    }

    /// As they are now, with those that are down and have not been replaced.
    pub fn primaries(&mut self) -> Result<Vec<Target>> {
        let home = self.home.clone();
        if !self.in_cluster {
            return Ok(vec![home]);
        }
        let nodes = neighbours::in_cluster(self.link(&home)?)?;
        Ok(nodes.into_iter().filter(|node| node.is_primary).map(|node| node.target).collect())
    }

    /// The reply, which may be a refusal, and the node that gave it.
    pub fn ask(&mut self, command: &Cmd) -> Result<(Value, Target)> {
        let home = self.home.clone();
        let reply = self.link(&home)?.reply(command)?;
        self.follow(command, reply, home)
    }

    /// One pipeline, to the node that should have the keys.
    pub fn send(&mut self, node: &Target, commands: &[Keyed]) -> Result<Vec<Value>> {
        let commands = Vec::from_iter(commands.iter().map(|(_, command)| command));
        let replies = self.link(node)?.exchange(&commands)?;
        let settle = |(command, reply)| Ok(self.follow(command, reply, node.clone())?.0);
        commands.into_iter().zip(replies).map(settle).collect()
    }

    fn follow(
        &mut self,
        command: &Cmd,
        mut reply: Value,
        mut node: Target,
    ) -> Result<(Value, Target)> {
        for _ in 0..MOST_HOPS {
            let Some((next, is_asked)) = redirect(&reply, &node) else { break };
            let asking = is_asked.then(|| cmd("ASKING"));
            let again = Vec::from_iter(asking.iter().chain([command]));
            reply = self.link(&next)?.exchange(&again)?.pop().unwrap_or(Value::Nil);
            node = next;
        }
        Ok((reply, node))
    }
}

/// Of a replica outside a cluster, if it can be found and reached.
fn primary_of(link: &mut Link) -> Option<Link> {
    if link.is_primary || link.in_cluster {
        return None;
    }
    let info = link.info(&["replication"]).ok()?;
    Link::open(&neighbours::primary_of(&link.target, &info)?.target).ok()
}

/// Where `MOVED slot HOST:PORT` or `ASK` points, and whether it is `ASK`.
fn redirect(reply: &Value, from: &Target) -> Option<(Target, bool)> {
    let Value::ServerError(error) = reply else { return None };
    let code = Some(error.code()).filter(|code| ["MOVED", "ASK"].contains(code))?;
    let (host, port) = error.details()?.split(' ').nth(1)?.rsplit_once(':')?;
    Some((listed_peer(from, Some(host.to_owned()), port.parse().ok()?), code == "ASK"))
}
