//! Reading through the cache: who loads, who waits, and what this process keeps.

mod barriers;
mod counts;
mod flights;
mod loader;
mod loads;
mod local;
mod local_filter;
mod nesting;
mod pending;
mod probe;
mod read;
mod reader;
mod shared;

pub use counts::Counts;

pub(crate) use barriers::ConfirmSettings;
pub(crate) use counts::Counters;
pub(crate) use loader::Loader;
pub(crate) use local::LocalCache;
pub(crate) use local_filter::LocalFilterSettings;
pub(crate) use pending::{Pending, Write};
pub(crate) use probe::Probe;
pub(crate) use read::Read;
pub(crate) use reader::{Reader, Rules, View, check_staleness};
pub(crate) use shared::Shared;
