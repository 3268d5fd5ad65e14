//! What all the caches of one client share.

use super::confirming::{ConfirmSettings, Confirming};
use super::flights::Flights;
use super::local::LocalCache;
use super::pending::Pending;
use crate::commands::{Features, Table};
use crate::connection::{Link, Listener};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::Semaphore;

pub(crate) struct Shared {
    pub link: Arc<Link>,
    pub features: Arc<Features>,
    pub local: Arc<LocalCache>,
    pub pending: Pending,
    pub(super) flights: Flights,
    pub(super) confirming: Confirming,
    pub(super) outage_turns: Semaphore,
    pub(super) refresh_slots: Arc<Semaphore>,
    /// The last cache built for each prefix. It stays when the cache is dropped, as its keys do.
    tables: Mutex<HashMap<String, Arc<Table>>>,
}

impl Shared {
    pub fn new(
        link: Link,
        local: Arc<LocalCache>,
        pending: Pending,
        outage_loads: u16,
        background_refreshes: u16,
        confirm: ConfirmSettings,
    ) -> Self {
        Self {
            link: Arc::new(link),
            features: Arc::default(),
            local,
            pending,
            flights: Flights::default(),
            confirming: Confirming::new(confirm),
            outage_turns: Semaphore::new(outage_loads.into()),
            refresh_slots: Arc::new(Semaphore::new(background_refreshes.into())),
            tables: Mutex::default(),
        }
    }

    pub fn register(&self, table: &Arc<Table>) {
        self.tables.lock().insert(table.keys.prefix.clone(), table.clone());
    }

    pub fn tables(&self) -> Vec<Arc<Table>> {
        self.tables.lock().values().cloned().collect()
    }

    /// After a write, no caller may get a kept answer or join a read that began before it.
    pub fn forget_row(&self, table: &Table, id: &str) {
        for key in table.keys.neighbour_keys(id).chain([table.keys.key(id)]) {
            self.flights.detach(&key);
            self.local.invalidate(&key);
        }
    }

    /// No reply names its tags, and a load has none until it ends.
    pub fn forget_tagged(&self) {
        self.local.forget_tagged();
        self.forget_reads();
    }

    pub fn forget_reads(&self) {
        self.flights.detach_all();
    }

    pub fn forget_all(&self) {
        self.local.clear();
        self.forget_reads();
    }
}
