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

// From the top layer down. Each imports only those after it.
mod cache;

mod loading;

mod commands;

mod connection;

mod error;
mod outcome;

pub use bytes::Bytes;
pub use cache::{Cache, CacheBuilder, Guard, GuardBuilder};
pub use commands::{FilterSize, Lock, Rebuild, TagOptions, Tagged, Throttle, shard_of};
pub use error::{BoxError, Error, Result};
pub use loading::Counts;
pub use outcome::{Outcome, Refusal};
pub use redis::{ClientTlsConfig, TlsCertificates};

/// Keeps the manual's example compiling.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
