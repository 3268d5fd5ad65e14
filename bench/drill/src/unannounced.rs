//! Writers insert and update with plain SQL, while a service reads through the cache and its filter.

use crate::events::Event;
use anyhow::Result;
use deadpool_postgres::{Manager, Pool};
use futures_util::future::try_join_all;
use futures_util::stream;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use redis_guard_client::{Cache, FilterSize, Guard, Outcome};
use std::time::Duration;
use test_databases::{Database, Follower};
use testkit::Server;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_postgres::NoTls;

const ROWS: i64 = 10_000;
/// In each millisecond there is one read. In every second one, an update; in every fifth, an insert.
const UPDATE_EVERY: u64 = 2;
const INSERT_EVERY: u64 = 5;
/// After the last write, before the cache is compared with the table.
const QUIET: Duration = Duration::from_secs(1);

/// A name, whether a follower runs, and whether the client confirms an ABSENT.
const SET_UPS: [(&str, bool, bool); 3] = [
    ("no follower", false, true),
    ("a follower, and no confirming", true, false),
    ("a follower", true, true),
];

#[derive(Clone)]
struct Shop {
    pool: Pool,
    orders: Cache,
}

pub fn run() -> Result<()> {
    let length = Event::Unannounced.length();
    println!("\n## {}\n", Event::Unannounced.title());
    println!("| | Real rows rejected, of {} new ones | Stale values left |", length / INSERT_EVERY);
    println!("|---|---|---|");
    for (name, is_followed, confirms) in SET_UPS {
        let (database, redis) = (Database::start(&[]), Server::start());
        database.connect().run(format!(
            "CREATE TABLE orders (id int8 PRIMARY KEY, version int DEFAULT 0);
             INSERT INTO orders SELECT generate_series(0, {ROWS} - 1)"
        ));
        let _follower = is_followed.then(|| {
            Follower::set_up(&database, &redis);
            Follower::start(&database, &redis)
        });
        let (rejected, stale) = Runtime::new()?.block_on(async {
            let shop = Shop::open(&database, &redis, confirms).await?;
            if !is_followed {
                let ids = async || Ok(stream::iter((0..ROWS).map(anyhow::Ok)));
                shop.orders.rebuild_filter(FilterSize::for_capacity(100_000), ids).await?;
            }
            let rejected = shop.trade(length).await?;
            sleep(QUIET).await;
            anyhow::Ok((rejected, shop.count_stale().await?))
        })?;
        println!("| {name} | {rejected} | {stale} |");
    }
    Ok(())
}

impl Shop {
    async fn open(database: &Database, redis: &Server, confirms: bool) -> Result<Self> {
        let manager = Manager::new(database.admin_url().parse()?, NoTls);
        let guard = Guard::builder(&redis.url());
        let guard = if confirms { guard } else { guard.confirmations(0) };
        let orders = guard.connect().await?.cache("order:").filter("orders").build()?;
        Ok(Self { pool: Pool::builder(manager).max_size(16).build()?, orders })
    }

    async fn read(&self, id: i64) -> Result<Outcome> {
        let pool = self.pool.clone();
        let load = async move || {
            let select = "SELECT version::text FROM orders WHERE id = $1";
            let row = pool.get().await?.query_opt(select, &[&id]).await?;
            anyhow::Ok(row.map(|row| row.get::<_, String>(0)))
        };
        Ok(self.orders.get(id, load).await?)
    }

    async fn write(&self, sql: &str, id: i64) -> Result<()> {
        Ok(self.pool.get().await?.execute(sql, &[&id]).await.map(drop)?)
    }

    /// Each new row is read straight after its commit. Returns how many were not found.
    async fn trade(&self, length: u64) -> Result<usize> {
        let (start, mut random, mut tasks) = (Instant::now(), StdRng::seed_from_u64(1), Vec::new());
        for ms in 0..length {
            sleep_until(start + Duration::from_millis(ms)).await;
            let [read, updated] = [(); 2].map(|()| random.random_range(0..ROWS));
            let (shop, created) = (self.clone(), ROWS + ms as i64);
            tasks.push(tokio::spawn(async move {
                shop.read(read).await?.value()?;
                if ms % UPDATE_EVERY == 0 {
                    shop.write("UPDATE orders SET version = version + 1 WHERE id = $1", updated)
                        .await?;
                }
                if ms % INSERT_EVERY != 0 {
                    return anyhow::Ok(false);
                }
                shop.write("INSERT INTO orders (id) VALUES ($1)", created).await?;
                Ok(shop.read(created).await?.value()?.is_none())
            }));
        }
        try_join_all(tasks)
            .await?
            .into_iter()
            .map(|is_rejected| Ok(usize::from(is_rejected?)))
            .sum()
    }

    async fn count_stale(&self) -> Result<usize> {
        let rows =
            self.pool.get().await?.query("SELECT id, version::text FROM orders", &[]).await?;
        let mut stale = 0;
        for row in rows {
            let answer = self.read(row.get(0)).await?.value()?;
            stale += usize::from(answer.is_some_and(|it| it != row.get::<_, &str>(1).as_bytes()));
        }
        Ok(stale)
    }
}
