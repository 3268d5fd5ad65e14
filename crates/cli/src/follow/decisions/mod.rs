//! What the follower decides. Nothing here does I/O or reads a clock, so it is tested without servers.

pub mod record;
pub mod repairs;
pub mod resumption;
pub mod retention;
pub mod settling;
