//! Runs the asynchronous drivers for blocking callers.

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use std::sync::LazyLock;
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, unconstrained};
use tokio::time::timeout;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("the system lets a thread start")
});

pub fn block<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    RUNTIME.spawn(work)
}

pub fn within<T, E>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T>
where
    anyhow::Error: From<E>,
{
    let outcome = block(async { timeout(limit, work).await });
    Ok(outcome.map_err(|_| anyhow!("the database gave no answer within --timeout"))??)
}

/// Lets another thread end a read's wait. A ring is kept until a read waits.
#[derive(Default)]
pub struct Bell(Notify);

impl Bell {
    pub fn ring(&self) {
        self.0.notify_one();
    }
}

pub type Wait<'a> = Option<(Duration, &'a Bell)>;

/// What `next` gives at once or, if there is a `wait`, within it. `next` must be safe to cancel.
pub async fn arrived<T>(next: impl Future<Output = T>, wait: Wait<'_>) -> Option<T> {
    match wait.filter(|(length, _)| !length.is_zero()) {
        Some((length, bell)) => tokio::select! {
            biased;
            outcome = timeout(length, next) => outcome.ok(),
            () = bell.0.notified() => None,
        },
        // Tokio's fairness budget would end a batch after 128 events.
        None => unconstrained(next).now_or_never(),
    }
}
