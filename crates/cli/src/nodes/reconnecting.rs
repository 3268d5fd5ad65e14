//! A connection to one node with the module, made again as needed. It is for reads alone, since a
//! command may be sent twice.

use super::connection::Connection;
use super::reply::accepted;
use crate::target::Target;
use anyhow::{Context, Result};
use redis::{Cmd, FromRedisValue, Value};

pub struct Reconnecting {
    pub target: Target,
    connection: Option<Connection>,
}

impl Reconnecting {
    pub fn new(target: Target) -> Self {
        Self { target, connection: None }
    }

    /// One pipeline. A refusal is a reply.
    pub fn exchange(&mut self, commands: &[&Cmd]) -> Result<Vec<Value>> {
        if let Some(connection) = self.connection.as_mut().filter(|it| !it.is_lost()) {
            let replies = connection.exchange(commands);
            if !connection.was_closed() {
                return replies;
            }
        }
        self.connection.insert(Connection::to_module(&self.target)?).exchange(commands)
    }

    pub fn reply(&mut self, command: &Cmd) -> Result<Value> {
        Ok(self.exchange(&[command])?.pop().unwrap_or(Value::Nil))
    }

    pub fn call<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        let reply = self.reply(command)?;
        self.accepted(reply)
    }

    /// Turns a refusal into an error that names the node.
    pub fn accepted<T: FromRedisValue>(&self, reply: Value) -> Result<T> {
        accepted(reply).with_context(|| format!("cannot read {}", self.target.address()))
    }
}
