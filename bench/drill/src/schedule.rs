//! Hands out traffic when it is due, however slow the answers are.

use std::time::{Duration, Instant};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// `traffic` is in order of its milliseconds from `start`. Each batch comes with the time it was due.
pub fn play<T: Clone + Send + 'static>(
    traffic: Vec<(u64, T)>,
    start: Instant,
) -> UnboundedReceiver<(Instant, Vec<(u64, T)>)> {
    let (due_now, batches) = unbounded_channel();
    // A thread, since tokio's timer would add up to a millisecond to every latency.
    std::thread::spawn(move || {
        for batch in traffic.chunk_by(|a, b| a.0 == b.0) {
            let due = start + Duration::from_millis(batch[0].0);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            due_now.send((due, batch.to_vec())).ok();
        }
    });
    batches
}
