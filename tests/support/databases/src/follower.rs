//! `redis-guard follow` on the table `orders`, for the drill and the benchmarks.

use crate::Database;
use crate::programs::run;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};
use testkit::{Reply, Server, sleep_ms};

/// Long enough for millions of rows on a busy machine.
const PATIENCE: Duration = Duration::from_secs(1800);

/// Killed when dropped. `GUARD_CLI` names the program.
pub struct Follower(Child);

fn command(database: &Database, redis: &Server) -> Command {
    let mut command = Command::new(env::var_os("GUARD_CLI").unwrap_or("redis-guard".into()));
    command.args(["--url", &redis.url(), "follow", &database.admin_url()]);
    command.args(["--table", "orders", "--prefix", "order:", "--filter", "orders"]);
    command
}

impl Follower {
    pub fn set_up(database: &Database, redis: &Server) {
        run(command(database, redis).arg("--setup"));
    }

    /// Returns once it has applied all that was committed before.
    pub fn start(database: &Database, redis: &Server) -> Self {
        let process = command(database, redis).stderr(Stdio::null()).spawn();
        let mut follower = Self(process.expect("GUARD_CLI names the redis-guard command"));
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
            let is_running = matches!(self.0.try_wait(), Ok(None));
            assert!(is_running && start.elapsed() < PATIENCE, "the follower has failed");
            sleep_ms(10);
        }
    }

    pub fn peak_mib(&self) -> Option<f64> {
        peak_mib(&self.0)
    }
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
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
