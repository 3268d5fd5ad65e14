//! Looks at a filter's shards, and opens their gates.

use super::table::Table;
use crate::connection::{Arguments, command};
use crate::error::{Error, Result};
use futures_util::future::try_join_all;
use redis::{FromRedisValue, Value};
use std::collections::HashMap;

#[derive(Default)]
pub(crate) struct ShardState {
    pub name: String,
    pub is_gating: bool,
    /// Missing, uncommitted or lapsed. One that is only suspended is not.
    pub is_unbuilt: bool,
    pub is_inherited: bool,
    pub items: u64,
    pub fill_ratio: f64,
}

type Fields = HashMap<String, Value>;

fn field<T: FromRedisValue + Default>(fields: &Fields, name: &str) -> T {
    fields.get(name).and_then(|value| T::from_redis_value_ref(value).ok()).unwrap_or_default()
}

impl Table {
    pub async fn inspect_filter(&self) -> Result<Vec<ShardState>> {
        try_join_all(self.keys.filters().into_iter().map(|name| self.inspect_shard(name))).await
    }

    pub async fn suspend_filter(&self) -> Result<()> {
        try_join_all(self.keys.filters().iter().map(|name| self.suspend_shard(name))).await?;
        Ok(())
    }

    pub async fn suspend_shard(&self, name: &str) -> Result<()> {
        self.link.call(&command("GUARD.BFSUSPEND", name)).await
    }

    async fn inspect_shard(&self, name: String) -> Result<ShardState> {
        let info: Fields = match self.link.call(&command("GUARD.BFINFO", &name)).await {
            Err(error) if error.code() == Some("ERR") && !error.is_unavailable() => {
                return Ok(ShardState { name, is_unbuilt: true, ..ShardState::default() });
            }
            info => info?,
        };
        let is_gating: bool = field(&info, "gating");
        Ok(ShardState {
            is_gating,
            is_unbuilt: !is_gating && !self.is_suspended(&name).await?,
            is_inherited: field(&info, "inherited"),
            items: field(&info, "items"),
            fill_ratio: field(&info, "fill_ratio"),
            name,
        })
    }

    async fn is_suspended(&self, name: &str) -> Result<bool> {
        // Any key and id will do, and the filter's own name is sure to be in its slot.
        let explain = command("GUARD.EXPLAIN", name).and(("FILTER", name, "0"));
        match self.link.call::<Fields>(&explain).await {
            Ok(fields) => Ok(field::<String>(&fields, "filter") == "suspended"),
            // The module's first release has no EXPLAIN.
            Err(Error::ModuleMissing) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
