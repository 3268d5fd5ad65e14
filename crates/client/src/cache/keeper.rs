//! Builds a filter from its source whenever the server says so. Every instance runs a keeper.

use crate::commands::{FilterSize, Rebuild, Table};
use crate::error::{Error, Result};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::AbortHandle;
use tokio::time::sleep;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) type Scan = BoxFuture<'static, Result<BoxStream<'static, Result<String>>>>;

pub(super) struct Source {
    pub size: FilterSize,
    pub every: Duration,
    pub scan: Box<dyn Fn() -> Scan + Send + Sync>,
}

/// It stops when it is dropped.
pub(super) struct Keeper(AbortHandle);

impl Drop for Keeper {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Keeper {
    pub fn start(table: Arc<Table>, name: String, source: Source) -> Self {
        Self(table.link.clone().spawn(keep(table, name, source)))
    }
}

async fn keep(table: Arc<Table>, name: String, source: Source) {
    let mut backoff = FIRST_PAUSE;
    loop {
        let scan = async { (source.scan)().await };
        let pause = match table.rebuild_if_due(source.size, source.every, scan).await {
            Ok(Err(ask_again_in)) => Ok(ask_again_in),
            Ok(Ok(Rebuild::Committed)) => {
                log::info!("built the filter {name}");
                backoff = FIRST_PAUSE;
                Ok(FIRST_PAUSE.min(source.every))
            }
            Ok(Ok(_)) => Err("its source has no ids".to_owned()),
            Err(error) if error.is_unavailable() => Ok(FIRST_PAUSE),
            Err(Error::Load(cause)) => Err(format!("its source failed: {cause}")),
            Err(error) => Err(error.to_string()),
        };
        let pause = pause.unwrap_or_else(|why| {
            log::warn!("cannot build the filter {name}: {why}");
            let next = LONGEST_PAUSE.min(backoff * 2);
            std::mem::replace(&mut backoff, next)
        });
        sleep(pause).await;
    }
}
