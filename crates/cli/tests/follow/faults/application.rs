//! The writers and the readers of a fault run, and the comparison of the cache with the table.

use super::history::{History, Read, State, Write};
use crate::stage::Redis;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use redis_guard_client::{Cache, Guard, Outcome};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, RwLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use test_databases::Sql;
use testkit::{Connection, eventually, sleep_ms};
use tokio::runtime::Runtime;

pub const SCHEMA: &str = "CREATE TABLE orders (id int PRIMARY KEY, version int NOT NULL);
    INSERT INTO orders VALUES (0, 0), (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0)";
pub const WRITERS: usize = 2;
const READERS: usize = 4;
/// The first rows, which change all the time. Each has one writer, so that none waits for another.
const HOT_ROWS: u64 = 8;

pub struct Application {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    database: String,
    orders: Cache,
    runtime: Runtime,
    idle: Mutex<Vec<Sql>>,
    next_id: AtomicU64,
    /// The row created last, which nothing deletes.
    newest: AtomicU64,
    is_over: AtomicBool,
    is_paused: AtomicBool,
    /// Each write holds it to read.
    writing: RwLock<()>,
    /// Odd while the database may be down.
    restarts: AtomicU64,
    writes: AtomicU64,
    hits: AtomicU64,
    absents: AtomicU64,
    consistent_hits: AtomicU64,
    history: Mutex<History>,
    /// The address for a planted reader, which takes the proof of a barrier from before the write.
    hasty_reader: OnceLock<String>,
    breaches: Mutex<Vec<String>>,
}

impl Application {
    pub fn start(seed: u64, database: String, redis: &str) -> Self {
        let runtime = Runtime::new().unwrap();
        let orders = runtime.block_on(async {
            let guard = Guard::builder(redis).confirm_wait(Duration::from_millis(300));
            let orders = guard.connect().await.unwrap().cache("order:").filter("orders");
            let (hour, moment) = (Duration::from_secs(3600), Duration::from_millis(10));
            orders
                .ttl(hour)
                .null_ttl(hour / 12)
                .backoff(moment)
                .max_wait(moment * 10)
                .build()
                .unwrap()
        });
        let shared = Arc::new(Shared {
            database,
            orders,
            runtime,
            idle: Mutex::default(),
            next_id: HOT_ROWS.into(),
            newest: 0.into(),
            is_over: false.into(),
            is_paused: true.into(),
            writing: RwLock::default(),
            restarts: 0.into(),
            writes: 0.into(),
            hits: 0.into(),
            absents: 0.into(),
            consistent_hits: 0.into(),
            history: Mutex::default(),
            hasty_reader: OnceLock::new(),
            breaches: Mutex::default(),
        });
        (0..HOT_ROWS).for_each(|id| shared.record(id, Some(0), || true));
        let play = |number: usize| {
            let (shared, mut rng) =
                (Arc::clone(&shared), StdRng::seed_from_u64(seed << 8 | number as u64));
            thread::spawn(move || {
                let mut connection = None;
                while !shared.is_over.load(SeqCst) {
                    match number {
                        ..WRITERS => shared.write(number as u64, &mut rng, &mut connection),
                        _ => shared.read_one(number == WRITERS, &mut rng),
                    }
                    sleep_ms(3);
                }
            })
        };
        Self { threads: (0..WRITERS + READERS).map(play).collect(), shared }
    }

    /// Waits for progress, not for time, so that a slow machine sees as much as a fast one.
    pub fn work(&self) {
        let counts = || [&self.shared.writes, &self.shared.hits].map(|count| count.load(SeqCst));
        let before = counts();
        eventually("the application works", || {
            counts().iter().zip(before).all(|(now, then)| *now >= then + 100)
        });
    }

    pub fn plant_a_hasty_reader(&self, redis: String) {
        self.shared.hasty_reader.set(redis).unwrap();
    }

