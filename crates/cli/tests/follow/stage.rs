//! A database, a Redis and followers, as a team would set them up.

use crate::support::{Outcome, Running, cli, run};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::time::Instant;
use tempfile::NamedTempFile;
use test_databases::{Brand, Database, PASSWORD, Programs, Sql};
use testkit::{Connection, PATIENCE, Reply, Server, eventually, skip, sleep_ms};

pub const ORDERS: &str = "CREATE TABLE orders (id bigint PRIMARY KEY, user_id int, note text)";
pub const SIMPLE: &str = "--table orders --prefix order: --filter orders";

pub fn brand() -> Brand {
    Programs::current().brand
}

/// Says so if the test is skipped.
pub fn runs_on(brands: &[Brand]) -> bool {
    let applies = brands.contains(&brand());
    if !applies {
        skip("all", "it is about another database");
    }
    applies
}

/// The SQL for PostgreSQL, or for MySQL and MariaDB.
pub fn either<T>(postgres: T, mysql: T) -> T {
    if brand() == Brand::Postgres { postgres } else { mysql }
}

/// Makes the table `numbers`, whose `n` goes from 0 to under `count`.
pub fn numbers(count: u32) -> String {
    let rows = Vec::from_iter((0..count).map(|n| format!("({n})"))).join(", ");
    format!("CREATE TABLE numbers (n int); INSERT INTO numbers VALUES {rows}")
}

pub struct Stage {
    pub sql: Sql,
    pub database: Database,
    pub redis: Redis,
    /// For `--url`, with any further flags after it.
    pub url: String,
    /// What stands after `follow`, with `DATABASE` for its URL.
    what: String,
    file: NamedTempFile,
}

impl Stage {
    /// With the table `orders`, its rows 1 to 3, and a follower at work.
    pub fn simple(server: &Server) -> (Self, Follower) {
        let mut stage = Self::new(server, &[], ORDERS);
        stage.sql.run("INSERT INTO orders (id) VALUES (1), (2), (3)");
        let follower = stage.set_up_and_follow();
        (stage, follower)
    }

    /// The follower's user, `guard`, has only what the manual grants.
    pub fn new(server: &Server, settings: &[&str], schema: &str) -> Self {
        let database = Database::start(settings);
        let mut sql = database.connect();
        sql.run(either(
            format!(
                "CREATE ROLE guard LOGIN REPLICATION PASSWORD '{PASSWORD}';
                 ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO guard"
            ),
            format!(
                "CREATE USER guard IDENTIFIED BY '{PASSWORD}';
                 GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO guard;
                 GRANT SELECT, REFERENCES ON shop.* TO guard;
                 GRANT CREATE, SELECT, INSERT, DELETE, DROP ON shop.redis_guard_heartbeat TO guard"
            ),
        ));
        sql.run(schema);
        let (redis, file) = (Redis::at(server.port), NamedTempFile::new().unwrap());
        Self { sql, database, redis, url: server.url(), what: format!("DATABASE {SIMPLE}"), file }
    }

    pub fn use_flags(&mut self, flags: &str) {
        self.what = format!("DATABASE {flags}");
    }

    /// The file's name and database are added.
    pub fn use_file(&mut self, text: &str) {
        fs::write(&self.file, format!("name = 'orders'\ndatabase = 'DATABASE'\n{text}")).unwrap();
        self.what = "FILE".into();
    }

    pub fn command(&self, database_url: &str, flags: &str) -> Command {
        let path = self.database.dir().join(format!("{:x}.toml", rand::random::<u64>()));
        fs::write(&path, fs::read_to_string(&self.file).unwrap().replace("DATABASE", database_url))
            .unwrap();
        let what =
            self.what.replace("DATABASE", database_url).replace("FILE", path.to_str().unwrap());
        let (url, more) = self.url.split_once(' ').unwrap_or((&self.url, ""));
        let mut command = cli(url, &format!("{more} follow {what} {flags}"));
        command.env(either("PGPASSWORD", "MYSQL_PWD"), PASSWORD);
        command
    }

