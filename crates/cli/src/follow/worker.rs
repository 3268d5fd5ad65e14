//! What a session gives to the thread that does its slow work.

use super::config::Config;
use super::plan::Plan;
use super::status::Status;
use crate::nodes::Layout;
use anyhow::{Result, ensure};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub struct Worker {
    pub config: Config,
    pub plan: Arc<Plan>,
    /// The session's own. Work done on other nodes could be lost without the session's knowing.
    pub layout: Layout,
    pub session: String,
    pub timeout: Duration,
    pub status: Arc<Status>,
    pub is_over: Arc<AtomicBool>,
}

impl Worker {
    pub fn ensure_wanted(&self) -> Result<()> {
        ensure!(!self.is_over.load(Ordering::SeqCst), "the session has ended");
        Ok(())
    }
}
