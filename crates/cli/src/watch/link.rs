//! A connection to one node, made again as needed.

use crate::target::{Target, plain};
use anyhow::{Context, Result};
use redis::{Connection, RedisResult};

pub struct Link {
    pub target: Target,
    connection: Option<Connection>,
}

impl Link {
    pub fn new(target: Target) -> Self {
        Self { target, connection: None }
    }

    pub fn ask<T>(&mut self, question: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let is_reused = self.connection.is_some();
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.target.connect()?.connection,
        };
        let answer = question(&mut connection);
        match &answer {
            // A healthy server may have closed it, for being idle or by CLIENT KILL.
            Err(error) if is_reused && error.is_io_error() && !error.is_timeout() => {
                return self.ask(question);
            }
            // Unless the server refused, replies may still be on their way.
            Err(error) if error.code().is_none() => {}
            _ => self.connection = Some(connection),
        }
        answer.map_err(plain).with_context(|| format!("cannot read {}", self.target.address()))
    }
}
