//! `redis-guard follow` on the table `orders`, for the drill and the benchmarks.

use crate::Database;
use crate::programs::run;
use std::io::{Write, read_to_string};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};
use testkit::{Reply, Server, free_port, sleep_ms};

/// Long enough for millions of rows on a busy machine.
const PATIENCE: Duration = Duration::from_secs(1800);

/// Killed when dropped. `GUARD_CLI` names the program.
pub struct Follower {
    process: Child,
    port: u16,
}

/// It follows what `set_up` last wrote to the file.
fn command(database: &Database, redis: &Server) -> Command {
    let mut command = Command::new(env::var_os("GUARD_CLI").unwrap_or("redis-guard".into()));
    command.args(["--url", &redis.url(), "follow"]).arg(database.dir().join("follow.toml"));
    command
}

impl Follower {
    pub fn set_up(database: &Database, redis: &Server) {
        Self::set_up_with(database, redis, "orders", "");
    }

    /// `settings` are for the top of the file.
    pub fn set_up_with(database: &Database, redis: &Server, table: &str, settings: &str) {
        let file = format!(
            "name = 'orders'\ndatabase = '{}'\n{settings}
             [[cache]]\ntable = '{table}'\nprefix = 'order:'\nfilter = 'orders'",
            database.admin_url()
        );
        fs::write(database.dir().join("follow.toml"), file).expect("the file is written");
        run(command(database, redis).arg("--setup"));
    }

    /// Returns once it has applied all that was committed before.
    pub fn start(database: &Database, redis: &Server) -> Self {
        let (mut command, port) = (command(database, redis), free_port());
        let process =
            command.arg(format!("--listen=127.0.0.1:{port}")).stderr(Stdio::null()).spawn();
        let mut follower =
            Self { process: process.expect("GUARD_CLI names the redis-guard command"), port };
        follower.catch_up(redis);
        follower
    }

    pub fn catch_up(&mut self, redis: &Server) {
        let (start, mut redis) = (Instant::now(), redis.connect());
        let time = redis.call("TIME");
        let now = time.at(0).int() * 1000 + time.at(1).int() / 1000;
        let is_current = |record: Reply| {
            let record = if record.is_nil() { Default::default() } else { record.json() };
            record["repairing"] == 0 && record["current_at"].as_i64().is_some_and(|at| at > now)
        };
        while !is_current(redis.call("GET redis-guard:follow:orders")) {
            let is_running = matches!(self.process.try_wait(), Ok(None));
            assert!(is_running && start.elapsed() < PATIENCE, "the follower has failed");
            sleep_ms(10);
        }
    }

    /// How many it has made so far, give or take one. It reports after each round, and after each
    /// beat, for which it reads the clock.
    pub fn rounds(redis: &Server) -> u64 {
        let mut redis = redis.connect();
        redis.calls("guard.feedmark").saturating_sub(redis.calls("time"))
    }

    /// By its name without `guard_follow_`.
    pub fn metric(&self, name: &str) -> Option<f64> {
        follower_metric(self.port, name)
    }

    pub fn peak_mib(&self) -> Option<f64> {
        peak_mib(&self.process)
    }
}

/// Of the follower that listens on this port.
pub fn follower_metric(port: u16, name: &str) -> Option<f64> {
    let mut socket = TcpStream::connect(("127.0.0.1", port)).ok()?;
    socket.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n").ok()?;
    let (page, start) = (read_to_string(socket).ok()?, format!("guard_follow_{name}{{"));
    page.lines().find(|line| line.starts_with(&start))?.rsplit(' ').next()?.parse().ok()
}

/// Its most resident memory so far. Linux only.
pub fn peak_mib(process: &Child) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let kib = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1)?;
    kib.parse().ok().map(|kib: f64| kib / 1024.0)
}

impl Drop for Follower {
    fn drop(&mut self) {
        // Both fail only when the process is already gone.
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