    pub fn resume(&self) {
        self.shared.is_paused.store(false, SeqCst);
    }

    pub fn start_no_write(&self) {
        self.shared.is_paused.store(true, SeqCst);
    }

    /// Of the writers. The readers go on.
    pub fn pause(&self) {
        self.start_no_write();
        drop(self.shared.writing.write());
    }

    pub fn excuse_failures(&self, restart: impl FnOnce()) {
        self.shared.restarts.fetch_add(1, SeqCst);
        restart();
        self.shared.restarts.fetch_add(1, SeqCst);
    }

    pub fn read_every_hot_row(&self) {
        (0..HOT_ROWS).for_each(|id| drop(self.shared.read(id, false)));
    }

    /// With the writers paused and the follower caught up. Returns every breach so far.
    pub fn compare(&self, sql: &mut Sql, redis: &mut Redis) -> Vec<String> {
        let rows = sql.run("SELECT id, version FROM orders");
        let table: HashMap<_, _> = rows.iter().map(|row| (&row[0], &row[1])).collect();
        for id in (0..self.shared.next_id.load(SeqCst)).map(|id| id.to_string()) {
            let (reply, row) =
                (redis.call(&["GUARD.GET_RO", &format!("order:{id}")]), table.get(&id));
            let is_right = match &*reply.at(0).to_string() {
                "HIT" | "STALE" => row.is_some_and(|version| reply.at(1) == version.as_str()),
                "NULL" => row.is_none(),
                _ => true,
            };
            if !is_right {
                self.shared.breach(format!("row {id} is cached as {reply}, and is {row:?}"));
            }
            if row.is_some() && !redis.passes("orders", &id) {
                self.shared.breach(format!("the filter lacks row {id}"));
            }
        }
        let mut breaches = self.shared.breaches.lock().unwrap();
        breaches.extend(self.shared.history.lock().unwrap().breaches());
        breaches.clone()
    }

    pub fn assert_it_saw_every_outcome(&self) {
        eventually("a bogus id is turned away", || self.shared.absents.load(SeqCst) > 0);
        eventually("a consistent read hits", || self.shared.consistent_hits.load(SeqCst) > 0);
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
        // After a failure, a writer may be waiting for a held commit.
        if !thread::panicking() {
            self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        }
    }
}

impl Shared {
    fn breach(&self, what: String) {
        self.breaches.lock().unwrap().push(what);
    }

    /// `write` says whether it is known to have committed.
    fn record(&self, id: u64, state: State, write: impl FnOnce() -> bool) {
        let began = Instant::now();
        self.history.lock().unwrap().writes.entry(id).or_default().push(Write {
            state,
            began,
            returned: None,
        });
        let returned = write().then(Instant::now);
        self.history.lock().unwrap().writes.get_mut(&id).unwrap().last_mut().unwrap().returned =
            returned;
    }

