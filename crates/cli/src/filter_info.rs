//! The reply of GUARD.BFINFO.

use anyhow::{Context, Result};
use redis::{FromRedisValue, Value, from_redis_value, from_redis_value_ref};
use std::collections::HashMap;

/// The module warns past this share of the reserved capacity.
pub const NEARLY_FULL: f64 = 0.7;
pub const LEAST_DEFAULT_CAPACITY: u64 = 100_000;

#[derive(Clone)]
pub struct FilterInfo {
    /// `gating`, `suspended`, `lapsed` or `uncommitted`. The module's first release gives none.
    pub state: String,
    pub gating: bool,
    pub building: bool,
    pub saturated: bool,
    pub inherited: bool,
    pub is_compact: bool,
    pub items: u64,
    pub capacity: u64,
    pub bytes: u64,
    pub error_rate: f64,
    pub estimated_error_rate: f64,
    pub fill_ratio: f64,
    /// None for a filter with no mark.
    pub mark_age_ms: Option<u64>,
}

impl FilterInfo {
    pub fn parse(reply: Value) -> Result<Self> {
        let fields = from_redis_value(reply)?;
        Ok(Self {
            state: field(&fields, "state").unwrap_or_default(),
            gating: field(&fields, "gating")?,
            building: field(&fields, "building")?,
            saturated: field(&fields, "saturated")?,
            inherited: field(&fields, "inherited")?,
            is_compact: field::<String>(&fields, "layout")?.eq_ignore_ascii_case("compact"),
            items: field(&fields, "items")?,
            capacity: field(&fields, "capacity")?,
            bytes: field(&fields, "bytes")?,
            error_rate: field(&fields, "error_rate")?,
            estimated_error_rate: field(&fields, "estimated_error_rate")?,
            fill_ratio: field(&fields, "fill_ratio")?,
            mark_age_ms: field(&fields, "mark_age").ok().and_then(|ms: i64| ms.try_into().ok()),
        })
    }
}

fn field<T: FromRedisValue>(fields: &HashMap<String, Value>, name: &str) -> Result<T> {
    let value = fields.get(name).and_then(|value| from_redis_value_ref(value).ok());
    value.with_context(|| format!("GUARD.BFINFO gave no usable {name}"))
}
