//! One server, with the database `shop` and the superuser `root`.

use crate::programs::{MARIADB_FILES, MYSQL_FILES, is_root, run};
use crate::{Brand, Programs, Sql};
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;
use tempfile::TempDir;
use testkit::{eventually, free_port};

pub const PASSWORD: &str = "s3cret-of-the-database";

const POSTGRES: [&str; 6] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "wal_level=logical",
    "fsync=off",
    "lc_messages=C",
    "dynamic_shared_memory_type=mmap",
];
/// A killed process loses nothing with these; only a power cut would.
const BOTH_MYSQLS: [&str; 9] = [
    "bind-address=127.0.0.1",
    "server-id=1",
    "log-bin=binlog",
    "binlog-row-metadata=FULL",
    "sync-binlog=0",
    "innodb-flush-log-at-trx-commit=2",
    "innodb-use-native-aio=OFF",
    "performance-schema=OFF",
    "character-set-server=utf8mb4",
];
const MYSQL: [&str; 3] = ["gtid-mode=ON", "enforce-gtid-consistency=ON", "mysqlx=OFF"];
const MARIADB: [&str; 1] = ["binlog-format=ROW"];

pub struct Database {
    pub brand: Brand,
    pub port: u16,
    settings: Vec<String>,
    process: Option<Child>,
    dir: TempDir,
}

impl Database {
    /// Ready to be followed, unless `settings` such as `wal_level=replica` say otherwise.
    pub fn start(settings: &[&str]) -> Self {
        let (programs, dir) = (Programs::current(), TempDir::new().expect("a temporary directory"));
        programs.copy_empty_data(dir.path());
        let mut database = Self {
            brand: programs.brand,
            port: free_port(),
            settings: Vec::new(),
            process: None,
            dir,
        };
        database.spawn(settings);
        let first = if database.brand == Brand::Postgres { "postgres" } else { "mysql" };
        Sql::open(&database.admin_url().replace("/shop", &format!("/{first}")))
            .and_then(|mut sql| sql.try_rows("CREATE DATABASE shop"))
            .expect("the database is created");
        database
    }

    fn spawn(&mut self, more_settings: &[&str]) {
        self.settings.extend(more_settings.iter().map(|setting| setting.to_string()));
        let (programs, dir) = (Programs::current(), self.dir.path());
        let log = File::create(dir.join("log")).expect("the log is created");
        let mut command = programs.command_in(dir, &programs.server);
        let defaults = match self.brand {
            Brand::Postgres => {
                command.args(["-D", "data"]);
                POSTGRES.to_vec()
            }
            brand => {
                let is_mysql = brand == Brand::MySql;
                command.arg("--no-defaults").args(is_root().then_some("--user=root"));
                // A starting server deletes the temporary tables that it finds in its tmpdir.
                command.args(
                    ["datadir", "socket", "tmpdir"]
                        .iter()
                        .zip(["data", "socket", ""])
                        .map(|(option, name)| format!("--{option}={}", dir.join(name).display())),
                );
                command.args(if is_mysql { MYSQL_FILES } else { MARIADB_FILES });
                [&BOTH_MYSQLS[..], if is_mysql { &MYSQL } else { &MARIADB }].concat()
            }
        };
        let settings = defaults.into_iter().chain(self.settings.iter().map(String::as_str));
        command.arg(format!("--port={}", self.port)).args(settings.map(|it| format!("--{it}")));
        let process = self.process.insert(command.stderr(log).spawn().expect("the server starts"));
        let ready = ["ready to accept connections", "ready for connections"];
        eventually("the database is ready", || {
            let log = fs::read_to_string(dir.join("log")).unwrap_or_default();
            assert!(matches!(process.try_wait(), Ok(None)), "the database did not start:\n{log}");
            ready.iter().any(|line| log.contains(line))
        });
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("the database runs").id()
    }

    /// What its running processes have used. Linux only.
    pub fn cpu_time(&self) -> Option<Duration> {
        let id = self.process.as_ref()?.id().to_string();
        let stats = fs::read_dir("/proc")
            .ok()?
            .filter_map(|it| fs::read_to_string(it.ok()?.path().join("stat")).ok());
        let ticks = |stat: String| {
            let fields = Vec::from_iter(stat.rsplit_once(')')?.1.split(' '));
            let is_ours = stat.starts_with(&format!("{id} ")) || *fields.get(2)? == id;
            fields
                .get(12..14)
                .filter(|_| is_ours)?
                .iter()
                .map(|it| it.parse::<u64>().ok())
                .sum::<Option<u64>>()
        };
        Some(Duration::from_millis(stats.filter_map(ticks).sum::<u64>() * 10))
    }

    /// `login` is `user` or `user:password`.
    pub fn url(&self, login: &str) -> String {
        let scheme = if self.brand == Brand::Postgres { "postgres" } else { "mysql" };
        format!("{scheme}://{login}@127.0.0.1:{}/shop", self.port)
    }

    pub fn admin_url(&self) -> String {
        self.url(&if self.brand == Brand::Postgres {
            format!("root:{PASSWORD}")
        } else {
            "root".into()
        })
    }

    pub fn connect(&self) -> Sql {
        Sql::open(&self.admin_url()).unwrap_or_else(|why| {
            let log = fs::read_to_string(self.dir().join("log")).unwrap_or_default();
            panic!("the database accepts no connection: {why}\n{log}")
        })
    }

    /// As an operator would. It waits for the end.
    pub fn shut_down(&mut self) {
        self.stop(if self.brand == Brand::Postgres { "INT" } else { "TERM" });
    }

    /// PostgreSQL's QUIT is a crash that takes the backends and the shared memory with it.
    pub fn crash(&mut self) {
        self.stop(if self.brand == Brand::Postgres { "QUIT" } else { "KILL" });
    }

    /// Crashes it, if it still runs. The new process has the same port and files.
    pub fn restart(&mut self, more_settings: &[&str]) {
        self.crash();
        self.spawn(more_settings);
    }

    fn stop(&mut self, signal: &str) {
        let Some(process) = &mut self.process else { return };
        if matches!(process.try_wait(), Ok(None)) {
            run(Command::new("sh").args(["-c", &format!("kill -{signal} {}", process.id())]));
        }
        eventually("the database has stopped", || !matches!(process.try_wait(), Ok(None)));
        self.process = None;
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
    }
}
