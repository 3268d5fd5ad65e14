//! The way to Redis: one shared connection that never blocks, and a pool for commands that wait.

use super::connector::Connector;
use super::deadline::{Deadline, LONGEST_SERVER_WAIT, POLL};
use super::pool::Pool;
use super::primaries::Primaries;
use super::settings::Settings;
use super::watch::{Listener, Watch};
use crate::error::Result;
use futures_util::future::BoxFuture;
use redis::cluster_routing::Slot;
use redis::{Cmd, FromRedisValue, RedisResult};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::AbortHandle;
use tokio::time::timeout;

pub(crate) struct Link {
    pub timeout: Duration,
    pub replica_wait: Duration,
    pub primaries: Primaries,
    connector: Arc<Connector>,
    pool: Arc<Pool>,
    waiting_slots: Semaphore,
    runtime: Handle,
    watch: AbortHandle,
}

impl Link {
    pub async fn open(settings: &Settings, listener: Arc<dyn Listener>) -> Result<Self> {
        let (watch, connector, pool) = Watch::start(settings, listener).await?;
        Ok(Self {
            timeout: settings.timeout,
            replica_wait: settings.replica_wait,
            primaries: Primaries::new(connector.clone(), pool.clone(), settings.timeout),
            connector,
            pool,
            waiting_slots: Semaphore::new(settings.waiting_connections.into()),
            runtime: Handle::current(),
            watch,
        })
    }

    pub fn is_down(&self) -> bool {
        self.pool.shared.read().is_none()
    }

    /// A number that grows whenever a connection is lost or replaced.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.pool.changes.subscribe()
    }

    pub fn can_share_command(&self, key: &str, other: &str) -> bool {
        !self.connector.is_cluster() || Slot::for_key(key) == Slot::for_key(other)
    }

    pub fn has_sentinel(&self) -> bool {
        self.connector.has_sentinel()
    }

    /// For GUARD.VERIFY.
    pub async fn sentinel_view(&self) -> RedisResult<String> {
        // Boxed, as it would else add to the depth of every lock's future.
        Box::pin(self.connector.sentinel_view()).await
    }

    pub async fn call<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.pool.shared_for(command)?.call(command, self.timeout).await
    }

    /// Runs the command, made for a time to wait, on a connection of its own. Returns `None`, after
    /// a pause, if none is free or it fails: the caller then asks again on the shared connection.
    pub async fn call_waiting<T: FromRedisValue>(
        &self,
        command: impl FnOnce(Duration) -> Cmd,
        deadline: Deadline,
    ) -> Result<Option<T>> {
        let Ok(_slot) = timeout(POLL.min(deadline.left()), self.waiting_slots.acquire()).await
        else {
            return Ok(None);
        };
        let wait = deadline.left().min(LONGEST_SERVER_WAIT);
        let reply = self.call_apart(&command(wait), wait).await?;
        if reply.is_none() {
            deadline.pause().await;
        }
        Ok(reply)
    }

    /// Runs a command that may block for `wait` on a connection of its own. `None` if that fails.
    pub async fn call_apart<T: FromRedisValue>(
        &self,
        command: &Cmd,
        wait: Duration,
    ) -> Result<Option<T>> {
        let idle = self.pool.idle.lock().pop();
        // Its type is erased, or it would take a caller past the compiler's limit on nested futures.
        let open = || -> BoxFuture<'_, _> { Box::pin(self.connector.open_for_waiting()) };
        // Dropped on failure or cancellation, which takes it out of the server's queue.
        let mut connection = match idle {
            Some(connection) => connection,
            None => match open().await {
                Ok(connection) => connection,
                // Whatever the cause, such as `maxclients`, the shared connection may work.
                Err(error) => {
                    log::debug!("{error}");
                    return Ok(None);
                }
            },
        };
        match connection.call(command, wait.saturating_add(self.timeout)).await {
            Err(error) if error.is_unavailable() => Ok(None),
            reply => {
                self.pool.idle.lock().push(connection);
                reply.map(Some)
            }
        }
    }

    /// For giving back what would lapse by itself anyway.
    pub fn send_and_forget(self: &Arc<Self>, command: Cmd) {
        let link = self.clone();
        self.spawn(async move {
            if let Err(error) = link.call::<()>(&command).await {
                log::debug!("{error}");
            }
        });
    }

    /// Runs `work` in the caller's task, and finishes it in the background if that is cancelled.
    pub fn run_to_end<T: 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> {
        // Boxed here, so that it adds nothing to the size or the depth of the caller's future.
        let work: BoxFuture<'static, T> = Box::pin(work);
        async move {
            let mut work = scopeguard::guard(work, |unfinished| {
                self.spawn(async { drop(unfinished.await) });
            });
            let output = work.as_mut().await;
            drop(scopeguard::ScopeGuard::into_inner(work));
            output
        }
    }

    /// Works from a destructor on any thread.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.runtime.spawn(task).abort_handle()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.watch.abort();
    }
}
