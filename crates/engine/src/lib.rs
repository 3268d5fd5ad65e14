//! Every decision. Nothing here knows the server, a clock or a global: time and chance come in as
//! arguments, and keys through the `Keyspace` trait. `cache` has the operations, and the other
//! modules have their parts.

pub mod answer;
pub mod cache;
pub mod callers;
pub mod clock;
pub mod cluster_slot;
pub mod codec;
pub mod counters;
pub mod duration;
pub mod entry;
pub mod entry_codec;
mod error;
pub mod feeds;
pub mod filter;
pub mod held_locks;
pub mod hot_keys;
pub mod in_memory;
pub mod journal;
pub mod keyspace;
pub mod lease;
pub mod lost_leases;
pub mod memory_limits;
pub mod policy;
pub mod queue;
pub mod recent_writes;
pub mod record;
pub mod replicas;
pub mod tags;
pub mod token;
pub mod ttl;
pub mod window;

#[cfg(test)]
mod simulation;

pub use error::{Error, quoted};

/// A length of time, or a moment counted from the Unix epoch, in milliseconds.
pub type Millis = u64;

/// The moment that never comes: the largest that the stored 48 bits hold.
pub const FOREVER: Millis = (1 << 48) - 1;
