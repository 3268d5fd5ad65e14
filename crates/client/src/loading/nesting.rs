//! What the loaders around the running code hold, so that a read inside one does not wait for
//! itself. A task that a loader spawns starts afresh.

use std::collections::HashSet;
use std::sync::Arc;

tokio::task_local! {
    static INNERMOST: Arc<Frame>;
}

struct Frame {
    keys: HashSet<String>,
    has_outage_turn: bool,
    outer: Option<Arc<Frame>>,
}

pub(super) async fn holding_keys<T>(keys: HashSet<String>, work: impl Future<Output = T>) -> T {
    within(keys, false, work).await
}

pub(super) async fn holding_outage_turn<T>(work: impl Future<Output = T>) -> T {
    within(HashSet::new(), true, work).await
}

pub(super) fn holds_key(key: &str) -> bool {
    any_frame(|frame| frame.keys.contains(key))
}

pub(super) fn holds_outage_turn() -> bool {
    any_frame(|frame| frame.has_outage_turn)
}

async fn within<T>(
    keys: HashSet<String>,
    has_outage_turn: bool,
    work: impl Future<Output = T>,
) -> T {
    let outer = INNERMOST.try_with(Arc::clone).ok();
    INNERMOST.scope(Arc::new(Frame { keys, has_outage_turn, outer }), work).await
}

fn any_frame(test: impl Fn(&Frame) -> bool) -> bool {
    let search = |innermost: &Arc<Frame>| {
        std::iter::successors(Some(&**innermost), |frame| frame.outer.as_deref()).any(test)
    };
    INNERMOST.try_with(search).unwrap_or(false)
}
