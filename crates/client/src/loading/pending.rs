//! The writes that Redis has not taken yet. Reads bypass whatever those would change.

use crate::commands::{Table, TagOptions};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

#[derive(Clone)]
pub(crate) enum Write {
    Row(Arc<Table>, String),
    Tag(Vec<u8>, TagOptions),
    /// Opens the gate of a filter that lacks dropped ids.
    Suspend(Arc<Table>),
    Clear(Arc<Table>),
}

/// There is one write for each.
#[derive(PartialEq, Eq, Hash)]
enum Subject {
    Key(String),
    Tag(Vec<u8>),
    Filter(Vec<String>),
    Prefix(String),
}

impl Write {
    fn subject(&self) -> Subject {
        match self {
            Self::Row(table, id) => Subject::Key(table.keys.key(id)),
            Self::Tag(tag, _) => Subject::Tag(tag.clone()),
            Self::Suspend(table) => Subject::Filter(table.keys.filters()),
            Self::Clear(table) => Subject::Prefix(table.keys.prefix.clone()),
        }
    }

    /// One write that does the work of both.
    fn after(self, earlier: &Self) -> Self {
        match (self, earlier) {
            (Self::Tag(tag, new), Self::Tag(_, old)) => Self::Tag(tag, new.merge(*old)),
            (Self::Row(table, _), Self::Row(..)) if table.keys.filter.is_none() => earlier.clone(),
            (write, _) => write,
        }
    }
}

#[derive(Default)]
struct Backlog {
    /// Each has a number, so that an attempt cannot settle a write that came after it began.
    writes: HashMap<Subject, (Write, u64)>,
    issued: u64,
    rows: usize,
    tags: usize,
    is_being_retried: bool,
}

impl Backlog {
    fn count_of(&mut self, subject: &Subject) -> Option<&mut usize> {
        match subject {
            Subject::Key(_) => Some(&mut self.rows),
            Subject::Tag(_) => Some(&mut self.tags),
            Subject::Filter(_) | Subject::Prefix(_) => None,
        }
    }

    fn insert(&mut self, write: Write) {
        let subject = write.subject();
        let write = match self.writes.get(&subject) {
            Some((earlier, _)) => write.after(earlier),
            None => {
                if let Some(count) = self.count_of(&subject) {
                    *count += 1;
                }
                write
            }
        };
        self.issued += 1;
        self.writes.insert(subject, (write, self.issued));
    }

    fn is_clearing(&self, table: &Table) -> bool {
        self.writes.contains_key(&Subject::Prefix(table.keys.prefix.clone()))
    }
}

pub(crate) struct Pending {
    capacity: usize,
    backlog: Mutex<Backlog>,
    /// Spares reads the lock.
    has_any: AtomicBool,
    dropped: AtomicU64,
}

impl Pending {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            backlog: Mutex::default(),
            has_any: AtomicBool::new(false),
            dropped: AtomicU64::new(0),
        }
    }

    /// Past the capacity, whole caches are cleared instead. True if the caller must start the
    /// retries.
    pub fn keep(&self, write: Write, all_tables: impl FnOnce() -> Vec<Arc<Table>>) -> bool {
        let mut backlog = self.backlog.lock();
        let is_full = backlog.rows + backlog.tags >= self.capacity
            && !backlog.writes.contains_key(&write.subject());
        match write {
            Write::Row(table, _) if is_full => {
                if table.keys.filter.is_some() {
                    backlog.insert(Write::Suspend(table.clone()));
                }
                self.overflow(&mut backlog, vec![table]);
            }
            Write::Tag(..) if is_full => self.overflow(&mut backlog, all_tables()),
            write => backlog.insert(write),
        }
        self.has_any.store(!backlog.writes.is_empty(), SeqCst);
        !std::mem::replace(&mut backlog.is_being_retried, true)
    }

    fn overflow(&self, backlog: &mut Backlog, tables: Vec<Arc<Table>>) {
        self.dropped.fetch_add(1, SeqCst);
        for table in tables {
            if !backlog.is_clearing(&table) {
                let (capacity, prefix) = (self.capacity, &table.keys.prefix);
                log::error!(
                    "writes are being dropped, with {capacity} pending: the cache {prefix} is \
                     bypassed until it has been cleared"
                );
            }
            backlog.insert(Write::Clear(table));
        }
    }

    /// What to retry, with the numbers for `settle`. When there is nothing, the retries must end.
    pub fn next_round(&self) -> Vec<(Write, u64)> {
        let mut backlog = self.backlog.lock();
        backlog.is_being_retried = !backlog.writes.is_empty();
        backlog.writes.values().cloned().collect()
    }

    pub fn settle(&self, write: &Write, number: u64) {
        let (mut backlog, subject) = (self.backlog.lock(), write.subject());
        if backlog.writes.get(&subject).is_some_and(|(_, latest)| *latest == number) {
            backlog.writes.remove(&subject);
            if let Some(count) = backlog.count_of(&subject) {
                *count -= 1;
            }
            self.has_any.store(!backlog.writes.is_empty(), SeqCst);
        }
    }

    pub fn covers(&self, table: &Table, key: &str) -> bool {
        self.has_any.load(SeqCst) && {
            let backlog = self.backlog.lock();
            backlog.writes.contains_key(&Subject::Key(key.to_owned())) || backlog.is_clearing(table)
        }
    }

    pub fn has_tags(&self) -> bool {
        self.has_any.load(SeqCst) && self.backlog.lock().tags > 0
    }

    pub fn owes_suspension(&self, table: &Table) -> bool {
        self.backlog.lock().writes.contains_key(&Subject::Filter(table.keys.filters()))
    }

    /// Keys and tags.
    pub fn len(&self) -> usize {
        let backlog = self.backlog.lock();
        backlog.rows + backlog.tags
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(SeqCst)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let lost = self.backlog.get_mut().writes.len();
        if lost > 0 {
            log::error!("the client is gone, and {lost} pending writes with it");
        }
    }
}
