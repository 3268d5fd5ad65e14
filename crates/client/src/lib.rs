//! Read-through caching, locks and rate limits on a Redis server with the guard module.
//!
//! ```no_run
//! # async fn find_order(id: u64) -> std::io::Result<Option<String>> { Ok(None) }
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use redis_guard_client::Guard;
//!
//! let guard = Guard::builder("redis://127.0.0.1").local_cache(100_000).connect().await?;
//! let orders = guard.cache("order:").filter("orders").build()?;
//!
//! // Some(bytes), None for "no such order", or an error for a read that was turned away.
//! let order = orders.get(1001, || find_order(1001)).await?.value()?;
//!
//! // After the database commits a change:
//! orders.invalidate(1001).await?;
//! # Ok(()) }
//! ```

mod answer;
mod ask;
mod builder;
mod cache;
mod commands;
mod error;
mod flights;
mod guard;
mod keys;
mod lease;
mod link;
mod loads;
mod local;
mod lock;
mod options;
mod outcome;
mod read;
mod rebuild;
mod tags;

pub use builder::GuardBuilder;
pub use bytes::Bytes;
pub use cache::Cache;
pub use error::{BoxError, Error, Result};
pub use guard::{Guard, Throttle};
pub use keys::shard_of;
pub use lock::Lock;
pub use options::CacheBuilder;
pub use outcome::{Outcome, Refusal};
pub use rebuild::{FilterSize, Rebuild};
pub use redis::{ClientTlsConfig, TlsCertificates};
pub use tags::{TagOptions, Tagged};

/// Keeps the manual's example compiling.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/clients.md")]
struct Manual;
