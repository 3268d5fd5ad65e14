//! Throwaway servers on free loopback ports, stopped by pid when dropped.
//!
//! `REDIS_SERVER` picks the server binary. `GUARD_MODULE` picks the library; without it the
//! checkout's is built. `SERVER_SETTINGS` sets the servers up as in production: see [`Setting`].
//! Everything here panics on failure, as a test would.

mod ballast;
mod cluster;
mod connection;
mod old_module;
mod production;
mod replication;
mod reply;
mod sentinel;
mod server;
mod settings;
mod tls;

pub use ballast::fill_memory;
pub use cluster::{Cluster, move_slot, start_moving};
pub use connection::Connection;
pub use reply::Reply;
pub use sentinel::Sentinel;
pub use server::{Server, free_port, module_path, server_binary};
pub use settings::{Setting, Settings, skip, without};

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough that only a hang reaches it, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep_ms(5);
    }
}

pub fn sleep_ms(ms: u64) {
    sleep(Duration::from_millis(ms));
}
