//! Sends commands to each primary of a cluster. The library knows only the nodes that have
//! slots, and a command without a key is never redirected, so these connections are our own.

use super::arguments::{command, describe};
use super::connector::Connector;
use super::pool::Pool;
use super::topology::{Primary, own_slots, parse};
use super::wire::{Connection, within};
use crate::error::{Error, Result};
use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::cluster_routing::{RoutingInfo, SingleNodeRoutingInfo};
use redis::{Cmd, ErrorKind, FromRedisValue};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// Each round needs a primary that the round before did not know.
const MOST_ROUNDS: usize = 8;

type Line = Arc<tokio::sync::Mutex<Option<Connection>>>;

/// One primary of a cluster, or the only server.
pub(crate) struct Server(Option<(Primary, Line)>);

pub(crate) struct Primaries {
    connector: Arc<Connector>,
    pool: Arc<Pool>,
    timeout: Duration,
    /// Those of the last topology that was read, each with its connection once that is open.
    known: Mutex<HashMap<Primary, Line>>,
}

impl Primaries {
    pub(super) fn new(connector: Arc<Connector>, pool: Arc<Pool>, timeout: Duration) -> Self {
        Self { connector, pool, timeout, known: Mutex::default() }
    }

    pub async fn list(&self) -> Result<Vec<Server>> {
        if !self.connector.is_cluster() {
            return Ok(vec![Server(None)]);
        }
        Ok(self.read_primaries().await?.into_iter().map(Some).map(Server).collect())
    }

    pub async fn call<T: FromRedisValue>(&self, server: &Server, command: &Cmd) -> Result<T> {
        match &server.0 {
            Some((primary, line)) => self.call_primary(primary, line, command).await,
            None => self.pool.shared_for(command)?.call(command, self.timeout).await,
        }
    }

    /// Succeeds once a topology, read after the command, has no primary that did not take it.
    pub async fn call_all(&self, command: &Cmd) -> Result<()> {
        if !self.connector.is_cluster() {
            return self.call(&Server(None), command).await;
        }
        let mut results = HashMap::new();
        let mut primaries = self.known.lock().clone();
        for _ in 0..MOST_ROUNDS {
            let new = primaries.iter().filter(|(primary, _)| !results.contains_key(*primary));
            let calls = new.map(async |(primary, line)| {
                (primary.clone(), self.call_primary::<()>(primary, line, command).await)
            });
            let answered = join_all(Vec::from_iter(calls)).await;
            results.extend(answered);
            primaries = self.read_primaries().await?;
            // A node that failed, and is no longer a primary, does not matter.
            let all: Option<Vec<_>> = primaries.keys().map(|it| results.get(it).cloned()).collect();
            if let Some(all) = all {
                return all.into_iter().collect();
            }
        }
        let cause = (ErrorKind::Io, "the cluster's primaries keep changing").into();
        Err(Error::Unavailable { action: describe(command), cause })
    }

    /// Each primary's id and slots, by its own account. A half-moved slot is in brackets.
    pub async fn own_slots(&self) -> Result<HashSet<String>> {
        let mut all = HashSet::new();
        for server in self.list().await?.iter().filter(|it| it.0.is_some()) {
            all.extend(own_slots(
                &self.call::<String>(server, &command("CLUSTER", "NODES")).await?,
            ));
        }
        Ok(all)
    }

    async fn read_primaries(&self) -> Result<HashMap<Primary, Line>> {
        let ask = command("CLUSTER", "NODES");
        let any_node = RoutingInfo::SingleNode(SingleNodeRoutingInfo::Random);
        let nodes: String =
            self.pool.shared_for(&ask)?.call_at(any_node, &ask, self.timeout).await?;
        let mut known = self.known.lock();
        let with_line = |primary| {
            let line = known.remove(&primary).unwrap_or_default();
            (primary, line)
        };
        let primaries: HashMap<_, _> = nodes.lines().filter_map(parse).map(with_line).collect();
        if primaries.is_empty() {
            let cause = (ErrorKind::Io, "it names no primary").into();
            return Err(Error::Unavailable { action: "CLUSTER NODES".into(), cause });
        }
        known.clone_from(&primaries);
        Ok(primaries)
    }

    async fn call_primary<T: FromRedisValue>(
        &self,
        primary: &Primary,
        line: &Line,
        command: &Cmd,
    ) -> Result<T> {
        let attempt = async || {
            let open = async {
                let mut line = line.lock().await;
                Ok(match &*line {
                    Some(connection) => connection.clone(),
                    None => line.insert(self.connector.open_primary(primary).await?).clone(),
                })
            };
            let action = || format!("cannot connect to {}:{}", primary.ip, primary.port);
            let opened = within(self.timeout, open).await;
            let mut connection = opened.map_err(|cause| Error::from_redis(action(), cause))?;
            let result = connection.call::<T>(command, self.timeout).await;
            if result.as_ref().is_err_and(|error| error.code().is_none()) {
                *line.lock().await = None;
            }
            result
        };
        match attempt().await {
            // Nothing watches these connections, so one may have been closed while it was idle.
            Err(Error::Unavailable { cause, .. }) if cause.is_connection_dropped() => {
                attempt().await
            }
            result => result,
        }
    }
}
