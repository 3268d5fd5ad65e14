//! One server process, with its own directory and configuration file.

use crate::{Connection, PATIENCE, eventually, sleep_ms};
use std::env;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::Instant;
use tempfile::TempDir;

const LOG: &str = "server.log";
const CONFIG: &str = "redis.conf";
const READY: [&str; 3] = ["Ready to accept connections", "ready to accept", "Sentinel ID is"];
/// What the log shows after a crash, a caught panic, or a command that a replica refused.
const ALARMS: [&str; 3] = ["BUG REPORT START", "internal error", "== CRITICAL =="];

pub struct Server {
    pub port: u16,
    dir: TempDir,
    args: Vec<String>,
    process: Child,
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// A server with the module and further arguments, such as `["--appendonly", "yes"]`.
    pub fn with(args: &[&str]) -> Self {
        Self::with_config("", args)
    }

    /// The same, with further lines in its redis.conf.
    pub fn with_config(config: &str, args: &[&str]) -> Self {
        Self::launch(&format!("loadmodule \"{}\"\n{config}", module_path().display()), args)
    }

    pub fn without_module(args: &[&str]) -> Self {
        Self::launch("", args)
    }

    fn launch(config: &str, args: &[&str]) -> Self {
        let defaults = "save \"\"\nenable-debug-command yes\nrepl-diskless-sync-delay 0";
        Self::launch_exactly(&format!("{defaults}\n{config}"), args)
    }

    pub(crate) fn launch_exactly(config: &str, args: &[&str]) -> Self {
        // Crowds of waiters need more sockets than the usual soft limit.
        rlimit::increase_nofile_limit(u64::MAX).expect("the soft limit can be raised");
        let args: Vec<String> = args.iter().map(|arg| (*arg).to_owned()).collect();
        loop {
            let dir = TempDir::new().expect("a temporary directory");
            let port = free_port();
            let text = format!("port {port}\nbind 127.0.0.1\n{config}\n");
            fs::write(dir.path().join(CONFIG), text).expect("redis.conf is written");
            match spawn(dir.path(), &args) {
                Ok(process) => return Self { port, dir, args, process },
                // Another process took the port first.
                Err(log) if log.contains(&format!(":{port}: bind: Address already")) => {}
                Err(log) => panic!("the server did not start:\n{log}"),
            }
        }
    }

    /// A replica of this server, already in step with it.
    pub fn replica(&self, args: &[&str]) -> Self {
        let replica = Self::with_config(&format!("replicaof 127.0.0.1 {}", self.port), args);
        replica.catch_up_with(self);
        replica
    }

    pub fn catch_up_with(&self, primary: &Server) {
        let (mut ours, mut theirs) = (self.connect(), primary.connect());
        eventually("the replica is linked", || ours.info("master_link_status") == "up");
        let offset = theirs.info_int("master_repl_offset");
        eventually("the replica has caught up", || ours.info_int("slave_repl_offset") >= offset);
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn connect(&self) -> Connection {
        Connection::open(&self.url()).expect("the server accepts a connection")
    }

    pub fn connect_resp3(&self) -> Connection {
        Connection::open(&format!("{}?protocol=resp3", self.url())).expect("a RESP3 connection")
    }

    /// Major and minor version of Redis. Valkey answers 7.2.
    pub fn version(&self) -> (u32, u32) {
        let version = self.connect().info("redis_version");
        let mut parts = version.split('.').map(|part| part.parse().expect("a version number"));
        (parts.next().unwrap_or(0), parts.next().unwrap_or(0))
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        read_log(self.dir())
    }

    /// kill -9. Panics if the log shows a crash or a caught panic.
    pub fn kill(&mut self) {
        // Both fail only when the process is already gone.
        self.process.kill().ok();
        self.process.wait().ok();
        let log = self.log();
        if let Some(at) = ALARMS.iter().find_map(|alarm| log.find(alarm)) {
            let excerpt: String = log[at..].chars().take(4000).collect();
            eprintln!("{excerpt}");
            assert!(std::thread::panicking(), "the server's log shows a fault");
        }
    }

    /// kill -9, then a new process on the same port and files.
    pub fn restart(&mut self) {
        self.try_restart().unwrap_or_else(|log| panic!("the server did not restart:\n{log}"));
    }

    /// Returns the log if the new process refuses to start.
    pub fn try_restart(&mut self) -> Result<(), String> {
        self.kill();
        self.process = spawn(self.dir(), &self.args)?;
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A leak checker reports only at a normal exit.
        if env::var_os("STOP_GRACEFULLY").is_some() && matches!(self.process.try_wait(), Ok(None)) {
            Command::new("sh").args(["-c", &format!("kill {}", self.pid())]).status().ok();
            let deadline = Instant::now() + PATIENCE;
            while matches!(self.process.try_wait(), Ok(None)) && Instant::now() < deadline {
                sleep_ms(5);
            }
        }
        self.kill();
    }
}

/// Returns the log if the server exits before it is ready.
fn spawn(dir: &Path, args: &[String]) -> Result<Child, String> {
    let log = fs::File::create(dir.join(LOG)).expect("the log is created");
    let binary = server_binary();
    let mut process = Command::new(&binary)
        .arg(dir.join(CONFIG))
        .args(args)
        .current_dir(dir)
        .stdin(Stdio::null())
        .stderr(log.try_clone().expect("the log is shared"))
        .stdout(log)
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", binary.display()));
    let mut exited = false;
    eventually("the server is ready", || {
        exited = !matches!(process.try_wait(), Ok(None));
        let log = read_log(dir);
        exited || READY.iter().any(|line| log.contains(line))
    });
    if exited { Err(read_log(dir)) } else { Ok(process) }
}

fn read_log(dir: &Path) -> String {
    String::from_utf8_lossy(&fs::read(dir.join(LOG)).unwrap_or_default()).into_owned()
}

/// Below the ephemeral range, so that no outgoing connection takes it during a restart.
pub fn free_port() -> u16 {
    loop {
        let port = rand::random_range(10_000..32_000);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

pub fn server_binary() -> PathBuf {
    env::var_os("REDIS_SERVER").map_or_else(|| "redis-server".into(), PathBuf::from)
}

pub fn module_path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| match env::var_os("GUARD_MODULE") {
        Some(path) => fs::canonicalize(path).expect("GUARD_MODULE names a file"),
        None => build_module(),
    })
}

fn build_module() -> PathBuf {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--package", "redis-guard", "--message-format", "json"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .expect("cargo runs");
    assert!(output.status.success(), "the module does not build");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .flatten()
        .filter(|message| message["target"]["name"] == "redis_guard")
        .find_map(|message| message["filenames"][0].as_str().map(PathBuf::from))
        .expect("cargo names the library")
}
