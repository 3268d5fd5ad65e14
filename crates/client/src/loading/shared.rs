//! What all the caches of one client share.

use super::barriers::{Barriers, ConfirmSettings};
use super::flights::Flights;
use super::local::LocalCache;
use super::local_filter::{LocalFilter, LocalFilterSettings};
use super::pending::Pending;
use crate::commands::Table;
use crate::connection::{Link, Listener};
use parking_lot::{Mutex, RwLock};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use tokio::sync::Semaphore;

pub(crate) struct Shared {
    pub link: Arc<Link>,
    pub local: Arc<LocalCache>,
    pub pending: Pending,
    pub(super) flights: Flights,
    pub(super) barriers: Arc<Barriers>,
    pub(super) outage_turns: Semaphore,
    pub(super) refresh_slots: Arc<Semaphore>,
    /// The last cache built for each prefix. It stays when the cache is dropped, as its keys do.
    tables: Mutex<HashMap<String, Arc<Table>>>,
    chunk_turn: Arc<Semaphore>,
    /// The local filters with a max age, which must hear of this client's writes.
    aged_filters: RwLock<Vec<Weak<LocalFilter>>>,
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
        let link = Arc::new(link);
        Self {
            barriers: Barriers::new(confirm, link.clone()),
            link,
            local,
            pending,
            flights: Flights::default(),
            outage_turns: Semaphore::new(outage_loads.into()),
            refresh_slots: Arc::new(Semaphore::new(background_refreshes.into())),
            tables: Mutex::default(),
            chunk_turn: Arc::new(Semaphore::new(1)),
            aged_filters: RwLock::default(),
        }
    }

    pub fn register(&self, table: &Arc<Table>) {
        self.tables.lock().insert(table.keys.prefix.clone(), table.clone());
    }

    pub fn local_filter(
        &self,
        table: Arc<Table>,
        settings: LocalFilterSettings,
    ) -> Arc<LocalFilter> {
        let filter = Arc::new(LocalFilter::new(table, settings, self.chunk_turn.clone()));
        if !settings.max_age.is_zero() {
            let mut aged = self.aged_filters.write();
            aged.retain(|it| it.strong_count() > 0);
            aged.push(Arc::downgrade(&filter));
        }
        filter
    }

    pub fn tables(&self) -> Vec<Arc<Table>> {
        self.tables.lock().values().cloned().collect()
    }

    /// After a write, no caller may get a kept answer or join a read that began before it.
    pub fn forget_row(&self, table: &Table, id: &str) {
        for filter in self.aged_filters.read().iter().filter_map(Weak::upgrade) {
            filter.note_write(table, id);
        }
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
