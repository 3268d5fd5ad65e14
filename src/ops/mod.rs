//! The engine on Redis: its keyspace, its stored types and its callbacks.
//!
//! Each module imports only from those above it in this list.

pub mod cpu;
mod state;

pub mod replies;
pub mod types;

mod journals;
mod memory_limits;
pub mod replicas;

mod filter_key;

pub mod filters;
pub mod second_key;
pub mod throttle;

pub mod cache_key;

pub mod operation;

pub mod locks;

pub mod apply;
pub mod blocked_clients;
pub mod feeds;
pub mod settings;
pub mod stats;

pub mod events;

/// The internal command that carries an `engine::record::Record`.
const APPLY: &std::ffi::CStr = c"GUARD.APPLY";
