//! One connection to each primary, with no hidden retry: a caller must learn of every failover.

mod layout;

pub use layout::{Directory, Layout, SLOTS, slot_of};

use crate::target::plain;
use anyhow::{Context, Result, bail, ensure};
use redis::{Cmd, Connection, FromRedisValue, Value, cmd, from_redis_value};

/// A command can be redirected again while its slot moves on.
const MOST_REDIRECTS: usize = 8;

pub struct Primaries {
    pub layout: Layout,
    connections: Vec<Connection>,
}

/// A command, and the slot of its keys.
pub type Keyed = (u16, Cmd);

pub fn keyed(name: &str, key: &[u8]) -> Keyed {
    let mut command = cmd(name);
    command.arg(key);
    (slot_of(key), command)
}

impl Primaries {
    pub fn connect(layout: Layout) -> Result<Self> {
        let nodes = layout.primaries.iter().map(|primary| Ok(primary.connect()?.connection));
        Ok(Self { connections: nodes.collect::<Result<_>>()?, layout })
    }

    /// The indexes of the primaries.
    pub fn all(&self) -> std::ops::Range<usize> {
        0..self.connections.len()
    }

    /// Sends each command to its primary, in one pipeline a primary. A refusal is a reply.
    pub fn exchange<'a>(
        &mut self,
        commands: impl IntoIterator<Item = (usize, &'a Cmd)>,
    ) -> Result<Vec<Value>> {
        let (mut pipelines, mut order) = (vec![Vec::new(); self.connections.len()], Vec::new());
        for (node, command) in commands {
            command.write_packed_command(&mut pipelines[node]);
            order.push(node);
        }
        let lost = |node: usize| format!("lost {}", self.layout.primaries[node].address());
        for (node, pipeline) in pipelines.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
            let sent = self.connections[node].send_packed_command(pipeline);
            sent.map_err(plain).with_context(|| lost(node))?;
        }
        let receive = |node: usize| {
            self.connections[node].recv_response().map_err(plain).with_context(|| lost(node))
        };
        order.into_iter().map(receive).collect()
    }

    pub fn call<T: FromRedisValue>(&mut self, node: usize, command: &Cmd) -> Result<T> {
        accepted(self.exchange([(node, command)])?.pop().unwrap_or(Value::Nil))
    }

    /// Sends each command to its slot's owner. It follows a moving slot, but only to a primary that
    /// had slots when the layout was read: any other is a failover, or has joined since.
    pub fn route(&mut self, commands: &[Keyed]) -> Result<Vec<Value>> {
        let routed = commands.iter().map(|(slot, command)| (self.layout.owner(*slot), command));
        let mut replies = self.exchange(Vec::from_iter(routed))?;
        for ((slot, command), reply) in commands.iter().zip(&mut replies) {
            for _ in 0..MOST_REDIRECTS {
                let Value::ServerError(error) = &*reply else { break };
                let is_asked = match error.code() {
                    "ASK" => true,
                    "MOVED" => false,
                    _ => break,
                };
                let address = error.details().and_then(|details| details.split(' ').nth(1));
                let node = address.and_then(|address| self.layout.serving_at(address));
                let node = node.context("a slot has gone to another primary")?;
                if !is_asked {
                    self.layout.move_slot(*slot, node);
                }
                let asking = is_asked.then(|| cmd("ASKING"));
                let again = asking.iter().chain([command]).map(|command| (node, command));
                *reply = self.exchange(again)?.pop().unwrap_or(Value::Nil);
            }
        }
        Ok(replies)
    }

    /// As `route`, and a refusal is an error.
    pub fn route_all<T: FromRedisValue>(&mut self, commands: &[Keyed]) -> Result<Vec<T>> {
        self.route(commands)?.into_iter().map(accepted).collect()
    }

    /// The cluster as its first primary now sees it.
    pub fn read_layout(&mut self) -> Result<Layout> {
        match self.layout.is_cluster {
            true => Layout::of_cluster(&self.layout.primaries[0], &mut self.connections[0]),
            false => Ok(self.layout.clone()),
        }
    }

    pub fn ensure_same_primaries(&mut self) -> Result<()> {
        let now = self.read_layout()?;
        ensure!(now.addresses() == self.layout.addresses(), "the cluster's primaries have changed");
        Ok(())
    }

    /// Each primary's own clock, in Unix milliseconds.
    pub fn times(&mut self) -> Result<Vec<u64>> {
        let time = cmd("TIME");
        let replies = self.exchange(self.all().map(|node| (node, &time)))?.into_iter();
        let millis = |(seconds, micros): (u64, u64)| seconds * 1000 + micros / 1000;
        replies.map(|reply| accepted(reply).map(millis)).collect()
    }
}

/// Turns a refusal into an error.
pub fn accepted<T: FromRedisValue>(reply: Value) -> Result<T> {
    match reply {
        Value::ServerError(error) => bail!("{} {}", error.code(), error.details().unwrap_or("")),
        reply => Ok(from_redis_value(reply)?),
    }
}

pub fn is_refusal(reply: &Value, code: &str) -> bool {
    matches!(reply, Value::ServerError(error) if error.code() == code)
}
