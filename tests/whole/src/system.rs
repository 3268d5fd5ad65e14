//! All the parts, and what it takes for them to count as recovered.

use crate::checker::{COUPONS, Checker, FIRST_NEW, LockBook, ORDERS, Row, USERS};
use crate::clients::{Client, Lane};
use crate::process::Process;
use crate::redis::Redis;
use crate::tally::{Count, LANGUAGES, Tally};
use parking_lot::{Mutex, RwLock};
use std::sync::atomic::AtomicBool;
use std::time::Instant;
use std::{env, fs};
use test_databases::{Database, PASSWORD, follower_metric};
use testkit::{eventually, free_port, sleep_ms};

pub const ACCOUNTS: usize = 6;
const CACHES: &str = "[[cache]]
table = 'orders'
prefix = 'order:'
filter = 'orders'
shards = 8
tags = ['orders-of:$user_id']
tagged_prefixes = ['orders-of:']";
/// How long a local cache may take to notice a lost invalidation: a heartbeat and a time-out.
const LOCAL_LAG_MS: u64 = 3000;
const CALM_MS: u64 = 1500;

// The processes come first, so that they stop before their servers.
pub struct System {
    pub clients: Vec<Client>,
    pub follower: Mutex<Process>,
    follower_port: u16,
    pub redis: Redis,
    pub database: Mutex<Database>,
    pub database_url: String,
    pub checker: Checker,
    pub locks: [Mutex<LockBook>; ACCOUNTS],
    pub tally: Tally,
    /// Each call holds it to read, so holding it to write stops the traffic.
    pub traffic: RwLock<()>,
    /// Held by whoever changes orders.
    pub orders_writer: Mutex<()>,
    pub is_over: AtomicBool,
    pub holds_locks: AtomicBool,
    /// Each worker's connection that carries no traffic.
    pub spare_lanes: [Mutex<Option<Lane>>; LANGUAGES.len()],
}

impl System {
    pub fn start() -> Self {
        let (redis, database) = (Redis::start(), Database::start(&[]));
        database.connect().run(format!(
            "CREATE ROLE follower SUPERUSER LOGIN PASSWORD '{PASSWORD}';
             CREATE TABLE orders (id int8 PRIMARY KEY, user_id int8, version int8);
             CREATE INDEX ON orders (user_id) WHERE id < {FIRST_NEW};
             INSERT INTO orders SELECT n, n % {USERS}, 0 FROM generate_series(0, {ORDERS} - 1) n;
             CREATE TABLE coupons (id int8 PRIMARY KEY, user_id int8, version int8);
             INSERT INTO coupons SELECT n, 0, 0 FROM generate_series(0, {COUPONS} - 1) n;
             CREATE TABLE accounts (id int PRIMARY KEY, fence int8, next_bill int8);
             INSERT INTO accounts SELECT n, 0, 0 FROM generate_series(0, {ACCOUNTS} - 1) n;
             CREATE TABLE payments (account int, bill int8)"
        ));
        let url = database.url(&format!("follower:{PASSWORD}"));
        let file = format!("name = 'whole'\ndatabase = '{url}'\nclear_rate = 2000\n{CACHES}");
        fs::write("follow.toml", file).expect("the file is written");
        let (cli, port) = (env::var("GUARD_CLI").expect("GUARD_CLI is set"), redis.ports[0]);
        let follow =
            format!("{cli} --url redis://follower:secret@127.0.0.1:{port} follow follow.toml");
        let mut setup = Process::start("setup", format!("{follow} --setup"));
        eventually("the follower is set up", || !setup.is_running());
        let follower_port = free_port();
        let follow = format!("{follow} --listen 127.0.0.1:{follower_port}");
        Self {
            clients: Vec::from(LANGUAGES.map(|language| Client::start(language, &redis.ports))),
            follower: Process::start("follower", follow).into(),
            follower_port,
            redis,
            database_url: database.admin_url(),
            database: database.into(),
            checker: Checker::new(),
            locks: Default::default(),
            tally: Tally::default(),
            traffic: RwLock::default(),
            orders_writer: Mutex::default(),
            is_over: false.into(),
            holds_locks: false.into(),
            spare_lanes: Default::default(),
        }
    }

    pub fn follower_has(&self, metric: &str, is_good: impl Fn(f64) -> bool) -> bool {
        follower_metric(self.follower_port, metric).is_some_and(is_good)
    }

    /// Until it has applied all that was committed before now, and has ended its repairs.
    pub fn await_follower(&self) {
        let start = Instant::now();
        eventually("the follower has caught up", || {
            let waited = start.elapsed().as_secs_f64();
            self.follower_has("active", |active| active == 1.0)
                && self.follower_has("lag_seconds", |lag| lag < waited)
                && ["repairing", "troubles"].iter().all(|it| self.follower_has(it, |n| n == 0.0))
        });
    }

    /// Every part must mend by itself. From then on, even a plain read must show what came before.
    pub fn recover(&self) {
        self.tally.assert_no_breach();
        let processes = self.clients.iter().map(|client| &client.process).chain([&self.follower]);
        for (name, process) in LANGUAGES.into_iter().chain(["follower"]).zip(processes) {
            assert!(process.lock().is_running(), "it has ended by itself: see {name}.log");
        }
        self.redis.await_whole();
        let committed = Vec::from_iter(self.checker.orders.iter().map(Row::committed));
        self.await_follower();
        self.invalidate_coupons();
        self.redis.await_whole();
        self.checker.end_failover();

        let before = self.tally.signs_of_health();
        sleep_ms(LOCAL_LAG_MS);
        for (index, (what, count)) in before.into_iter().enumerate() {
            eventually(&format!("this rises: {what}"), || {
                self.tally.assert_no_breach();
                self.tally.signs_of_health()[index].1 > count
            });
        }
        self.checker.orders.iter().zip(committed).for_each(|(row, version)| row.settle(version));
        self.watch_hot_orders();
        self.tally.assert_no_breach();
    }

    /// The manual's remedy for a cache with no follower. All nodes but a key's primary redirect.
    fn invalidate_coupons(&self) {
        for node in self.redis.nodes.lock().iter() {
            node.connect().pipeline((0..COUPONS).map(|id| format!("GUARD.INVALIDATE coupon:{id}")));
        }
    }

    /// However many read a hot order, a change costs about one load.
    fn watch_hot_orders(&self) {
        let look = || (self.tally.total(Count::HotLoads), self.checker.hot_changes());
        let before = look();
        sleep_ms(CALM_MS);
        let (loads, changes) = (look().0 - before.0, look().1 - before.1);
        if loads > 2 * changes + 10 {
            self.tally.report(format!("a stampede: {loads} loads for {changes} changes"));
        }
    }

    pub fn check_books(&self) {
        let twice = "SELECT count(*) - count(DISTINCT (account, bill)) FROM payments";
        assert_eq!(self.database.lock().connect().value(twice), "0", "bills were paid twice");
        let is_unseen = self.follower_has("missed_rows_total", |missed| missed == 0.0);
        assert!(is_unseen, "the inspector has found a row that the follower missed");
        self.tally.assert_no_breach();
    }
}
