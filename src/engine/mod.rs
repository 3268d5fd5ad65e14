//! Every decision. Nothing here knows the server, a clock or a global: time and chance come in as
//! arguments, and outcomes go out as values.

pub mod breaker;
pub mod callers;
pub mod cluster_slot;
pub mod codec;
pub mod counters;
pub mod defence;
pub mod duration;
pub mod entry;
pub mod entry_codec;
pub mod filter;
pub mod hot_keys;
pub mod lease;
pub mod policy;
pub mod queue;
pub mod read;
pub mod record;
pub mod token;
pub mod ttl;
pub mod window;
pub mod zone;
pub mod zones;

#[cfg(test)]
mod simulation;

/// A length of time, or a moment counted from the Unix epoch, in milliseconds.
pub type Millis = u64;

/// The moment that never comes: the largest that the stored 48 bits hold.
pub const FOREVER: Millis = (1 << 48) - 1;
