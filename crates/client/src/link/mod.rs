//! The way to Redis: one shared connection that never blocks, and a pool for commands that wait.

mod arguments;
mod connection;
mod connector;
mod node;
mod primaries;
mod watch;

pub(crate) use arguments::{Arguments, command, milliseconds};
pub(crate) use connector::Target;

use crate::builder::GuardBuilder;
use crate::error::{Error, Result};
use crate::local::LocalCache;
use connection::Connection;
use connector::Connector;
use parking_lot::{Mutex, RwLock};
use primaries::Primaries;
use redis::cluster_routing::{RoutingInfo, SingleNodeRoutingInfo, Slot};
use redis::{Cmd, ErrorKind, FromRedisValue, RedisError};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use watch::Watch;

const LONGEST_SERVER_WAIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    start: Instant,
    length: Duration,
}

impl Deadline {
    pub fn after(length: Duration) -> Self {
        Self { start: Instant::now(), length }
    }

    pub fn left(self) -> Duration {
        self.length.saturating_sub(self.start.elapsed())
    }

    pub fn has_passed(self) -> bool {
        self.left().is_zero()
    }

    /// Keeps a caller that cannot block on the server from asking in a tight loop.
    pub async fn pause(self) {
        sleep(POLL.min(self.left())).await;
    }
}

#[derive(Default)]
struct Connections {
    /// Empty in an outage, so that commands fail at once instead of queueing.
    shared: RwLock<Option<Connection>>,
    idle: Mutex<Vec<Connection>>,
}

pub(crate) struct Link {
    pub timeout: Duration,
    connector: Arc<Connector>,
    connections: Arc<Connections>,
    primaries: Primaries,
    waiting_slots: Semaphore,
    runtime: Handle,
    watch: AbortHandle,
}

impl Link {
    pub async fn open(settings: &GuardBuilder, local: Arc<LocalCache>) -> Result<Self> {
        let (watch, connector, connections) = Watch::start(settings, local).await?;
        Ok(Self {
            timeout: settings.timeout,
            connector,
            connections,
            primaries: Primaries::default(),
            waiting_slots: Semaphore::new(settings.waiting_connections.into()),
            runtime: Handle::current(),
            watch,
        })
    }

    pub fn can_share_command(&self, key: &str, other: &str) -> bool {
        !self.connector.is_cluster() || Slot::for_key(key) == Slot::for_key(other)
    }

    pub async fn call<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.shared_for(command)?.call(command, self.timeout).await
    }

    async fn call_any_node<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let any_node = RoutingInfo::SingleNode(SingleNodeRoutingInfo::Random);
        self.shared_for(command)?.call_at(any_node, command, self.timeout).await
    }

    fn shared_for(&self, command: &Cmd) -> Result<Connection> {
        self.connections.shared.read().clone().ok_or_else(|| Error::Unavailable {
            action: arguments::describe(command),
            cause: RedisError::from((ErrorKind::Io, "the connection is down")),
        })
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
        let attempt = async {
            let idle = self.connections.idle.lock().pop();
            // Dropped on failure or cancellation: closing is the only way out of the server's queue.
            let mut connection = match idle {
                Some(connection) => connection,
                None => self.connector.open_for_waiting().await?,
            };
            let wait = deadline.left().min(LONGEST_SERVER_WAIT);
            let reply = connection.call(&command(wait), wait.saturating_add(self.timeout)).await?;
            self.connections.idle.lock().push(connection);
            Ok::<T, Error>(reply)
        };
        match attempt.await {
            Err(error) if error.is_unavailable() => {
                deadline.pause().await;
                Ok(None)
            }
            reply => reply.map(Some),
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
    pub async fn run_to_end<T: 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let mut work = scopeguard::guard(Box::pin(work), |unfinished| {
            self.spawn(async { drop(unfinished.await) });
        });
        let output = work.as_mut().await;
        drop(scopeguard::ScopeGuard::into_inner(work));
        output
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
