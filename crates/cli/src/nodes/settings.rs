//! CONFIG, under whatever name the servers know it by.

use super::link::{Link, is_unknown_command};
use crate::primaries::accepted;
use anyhow::{Result, ensure};
use redis::{FromRedisValue, cmd};
use std::collections::BTreeMap;

#[derive(clap::Args)]
pub struct SettingsArgs {
    /// The name that rename-command has given to CONFIG
    #[arg(long, global = true, value_name = "NAME", default_value = "CONFIG")]
    #[arg(env = "REDIS_GUARD_CONFIG_COMMAND", hide_env_values = true)]
    config_command: String,
}

impl SettingsArgs {
    pub fn get(&self, link: &mut Link, names: &[&str]) -> Result<BTreeMap<String, String>> {
        self.call(link, &[&["GET"], names].concat())
    }

    pub fn set(&self, link: &mut Link, name: &str, value: &str) -> Result<()> {
        self.call(link, &["SET", name, value])
    }

    pub fn rewrite(&self, link: &mut Link) -> Result<()> {
        self.call(link, &["REWRITE"])
    }

    fn call<T: FromRedisValue>(&self, link: &mut Link, args: &[&str]) -> Result<T> {
        let reply = link.reply(cmd(&self.config_command).arg(args))?;
        // The server's own words would show the name, which is a secret.
        ensure!(
            !is_unknown_command(&reply),
            "CONFIG is renamed or disabled: give its name with --config-command"
        );
        accepted(reply)
    }
}
