//! The connections that are open.

use super::arguments::describe;
use super::wire::Connection;
use crate::error::{Error, Result};
use parking_lot::{Mutex, RwLock};
use redis::{Cmd, ErrorKind};
use tokio::sync::watch;

#[derive(Default)]
pub(super) struct Pool {
    /// Empty in an outage, so that commands fail at once instead of queueing.
    pub shared: RwLock<Option<Connection>>,
    pub idle: Mutex<Vec<Connection>>,
    pub changes: watch::Sender<u64>,
}

impl Pool {
    pub fn shared_for(&self, command: &Cmd) -> Result<Connection> {
        self.shared.read().clone().ok_or_else(|| Error::Unavailable {
            action: describe(command),
            cause: (ErrorKind::Io, "the connection is down").into(),
        })
    }

    pub fn note_change(&self) {
        self.changes.send_modify(|count| *count += 1);
    }
}
