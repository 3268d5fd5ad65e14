//! Each follower's feed, with its barriers since the last poll.

use super::node::{NodeState, Snapshot};
use super::probe::Reading;
use crate::feed_info::{FeedInfo, FeedState};
use crate::nodes::Role;
use serde::Serialize;

#[derive(Serialize)]
pub struct Feed {
    pub name: String,
    prefixes: Vec<String>,
    pub state: FeedState,
    age_ms: Option<u64>,
    /// A second. None until every primary that answers has given two steady readings.
    barriers: Option<f64>,
    failures: Option<f64>,
    /// Of those that passed.
    mean_ms: Option<f64>,
}

pub(super) fn of(snapshot: &Snapshot) -> Vec<Feed> {
    let primaries =
        || snapshot.values().filter(|node| node.role == Role::Primary && node.reading.is_ok());
    let feeds =
        FeedInfo::merge(primaries().flat_map(|node| &node.reading).flat_map(|it| &it.stats.feeds));
    let describe = |feed: &FeedInfo| {
        let rate = |count: fn(&FeedInfo) -> u64| {
            primaries().map(|node| rate(node, feed, count)).sum::<Option<f64>>()
        };
        let barriers = rate(|it| it.barriers);
        Feed {
            name: feed.name.clone(),
            prefixes: feed.prefixes().cloned().collect(),
            state: feed.state(),
            age_ms: feed.age_ms,
            barriers,
            failures: rate(|it| it.barriers_failed),
            mean_ms: rate(|it| it.barrier_ms)
                .zip(barriers.filter(|it| *it > 0.0))
                .map(|(ms, count)| ms / count),
        }
    };
    feeds.iter().map(describe).collect()
}

fn rate(node: &NodeState, feed: &FeedInfo, count: fn(&FeedInfo) -> u64) -> Option<f64> {
    let is_it = |it: &&FeedInfo| (&it.name, it.database) == (&feed.name, feed.database);
    node.rate(|reading: &Reading| reading.stats.feeds.iter().find(is_it).map_or(0, count))
}
