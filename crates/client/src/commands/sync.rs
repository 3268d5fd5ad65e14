//! GUARD.BFSYNC and its reply.

use super::table::Table;
use crate::connection::{Arguments, command};
use crate::error::Result;
use guard_filter::update::{GateState, State, Update};
use redis::{FromRedisValue, ParsingError, Value};
use std::collections::HashMap;
use std::time::Duration;

pub(crate) enum SyncReply {
    Update(Update<Vec<u8>>, Feed),
    NoCopy { reason: String },
}

/// How to confirm that a marked filter lacks an id.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Feed {
    pub barrier: String,
    /// That barrier's proof must contain it. Empty if no proof will do.
    pub session: String,
}

impl Table {
    pub async fn sync(&self, filter: &str, cursor: &str, most_bytes: u64) -> Result<SyncReply> {
        let sync = command("GUARD.BFSYNC", filter).and(cursor).and(("MAXBYTES", most_bytes));
        self.link.call(&sync.and(("PREFIX", &self.keys.prefix))).await
    }
}

struct Fields(HashMap<String, Value>);

impl Fields {
    fn take<T: FromRedisValue>(&mut self, name: &str) -> Result<T, ParsingError> {
        let value = self.0.remove(name).ok_or_else(|| format!("a sync's reply has no {name}"))?;
        T::from_redis_value(value)
    }
}

impl FromRedisValue for SyncReply {
    fn from_redis_value(reply: Value) -> Result<Self, ParsingError> {
        let mut fields = Fields(redis::from_redis_value(reply)?);
        let state: String = fields.take("state")?;
        let Some(state) = State::ALL.into_iter().find(|it| it.name() == state) else {
            return Ok(Self::NoCopy { reason: fields.take("reason")? });
        };
        let gating_ms = u64::try_from(fields.take::<i64>("gating_ms")?);
        let feed = Feed { barrier: fields.take("barrier")?, session: fields.take("feed")? };
        Ok(Self::Update(
            Update {
                state,
                cursor: fields.take("cursor")?,
                seed: fields.take::<i64>("seed")? as u64,
                layers: fields.take("layers")?,
                adds: fields.take("adds")?,
                layer: fields.take("layer")?,
                offset: fields.take("offset")?,
                bits: fields.take("bits")?,
                gate: GateState {
                    gating_for: gating_ms.map_or(Duration::MAX, Duration::from_millis),
                    mark_age: Duration::from_millis(fields.take("mark_age")?),
                    is_dry_run: fields.take("dry_run")?,
                },
            },
            feed,
        ))
    }
}
