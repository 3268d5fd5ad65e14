//! Whether reads may use a filter that has a keeper.

use parking_lot::RwLock;
use tokio::sync::watch;

/// How many events that can leave a filter without some ids had happened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Doubts {
    /// The server behind a new connection may hold an old copy.
    pub connections: u64,
    pub suspensions: u64,
}

pub(crate) struct FilterTrust {
    connections: watch::Receiver<u64>,
    suspensions: watch::Receiver<u64>,
    cleared: RwLock<Option<Doubts>>,
}

impl FilterTrust {
    pub fn new(connections: watch::Receiver<u64>, suspensions: watch::Receiver<u64>) -> Self {
        Self { connections, suspensions, cleared: RwLock::default() }
    }

    pub fn doubts(&self) -> Doubts {
        let connections = *self.connections.borrow();
        Doubts { connections, suspensions: *self.suspensions.borrow() }
    }

    /// For a check that began with these doubts, and has dealt with them.
    pub fn clear(&self, doubts: Doubts) {
        *self.cleared.write() = Some(doubts);
    }

    pub fn holds(&self) -> bool {
        *self.cleared.read() == Some(self.doubts())
    }

    pub async fn until_more_than(&self, doubts: Doubts) {
        let passes = |count: &watch::Receiver<u64>, known: u64| {
            let mut count = count.clone();
            async move { count.wait_for(|count| *count > known).await.is_ok() }
        };
        tokio::select! {
            true = passes(&self.connections, doubts.connections) => {}
            true = passes(&self.suspensions, doubts.suspensions) => {}
            else => std::future::pending().await,
        }
    }
}
