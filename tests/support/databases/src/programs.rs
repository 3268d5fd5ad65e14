//! Where a database's programs are, and how they make an empty data directory.

use crate::PASSWORD;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::{env, fs};
use tempfile::TempDir;

/// Small files, since each server gets a copy.
pub(crate) const MYSQL_FILES: [&str; 2] =
    ["--innodb-redo-log-capacity=64M", "--innodb-doublewrite=OFF"];
pub(crate) const MARIADB_FILES: [&str; 2] =
    ["--innodb-log-file-size=32M", "--innodb-doublewrite=OFF"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Brand {
    Postgres,
    MySql,
    MariaDb,
}

pub struct Programs {
    pub brand: Brand,
    /// As `--version` prints it.
    pub version: String,
    pub server: PathBuf,
}

impl Programs {
    /// Those that `DATABASE_SERVER` names.
    pub fn current() -> &'static Self {
        static CURRENT: LazyLock<Programs> = LazyLock::new(|| {
            Programs::of(env::var_os("DATABASE_SERVER").map_or_else(find_postgres, PathBuf::from))
        });
        &CURRENT
    }

    fn of(server: PathBuf) -> Self {
        let version = run(Command::new(&server).arg("--version"));
        let brand = match () {
            () if version.contains("PostgreSQL") => Brand::Postgres,
            () if version.contains("MariaDB") => Brand::MariaDb,
            () => Brand::MySql,
        };
        Self { brand, version, server }
    }

    /// Beside the server, or else on the PATH.
    pub fn tool(&self, name: &str) -> PathBuf {
        Some(self.server.with_file_name(name)).filter(|it| it.exists()).unwrap_or(name.into())
    }

    /// PostgreSQL refuses to run as root, so `dir` then goes to another user.
    pub(crate) fn command_in(&self, dir: &Path, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(dir).stdin(Stdio::null());
        if self.brand == Brand::Postgres && is_root() {
            let id = |flag| run(Command::new("id").args([flag, "nobody"])).parse().expect("an id");
            run(Command::new("chown").args(["-R", "nobody"]).arg(dir));
            command.uid(id("-u")).gid(id("-g"));
        }
        command
    }

    /// Copies an empty data directory to `dir/data`. Making one is slow, so it is kept between runs.
    pub(crate) fn copy_empty_data(&self, dir: &Path) {
        static MAKING: Mutex<()> = Mutex::new(());
        let name = self.version.replace(|it: char| !it.is_ascii_alphanumeric(), "");
        let kept = env::current_exe().expect("this program has a path").with_file_name(name);
        let making = MAKING.lock();
        if !kept.exists() {
            let made = TempDir::new().expect("a temporary directory");
            self.initialize(made.path());
            let copy =
                TempDir::with_prefix_in("data", kept.with_file_name("")).expect("a directory");
            run(Command::new("cp").arg("-R").arg(made.path().join("data")).arg(copy.path()));
            // It fails if another process was quicker.
            fs::rename(copy.path().join("data"), &kept).ok();
        }
        drop(making);
        run(Command::new("cp").arg("-R").arg(kept).arg(dir.join("data")));
    }

    /// With the superuser `root`, whose password on MySQL and MariaDB is empty. SCRAM would take
    /// an unoptimized client a good part of a second.
    fn initialize(&self, dir: &Path) {
        let data = format!("--datadir={}/data", dir.display());
        let temporary = format!("--tmpdir={}", dir.display());
        fs::write(dir.join("password"), PASSWORD).expect("the file is written");
        match self.brand {
            Brand::Postgres => run(self
                .command_in(dir, &self.tool("initdb"))
                .args(["-D", "data", "-U", "root", "--pwfile=password", "--auth=password"])
                .args(["--no-sync", "--locale=C", "--encoding=UTF8"])),
            Brand::MySql => run(self
                .command_in(dir, &self.server)
                .args([
                    "--no-defaults",
                    "--initialize-insecure",
                    "--skip-log-bin",
                    &data,
                    &temporary,
                ])
                .args(MYSQL_FILES)),
            Brand::MariaDb => run(self
                .command_in(dir, &self.tool("mariadb-install-db"))
                .args(["--no-defaults", "--auth-root-authentication-method=normal", &data])
                .args(["--skip-test-db", &temporary])
                .args(MARIADB_FILES)),
        };
        // Each MySQL server draws its own id.
        fs::remove_file(dir.join("data/auto.cnf")).ok();
    }
}

pub(crate) fn is_root() -> bool {
    TempDir::new().and_then(|dir| dir.path().metadata()).is_ok_and(|it| it.uid() == 0)
}

pub(crate) fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// On the PATH, or where Debian keeps each version.
fn find_postgres() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(versions.map(|version| version.path().join("bin")))
        .map(|dir| dir.join("postgres"))
        .find(|server| server.exists())
        .expect("found no PostgreSQL server: put it on the PATH, or set DATABASE_SERVER")
}
