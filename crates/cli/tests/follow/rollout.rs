//! docs/rollout.md, with its own scripts: every step forwards, then every way back, under a service
//! that must give the table's answers throughout.

use crate::stage::{ORDERS, Stage, brand};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use test_databases::{Brand, PASSWORD};
use testkit::{Server, eventually, module_path};

const GUIDE: &str = include_str!("../../../../docs/rollout.md");
const NO_ROW: &str = "NULL";

/// What is deployed.
#[derive(Clone, Copy, PartialEq)]
enum Release {
    Plain,
    SharesKeys,
    Guarded,
    Filtered,
}

struct Shop {
    stage: Stage,
    redis: Server,
    release: Release,
    queries: usize,
}

/// The script in one part of a step, if it has one.
fn script(step: usize, part: &str) -> Option<&'static str> {
    let section = GUIDE.split("\n## ").nth(step).expect("the step");
    let (action, rest) = section.split_once("**Check").expect("a check");
    let (check, way_back) = rest.split_once("**Way back").expect("a way back");
    let text = match part {
        "do" => action,
        "check" => check,
        _ => way_back,
    };
    text.split("```sh\n").nth(1)?.split("```").next()
}

impl Shop {
    fn open() -> Self {
        let redis = Server::without_module(&[]);
        let mut stage = Stage::new(&redis, &[], ORDERS);
        stage.sql.run("INSERT INTO orders (id, note) VALUES (1001, 'paid')");
        // The guide's one user also sets the follower up.
        if brand() == Brand::Postgres {
            stage
                .sql
                .run("ALTER TABLE orders OWNER TO guard; GRANT CREATE ON DATABASE shop TO guard");
        }
        let shim = redis.dir().join("redis-cli");
        let text = format!("#!/bin/sh\nPATH=${{PATH#*:}} exec redis-cli -p {} \"$@\"", redis.port);
        fs::write(&shim, text).unwrap();
        fs::set_permissions(shim, PermissionsExt::from_mode(0o755)).unwrap();
        Self { stage, redis, release: Release::Plain, queries: 0 }
    }

    fn shell(&self, script: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_redis-guard")).parent().unwrap().display();
        let path =
            format!("{}:{programs}:{}", self.redis.dir().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", script]).current_dir(self.redis.dir());
        shell.env("PATH", path);
        shell.env("REDIS_GUARD_URL", self.redis.url()).env_remove("REDISCLI_AUTH");
        shell.env("DATABASE", self.stage.database.url("guard"));
        shell.envs([("PGPASSWORD", PASSWORD), ("MYSQL_PWD", PASSWORD)]);
        shell
    }

    /// The output goes to a file, since the follower outlives the script that starts it.
    #[track_caller]
    fn run_script(&self, script: &str) {
        let path = self.redis.dir().join("output");
        let output = fs::File::create(&path).unwrap();
        let mut shell = self.shell(script);
        shell.stdout(output.try_clone().unwrap()).stderr(output);
        let is_done = shell.status().unwrap().success();
        assert!(is_done, "{script}\n{}", fs::read_to_string(path).unwrap());
    }

    #[track_caller]
    fn run(&self, step: usize, part: &str) {
        self.run_script(script(step, part).expect("a script"));
    }

    /// Restarts from a snapshot, so that the cache stays warm.
    fn restart_with(&mut self, edit: impl FnOnce(String) -> String) {
        assert_eq!(self.redis.connect().call("SAVE"), "OK");
        let path = self.redis.dir().join("redis.conf");
        fs::write(&path, edit(fs::read_to_string(&path).unwrap())).unwrap();
        self.redis.restart();
    }

    fn query(&mut self, id: u64) -> Option<String> {
        self.queries += 1;
        let rows = self.stage.sql.run(format!("SELECT note FROM orders WHERE id = {id}"));
        rows.into_iter().flatten().next()
    }

    fn read(&mut self, id: u64) -> Option<String> {
        let (mut redis, key) = (self.redis.connect(), format!("order:{id}"));
        let cached = if [Release::Plain, Release::SharesKeys].contains(&self.release) {
            let reply = redis.call(format!("GET {key}"));
            assert!(!reply.is_error() || self.release == Release::SharesKeys, "{key}: {reply}");
            if reply.is_nil() || reply.is_error() {
                let row = self.query(id);
                redis.call(format!("SET {key} {} EX 3600", row.as_deref().unwrap_or(NO_ROW)));
                return row;
            }
            reply
        } else {
            let gate = format!("FILTER orders {id}");
            let gate = if self.release == Release::Filtered { &gate } else { "" };
            let reply = redis.call(format!("GUARD.GET {key} LEASE 1m {gate}"));
            if reply.at(0) == "MISS" {
                let row = self.query(id);
                let fill = row
                    .as_ref()
                    .map_or(format!("SETNULL {key} 5m"), |row| format!("SETJITTER {key} {row}"));
                redis.call(format!("GUARD.{fill} TOKEN {}", reply.at(2)));
                return row;
            }
            reply.at(1)
        };
        Some(cached).filter(|it| !it.is_nil() && *it != NO_ROW).map(|it| it.to_string())
    }

    /// Returns how many queries ten new unknown ids cost.
    fn trade(&mut self) -> usize {
        let id = 2000 + self.queries as u64 * 100;
        self.stage.sql.run(format!("INSERT INTO orders (id, note) VALUES ({id}, 'new')"));
        // Our clients confirm an ABSENT, and so wait for this themselves.
        if self.release == Release::Filtered {
            let exists = format!("GUARD.BFEXISTS orders {id}");
            eventually("the insert arrives", || self.redis.connect().call(&exists) == "1");
        }
        for (id, row) in [(1001, Some("paid")), (id, Some("new")), (999_997, None)] {
            assert_eq!(self.read(id).as_deref(), row, "{id}");
        }
        let before = self.queries;
        (1..=10).for_each(|offset| assert_eq!(self.read(id + offset), None));
        self.queries - before
    }

    fn deploy(&mut self, release: Release) {
        self.release = release;
        self.trade();
    }
}

impl Drop for Shop {
    /// A test that fails may have left the follower running.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.shell("kill \"$(cat follow.pid)\"").output().ok();
        }
    }
}

