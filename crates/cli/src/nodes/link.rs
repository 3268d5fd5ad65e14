//! A connection to one server, which need not have the module.

use crate::primaries::accepted;
use crate::target::{Target, plain};
use anyhow::{Context, Result, ensure};
use redis::{Cmd, Connection, FromRedisValue, Value, cmd, from_redis_value_ref};
use std::collections::{BTreeMap, HashMap};

pub struct Link {
    pub target: Target,
    /// `redis` or `valkey`.
    pub server: String,
    pub version: String,
    /// The guard module's version, with 1.2.3 as 10203.
    pub module: Option<u64>,
    pub is_primary: bool,
    pub in_cluster: bool,
    /// Gone after a failure, so that a node that hangs costs one timeout.
    connection: Option<Connection>,
}

pub type Fields = HashMap<String, Value>;

/// The reply of INFO.
#[derive(Default)]
pub struct Info(pub BTreeMap<String, String>);

pub fn field<T: FromRedisValue>(fields: &Fields, name: &str) -> Option<T> {
    from_redis_value_ref(fields.get(name)?).ok()
}

pub fn is_unknown_command(reply: &Value) -> bool {
    matches!(reply, Value::ServerError(error)
        if error.details().is_some_and(|details| details.starts_with("unknown command")))
}

impl Link {
    pub fn open(target: &Target) -> Result<Self> {
        let (connection, hello) = target.reach()?;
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
            module: modules.iter().find(is_guard).and_then(|module| field(module, "ver")),
            is_primary: text("role") != "replica",
            in_cluster: text("mode") == "cluster",
            connection: Some(connection),
        })
    }

    pub fn ensure_module(&self) -> Result<()> {
        ensure!(self.module.is_some(), "{} does not have the guard module", self.target.address());
        Ok(())
    }

    /// One pipeline. A refusal is a reply.
    pub fn exchange(&mut self, commands: &[&Cmd]) -> Result<Vec<Value>> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let lost = || format!("lost {}", self.target.address());
        let mut connection = self.connection.take().with_context(lost)?;
        let packed = Vec::from_iter(commands.iter().flat_map(|it| it.get_packed_command()));
        let replies = connection
            .send_packed_command(&packed)
            .and_then(|()| commands.iter().map(|_| connection.recv_response()).collect());
        let replies = replies.map_err(plain).with_context(lost)?;
        self.connection = Some(connection);
        Ok(replies)
    }

    /// A refusal is a reply.
    pub fn reply(&mut self, command: &Cmd) -> Result<Value> {
        Ok(self.exchange(&[command])?.pop().unwrap_or(Value::Nil))
    }

    pub fn call<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        accepted(self.reply(command)?)
    }

    pub fn is_lost(&self) -> bool {
        self.connection.is_none()
    }

    pub fn info(&mut self, sections: &[&str]) -> Result<Info> {
        let text: String = self.call(cmd("INFO").arg(sections))?;
        let pairs = text.lines().filter_map(|line| line.split_once(':'));
        Ok(Info(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
    }
}

impl Info {
    /// Empty for a field that is not there.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.text(name).parse().ok()
    }
}
