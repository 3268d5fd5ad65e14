//! A payment's status is changed by plain SQL, and read at once from another instance.

use crate::events::Event;
use anyhow::Result;
use deadpool_postgres::{Manager, Pool};
use futures_util::future::try_join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use redis::AsyncTypedCommands;
use redis::aio::ConnectionManager;
use redis_guard_client::{Cache, Guard};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use test_databases::{Database, Follower};
use testkit::Server;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep_until};
use tokio_postgres::NoTls;

const ROWS: i64 = 1000;
/// Customers who wait for their payments. In every tenth millisecond, one payment changes.
const READS_A_MILLISECOND: usize = 2;
const CHANGE_EVERY: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Aside,
    Followed,
    Consistent,
}

#[derive(Clone)]
struct Instance {
    way: Way,
    pool: Pool,
    redis: ConnectionManager,
    payments: Cache,
    queries: Arc<AtomicUsize>,
}

pub fn run() -> Result<()> {
    let length = Event::Payment.length();
    let (changes, reads) = (length / CHANGE_EVERY, length as usize * READS_A_MILLISECOND);
    println!("\n## {}\n", Event::Payment.title());
    println!(
        "| | Old answers, of {changes} | Queries for rows, in {} reads | Queries for barriers |",
        reads + changes as usize
    );
    println!("|---|--:|--:|--:|");
    let ways = [
        ("cache-aside", Way::Aside),
        ("a follower alone", Way::Followed),
        ("consistent reads", Way::Consistent),
    ];
    let mut old = 0;
    for (name, way) in ways {
        let (database, redis) = (Database::start(&[]), Server::start());
        database.connect().run(format!(
            "CREATE TABLE orders (id int8 PRIMARY KEY, status int DEFAULT 0);
             INSERT INTO orders SELECT generate_series(0, {ROWS} - 1)"
        ));
        let _follower = (way != Way::Aside).then(|| {
            Follower::set_up(&database, &redis);
            Follower::start(&database, &redis)
        });
        let (queries, rounds);
        (old, queries, rounds) = Runtime::new()?.block_on(drill(way, &database, &redis))?;
        println!("| {name} | {old} | {queries} | {rounds} |");
    }
    println!(
        "\nConsistent reads give no old answer: {}.",
        if old == 0 { "met" } else { "**missed**" }
    );
    Ok(())
}

/// With every row cached as it begins. Returns the old answers, and the queries of both kinds.
async fn drill(way: Way, database: &Database, redis: &Server) -> Result<(usize, usize, u64)> {
    let pool = || {
        anyhow::Ok(
            Pool::builder(Manager::new(database.admin_url().parse()?, NoTls))
                .max_size(16)
                .build()?,
        )
    };
    let (writer, payments) =
        (pool()?, Guard::connect(&redis.url()).await?.cache("order:").build()?);
    let instance = Instance {
        way,
        pool: pool()?,
        redis: redis::Client::open(redis.url())?.get_connection_manager().await?,
        payments: if way == Way::Consistent {
            payments.max_staleness(Duration::ZERO)
        } else {
            payments
        },
        queries: Arc::default(),
    };
    try_join_all((0..ROWS).map(|id| instance.clone().read(id))).await?;
    instance.queries.store(0, Relaxed);
    let rounds_before = Follower::rounds(redis);
    let (start, mut random, mut tasks) = (Instant::now(), StdRng::seed_from_u64(1), Vec::new());
    for ms in 0..Event::Payment.length() {
        sleep_until(start + Duration::from_millis(ms)).await;
        for id in [(); READS_A_MILLISECOND].map(|()| random.random_range(0..ROWS)) {
            let read = instance.clone().read(id);
            tasks.push(tokio::spawn(async { read.await.map(|_| false) }));
        }
        if ms % CHANGE_EVERY == 0 {
            let (writer, instance, id) =
                (writer.clone(), instance.clone(), random.random_range(0..ROWS));
            tasks.push(tokio::spawn(async move {
                let pay = "UPDATE orders SET status = status + 1 WHERE id = $1 RETURNING status";
                let status: i32 = writer.get().await?.query_one(pay, &[&id]).await?.get(0);
                Ok(instance.read(id).await? < status)
            }));
        }
    }
    let answers = try_join_all(tasks).await?.into_iter().collect::<Result<Vec<_>>>()?;
    let old = answers.into_iter().filter(|is_old| *is_old).count();
    Ok((old, instance.queries.load(Relaxed), Follower::rounds(redis).saturating_sub(rounds_before)))
}

impl Instance {
    async fn query(self, id: i64) -> Result<String> {
        self.queries.fetch_add(1, Relaxed);
        let select = "SELECT status::text FROM orders WHERE id = $1";
        Ok(self.pool.get().await?.query_one(select, &[&id]).await?.get(0))
    }

    async fn read(mut self, id: i64) -> Result<i32> {
        if self.way != Way::Aside {
            let this = self.clone();
            let value = self
                .payments
                .get(id, async move || this.query(id).await.map(Some))
                .await?
                .value()?;
            return Ok(str::from_utf8(&value.unwrap_or_default())?.parse()?);
        }
        let key = format!("order:{id}");
        if let Some(status) = self.redis.get(&key).await? {
            return Ok(status.parse()?);
        }
        let status = self.clone().query(id).await?;
        self.redis.set_ex(&key, &status, 300).await?;
        Ok(status.parse()?)
    }
}
