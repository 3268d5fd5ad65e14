//! The follower's speed and memory on the database that `DATABASE_SERVER` names, as a Markdown table.

use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};
use test_databases::{Brand, Database, Follower, Programs, Sql};
use testkit::Server;

const ROWS: u64 = 500_000;
const ROWS_A_TRANSACTION: u64 = 100;
const SINGLE_CHANGES: u64 = 100_000;
const TIMED_CHANGES: u64 = 10_000;
const HUGE_ROWS: u64 = 5_000_000;

struct Bench {
    sql: Sql,
    database: Database,
    redis: Server,
}

fn main() {
    println!("\n{}\n\n| | |\n|---|---|", Programs::current().version);
    let mut bench = Bench::start();
    let (p50, p99) = bench.latency();
    println!(
        "| commit to invalidation at 1,000 changes a second | p50 {p50:.1} ms, p99 {p99:.1} ms |"
    );
    for (size, changes) in [(ROWS_A_TRANSACTION, ROWS), (1, SINGLE_CHANGES)] {
        let (ours, tool) = Bench::start().catching_up(size, changes);
        let rates =
            format!("{ours:.0} changes a second, {:.2} of the tool's {tool:.0}", ours / tool);
        println!("| catching up on transactions of {size} | {rates} |");
    }
    let (mib, seconds) = bench.huge_transaction();
    println!("| one transaction of {HUGE_ROWS} rows | {mib:.0} MiB at most, {seconds:.0} s |");
}

impl Bench {
    fn start() -> Self {
        let (database, redis) = (Database::start(&[]), Server::start());
        let mut bench = Self { sql: database.connect(), database, redis };
        bench.sql.run(
            "CREATE TABLE orders (id bigint PRIMARY KEY, version int, user_id int, note varchar(100));
             CREATE TABLE numbers (n int)",
        );
        let numbers = Vec::from_iter((0..1000).map(|n| format!("({n})"))).join(", ");
        bench.sql.run(format!("INSERT INTO numbers VALUES {numbers}"));
        bench.insert(0, ROWS);
        Follower::set_up(&bench.database, &bench.redis);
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
        let last = first + count - 1;
        self.sql.run(format!(
            "UPDATE orders SET version = version + 1 WHERE id BETWEEN {first} AND {last}"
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
        assert!(self.redis.connect().call("DBSIZE").int() <= 2, "a key was not invalidated");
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
}
