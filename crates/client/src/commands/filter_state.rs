//! Looks at a filter's shards, and opens their gates.

use super::table::Table;
use crate::connection::command;
use crate::error::Result;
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
    /// Whatever marks it looks after the whole filter.
    pub is_marked: bool,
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

    /// For a filter that has missed an add of ours. A marked one gets that id from its feed.
    pub async fn suspend_unless_marked(&self) -> Result<()> {
        match self.inspect_filter().await {
            Ok(shards) if shards.iter().any(|shard| shard.is_marked) => return Ok(()),
            Err(error) if error.is_unavailable() => return Err(error),
            // A user may be allowed to suspend, and not to look.
            _ => {}
        }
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
            // The module's first release has neither `state` nor `mark_age`.
            is_unbuilt: !is_gating && field::<String>(&info, "state") != "suspended",
            is_marked: field::<i64>(&info, "mark_age") > 0,
            is_inherited: field(&info, "inherited"),
            items: field(&info, "items"),
            fill_ratio: field(&info, "fill_ratio"),
            name,
        })
    }
}
