//! The follower's speed and memory on the database that `DATABASE_SERVER` names, as a Markdown table.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};
use test_databases::{Brand, Database, Follower, Programs, Sql};
use testkit::Server;

const ROWS: u64 = 500_000;
const ROWS_A_TRANSACTION: u64 = 100;
const SINGLE_CHANGES: u64 = 100_000;
const TIMED_CHANGES: u64 = 10_000;
const HUGE_ROWS: u64 = 5_000_000;
const SHARDS: u64 = 256;
const INSPECTED_ROWS: u64 = 10_000_000;
const WIDE_ROWS: u64 = 1000;
const COLUMNS: &str = "(id bigint PRIMARY KEY, version int, user_id int, note varchar(100))";

struct Bench {
    sql: Sql,
    database: Database,
    redis: Server,
    is_sharded: bool,
}

/// The arguments pick some of `one-table`, `sharded`, `memory` and `inspector`.
fn main() {
    println!("\n{}\n\n| | |\n|---|---|", Programs::current().version);
    let is_picked = |part: &str| env::args().len() == 1 || env::args().any(|it| it == part);
    for (part, is_sharded) in
        [("one-table", false), ("sharded", true)].into_iter().filter(|it| is_picked(it.0))
    {
        let (p50, p99) = Bench::start(is_sharded).latency();
        println!(
            "| {part}: commit to invalidation at 1,000 changes a second | p50 {p50:.2} ms, p99 {p99:.2} ms |"
        );
        for (size, changes) in [(ROWS_A_TRANSACTION, ROWS), (1, SINGLE_CHANGES)] {
            let (ours, tool) = Bench::start(is_sharded).catching_up(size, changes);
            let rates =
                format!("{ours:.0} changes a second, {:.2} of the tool's {tool:.0}", ours / tool);
            println!("| {part}: catching up on transactions of {size} | {rates} |");
        }
    }
    if is_picked("memory") {
        let (mib, seconds) = Bench::start(false).huge_transaction();
        println!("| one transaction of {HUGE_ROWS} rows | {mib:.0} MiB at most, {seconds:.0} s |");
        println!(
            "| {WIDE_ROWS} rows of 1 MB, with Redis paused | {:.0} MiB at most |",
            Bench::empty().wide_rows()
        );
    }
    if is_picked("inspector") {
        let mut bench = Bench::empty();
        bench.sql.run(format!("CREATE TABLE orders {COLUMNS}"));
        (0..INSPECTED_ROWS).step_by(100_000).for_each(|first| bench.insert(first, 100_000));
        bench.sql.try_rows("VACUUM ANALYZE").ok();
        let [(with, rate), (without, _)] =
            ["", "inspect_rate = 0"].map(|settings| bench.idle(settings));
        println!(
            "| an idle follower of {INSPECTED_ROWS} rows, with no inspector | {without:.2}% of a database core |"
        );
        let minutes = INSPECTED_ROWS as f64 / rate / 60.0;
        println!(
            "| the inspector | {:.2}% more; {rate:.0} rows a second, so {minutes:.0} min a pass |",
            with - without
        );
    }
}

impl Bench {
    fn empty() -> Self {
        let (database, redis) = (Database::start(&[]), Server::start());
        let mut sql = database.connect();
        let numbers = Vec::from_iter((0..1000).map(|n| format!("({n})"))).join(", ");
        sql.run(format!("CREATE TABLE numbers (n int); INSERT INTO numbers VALUES {numbers}"));
        Self { sql, database, redis, is_sharded: false }
    }

    fn start(is_sharded: bool) -> Self {
        let mut bench = Self { is_sharded, ..Self::empty() };
        if !is_sharded {
            bench.sql.run(format!("CREATE TABLE orders {COLUMNS}"));
            bench.insert(0, ROWS);
        }
        // Each takes the rows of one transaction in turn.
        for shard in (0..SHARDS).filter(|_| is_sharded) {
            let id = format!("(a.n * {SHARDS} + {shard}) * {ROWS_A_TRANSACTION} + b.n");
            bench.sql.run(format!(
                "CREATE TABLE orders_{shard} {COLUMNS}; INSERT INTO orders_{shard}
                 SELECT {id}, 0, b.n, repeat('x', 60) FROM numbers a, numbers b
                 WHERE a.n < 20 AND b.n < {ROWS_A_TRANSACTION} AND {id} < {ROWS}"
            ));
        }
        Follower::set_up_with(
            &bench.database,
            &bench.redis,
            if is_sharded { "orders_*" } else { "orders" },
            "",
        );
        bench
    }

    /// In one transaction. `count` is under a million, or a multiple of it.
    fn insert(&mut self, first: u64, count: u64) {
        self.sql.run(format!(
            "INSERT INTO orders SELECT {first} + a.n * 1000000 + b.n * 1000 + c.n, 0, c.n, repeat('x', 60)
             FROM numbers a, numbers b, numbers c WHERE a.n < {} AND b.n < {}",
            count.div_ceil(1_000_000),
            count / 1000
        ));
    }

    fn update(&mut self, first: u64, count: u64) {
        let (last, shard) = (first + count - 1, first / ROWS_A_TRANSACTION % SHARDS);
        let table = if self.is_sharded { format!("orders_{shard}") } else { "orders".into() };
        self.sql.run(format!(
            "UPDATE {table} SET version = version + 1 WHERE id BETWEEN {first} AND {last}"
        ));
    }

    fn fill(&self, count: u64) {
        let ids = Vec::from_iter(0..count);
        for ids in ids.chunks(10_000) {
            self.redis
                .connect()
                .pipeline(ids.iter().map(|id| format!("GUARD.SETJITTER order:{id} old 1h")));
        }
    }

