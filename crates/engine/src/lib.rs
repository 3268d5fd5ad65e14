//! The module's engine, compiled from the same files, without the module's allocator, entry point
//! or bindings. The command line reads policies with it, so the two cannot disagree.

// Its tests run in the module's crate. `cargo test --lib` would build them here too.
#![cfg(not(test))]

#[path = "../../../src/engine/mod.rs"]
pub mod engine;
