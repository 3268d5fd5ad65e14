//! A throwaway PostgreSQL on a free loopback port, which counts the application's queries.

use crate::lists::SELECT_LIST;
use crate::orders::SELECT_ROW;
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsStr;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};
use tempfile::TempDir;
use tokio_postgres::{Client, NoTls};

const SETTINGS: [&str; 8] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "shared_preload_libraries=pg_stat_statements",
    "shared_buffers=512MB",
    "max_connections=120",
    "autovacuum=off",
    "checkpoint_timeout=1h",
    "fsync=off",
];

pub struct Postgres {
    pub url: String,
    pub admin: Client,
    _server: Process,
}

/// The application's loads so far, as the database counts them.
#[derive(Clone, Copy, Default)]
pub struct Loads {
    pub queries: u64,
    pub rows: u64,
}

impl Postgres {
    pub async fn start() -> Result<Self> {
        let (home, port) = (Home::create()?, testkit::free_port());
        let password = format!("{:032x}", rand::random::<u128>());
        fs::write(home.dir.path().join("password"), &password)?;
        home.give_away("password")?;
        let mut initdb = home.command("initdb");
        initdb.args(["-D", "data", "-U", "drill", "--pwfile=password", "--auth=scram-sha-256"]);
        let output = initdb.args(["--no-sync", "--locale=C", "--encoding=UTF8"]).output()?;
        ensure!(output.status.success(), "initdb: {}", String::from_utf8_lossy(&output.stderr));

        let log = home.dir.path().join("log");
        let mut postgres = home.command("postgres");
        postgres.args(["-D", "data", "-p", &port.to_string()]);
        postgres.args(SETTINGS.map(|setting| format!("--{setting}")));
        let mut server = Process { child: postgres.stderr(fs::File::create(&log)?).spawn()?, home };

        let url = format!("postgres://drill:{password}@127.0.0.1:{port}/postgres");
        let deadline = Instant::now() + testkit::PATIENCE;
        let (admin, connection) = loop {
            if let Ok(connected) = tokio_postgres::connect(&url, NoTls).await {
                break connected;
            }
            if server.child.try_wait()?.is_some() || Instant::now() > deadline {
                bail!("PostgreSQL did not start:\n{}", fs::read_to_string(&log)?);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        };
        tokio::spawn(connection);
        admin.batch_execute("CREATE EXTENSION pg_stat_statements").await?;
        Ok(Self { url, admin, _server: server })
    }

    pub async fn loads(&self) -> Result<Loads> {
        let totals = "SELECT coalesce(sum(calls), 0)::int8, coalesce(sum(rows), 0)::int8
                      FROM pg_stat_statements
                      WHERE starts_with(query, $1) OR starts_with(query, $2)";
        let row = self.admin.query_one(totals, &[&SELECT_ROW, &SELECT_LIST]).await?;
        Ok(Loads {
            queries: row.get::<_, i64>(0).try_into()?,
            rows: row.get::<_, i64>(1).try_into()?,
        })
    }

    pub async fn reset_counts(&self) -> Result<()> {
        Ok(self.admin.batch_execute("SELECT pg_stat_statements_reset()").await?)
    }
}

/// Where PostgreSQL's programs are, where they run, and as whom.
struct Home {
    programs: PathBuf,
    dir: TempDir,
    /// User and group. PostgreSQL refuses to run as root.
    other_user: Option<(u32, u32)>,
}

impl Home {
    fn create() -> Result<Self> {
        let dir = TempDir::new()?;
        let is_root = dir.path().metadata()?.uid() == 0;
        let other_user =
            if is_root { Some((id_of_nobody("-u")?, id_of_nobody("-g")?)) } else { None };
        let home = Self { programs: find_programs()?, dir, other_user };
        home.give_away(".")?;
        Ok(home)
    }

    fn give_away(&self, name: &str) -> Result<()> {
        let (user, group) = self.other_user.unzip();
        Ok(chown(self.dir.path().join(name), user, group)?)
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(self.programs.join(program.as_ref()));
        command.current_dir(self.dir.path()).stdin(Stdio::null());
        if let Some((user, group)) = self.other_user {
            command.uid(user).gid(group);
        }
        command
    }
}

fn id_of_nobody(flag: &str) -> Result<u32> {
    let output = Command::new("id").args([flag, "nobody"]).output()?;
    let id = String::from_utf8_lossy(&output.stdout).trim().parse();
    id.context("PostgreSQL cannot run as root, and there is no user named nobody")
}

/// On the PATH, or where Debian keeps each version.
fn find_programs() -> Result<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = env::var_os("PATH").unwrap_or_default();
    let has_server =
        |dir: &Path| ["initdb", "postgres", "pg_ctl"].iter().all(|it| dir.join(it).exists());
    env::split_paths(&path)
        .chain(versions.map(|version| version.path().join("bin")))
        .find(|dir| has_server(dir))
        .context("found no PostgreSQL server: put initdb, postgres and pg_ctl on the PATH")
}

struct Process {
    child: Child,
    home: Home,
}

impl Drop for Process {
    fn drop(&mut self) {
        // Unlike kill -9, this takes the backends and the shared memory with it.
        let stop =
            self.home.command("pg_ctl").args(["stop", "-D", "data", "-m", "immediate"]).output();
        if !stop.is_ok_and(|output| output.status.success()) {
            self.child.kill().ok();
        }
        self.child.wait().ok();
    }
}
