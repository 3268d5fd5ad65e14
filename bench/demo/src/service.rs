//! An order service that reads through the cache, from a stand-in database that counts its loads.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use testkit::{Connection, Reply, sleep_ms};

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Plain,
    Guarded,
}

pub struct Service {
    way: Way,
    rows: u64,
    loads: AtomicU64,
}

impl Service {
    pub fn new(way: Way, rows: u64, redis: &mut Connection) -> Self {
        if way == Way::Guarded {
            let ids: Vec<String> = (0..rows).map(|id| id.to_string()).collect();
            let build = redis.call(format!("GUARD.BFRESERVE orders 0.001 {}", rows * 3 / 2));
            redis.call(format!("GUARD.BFLOAD orders {build} {}", ids.join(" ")));
            assert_eq!(redis.call(format!("GUARD.BFCOMMIT orders {build}")), "OK");
        }
        Self { way, rows, loads: AtomicU64::new(0) }
    }

    /// Since this was last asked.
    pub fn take_loads(&self) -> u64 {
        self.loads.swap(0, Ordering::Relaxed)
    }

    fn load(&self, id: u64, load_ms: u64) -> Option<String> {
        self.loads.fetch_add(1, Ordering::Relaxed);
        sleep_ms(load_ms);
        (id < self.rows).then(|| format!("order-{id}"))
    }

    pub fn read(
        &self,
        redis: &mut Connection,
        ids: &[u64],
        ttl: Duration,
        load_ms: u64,
    ) -> Vec<Option<String>> {
        let (mut fills, ttl) = (Vec::new(), ttl.as_millis());
        let reads = ids.iter().map(|id| match self.way {
            Way::Plain => format!("GET order:{id}"),
            Way::Guarded => format!("GUARD.GET order:{id} FILTER orders {id} WAIT 5s"),
        });
        let finish = |(reply, id): (Reply, &u64)| {
            let (value, token) = match self.way {
                Way::Plain => (reply, None),
                Way::Guarded => (reply.at(1), Some(reply.at(2))),
            };
            if !value.is_nil() || token.as_ref().is_some_and(Reply::is_nil) {
                return (!value.is_nil()).then(|| value.to_string());
            }
            let row = self.load(*id, load_ms);
            fills.extend(match (&row, token) {
                (Some(row), None) => Some(format!("SET order:{id} {row} PX {ttl}")),
                (None, None) => None,
                (Some(row), Some(token)) => {
                    Some(format!("GUARD.SETJITTER order:{id} {row} {ttl}ms 400% TOKEN {token}"))
                }
                (None, Some(token)) => Some(format!("GUARD.SETNULL order:{id} TOKEN {token}")),
            });
            row
        };
        let rows = redis.pipeline(reads).into_iter().zip(ids).map(finish).collect();
        redis.pipeline(fills);
        rows
    }
}
