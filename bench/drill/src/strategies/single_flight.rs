//! Concurrent reads of one id in one process share one request.

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use redis_guard_client::Bytes;
use std::collections::HashMap;
use std::sync::Arc;

type Flight = Shared<BoxFuture<'static, Result<Option<Bytes>, String>>>;

#[derive(Default)]
pub struct SingleFlight(Arc<Mutex<HashMap<i64, Flight>>>);

impl SingleFlight {
    pub async fn run<F>(&self, id: i64, read: impl FnOnce() -> F) -> Result<Option<Bytes>>
    where
        F: Future<Output = Result<Option<Bytes>>> + Send + 'static,
    {
        let start = || {
            let flights = self.0.clone();
            let land = move |result: Result<_>| {
                flights.lock().remove(&id);
                result.map_err(|error| format!("{error:#}"))
            };
            read().map(land).boxed().shared()
        };
        let flight = self.0.lock().entry(id).or_insert_with(start).clone();
        flight.await.map_err(|error| anyhow!(error))
    }
}
