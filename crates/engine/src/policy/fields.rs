//! How a policy's fields are read from JSON and written back.

use crate::duration::{self, Bounds, DAY};
use crate::ttl::{Jitter, parse_stale};
use crate::{FOREVER, Millis};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub const HIGHEST_LEVEL: u8 = 3;
const LARGEST_COUNT: u64 = 1_000_000_000;

/// A field that is spelt as the command argument of the same meaning. Numbers need no quotes.
macro_rules! spelt {
    ($name:ident: $type:ty, $parse:expr, $format:expr) => {
        pub mod $name {
            use super::*;

            pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<$type, D::Error> {
                let text = match Value::deserialize(input)? {
                    Value::String(text) => text,
                    other => other.to_string(),
                };
                $parse(text.as_bytes()).map_err(Error::custom)
            }

            pub fn serialize<S: Serializer>(value: &$type, out: S) -> Result<S::Ok, S::Error> {
                $format(*value).serialize(out)
            }
        }
    };
    ($name:ident, $bounds:expr) => {
        spelt!($name: Millis, |text| $bounds.parse(text), duration::format);
    };
}

spelt!(ttl, Bounds::TTL);
spelt!(null_ttl, Bounds::NULL_TTL);
spelt!(lease, Bounds::LEASE);
spelt!(any_duration, Bounds::ANY);
spelt!(period, Bounds::between(1, DAY));
// Levels move on the server's tick, ten times a second by default.
spelt!(step, Bounds::between(100, DAY));
spelt!(jitter: Jitter, Jitter::parse, |jitter: Jitter| jitter.to_string());
spelt!(stale: Millis, parse_stale, format_stale);
spelt!(
    some_null_ttl: Option<Millis>,
    |text| Bounds::NULL_TTL.parse(text).map(Some),
    |ttl: Option<Millis>| ttl.map(duration::format)
);

fn format_stale(length: Millis) -> String {
    if length == FOREVER { "forever".to_owned() } else { duration::format(length) }
}

fn whole<'a, D: Deserializer<'a>>(input: D, least: u64, most: u64) -> Result<u64, D::Error> {
    let number = Value::deserialize(input)?.as_u64().filter(|n| (least..=most).contains(n));
    number.ok_or_else(|| Error::custom(format!("must be a whole number from {least} to {most}")))
}

pub fn count<'a, D: Deserializer<'a>>(input: D) -> Result<u64, D::Error> {
    whole(input, 0, LARGEST_COUNT)
}

pub fn positive_count<'a, D: Deserializer<'a>>(input: D) -> Result<u64, D::Error> {
    whole(input, 1, LARGEST_COUNT)
}

pub fn some_count<'a, D: Deserializer<'a>>(input: D) -> Result<Option<u64>, D::Error> {
    count(input).map(Some)
}

pub fn some_level<'a, D: Deserializer<'a>>(input: D) -> Result<Option<u8>, D::Error> {
    whole(input, 0, HIGHEST_LEVEL.into()).map(|level| Some(level as u8))
}

pub fn share<'a, D: Deserializer<'a>>(input: D) -> Result<f64, D::Error> {
    let number = Value::deserialize(input)?.as_f64().filter(|n| (0.0..=1.0).contains(n));
    number.ok_or_else(|| Error::custom("must be a number from 0 to 1"))
}
