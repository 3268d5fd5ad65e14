//! The module's own tables, the history of tags and the journals, which the server cannot evict.

use super::facts::{Facts, JOURNAL_MAX_BYTES, MEMORY_PERCENT, TAGS_MAX};
use super::finding::Findings;
use crate::report::{counted, lasting};
use guard_engine::duration::DAY;
use guard_engine::memory_limits::share_of;
use guard_engine::tags::ROW_BYTES;

/// Of `maxmemory`.
const LARGE_PERCENT: u64 = 25;

struct Limits {
    maxmemory: u64,
    percent: u64,
    tags: u64,
    journal_bytes: u64,
}

pub fn check(facts: &Facts, found: &mut Findings) {
    // What could not be read has been reported.
    let Some(limits) = Limits::of(facts) else { return };
    check_history(facts, &limits, found);
    check_share(&limits, found);
}

impl Limits {
    fn of(facts: &Facts) -> Option<Self> {
        let setting = |name| facts.setting(name)?.parse().ok();
        Some(Self {
            maxmemory: facts.info.number("maxmemory")?,
            percent: setting(MEMORY_PERCENT)?,
            tags: setting(TAGS_MAX)?,
            journal_bytes: setting(JOURNAL_MAX_BYTES)?,
        })
    }

    /// The bytes that each of the two tables may take.
    fn share(&self) -> u64 {
        share_of(self.maxmemory, self.percent)
    }
}

fn check_history(facts: &Facts, limits: &Limits, found: &mut Findings) {
    let total = |name| facts.total(name).unwrap_or(0);
    let (forgotten, reach) = (total("tags_forgotten"), total("tag_history_ms"));
    // A busy node forgets tags in the end, and few values outlive a day.
    if forgotten == 0 || reach >= DAY {
        return;
    }
    let (setting, value) = if total("tags_remembered") >= limits.tags {
        (TAGS_MAX, limits.tags.saturating_mul(2))
    } else if total("tag_history_bytes") > limits.share() / 10 * 9 {
        // A share has a floor, which a small percentage may be under.
        let taken = (limits.share() * 100).div_ceil(limits.maxmemory);
        (MEMORY_PERCENT, (taken * 2).min(100))
    } else {
        // The limit has been raised since.
        return;
    };
    found.warn(
        "tag-history-short",
        format!(
            "{setting} has made the node forget {}, so its history of them reaches back only {}. \
             A tagged value that is older is loaded again.",
            counted(forgotten, "invalidated tag"),
            lasting(reach)
        ),
        format!(
            "If tagged values should live longer, raise it on every node, in redis.conf too:\n\
             CONFIG SET {setting} {value}"
        ),
    );
}

fn check_share(limits: &Limits, found: &mut Findings) {
    let tags = limits.share().min(limits.tags.saturating_mul(ROW_BYTES));
    let most = tags.saturating_add(limits.share().min(limits.journal_bytes));
    let percent = most.saturating_mul(100).checked_div(limits.maxmemory).unwrap_or(0);
    if percent > LARGE_PERCENT {
        found.warn(
            "tables-too-large",
            format!(
                "The history of tags and the filters' journals may grow to about {percent}% of \
                 maxmemory. They cannot be evicted, so cached values would make room for them."
            ),
            format!(
                "Raise maxmemory, or lower their share, in redis.conf too:\n\
                 CONFIG SET {MEMORY_PERCENT} {}",
                LARGE_PERCENT / 2
            ),
        );
    }
}