    /// In ms, from the sending of an UPDATE to the arrival of Redis's notice that its key is gone.
    fn latency(&mut self) -> (f64, f64) {
        let _follower = Follower::start(&self.database, &self.redis);
        self.fill(TIMED_CHANGES);
        let mut listener = self.redis.connect();
        listener.call("CONFIG SET notify-keyspace-events Eg");
        listener.call("SUBSCRIBE __keyevent@0__:del");
        let arrivals = thread::spawn(move || {
            Vec::from_iter((0..TIMED_CHANGES).map(|_| (listener.receive(), Instant::now()).1))
        });
        let start = Instant::now();
        let sendings = Vec::from_iter((0..TIMED_CHANGES).map(|id| {
            thread::sleep(Duration::from_millis(id).saturating_sub(start.elapsed()));
            let sent_at = Instant::now();
            self.update(id, 1);
            sent_at
        }));
        let rate = TIMED_CHANGES as f64 / start.elapsed().as_secs_f64();
        assert!(rate > 950.0, "the machine is too busy: it wrote {rate:.0} changes a second");
        let arrivals = arrivals.join().expect("every key is invalidated");
        let mut delays =
            Vec::from_iter(arrivals.iter().zip(sendings).map(|(came, sent)| *came - sent));
        delays.sort();
        let at = |share: usize| delays[delays.len() * share / 100].as_secs_f64() * 1000.0;
        (at(50), at(99))
    }

    /// Changes a second, each from its process's start: the follower's, and the database's own tool's.
    fn catching_up(&mut self, size: u64, changes: u64) -> (f64, f64) {
        drop(Follower::start(&self.database, &self.redis));
        self.fill(changes);
        let from = match self.database.brand {
            Brand::Postgres => self.sql.value(
                "SELECT slot_name FROM pg_create_logical_replication_slot('tool', 'pgoutput')",
            ),
            _ => {
                self.sql.run("FLUSH BINARY LOGS; SHOW BINARY LOGS").pop().expect("a file").remove(0)
            }
        };
        (0..changes).step_by(size as usize).for_each(|first| self.update(first, size));

        let mut tool = self.tool(&from);
        let start = Instant::now();
        assert!(tool.stdout(Stdio::null()).status().expect("the tool runs").success());
        let tool_time = start.elapsed();
        let _follower = Follower::start(&self.database, &self.redis);
        let our_time = start.elapsed() - tool_time;
        assert!(
            self.redis.connect().call("KEYS order:*").items().is_empty(),
            "a key was not invalidated"
        );
        (changes as f64 / our_time.as_secs_f64(), changes as f64 / tool_time.as_secs_f64())
    }

    /// `from` is a slot or a file.
    fn tool(&mut self, from: &str) -> Command {
        let (name, args) = match self.database.brand {
            Brand::Postgres => {
                let (url, end) =
                    (self.database.admin_url(), self.sql.value("SELECT pg_current_wal_lsn()"));
                let options = "-o proto_version=1 -o publication_names=redis_guard_orders";
                (
                    "pg_recvlogical",
                    format!("-d {url} -S {from} --start -E {end} -F 0 -f - {options}"),
                )
            }
            _ => (
                "mysqlbinlog",
                format!("--no-defaults -R -h 127.0.0.1 -P {} -u root {from}", self.database.port),
            ),
        };
        let mut tool = Command::new(Programs::current().tool(name));
        tool.args(args.split(' '));
        tool
    }

    /// The follower's peak memory in MiB, and the seconds from the commit until it has caught up.
    fn huge_transaction(&mut self) -> (f64, f64) {
        let mut follower = Follower::start(&self.database, &self.redis);
        self.insert(1_000_000, HUGE_ROWS);
        let start = Instant::now();
        follower.catch_up(&self.redis);
        let last = 1_000_000 + HUGE_ROWS - 1;
        assert_eq!(self.redis.connect().call(format!("GUARD.BFEXISTS orders {last}")), "1");
        (follower.peak_mib().unwrap_or(f64::NAN), start.elapsed().as_secs_f64())
    }

    /// The follower's peak memory in MiB. Redis is paused for 8 s as they are committed.
    fn wide_rows(&mut self) -> f64 {
        let text = if self.database.brand == Brand::Postgres { "text" } else { "longtext" };
        self.sql.run(format!("CREATE TABLE orders (id bigint PRIMARY KEY, note {text})"));
        Follower::set_up(&self.database, &self.redis);
        let mut follower = Follower::start(&self.database, &self.redis);
        self.sql.run(format!("BEGIN; INSERT INTO orders SELECT n, repeat('x', 1000000) FROM numbers WHERE n < {WIDE_ROWS}"));
        self.redis.connect().call("CLIENT PAUSE 8000 WRITE");
        self.sql.run("COMMIT");
        follower.catch_up(&self.redis);
        follower.peak_mib().unwrap_or(f64::NAN)
    }

    /// Over 40 s with no writes: the database's percentage of a core, and the rows inspected a second.
    fn idle(&mut self, settings: &str) -> (f64, f64) {
        Follower::set_up_with(&self.database, &self.redis, "orders", settings);
        let follower = Follower::start(&self.database, &self.redis);
        let read = || {
            let cpu = self.database.cpu_time().map_or(f64::NAN, |time| time.as_secs_f64());
            (Instant::now(), cpu, follower.metric("inspected_rows_total").unwrap_or(f64::NAN))
        };
        thread::sleep(Duration::from_secs(5));
        let (start, cpu, rows) = read();
        thread::sleep(Duration::from_secs(40));
        let (end, more_cpu, more_rows) = read();
        let seconds = (end - start).as_secs_f64();
        (100.0 * (more_cpu - cpu) / seconds, (more_rows - rows) / seconds)
    }
}
