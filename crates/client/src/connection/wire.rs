//! One connection, to a server or to a whole cluster.

use super::arguments::{argument, describe};
use super::node::{NOT_SENT_AGAIN, Node};
use crate::error::{Error, Result};
use redis::aio::MultiplexedConnection;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr};
use redis::{Cmd, FromRedisValue, RedisResult};
use std::io;
use std::time::Duration;

#[derive(Clone)]
pub(super) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection<Node<false>>),
    TrackedCluster(ClusterConnection<Node<true>>),
}

impl Connection {
    pub async fn call<T: FromRedisValue>(&mut self, command: &Cmd, limit: Duration) -> Result<T> {
        // The library does not know where a module's commands keep their keys.
        let route = Route::with_key(argument(command, 1), SlotAddr::Master);
        let routing = RoutingInfo::SingleNode(SingleNodeRoutingInfo::SpecificNode(route));
        self.call_at(routing, command, limit).await
    }

    pub async fn call_at<T: FromRedisValue>(
        &mut self,
        routing: RoutingInfo,
        command: &Cmd,
        limit: Duration,
    ) -> Result<T> {
        let is_cluster = !matches!(self, Self::Single(_));
        let exchange = async {
            let reply = match self {
                Self::Single(server) => server.send_packed_command(command).await,
                Self::Cluster(nodes) => nodes.route_command(command.clone(), routing).await,
                Self::TrackedCluster(nodes) => nodes.route_command(command.clone(), routing).await,
            };
            Ok(redis::from_redis_value(reply?.extract_error()?)?)
        };
        within(limit, exchange).await.map_err(|cause| {
            let action = describe(command);
            // The redirections led nowhere: the slot's primary is down.
            let is_lost = cause.is_cluster_error() || cause.to_string().contains(NOT_SENT_AGAIN);
            if is_cluster && is_lost {
                Error::Unavailable { action, cause }
            } else {
                Error::from_redis(action, cause)
            }
        })
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    exchange: impl Future<Output = RedisResult<T>>,
) -> RedisResult<T> {
    tokio::time::timeout(limit, exchange).await.unwrap_or_else(|_| {
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {limit:?}")).into())
    })
}
