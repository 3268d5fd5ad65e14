//! Looks after the shared connection: replaces it when it breaks or goes silent, and tells the
//! local cache about invalidations, and about times when some may have been missed.

use super::Connections;
use super::connection::Connection;
use super::connector::Connector;
use crate::builder::GuardBuilder;
use crate::error::Result;
use crate::local::LocalCache;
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

pub(super) struct Watch {
    connector: Arc<Connector>,
    connections: Arc<Connections>,
    local: Arc<LocalCache>,
    disconnected: Arc<Notify>,
    timeout: Duration,
}

impl Watch {
    /// Fails if the first connection does.
    pub async fn start(
        settings: &GuardBuilder,
        local: Arc<LocalCache>,
    ) -> Result<(AbortHandle, Arc<Connector>, Arc<Connections>)> {
        let disconnected = Arc::new(Notify::new());
        let pushes = {
            let (local, disconnected) = (local.clone(), disconnected.clone());
            move |push| {
                on_push(&push, &local, &disconnected);
                Ok::<(), Infallible>(())
            }
        };
        let connector = Arc::new(Connector::new(settings, Arc::new(pushes))?);
        let connections = Arc::<Connections>::default();
        let watch = Self {
            connector: connector.clone(),
            connections: connections.clone(),
            local,
            disconnected,
            timeout: settings.timeout,
        };
        let (connection, roll) = watch.connect().await?;
        Ok((tokio::spawn(watch.run(connection, roll)).abort_handle(), connector, connections))
    }

    async fn run(self, mut connection: Connection, mut roll: RollCall) {
        loop {
            self.until_lost(connection, roll).await;
            // In this order, so that no read begun after the distrust can use the old connection.
            *self.connections.shared.write() = None;
            self.connections.idle.lock().clear();
            self.local.distrust();
            (connection, roll) = self.reconnect().await;
            log::info!("connected to Redis again");
        }
    }

    async fn connect(&self) -> Result<(Connection, RollCall)> {
        let mut connection = self.connector.open_shared().await?;
        self.ping(&mut connection).await?;
        let roll = self.roll_call(&mut connection).await.unwrap_or_default();
        self.local.clear();
        *self.connections.shared.write() = Some(connection.clone());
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

    async fn until_lost(&self, mut connection: Connection, mut known: RollCall) {
        for beat in 1_u64.. {
            timeout(HEARTBEAT, self.disconnected.notified()).await.ok();
            if let Err(error) = self.ping(&mut connection).await {
                log::warn!("lost Redis: {error}");
                return;
            }
            if beat % BEATS_BETWEEN_SENTINEL_CHECKS == 0 && self.connector.primary_has_moved().await
            {
                log::warn!("Sentinel names another primary");
                return;
            }
            match self.roll_call(&mut connection).await {
                Ok(roll) if roll == known => {}
                Ok(roll) => {
                    self.local.distrust();
                    if roll.iter().any(|(node, id)| known.get(node) != Some(id)) {
                        self.local.clear();
                    }
                    known = roll;
                }
                Err(_) => self.local.distrust(),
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
        connection.call_at(primaries, &super::command("CLIENT", "ID"), self.timeout).await
    }
}

fn on_push(push: &PushInfo, local: &LocalCache, disconnected: &Notify) {
    match (&push.kind, push.data.first()) {
        (PushKind::Disconnection, _) => {
            local.distrust();
            disconnected.notify_one();
        }
        (PushKind::Invalidate, Some(Value::Array(keys))) => {
            for key in keys {
                if let Value::BulkString(key) = key {
                    local.invalidate(&String::from_utf8_lossy(key));
                }
            }
        }
        // A flush names no keys.
        (PushKind::Invalidate, _) => local.clear(),
        _ => {}
    }
}
