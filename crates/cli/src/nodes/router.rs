//! Sends each command to the primary that has its key. It follows redirects, and repeats nothing
//! else, so a caller learns of every failure.

use super::cluster::redirect;
use super::connection::Connection;
use super::layout::{Layout, slot_of};
use super::neighbours;
use super::reply::accepted;
use crate::target::Target;
use crate::text::{one_line, printable};
use anyhow::{Context, Result, anyhow, ensure};
use redis::{Cmd, FromRedisValue, Value, cmd};
use std::collections::BTreeMap;
use std::ops::Range;

/// Redirects to follow, and replicas of replicas to climb.
const MOST_HOPS: usize = 8;
/// The node that a router began with.
const FIRST: usize = 0;

/// A node goes by its index in `layout.primaries`.
pub struct Router {
    pub layout: Layout,
    /// Outside a cluster, its one node is a replica.
    pub is_on_replica: bool,
    /// It may use no node but those that had slots when the layout was read.
    is_pinned: bool,
    /// A failure is kept, so that a node that is down is waited for once.
    connections: BTreeMap<usize, Result<Connection, String>>,
}

/// A command, and the slot of its keys.
pub type Keyed = (u16, Cmd);

pub fn keyed(name: &str, key: &[u8]) -> Keyed {
    let mut command = cmd(name);
    command.arg(key);
    (slot_of(key), command)
}

impl Router {
    /// Begins with the node that `target` names, and connects to no other until it is needed.
    pub fn new(target: &Target) -> Result<Self> {
        Self::beginning_with(Connection::open(&target.resolve()?)?)
    }

    /// As `new`, but goes from a replica up to its primary, if that can be found and reached.
    pub fn to_primary(target: &Target) -> Result<Self> {
        let mut node = Connection::open(&target.resolve()?)?;
        for _ in 0..MOST_HOPS {
            let Some(primary) = primary_of(&mut node) else { break };
            node = primary;
        }
        Self::beginning_with(node)
    }

    fn beginning_with(node: Connection) -> Result<Self> {
        node.ensure_module()?;
        Ok(Self {
            layout: Layout::of_one(&node),
            is_on_replica: !node.in_cluster && !node.is_primary,
            is_pinned: false,
            connections: BTreeMap::from([(FIRST, Ok(node))]),
        })
    }

    /// For work that needs every primary, and must learn of every failover. It follows a moving
    /// slot, but a redirect to a node that had none is an error.
    pub fn pinned(layout: Layout) -> Result<Self> {
        let mut router =
            Self { layout, is_on_replica: false, is_pinned: true, connections: BTreeMap::new() };
        router.all().try_for_each(|node| router.connection(node).map(drop))?;
        Ok(router)
    }

    pub fn ensure_on_primary(&self) -> Result<()> {
        ensure!(
            !self.is_on_replica,
            "{} is a replica, and its primary cannot be found or reached",
            self.address(FIRST)
        );
        Ok(())
    }

    /// The nodes that it knows. For a pinned router, those are the primaries.
    pub fn all(&self) -> Range<usize> {
        0..self.layout.primaries.len()
    }

    /// As they are now, with those that are down and have not been replaced.
    pub fn find_primaries(&mut self) -> Result<Vec<usize>> {
        if !self.layout.is_cluster {
            return Ok(vec![FIRST]);
        }
        let nodes = neighbours::in_cluster(self.connection(FIRST)?)?;
        let primaries = nodes.iter().filter(|node| node.is_primary);
        Ok(primaries.map(|node| self.layout.include(&node.target)).collect())
    }

    pub fn address(&self, node: usize) -> String {
        printable(self.layout.primaries[node].address())
    }

    pub fn connection(&mut self, node: usize) -> Result<&mut Connection> {
        let open = || Connection::to_module(&self.layout.primaries[node]);
        let known = self.connections.entry(node);
        let known = known.or_insert_with(|| open().map_err(|error| one_line(&error)));
        known.as_mut().map_err(|why| anyhow!("{why}"))
    }

    pub fn has_closed_connection(&self) -> bool {
        self.connections.values().flatten().any(Connection::was_closed)
    }