    /// To its end, as the follower's user.
    pub fn run(&self, flags: &str) -> Outcome {
        run(&mut self.command(&self.database.url("guard"), flags), "")
    }

    pub fn run_as_admin(&self, flags: &str) -> Outcome {
        run(self.command(&self.database.admin_url(), flags).env_remove("MYSQL_PWD"), "")
    }

    pub fn set_up(&self) {
        self.run_as_admin("--setup").succeeded("The database is ready");
    }

    pub fn follow(&self) -> Follower {
        Follower::start(self.command(&self.database.url("guard"), "--listen 127.0.0.1:0"))
    }

    pub fn set_up_and_follow(&self) -> Follower {
        self.set_up();
        let follower = self.follow();
        follower.catch_up();
        follower
    }

    /// Makes the log lose the position of a follower that is not running.
    pub fn lose_the_log(&mut self) {
        if brand() == Brand::Postgres {
            let drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots";
            eventually("the slot is free", || self.sql.try_rows(drop).is_ok());
            return self.set_up();
        }
        // The server keeps a file until it finds that its reader has gone.
        eventually("the log is purged", || {
            let newest = self.sql.run("FLUSH BINARY LOGS; SHOW BINARY LOGS").pop().unwrap();
            sleep_ms(50);
            self.sql.try_rows(&format!("PURGE BINARY LOGS TO '{}'", newest[0])).ok();
            self.sql.run("SHOW BINARY LOGS").len() == 1
        });
    }

    /// While it is on, a commit is in the log but waits, unseen, for a standby that never comes.
    pub fn hold_commits(&mut self, is_held: bool) {
        let state = if is_held { "ON" } else { "OFF" };
        match brand() {
            Brand::Postgres => {
                let names = if is_held { "nobody" } else { "" };
                self.sql.run(format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'"));
                self.sql.run("SELECT pg_reload_conf()");
            }
            Brand::MySql => {
                self.sql
                    .try_rows("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
                    .ok();
                self.sql.run("SET GLOBAL rpl_semi_sync_source_timeout = 600000");
                self.sql.run(format!("SET GLOBAL rpl_semi_sync_source_enabled = {state}"));
            }
            Brand::MariaDb => drop(self.sql.run(format!(
                "SET GLOBAL rpl_semi_sync_master_timeout = 600000, \
                 GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, \
                 GLOBAL rpl_semi_sync_master_enabled = {state}"
            ))),
        }
    }

    pub fn held_commits(&mut self) -> usize {
        let count = self.sql.value(either(
            "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
            "SELECT count(*) FROM information_schema.processlist WHERE user = 'root' AND (
                state LIKE '%semi-sync%' OR state LIKE '%commit%')",
        ));
        count.parse().unwrap()
    }
}

/// Finds a key's node by its redirects.
pub struct Redis {
    port: u16,
    connections: HashMap<u16, Connection>,
}

impl Redis {
    pub fn at(port: u16) -> Self {
        Self { port, connections: HashMap::new() }
    }

    pub fn call(&mut self, args: &[&str]) -> Reply {
        let mut is_asked = false;
        loop {
            let port = self.port;
            let open = || Connection::open(&format!("redis://127.0.0.1:{port}")).unwrap();
            let connection = self.connections.entry(port).or_insert_with(open);
            if is_asked {
                connection.call("ASKING");
            }
            let reply = connection.call_args(args);
            let text = reply.to_string();
            is_asked = text.starts_with("-ASK");
            if !is_asked && !text.starts_with("-MOVED") {
                assert!(!reply.is_error(), "{args:?}: {text}");
                return reply;
            }
            self.port = text.rsplit(':').next().unwrap().parse().unwrap();
        }
    }

    pub fn fill(&mut self, keys: &str) {
        keys.split(' ').for_each(|key| drop(self.call(&["GUARD.SETJITTER", key, "old", "1h"])));
    }

