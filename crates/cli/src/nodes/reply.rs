//! Reading a server's replies, in which a refusal is a value like any other.

use anyhow::{Result, bail};
use redis::{FromRedisValue, Value, from_redis_value, from_redis_value_ref};
use std::collections::{BTreeMap, HashMap};

pub type Fields = HashMap<String, Value>;

/// The reply of INFO.
#[derive(Default)]
pub struct Info(pub BTreeMap<String, String>);

pub fn field<T: FromRedisValue>(fields: &Fields, name: &str) -> Option<T> {
    from_redis_value_ref(fields.get(name)?).ok()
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

impl Info {
    pub fn parse(text: &str) -> Self {
        let pairs = text.lines().filter_map(|line| line.split_once(':'));
        Self(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    /// Empty for a field that is not there.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.text(name).parse().ok()
    }
}
