//! Throwaway databases on free loopback ports, stopped by pid when dropped.
//!
//! `DATABASE_SERVER` names the server's program: `postgres`, `mysqld` or `mariadbd`. Without it, the
//! system's PostgreSQL is used. Everything here panics on failure, as a test would.

mod follower;
mod programs;
mod server;
mod sql;

pub use follower::{Follower, follower_metric, peak_mib};
pub use programs::{Brand, Programs};
pub use server::{Database, PASSWORD};
pub use sql::Sql;
