//! A connection to one server, which need not have the module.

use super::reply::{Fields, Info, accepted, field};
use super::version::Version;
use crate::target::{Target, plain};
use anyhow::{Context, Result, ensure};
use redis::{Cmd, FromRedisValue, RedisResult, Value, cmd};

pub struct Connection {
    pub target: Target,
    /// `redis` or `valkey`.
    pub server: String,
    pub version: String,
    pub module: Option<Version>,
    pub is_primary: bool,
    pub in_cluster: bool,
    /// Gone after a failure, so that a node that hangs costs one timeout.
    socket: Option<redis::Connection>,
    was_closed: bool,
}

impl Connection {
    pub fn open(target: &Target) -> Result<Self> {
        let (socket, hello) = target.reach()?;
        let text = |name| field::<String>(&hello, name).unwrap_or_default();
        ensure!(
            text("mode") != "sentinel",
            "{} is a Sentinel: give it as --sentinel, with --url redis://SERVICE",
            target.address()
        );
        let modules: Vec<Fields> = field(&hello, "modules").unwrap_or_default();
        let is_guard = |module: &&Fields| field(module, "name") == Some("guard".to_owned());
        Ok(Self {
            target: target.clone(),
            server: text("server"),
            version: text("version"),
            module: modules.iter().find(is_guard).and_then(|it| field(it, "ver")).map(Version),
            is_primary: text("role") != "replica",
            in_cluster: text("mode") == "cluster",
            socket: Some(socket),
            was_closed: false,
        })
    }

    /// Refuses a server whose module is missing or too old.
    pub fn to_module(target: &Target) -> Result<Self> {
        let connection = Self::open(target)?;
        connection.ensure_module().map(|()| connection)
    }

    pub fn ensure_module(&self) -> Result<()> {
        let address = self.target.address();
        let version = self.module.with_context(|| {
            format!(
                "{address} does not have the guard module: \
                 add `loadmodule /path/to/libredis_guard.so` to its redis.conf"
            )
        })?;
        Ok(version.check(address)?)
    }

    /// One pipeline. A refusal is a reply.
    pub fn exchange(&mut self, commands: &[&Cmd]) -> Result<Vec<Value>> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        self.send(commands)?;
        self.receive(commands.len())
    }

    pub(super) fn send(&mut self, commands: &[&Cmd]) -> Result<()> {
        let mut packed = Vec::new();
        commands.iter().for_each(|command| command.write_packed_command(&mut packed));
        self.on_socket(|socket| socket.send_packed_command(&packed))
    }

    pub(super) fn receive(&mut self, count: usize) -> Result<Vec<Value>> {
        self.on_socket(|socket| (0..count).map(|_| socket.recv_response()).collect())
    }

    fn on_socket<T>(
        &mut self,
        work: impl FnOnce(&mut redis::Connection) -> RedisResult<T>,
    ) -> Result<T> {
        let lost = || format!("lost {}", self.target.address());
        let outcome = work(self.socket.as_mut().with_context(lost)?);
        if let Err(error) = &outcome {
            (self.socket, self.was_closed) = (None, error.is_io_error() && !error.is_timeout());
        }
        outcome.map_err(plain).with_context(lost)
    }

    /// A refusal is a reply.
    pub fn reply(&mut self, command: &Cmd) -> Result<Value> {
        Ok(self.exchange(&[command])?.pop().unwrap_or(Value::Nil))
    }

    pub fn call<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        accepted(self.reply(command)?)
    }

    pub fn info(&mut self, sections: &[&str]) -> Result<Info> {
        Ok(Info::parse(&self.call::<String>(cmd("INFO").arg(sections))?))
    }

    pub fn is_lost(&self) -> bool {
        self.socket.is_none()
    }

    /// Lost, and not for want of an answer. A healthy server closes a connection that is idle.
    pub fn was_closed(&self) -> bool {
        self.was_closed
    }
}
