//! Whether the followers' prefixes are those that readers use, by what the primaries know of them.

use super::facts::Facts;
use super::finding::Findings;
use crate::feed_info::{FeedInfo, FeedState, quoted};
use crate::shell::word;
use serde::Deserialize;

/// Returns them all, for the report.
pub fn check(nodes: &[Facts], found: &mut Findings) -> Vec<FeedInfo> {
    let primaries = || nodes.iter().filter(|node| node.is_primary);
    let listed = primaries()
        .flat_map(|node| Vec::<FeedInfo>::deserialize(&node.stats["feeds"]).unwrap_or_default());
    let feeds = FeedInfo::merge(Vec::from_iter(listed).iter());
    let has_readers = primaries()
        .any(|node| ["miss", "null", "absent"].iter().any(|it| node.total(it) > Some(0)));
    let followers = Vec::from_iter(nodes.iter().flat_map(|node| node.followers.iter().flatten()));
    let found = found.about_no_node();
    for feed in &feeds {
        let name = &feed.name;
        // One that has a record is reported by that.
        if feed.state() == FeedState::Lapsed && followers.iter().all(|it| it.name != *name) {
            found.warn(
                "feed-lapsed",
                format!(
                    "The follower {name} is not at work, so no null marker or ABSENT under {} is believed, and those reads load.",
                    quoted(feed.prefixes())
                ),
                format!(
                    "Start it. If it is no longer wanted, run its command with --remove, or this on each primary:\nredis-cli -n {} GUARD.FEEDDEL {}",
                    feed.database,
                    word(name)
                ),
            );
        }
        for cache in
            feed.caches.iter().filter(|it| has_readers && it.misses == 0 && !it.prefixes.is_empty())
        {
            found.warn(
                "prefix-unused",
                format!(
                    "The follower {name} invalidates keys under {}, and readers have loaded none of those, only others.",
                    quoted(&cache.prefixes)
                ),
                "If that cache is in use, give the follower the whole prefix of its keys, as redis-guard top shows them. The Spring starter's begin with guard:, as in guard:order:.",
            );
        }
    }
    feeds
}
