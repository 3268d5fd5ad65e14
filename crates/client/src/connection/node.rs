//! The connection to one node of a cluster, which the library opens and replaces by itself.

use super::arguments::argument;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster_async::Connect;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, IntoConnectionInfo, Pipeline, RedisFuture, RedisResult,
    Value,
};

pub(super) const NOT_SENT_AGAIN: &str = "the connection failed, and the call may have been counted";

pub(super) async fn track(connection: &mut MultiplexedConnection) -> RedisResult<()> {
    redis::cmd("CLIENT").arg("TRACKING").arg("ON").exec_async(connection).await
}

/// Each request works on a clone of its own.
#[derive(Clone)]
pub(super) struct Node<const IS_TRACKED: bool> {
    connection: MultiplexedConnection,
    owes_asking: bool,
}

impl<const IS_TRACKED: bool> Node<IS_TRACKED> {
    async fn send(&mut self, command: &Cmd) -> RedisResult<Value> {
        if !std::mem::take(&mut self.owes_asking) {
            return self.connection.send_packed_command(command).await;
        }
        let mut pair = redis::pipe();
        pair.cmd("ASKING").add_command(command.clone());
        let mut replies = self.connection.send_packed_commands(&pair, 0, 2).await?;
        Ok(replies.pop().unwrap_or(Value::Nil))
    }
}

impl<const IS_TRACKED: bool> Connect for Node<IS_TRACKED> {
    fn connect_with_config<'a, T>(node: T, config: AsyncConnectionConfig) -> RedisFuture<'a, Self>
    where
        T: IntoConnectionInfo + Send + 'a,
    {
        Box::pin(async move {
            let mut connection = MultiplexedConnection::connect_with_config(node, config).await?;
            if IS_TRACKED {
                track(&mut connection).await?;
            }
            Ok(Self { connection, owes_asking: false })
        })
    }
}

impl<const IS_TRACKED: bool> ConnectionLike for Node<IS_TRACKED> {
    /// ASKING holds for one command. The library sends it a round trip ahead, where another task's
    /// command can use it up, so here it is held back and the two go together.
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async move {
            if argument(command, 0) == b"ASKING" {
                self.owes_asking = true;
                return Ok(Value::Okay);
            }
            self.send(command).await.map_err(|error| match argument(command, 0) {
                // The library would send it again, and it may have been counted.
                b"GUARD.THROTTLE" if error.is_io_error() => {
                    (ErrorKind::Client, NOT_SENT_AGAIN, error.to_string()).into()
                }
                _ => error,
            })
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.connection.req_packed_commands(pipeline, offset, count)
    }

    fn get_db(&self) -> i64 {
        self.connection.get_db()
    }
}
