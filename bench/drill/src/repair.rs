//! Routine maintenance, a flush and a real repair, while a service reads a cached table.

use crate::events::Event;
use anyhow::Result;
use deadpool_postgres::{Manager, Pool};
use futures_util::future::try_join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use redis_guard_client::{Cache, Guard};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use test_databases::{Database, Follower};
use testkit::Server;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_postgres::NoTls;

const ROWS: i64 = 20_000;
const READS_A_MILLISECOND: usize = 4;
const SHORT: Duration = Duration::from_secs(8);
const SECOND: Duration = Duration::from_secs(1);

const MAINTENANCE: [&str; 6] = [
    "CREATE TABLE later PARTITION OF orders FOR VALUES FROM (100000) TO (200000)",
    "TRUNCATE later",
    "DROP TABLE later",
    "VACUUM FULL orders",
    "CLUSTER orders USING orders_pkey",
    "ALTER TABLE orders ALTER note TYPE varchar(2000)",
];
/// Every row changes, and the log has none of it.
const UNLOGGED_CHANGE: &str =
    "ALTER TABLE orders DETACH PARTITION early; UPDATE early SET version = 1;
    ALTER TABLE orders ATTACH PARTITION early FOR VALUES FROM (0) TO (100000)";

#[derive(Clone)]
struct Shop {
    pool: Pool,
    orders: Cache,
    loads: Arc<Mutex<Vec<Instant>>>,
}

struct Figures {
    loads: usize,
    /// In any one second.
    peak: usize,
    /// From the start until the last read that got another version than was expected.
    old_for: Duration,
    open_for: Duration,
}

pub fn run() -> Result<()> {
    let (database, redis) = (Database::start(&[]), Server::start());
    database.connect().run(format!(
        "CREATE TABLE orders (id int8 PRIMARY KEY, version int DEFAULT 0, note varchar(1000))
             PARTITION BY RANGE (id);
         CREATE TABLE early PARTITION OF orders FOR VALUES FROM (0) TO (100000);
         INSERT INTO orders SELECT generate_series(0, {ROWS} - 1)"
    ));
    Follower::set_up(&database, &redis);
    let _follower = Follower::start(&database, &redis);
    let figures = Runtime::new()?.block_on(drill(&database, &redis))?;
    println!("\n## {}\n", Event::Repair.title());
    println!("| | Loads | At most in a second | Old values served for | Gate open for |");
    println!("|---|--:|--:|--:|--:|");
    for (name, it) in
        ["routine maintenance", "a flush, for comparison", "a real repair"].iter().zip(&figures)
    {
        let (old, open) = (it.old_for.as_secs_f64(), it.open_for.as_secs_f64());
        println!("| {name} | {} | {} | {old:.1} s | {open:.2} s |", it.loads, it.peak);
    }
    let [maintenance, flush, repair] = figures;
    let verdict = |is_met| if is_met { "met" } else { "**missed**" };
    let share = repair.peak as f64 / flush.peak as f64;
    println!("\nMaintenance adds no load: {}.", verdict(maintenance.loads == 0));
    println!(
        "The repair's peak is {share:.3} of the flush's, against 0.1: {}.",
        verdict(share <= 0.1)
    );
    Ok(())
}

async fn drill(database: &Database, redis: &Server) -> Result<[Figures; 3]> {
    let manager = Manager::new(database.admin_url().parse()?, NoTls);
    let orders = Guard::connect(&redis.url()).await?.cache("order:").filter("orders");
    let orders = orders.ttl(Duration::from_secs(3600)).build()?;
    let shop =
        Shop { pool: Pool::builder(manager).max_size(16).build()?, orders, loads: Arc::default() };
    let admin = shop.pool.get().await?;
    let maintain = async {
        for sql in MAINTENANCE {
            admin.batch_execute(sql).await?;
            sleep(SECOND).await;
        }
        Ok(())
    };
    let flush = async {
        redis
            .connect()
            .call(format!("DEL{}", String::from_iter((0..ROWS).map(|id| format!(" order:{id}")))));
        Ok(())
    };
    let change = async { Ok(admin.batch_execute(UNLOGGED_CHANGE).await?) };
    Ok([
        shop.measure(redis, (SHORT, "0"), maintain).await?,
        shop.measure(redis, (SHORT, "0"), flush).await?,
        shop.measure(redis, (Duration::from_millis(Event::Repair.length()), "1"), change).await?,
    ])
}

impl Shop {
    async fn read(&self, id: i64) -> Result<Option<Vec<u8>>> {
        let Self { pool, loads, .. } = self.clone();
        let load = async move || {
            loads.lock().expect("no panic").push(Instant::now());
            let select = "SELECT version::text FROM orders WHERE id = $1";
            let row = pool.get().await?.query_opt(select, &[&id]).await?;
            anyhow::Ok(row.map(|row| row.get::<_, String>(0)))
        };
        Ok(self.orders.get(id, load).await?.value()?.map(Vec::from))
    }

    /// With every row cached as `event` begins.
    async fn measure(
        &self,
        redis: &Server,
        (length, version): (Duration, &'static str),
        event: impl Future<Output = Result<()>>,
    ) -> Result<Figures> {
        for id in 0..ROWS {
            self.read(id).await?;
        }
        self.loads.lock().expect("no panic").clear();
        let (start, mut random, mut tasks) = (Instant::now(), StdRng::seed_from_u64(1), Vec::new());
        let (mut probe, mut open_for) = (redis.connect(), Duration::ZERO);
        let traffic = async {
            for ms in 0..length.as_millis() as u64 {
                sleep_until(start + Duration::from_millis(ms)).await;
                for id in [(); READS_A_MILLISECOND].map(|()| random.random_range(0..ROWS)) {
                    let shop = self.clone();
                    tasks.push(tokio::spawn(async move {
                        let is_old = shop.read(id).await?.is_none_or(|it| it != version.as_bytes());
                        anyhow::Ok(is_old.then(|| start.elapsed()))
                    }));
                }
                if ms % 10 == 0 && probe.call("GUARD.BFCHECK orders none GATE") == "OPEN" {
                    open_for += Duration::from_millis(10);
                }
            }
            Ok(())
        };
        tokio::try_join!(event, traffic)?;
        let old = try_join_all(tasks).await?.into_iter().collect::<Result<Vec<_>>>()?;
        let loads = self.loads.lock().expect("no panic");
        let in_a_second =
            |(at, from): (usize, &Instant)| loads.partition_point(|it| *it < *from + SECOND) - at;
        Ok(Figures {
            loads: loads.len(),
            peak: loads.iter().enumerate().map(in_a_second).max().unwrap_or(0),
            old_for: old.into_iter().flatten().max().unwrap_or_default(),
            open_for,
        })
    }
}
