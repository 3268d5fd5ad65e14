//! Sends one command to every primary of a cluster. The library knows only the nodes that have
//! slots, and a command without a key is never redirected, so these connections are our own.

use super::Link;
use super::arguments::{command, describe};
use super::connection::{Connection, within};
use crate::error::{Error, Result};
use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::{Cmd, ErrorKind};
use std::collections::HashMap;
use std::sync::Arc;

/// Each round needs a primary that the round before did not know.
const MOST_ROUNDS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Primary {
    id: String,
    /// Empty for a node that has met no other.
    pub ip: String,
    pub hostname: Option<String>,
    pub port: u16,
}

type Line = Arc<tokio::sync::Mutex<Option<Connection>>>;

/// Those of the last topology that was read, each with its connection once that is open.
#[derive(Default)]
pub(super) struct Primaries(Mutex<HashMap<Primary, Line>>);

impl Link {
    /// Succeeds once a topology, read after the command, has no primary that did not take it.
    pub async fn call_every_primary(&self, command: &Cmd) -> Result<()> {
        if !self.connector.is_cluster() {
            return self.call(command).await;
        }
        let mut results = HashMap::new();
        let mut primaries = self.primaries.0.lock().clone();
        for _ in 0..MOST_ROUNDS {
            let new = primaries.iter().filter(|(primary, _)| !results.contains_key(*primary));
            let calls = new.map(async |(primary, line)| {
                (primary.clone(), self.call_primary(primary, line, command).await)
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

    async fn read_primaries(&self) -> Result<HashMap<Primary, Line>> {
        let nodes: String = self.call_any_node(&command("CLUSTER", "NODES")).await?;
        let mut known = self.primaries.0.lock();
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

    async fn call_primary(&self, primary: &Primary, line: &Line, command: &Cmd) -> Result<()> {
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
            let result = connection.call::<()>(command, self.timeout).await;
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

/// A line of CLUSTER NODES: `id ip:port@bus[,hostname] flags`, five more fields, and the slots.
fn parse(node: &str) -> Option<Primary> {
    let mut fields = node.split(' ');
    let (id, address, flags) = (fields.next()?, fields.next()?, fields.next()?);
    let has = |flag| flags.split(',').any(|it| it == flag);
    // One that has been failed over stays listed as a primary until it is back.
    let is_gone = (has("fail") || has("noaddr")) && fields.nth(5).is_none();
    if !has("master") || is_gone {
        return None;
    }
    let (ip, port) = address.split(['@', ',']).next()?.rsplit_once(':')?;
    let hostname = address.split(',').nth(1).filter(|name| !name.is_empty()).map(str::to_owned);
    Some(Primary { id: id.to_owned(), ip: ip.to_owned(), hostname, port: port.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_primary_that_can_hold_a_key_is_listed() {
        let nodes = "a 10.0.0.1:1@11 myself,master - 0 0 1 connected 0-99
b ::1:2@12,b.example,shard-id=x master - 0 0 2 connected
c 10.0.0.3:3@13,,tls-port=0 master,fail - 0 0 3 disconnected 100
d 10.0.0.4:4@14 master,fail? - 0 0 4 disconnected
e 10.0.0.5:5@15 master,fail - 0 0 5 disconnected
f :0@0 master,noaddr - 0 0 6 disconnected
g 10.0.0.7:7@17 slave a 0 0 1 connected
h 10.0.0.8:8@18 handshake - 0 0 0 connected";
        let describe = |it: Primary| format!("{} {} {:?}", it.ip, it.port, it.hostname);
        assert_eq!(
            Vec::from_iter(nodes.lines().filter_map(parse).map(describe)),
            ["10.0.0.1 1 None", "::1 2 Some(\"b.example\")", "10.0.0.3 3 None", "10.0.0.4 4 None"]
        );
    }
}
