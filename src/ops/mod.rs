//! Each operation opens keys, asks the engine, applies the outcome, replicates it and wakes waiters.

pub mod apply;
pub mod cpu;
mod error;
pub mod events;
mod filter_key;
pub mod filters;
pub mod locks;
pub mod reads;
mod room;
pub mod second_key;
pub mod settings;
mod slot;
mod state;
pub mod throttle;
pub mod types;
mod waiters;
pub mod watching;
pub mod writes;

pub use error::{Error, quoted};

/// The internal command that carries an `engine::record::Record`.
const APPLY: &std::ffi::CStr = c"GUARD.APPLY";