    pub fn status(&mut self, key: &str) -> String {
        self.call(&["GUARD.GET_RO", key]).at(0).to_string()
    }

    /// Those of the keys that are still served.
    pub fn cached(&mut self, keys: &str) -> String {
        Vec::from_iter(keys.split(' ').filter(|key| self.status(key) != "MISS")).join(" ")
    }

    /// `MAYBE`, `ABSENT`, or `OPEN` for a filter that is not gating.
    pub fn gate(&mut self, filter: &str, id: &str) -> String {
        self.call(&["GUARD.BFCHECK", filter, id, "GATE"]).to_string()
    }

    /// Waits out a lapse, which a starved machine can cause at any time.
    #[track_caller]
    pub fn passes(&mut self, filter: &str, id: &str) -> bool {
        let mut answer = String::new();
        eventually("the filter gates", || {
            answer = self.gate(filter, id);
            answer != "OPEN"
        });
        answer == "MAYBE"
    }
}

/// A running `follow`, killed when dropped.
pub struct Follower {
    pub process: Running,
    address: String,
    log: NamedTempFile,
}

impl Follower {
    pub fn start(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let process = Running::start(command.stderr(File::create(&log).unwrap()));
        let mut follower = Self { process, address: String::new(), log };
        eventually("it serves", || {
            assert!(follower.process.0.try_wait().unwrap().is_none(), "{}", follower.log());
            follower.log().contains("/health\n")
        });
        follower.address = follower.log().split('/').nth(2).unwrap().to_owned();
        follower
    }

    pub fn log(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap();
        assert!(!log.contains(PASSWORD) && !log.contains("panicked"), "{log}");
        log
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        self.wait(text, || self.log().contains(text));
    }

    #[track_caller]
    pub fn wait(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let start = Instant::now();
        while !condition() {
            assert!(start.elapsed() < PATIENCE, "gave up waiting for: {what}\n{}", self.log());
            sleep_ms(20);
        }
    }

    pub fn get(&self, path: &str) -> String {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let request =
            format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
        // The server gives a starved client two seconds.
        let reply =
            socket.write_all(request.as_bytes()).and_then(|()| std::io::read_to_string(socket));
        reply
            .ok()
            .filter(|reply| !reply.starts_with("HTTP/1.1 408"))
            .unwrap_or_else(|| self.get(path))
    }

    /// By their names without `guard_follow_`.
    pub fn metrics(&self) -> HashMap<String, f64> {
        let sample = |line: &str| {
            let (name, rest) = line.strip_prefix("guard_follow_")?.split_once('{')?;
            Some((name.to_owned(), rest.rsplit(' ').next()?.parse().ok()?))
        };
        self.get("/metrics").lines().filter_map(sample).collect()
    }

    pub fn peak_mib(&self) -> Option<f64> {
        test_databases::peak_mib(&self.process.0)
    }

    pub fn repairs(&self) -> f64 {
        self.metrics()["repairs_total"]
    }

    /// Returns once all that is now committed is applied, and every repair is over.
    #[track_caller]
    pub fn catch_up(&self) {
        let start = Instant::now();
        self.wait("it catches up", || self.state_since(start) == Some(true));
    }

    /// The same, or false once it says that it cannot.
    #[track_caller]
    pub fn catches_up(&self) -> bool {
        let (start, mut state) = (Instant::now(), None);
        self.wait("it catches up, or says that it cannot", || {
            state = self.state_since(start);
            state.is_some()
        });
        state == Some(true)
    }

    fn state_since(&self, start: Instant) -> Option<bool> {
        let (waited, metrics) = (start.elapsed().as_secs_f64(), self.metrics());
        let is_current = metrics["active"] == 1.0 && metrics["lag_seconds"] < waited;
        let is_well = metrics.get("troubles").is_none_or(|count| *count == 0.0);
        (is_current && (!is_well || metrics["repairing"] == 0.0)).then_some(is_well)
    }
}
