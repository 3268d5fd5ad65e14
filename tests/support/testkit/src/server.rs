//! One server process, with its own directory and configuration file.

use crate::{Connection, PATIENCE, Setting, Settings, eventually, production, sleep_ms, tls};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::net::TcpListener;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock};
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
    environment: Vec<(String, OsString)>,
    process: Child,
    settings: Settings,
    /// The replica that the settings ask for, unless the test has started one of its own.
    pub(crate) follower: Mutex<Option<Box<Server>>>,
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
        Self::with_library(module_path(), config, args)
    }

    /// The same, with another build of the module.
    pub fn with_library(library: &Path, config: &str, args: &[&str]) -> Self {
        Self::launch_alone(&format!("{}\n{config}", load_line(library)), args)
    }

    pub fn without_module(args: &[&str]) -> Self {
        Self::launch_alone("", args)
    }

    /// A server that is not one of a `Cluster`'s nodes, with all that its settings put around it.
    fn launch_alone(config: &str, args: &[&str]) -> Self {
        let server = Self::launch(config, args, Settings::current());
        server.take_every_slot();
        server.start_follower();
        server.reach_maxmemory();
        server
    }

    /// A test's own lines come last, so that they win over those of the settings.
    pub(crate) fn launch(config: &str, args: &[&str], settings: Settings) -> Self {
        // The kernel outlives a kill. Under `everysec`, a slow disk holds back acknowledged writes.
        let defaults =
            "save \"\"\nappendfsync no\nenable-debug-command yes\nrepl-diskless-sync-delay 0";
        let config = format!("{defaults}\n{}\n{config}", production::config(settings));
        let server = Self::launch_exactly(&config, args, settings);
        server.switch_on_what_only_some_builds_have();
        server
    }

    pub(crate) fn launch_exactly(config: &str, args: &[&str], settings: Settings) -> Self {
        // A build of the whole workspace links two providers, and rustls will not choose.
        #[allow(deprecated, reason = "the other provider takes minutes to compile")]
        rustls::crypto::ring::default_provider().install_default().ok();
        // Crowds of waiters need more sockets than the usual soft limit.
        rlimit::increase_nofile_limit(u64::MAX).expect("the soft limit can be raised");
        let args: Vec<String> = args.iter().map(|arg| (*arg).to_owned()).collect();
        loop {
            let dir = TempDir::new().expect("a temporary directory");
            let (port, bus_port) = (free_port(), free_port());
            let mut listen = if settings.has(Setting::Tls) {
                tls::config(dir.path(), port)
            } else {
                format!("port {port}")
            };
            if settings.has(Setting::Cluster) {
                listen += &format!("\ncluster-port {bus_port}");
            }
            let text = format!("{listen}\nbind 127.0.0.1\n{config}\n");
            fs::write(dir.path().join(CONFIG), text).expect("redis.conf is written");
            let is_taken =
                |log: &str, port| log.contains(&format!(":{port}: bind: Address already"));
            match spawn(dir.path(), &args, &[]) {
                Ok(process) => {
                    return Self {
                        port,
                        dir,
                        args,
                        environment: Vec::new(),
                        process,
                        settings,
                        follower: Mutex::default(),
                    };
                }
                // Another process took a port first.
                Err(log) if is_taken(&log, port) || is_taken(&log, bus_port) => {}
                Err(log) => panic!("the server did not start:\n{log}"),
            }
        }
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    /// For the default user, who may do anything.
    pub fn url(&self) -> String {
        self.settings.url(self.port)
    }

    pub fn connect(&self) -> Connection {
        self.connect_with("")
    }

    pub fn connect_resp3(&self) -> Connection {
        self.connect_with("?protocol=resp3")
    }

    fn connect_with(&self, query: &str) -> Connection {
        let url = production::log_in(self.settings, &self.url()) + query;
        Connection::open(&url).expect("the server accepts a connection")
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

    /// Takes the lines with this text out of the log, so that they raise no alarm.
    pub fn excuse(&self, text: &str) {
        let log = self.log();
        let others: String = log.split_inclusive('\n').filter(|it| !it.contains(text)).collect();
        fs::write(self.dir().join(LOG), others).expect("the log is written");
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

    pub fn restart_with_environment(&mut self, variables: &[(&str, &OsStr)]) {
        self.environment =
            variables.iter().map(|(name, value)| (name.to_string(), value.into())).collect();
        self.restart();
    }

    /// Returns the log if the new process refuses to start.
    pub fn try_restart(&mut self) -> Result<(), String> {
        if matches!(self.process.try_wait(), Ok(None)) {
            self.write_what_threads_acknowledged();
        }
        self.kill();
        self.process = spawn(self.dir(), &self.args, &self.environment)?;
        self.switch_on_what_only_some_builds_have();
        self.await_slots();
        self.await_follower();
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A failed comparison is raised only once the process is stopped.
        let is_running = matches!(self.process.try_wait(), Ok(None));
        let comparison = (is_running && !std::thread::panicking())
            .then(|| catch_unwind(AssertUnwindSafe(|| self.compare_follower())));
        // A leak checker reports only at a normal exit.
        if env::var_os("STOP_GRACEFULLY").is_some() && matches!(self.process.try_wait(), Ok(None)) {
            Command::new("sh").args(["-c", &format!("kill {}", self.pid())]).status().ok();
            let deadline = Instant::now() + PATIENCE;
            while matches!(self.process.try_wait(), Ok(None)) && Instant::now() < deadline {
                sleep_ms(5);
            }
        }
        self.kill();
        if let Some(Err(failure)) = comparison {
            resume_unwind(failure);
        }
    }
}

pub(crate) fn load_line(library: &Path) -> String {
    format!("loadmodule \"{}\"", library.display())
}

/// Returns the log if the server exits before it is ready.
fn spawn(dir: &Path, args: &[String], environment: &[(String, OsString)]) -> Result<Child, String> {
    let log = fs::File::create(dir.join(LOG)).expect("the log is created");
    let binary = server_binary();
    let mut process = Command::new(&binary)
        .arg(dir.join(CONFIG))
        .args(args)
        .envs(environment.iter().cloned())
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
    // In turn, so that no two tests are given one port before either has bound it.
    static NEXT: LazyLock<AtomicUsize> = LazyLock::new(|| rand::random_range(0..22_000).into());
    loop {
        let port = 10_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 22_000) as u16;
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
        // The benchmarks load it from beside the module.
        .args(["--package", "test-module"])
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
