//! Looks after the shared connection: replaces it when it breaks or goes silent, and tells the
//! listener about invalidations, and about times when some may have been missed.

use super::arguments::command;
use super::connector::Connector;
use super::pool::Pool;
use super::settings::Settings;
use super::version;
use super::wire::Connection;
use crate::error::Result;
use redis::cluster_routing::{MultipleNodeRoutingInfo, RoutingInfo, SingleNodeRoutingInfo};
use redis::{PushInfo, PushKind, Value};
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

const HEARTBEAT: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(10);
const BEATS_BETWEEN_SENTINEL_CHECKS: u64 = 3;

/// The id of our connection to each primary of a cluster.
type RollCall = HashMap<String, i64>;

/// Whoever keeps what Redis has answered.
pub(crate) trait Listener: Send + Sync {
    fn invalidate(&self, key: &str);

    fn clear(&self);

    /// Invalidations may have been missed from now on.
    fn distrust(&self);
}

pub(super) struct Watch {
    connector: Arc<Connector>,
    pool: Arc<Pool>,
    listener: Arc<dyn Listener>,
    disconnected: Arc<Notify>,
    timeout: Duration,
}

impl Watch {
    /// Fails if the first connection does, unless the settings allow an outage.
    pub async fn start(
        settings: &Settings,
        listener: Arc<dyn Listener>,
    ) -> Result<(AbortHandle, Arc<Connector>, Arc<Pool>)> {
        let disconnected = Arc::new(Notify::new());
        let pool = Arc::<Pool>::default();
        let pushes = {
            let (listener, disconnected) = (listener.clone(), disconnected.clone());
            // Not the pool itself, which would then keep its own connections open.
            let changes = pool.changes.clone();
            move |push: PushInfo| {
                if push.kind == PushKind::Disconnection {
                    listener.distrust();
                    changes.send_modify(|count| *count += 1);
                    disconnected.notify_one();
                } else if push.kind == PushKind::Invalidate {
                    invalidate(&push, &*listener);
                }
                Ok::<(), Infallible>(())
            }
        };
        let connector = Arc::new(Connector::new(settings, Arc::new(pushes))?);
        let watch = Self {
            connector: connector.clone(),
            pool: pool.clone(),
            listener,
            disconnected,
            timeout: settings.timeout,
        };
        let first = match watch.connect().await {
            Ok(connected) => Some(connected),
            Err(error) => match connector.lasting_cause(&error).await {
                None if settings.start_in_outage => {
                    log::warn!("an outage of Redis has begun: {error}");
                    None
                }
                cause => return Err(cause.unwrap_or(error)),
            },
        };
        Ok((tokio::spawn(watch.run(first)).abort_handle(), connector, pool))
    }

    async fn run(self, mut connected: Option<(Connection, RollCall)>) {
        loop {
            if let Some((connection, roll)) = connected {
                let cause = self.until_lost(connection, roll).await;
                log::warn!("an outage of Redis has begun: {cause}");
                // In this order, so that no read begun after the distrust can use the old connection.
                *self.pool.shared.write() = None;
                self.pool.idle.lock().clear();
                self.listener.distrust();
                self.pool.note_change();
            }
            connected = Some(self.reconnect().await);
            log::info!("the outage of Redis has ended");
        }
    }

    async fn connect(&self) -> Result<(Connection, RollCall)> {
        let mut connection = self.connector.open_shared().await?;
        self.ping(&mut connection).await?;
        version::check(&mut connection, self.timeout).await?;
        let roll = self.roll_call(&mut connection).await.unwrap_or_default();
        self.listener.clear();
        *self.pool.shared.write() = Some(connection.clone());
        self.pool.note_change();
        Ok((connection, roll))
    }

    async fn reconnect(&self) -> (Connection, RollCall) {
        let mut delay = FIRST_RETRY;
        loop {
            match self.connect().await {
                Ok(connected) => return connected,
                Err(error) if error.is_unavailable() => log::debug!("{error}"),
                Err(error) => log::warn!("{error}"),
            }
            sleep(delay).await;
            delay = (delay * 2).min(HEARTBEAT);
        }
    }

    /// Returns the cause.
    async fn until_lost(&self, mut connection: Connection, mut known: RollCall) -> String {
        let mut beat = 0_u64;
        loop {
            beat += 1;
            timeout(HEARTBEAT, self.disconnected.notified()).await.ok();
            if let Err(error) = self.ping(&mut connection).await {
                return error.to_string();
            }
            if beat.is_multiple_of(BEATS_BETWEEN_SENTINEL_CHECKS)
                && self.connector.primary_has_moved().await
            {
                return "Sentinel names another primary".to_owned();
            }
            match self.roll_call(&mut connection).await {
                Ok(roll) if roll == known => {}
                Ok(roll) => {
                    self.listener.distrust();
                    if roll.iter().any(|(node, id)| known.get(node) != Some(id)) {
                        self.listener.clear();
                    }
                    self.pool.note_change();
                    known = roll;
                }
                Err(_) => self.listener.distrust(),
            }
        }
    }

    /// A server that is loading its data is still an outage. One that refuses writes is not.
    async fn ping(&self, connection: &mut Connection) -> Result<()> {
        let any_node = RoutingInfo::SingleNode(SingleNodeRoutingInfo::Random);
        match connection.call_at::<()>(any_node, &redis::cmd("PING"), self.timeout).await {
            Err(error) if error.is_write_refusal() || error.code() == Some("NOPERM") => Ok(()),
            pong => pong,
        }
    }

    /// The library replaces a node's connection without a word, and its tracking goes with it.
    async fn roll_call(&self, connection: &mut Connection) -> Result<RollCall> {
        if !matches!(connection, Connection::TrackedCluster(_)) {
            return Ok(RollCall::new());
        }
        let primaries = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllMasters, None));
        connection.call_at(primaries, &command("CLIENT", "ID"), self.timeout).await
    }
}

fn invalidate(push: &PushInfo, listener: &dyn Listener) {
    // A flush names no keys.
    let Some(Value::Array(keys)) = push.data.first() else { return listener.clear() };
    for key in keys {
        if let Value::BulkString(key) = key {
            listener.invalidate(&String::from_utf8_lossy(key));
        }
    }
}
