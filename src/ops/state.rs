//! What the module keeps outside the keyspace, but for `journals`.

use crate::host::{Global, server};
use guard_engine::cache::Cache;
use guard_engine::counters::Event;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64};

static CACHE: LazyLock<Global<Cache>> = LazyLock::new(|| Global::new(Cache::new(rand::make_rng())));
/// Keys whose leases have lapsed, until they are counted. The server can report one while the cache
/// is in use.
static LAPSES: Global<Vec<Box<[u8]>>> = Global::new(Vec::new());

pub static FILTER_MAX_BYTES: AtomicU64 = AtomicU64::new(512 << 20);
pub static JOURNAL_MAX_BYTES: AtomicU64 = AtomicU64::new(16 << 20);
pub static TAGS_MAX: AtomicU64 = AtomicU64::new(1_000_000);
pub static PROMOTION_WAIT_SECONDS: AtomicU64 = AtomicU64::new(30);
pub static REPLICA_TIMEOUT_SECONDS: AtomicU64 = AtomicU64::new(30);
pub static MEMORY_PERCENT: AtomicU64 = AtomicU64::new(5);
/// That share of `maxmemory`, in bytes.
pub static MEMORY_SHARE: AtomicU64 = AtomicU64::new(u64::MAX);
/// The server's flags say the same, at a cost that a hit would feel.
pub static IS_REPLICA: AtomicBool = AtomicBool::new(false);

/// Lends the cache, with its clock read. An operation on a key goes through `operation` instead.
#[inline]
pub fn with<R>(action: impl FnOnce(&mut Cache) -> R) -> R {
    CACHE.with(|cache| action(at_present(cache)))
}

/// For callbacks that an operation can cause. `None` during one.
#[inline]
pub fn try_with<R>(action: impl FnOnce(&mut Cache) -> R) -> Option<R> {
    CACHE.try_with(|cache| action(at_present(cache)))
}

#[inline]
fn at_present(cache: &mut Cache) -> &mut Cache {
    cache.clock.set(server::now());
    cache
}

pub fn note_lapse(key: &[u8]) {
    LAPSES.with(|keys| keys.push(key.into()));
}

pub fn count_lapses(cache: &mut Cache) {
    for key in LAPSES.with(std::mem::take) {
        cache.policies.of(&key).counters.count(Event::LeaseLapsed);
    }
}