    /// Sends each command to the node that is given, in one pipeline a node. A refusal is a reply,
    /// and so is a redirect.
    pub fn exchange<'a>(
        &mut self,
        commands: impl IntoIterator<Item = (usize, &'a Cmd)>,
    ) -> Result<Vec<Value>> {
        let (mut pipelines, mut order) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (node, command) in commands {
            pipelines.entry(node).or_default().push(command);
            order.push(node);
        }
        let send = |(node, pipeline): (&usize, &Vec<&Cmd>)| self.connection(*node)?.send(pipeline);
        let sent = Vec::from_iter(pipelines.iter().map(send));
        // Every node is read though one fails, or its replies would be taken for later ones.
        let received =
            Vec::from_iter(pipelines.iter().zip(sent).map(|((node, pipeline), sent)| {
                sent?;
                Ok((*node, self.connection(*node)?.receive(pipeline.len())?.into_iter()))
            }));
        let mut replies = received.into_iter().collect::<Result<BTreeMap<_, _>>>()?;
        Ok(order.iter().filter_map(|node| replies.get_mut(node)?.next()).collect())
    }

    pub fn call<T: FromRedisValue>(&mut self, node: usize, command: &Cmd) -> Result<T> {
        self.connection(node)?.call(command)
    }

    /// Sends the command to its slot's owner. Returns the reply, which may be a refusal, and the
    /// node that gave it.
    pub fn ask(&mut self, command: &Keyed) -> Result<(Value, usize)> {
        let node = self.layout.owner(command.0);
        let reply = self.connection(node)?.reply(&command.1)?;
        self.follow(command, reply, node)
    }

    /// Sends each command to its slot's owner. A refusal is a reply.
    pub fn route(&mut self, commands: &[Keyed]) -> Result<Vec<Value>> {
        let owners = Vec::from_iter(commands.iter().map(|(slot, _)| self.layout.owner(*slot)));
        self.route_by(&owners, commands)
    }

    /// As `route`, for keys that were just found on this node.
    pub fn route_from(&mut self, node: usize, commands: &[Keyed]) -> Result<Vec<Value>> {
        self.route_by(&vec![node; commands.len()], commands)
    }

    /// As `route`, and a refusal is an error.
    pub fn route_all<T: FromRedisValue>(&mut self, commands: &[Keyed]) -> Result<Vec<T>> {
        self.route(commands)?.into_iter().map(accepted).collect()
    }

    fn route_by(&mut self, nodes: &[usize], commands: &[Keyed]) -> Result<Vec<Value>> {
        let routed = || nodes.iter().copied().zip(commands);
        let replies = self.exchange(routed().map(|(node, (_, command))| (node, command)))?;
        let settle = |((node, command), reply)| Ok(self.follow(command, reply, node)?.0);
        routed().zip(replies).map(settle).collect()
    }

    fn follow(
        &mut self,
        (slot, command): &Keyed,
        mut reply: Value,
        mut node: usize,
    ) -> Result<(Value, usize)> {
        for _ in 0..MOST_HOPS {
            let Some((next, is_asked)) = redirect(&reply, &self.layout.primaries[node]) else {
                break;
            };
            node = match self.is_pinned {
                true => self.layout.serving(&next).context("a slot has gone to another primary")?,
                false => self.layout.include(&next),
            };
            if !is_asked {
                self.layout.move_slot(*slot, node);
            }
            let asking = is_asked.then(|| cmd("ASKING"));
            let again = Vec::from_iter(asking.iter().chain([command]));
            reply = self.connection(node)?.exchange(&again)?.pop().unwrap_or(Value::Nil);
        }
        Ok((reply, node))
    }

    /// The cluster as its first node now sees it.
    pub(super) fn read_layout(&mut self) -> Result<Layout> {
        match self.layout.is_cluster {
            true => Layout::of_cluster(self.connection(FIRST)?),
            false => Ok(self.layout.clone()),
        }
    }

    pub fn ensure_same_primaries(&mut self) -> Result<()> {
        let now = self.read_layout()?;
        ensure!(now.addresses() == self.layout.addresses(), "the cluster's primaries have changed");
        Ok(())
    }

    /// Each node's own clock, in Unix milliseconds.
    pub fn times(&mut self) -> Result<Vec<u64>> {
        let time = cmd("TIME");
        let replies = self.exchange(self.all().map(|node| (node, &time)))?.into_iter();
        let millis = |(seconds, micros): (u64, u64)| seconds * 1000 + micros / 1000;
        replies.map(|reply| accepted(reply).map(millis)).collect()
    }
}

/// Of a replica outside a cluster, if it can be found and reached.
fn primary_of(node: &mut Connection) -> Option<Connection> {
    if node.is_primary || node.in_cluster {
        return None;
    }
    let info = node.info(&["replication"]).ok()?;
    Connection::open(&neighbours::primary_of(&node.target, &info)?.target).ok()
}
