//! Reads one node, reconnecting as needed.

use super::filters::FilterFinder;
use super::stats::{Stats, StatsReader};
use crate::filter_info::FilterInfo;
use crate::target::{Node, Target, plain};
use anyhow::{Context, Result};
use redis::{Connection, Value, cmd, from_redis_value_ref};
use std::collections::BTreeMap;
use std::time::Instant;

const HOT_KEYS: usize = 20;

#[derive(Clone)]
pub struct Reading {
    pub taken_at: Instant,
    pub stats: Stats,
    pub hot_keys: Vec<(Vec<u8>, u64)>,
    pub filters: BTreeMap<Vec<u8>, FilterInfo>,
}

pub struct Probe {
    target: Target,
    node: Option<Node>,
    stats: StatsReader,
    filters: Option<FilterFinder>,
    /// Its filters are reported by its primary.
    is_cluster_replica: bool,
}

impl Probe {
    pub fn new(target: Target, with_filters: bool) -> Self {
        let filters = with_filters.then(FilterFinder::default);
        Self {
            target,
            node: None,
            stats: StatsReader::default(),
            filters,
            is_cluster_replica: false,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.node.is_some()
    }

    pub fn read(&mut self) -> Result<Reading> {
        self.with_node(|probe, node| probe.read_from(&mut node.connection))
    }

    /// The primaries and replicas that serve slots; none outside a cluster.
    pub fn cluster_members(&mut self) -> Result<Vec<(Target, bool)>> {
        self.with_node(|probe, node| {
            if !node.in_cluster {
                return Ok(Vec::new());
            }
            let ranges: Vec<Value> =
                cmd("CLUSTER").arg("SLOTS").query(&mut node.connection).map_err(plain)?;
            let servers = ranges.iter().filter_map(Value::as_sequence);
            let servers = servers.flat_map(|range| range.iter().skip(2).enumerate());
            servers.map(|(rank, server)| Ok((probe.member(server)?, rank > 0))).collect()
        })
    }

    pub fn set_cluster_replica(&mut self, is_replica: bool) {
        self.is_cluster_replica = is_replica;
    }

    fn member(&self, server: &Value) -> Result<Target> {
        let [host, port, ..] = server.as_sequence().unwrap_or_default() else {
            anyhow::bail!("CLUSTER SLOTS lists a node without an address");
        };
        let host: Option<String> = from_redis_value_ref(host)?;
        Ok(self.target.peer(host.filter(|host| !host.is_empty()), from_redis_value_ref(port)?))
    }

    /// A connection that has failed is dropped, since replies may still be on their way.
    fn with_node<T>(&mut self, ask: impl FnOnce(&mut Self, &mut Node) -> Result<T>) -> Result<T> {
        let mut node = self.node.take().map_or_else(|| self.target.connect(), Ok)?;
        let answer = ask(self, &mut node);
        self.node = answer.is_ok().then_some(node);
        answer.with_context(|| format!("cannot read {}", self.target.address()))
    }

    fn read_from(&mut self, connection: &mut Connection) -> Result<Reading> {
        let json: Vec<u8> = cmd("GUARD.STATS").query(connection).map_err(plain)?;
        let (taken_at, stats) = (Instant::now(), self.stats.parse(&json)?);
        let hot_keys = cmd("GUARD.HOTKEYS").arg(HOT_KEYS).query(connection).map_err(plain)?;
        let filters = match &mut self.filters {
            Some(finder) if !self.is_cluster_replica => {
                finder.read(connection, stats.total.get("filter_bytes"))?
            }
            _ => BTreeMap::new(),
        };
        Ok(Reading { taken_at, stats, hot_keys, filters })
    }
}
