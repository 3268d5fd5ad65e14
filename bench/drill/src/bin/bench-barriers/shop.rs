//! A table, a Redis that is set up to follow it, and three ways to read a row.

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use redis_guard_client::{Cache, Guard};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use test_databases::{Database, Follower, Sql};
use testkit::Server;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

pub const ROWS: u64 = 100_000;
const CONNECTIONS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Plain,
    Consistent,
    NoCache,
}

impl fmt::Display for Way {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(["by default", "with max_staleness 0", "with no cache"][*self as usize])
    }
}

pub struct Shop {
    pub reader: Arc<Reader>,
    pub database: Database,
    pub redis: Server,
}

pub struct Reader {
    plain: Cache,
    consistent: Cache,
    turns: Semaphore,
    idle: Mutex<Vec<Sql>>,
}

impl Shop {
    pub async fn open(settings: &[&str]) -> Result<Self> {
        let (database, redis, idle) = tokio::task::block_in_place(|| {
            let (database, redis) = (Database::start(settings), Server::start());
            let numbers = Vec::from_iter((0..1000).map(|n| format!("({n})"))).join(", ");
            database.connect().run(format!(
                "CREATE TABLE numbers (n int); INSERT INTO numbers VALUES {numbers};
                 CREATE TABLE orders (id bigint PRIMARY KEY, version int);
                 INSERT INTO orders SELECT a.n * 1000 + b.n, 0 FROM numbers a, numbers b WHERE a.n < {ROWS} / 1000"
            ));
            Follower::set_up(&database, &redis);
            let idle = Vec::from_iter((0..CONNECTIONS).map(|_| database.connect()));
            (database, redis, idle)
        });
        let plain = Guard::connect(&redis.url()).await?.cache("order:").filter("orders").build()?;
        let (consistent, turns) =
            (plain.max_staleness(Duration::ZERO), Semaphore::new(CONNECTIONS));
        Ok(Self {
            reader: Arc::new(Reader { plain, consistent, turns, idle: idle.into() }),
            database,
            redis,
        })
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.database.cpu_time().map_or(f64::NAN, |time| time.as_secs_f64())
    }
}

impl Reader {
    /// Returns its first value.
    pub async fn query(self: Arc<Self>, text: String) -> Result<Option<String>> {
        let (_turn, this) = (self.turns.acquire().await?, self.clone());
        let run = move || {
            let mut sql = this.idle.lock().pop().expect("a turn has a connection");
            let rows = sql.try_rows(&text);
            this.idle.lock().push(sql);
            rows
        };
        Ok(spawn_blocking(run).await?.map_err(|why| anyhow!(why))?.concat().pop())
    }

    pub async fn finds(self: Arc<Self>, way: Way, id: u64) -> Result<bool> {
        let this = self.clone();
        let load = move || this.query(format!("SELECT version FROM orders WHERE id = {id}"));
        let cache = match way {
            Way::Plain => &self.plain,
            Way::Consistent => &self.consistent,
            Way::NoCache => return Ok(load().await?.is_some()),
        };
        Ok(cache.get(id, load).await?.value()?.is_some())
    }
}
