//! CONFIG, under whatever name the servers know it by.

use super::connection::Connection;
use super::reply::accepted;
use anyhow::{Result, ensure};
use redis::{FromRedisValue, Value, cmd};
use std::collections::BTreeMap;

#[derive(clap::Args)]
pub struct SettingsArgs {
    /// The name that rename-command has given to CONFIG
    #[arg(long, global = true, value_name = "NAME", default_value = "CONFIG")]
    #[arg(env = "REDIS_GUARD_CONFIG_COMMAND", hide_env_values = true)]
    config_command: String,
}

impl SettingsArgs {
    pub fn get(
        &self,
        connection: &mut Connection,
        names: &[&str],
    ) -> Result<BTreeMap<String, String>> {
        self.call(connection, &[&["GET"], names].concat())
    }

    pub fn set(&self, connection: &mut Connection, name: &str, value: &str) -> Result<()> {
        self.call(connection, &["SET", name, value])
    }

    pub fn rewrite(&self, connection: &mut Connection) -> Result<()> {
        self.call(connection, &["REWRITE"])
    }

    fn call<T: FromRedisValue>(&self, connection: &mut Connection, args: &[&str]) -> Result<T> {
        let reply = connection.reply(cmd(&self.config_command).arg(args))?;
        // The server's own words would show the name, which is a secret.
        ensure!(
            !is_unknown_command(&reply),
            "CONFIG is renamed or disabled: give its name with --config-command"
        );
        accepted(reply)
    }
}

fn is_unknown_command(reply: &Value) -> bool {
    matches!(reply, Value::ServerError(error)
        if error.details().is_some_and(|details| details.starts_with("unknown command")))
}
