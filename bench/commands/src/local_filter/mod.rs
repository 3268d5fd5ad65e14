//! A client's copy of a filter: what it saves, and what it costs the client and the server.

mod crowd;
mod first_copy;
mod flood;
mod journal;
mod latency;
mod lookups;
mod pinning;
mod reads;
mod savings;
mod times;

use crate::{Scale, filters};
use testkit::Server;

const FILTER: &str = "orders";

/// A server whose filter, at 1%, is full of the ids below `ids`.
struct Filled {
    server: Server,
    ids: u64,
}

impl Filled {
    fn with(ids: u64) -> Self {
        let (server, ids) = (Server::start(), ids.next_multiple_of(filters::LOAD_BATCH));
        filters::build(&server, FILTER, &format!("0.01 {ids}"), ids);
        Self { server, ids }
    }
}

pub fn run(scale: Scale) {
    let [large, huge] = [10, 100].map(|times| Filled::with(times * scale.keys));
    // First, while the allocator has no freed memory to give a copy.
    first_copy::run(&[&large, &huge]);
    lookups::run(&large, scale);
    savings::run(scale);
    latency::run(&large, scale);
    journal::run(scale);
    // Last, since the system takes a while to reclaim its gigabytes.
    crowd::run(&huge, scale);
}