    /// `connection` goes with the count of restarts from when it was opened.
    fn write(self: &Arc<Self>, writer: u64, rng: &mut StdRng, connection: &mut Option<(u64, Sql)>) {
        let _writing = self.writing.read();
        let restarts = self.restarts.load(SeqCst);
        if self.is_paused.load(SeqCst) || restarts % 2 == 1 {
            return;
        }
        let hot = rng.random_range(0..HOT_ROWS / WRITERS as u64) * WRITERS as u64 + writer;
        let created = rng.random_ratio(1, 4).then(|| self.next_id.fetch_add(1, SeqCst));
        let version = rng.random_range(1..i32::MAX as u64);
        let (state, statement) = match created {
            Some(id) => (Some(0), format!("INSERT INTO orders VALUES ({id}, 0)")),
            None if hot >= 4 && rng.random_ratio(1, 3) => {
                (None, format!("DELETE FROM orders WHERE id = {hot}"))
            }
            None => (
                Some(version),
                format!(
                    "BEGIN; DELETE FROM orders WHERE id = {hot} AND id >= 4;
                     INSERT INTO orders SELECT {hot}, 0 FROM (SELECT 1) one WHERE {hot} >= 4;
                     UPDATE orders SET version = {version} WHERE id = {hot}; COMMIT"
                ),
            ),
        };
        let (id, mut hasty) = (
            created.unwrap_or(hot),
            self.hasty_reader.get().map(|url| Connection::open(url).unwrap()),
        );
        let early_proof = hasty.as_mut().map(|redis| redis.call("GUARD.AWAIT order: 300ms").at(1));
        let kept = connection.take().filter(|(opened_at, _)| *opened_at == restarts);
        self.record(id, state, || {
            let sql = kept.map_or_else(|| Sql::open(&self.database), |(_, sql)| Ok(sql));
            match sql.and_then(|mut sql| sql.try_rows(&statement).map(|_| sql)) {
                Err(_) if self.restarts.load(SeqCst) != restarts => {}
                Err(error) => self.breach(format!("a write failed: {error}")),
                Ok(sql) => *connection = Some((restarts, sql)),
            }
            connection.is_some()
        });
        if connection.is_some() {
            self.writes.fetch_add(1, SeqCst);
            self.newest.fetch_max(created.unwrap_or(0), SeqCst);
        }
        // At once, while the follower is likeliest to be behind.
        match hasty.zip(early_proof) {
            None => drop(self.read(id, rng.random())),
            Some((mut redis, proof)) => {
                let began = Instant::now();
                let reply =
                    redis.call(format!("GUARD.GET order:{id} MAXSTALE 0 AFTER {proof} LEASE 1ms"));
                if reply.at(0) == "HIT" {
                    self.note_read(id, true, began, Some(&reply.at(1).bytes()));
                }
            }
        }
    }

    /// A row that has just been created, a hot one, or one that is about to be created.
    fn read_one(self: &Arc<Self>, reads_newest: bool, rng: &mut StdRng) {
        if reads_newest {
            self.read(self.newest.load(SeqCst), false);
        } else if rng.random_ratio(1, 20) {
            self.read(self.next_id.load(SeqCst) + rng.random_range(0..20), false);
        } else {
            self.read(rng.random_range(0..HOT_ROWS), rng.random_ratio(1, 4));
        }
    }

    fn read(self: &Arc<Self>, id: u64, is_consistent: bool) -> Option<Outcome> {
        let (shared, began) = (Arc::clone(self), Instant::now());
        let load =
            async move || tokio::task::spawn_blocking(move || shared.load(id)).await.unwrap();
        let orders =
            if is_consistent { &self.orders.max_staleness(Duration::ZERO) } else { &self.orders };
        let outcome = self.runtime.block_on(orders.get(id, load)).ok()?;
        let hits = if is_consistent { &self.consistent_hits } else { &self.hits };
        hits.fetch_add(matches!(outcome, Outcome::Hit(_)).into(), SeqCst);
        self.absents.fetch_add((outcome == Outcome::Absent).into(), SeqCst);
        self.note_read(id, is_consistent, began, outcome.clone().value().ok()?.as_deref());
        Some(outcome)
    }

    fn note_read(&self, id: u64, is_consistent: bool, began: Instant, value: Option<&[u8]>) {
        let got = value.map(|it| str::from_utf8(it).unwrap().parse().unwrap());
        self.history.lock().unwrap().reads.push(Read {
            id,
            is_consistent,
            got,
            began,
            ended: Instant::now(),
        });
    }

    fn load(&self, id: u64) -> Result<Option<String>, String> {
        let idle = self.idle.lock().unwrap().pop();
        let mut sql = idle.map_or_else(|| Sql::open(&self.database), Ok)?;
        let rows = sql.try_rows(&format!("SELECT version FROM orders WHERE id = {id}"))?;
        self.idle.lock().unwrap().push(sql);
        Ok(rows.concat().pop())
    }
}