#[test]
fn a_running_service_gets_a_gating_filter_and_can_go_all_the_way_back() {
    assert_eq!(GUIDE.matches("\n## ").count(), 7, "a step is not tested");
    let mut shop = Shop::open();
    assert_eq!(shop.trade(), 10);
    let checked = shop.shell(script(1, "check").unwrap()).output().unwrap();
    assert!(!checked.status.success(), "the first check passes without the module");

    shop.restart_with(|config| format!("{config}\nloadmodule {}\n", module_path().display()));
    shop.run(1, "check");

    shop.deploy(Release::SharesKeys);
    shop.run(2, "check");
    assert_eq!(shop.read(1001).unwrap(), "paid");

    shop.release = Release::Guarded;
    let queries = shop.queries;
    assert_eq!([shop.read(1001), shop.read(999_997)], [Some("paid".into()), None]);
    assert_eq!(shop.queries, queries, "the cache stays warm");
    shop.trade();
    shop.run(3, "check");

    shop.run(4, "do");
    shop.run(4, "check");

    shop.run(5, "do");
    let log = shop.redis.dir().join("follow.log");
    eventually("it is up to date", || {
        fs::read_to_string(&log).is_ok_and(|it| it.contains("up to date"))
    });
    shop.run(5, "check");

    shop.release = Release::Filtered;
    assert_eq!(shop.trade(), 10, "a dry run turns nobody away");
    shop.run(6, "check");

    shop.run(7, "do");
    shop.run(7, "check");
    eventually("unknown ids cost no query", || shop.trade() == 0);

    shop.run(7, "way back");
    assert_eq!(shop.trade(), 10);
    shop.deploy(Release::Guarded);
    shop.run(5, "way back");
    shop.run(4, "way back");
    shop.trade();
    shop.deploy(Release::SharesKeys);
    shop.redis.connect().call("GUARD.SETNULL order:999997 DELETED");
    shop.run(2, "way back");
    shop.deploy(Release::Plain);
    let is_ours = |line: &&str| line.starts_with("loadmodule") || line.starts_with("guard.");
    shop.restart_with(|config| Vec::from_iter(config.lines().filter(|it| !is_ours(it))).join("\n"));
    assert_eq!(shop.redis.connect().call("MODULE LIST").to_string().matches("guard").count(), 0);
    assert_eq!(shop.trade(), 10);
}
