//! The procedures in docs/operations.md: putting the module in, its ACL, and taking it out again.

use std::fs;
use std::path::Path;
use std::process::Command;
use testkit::{Server, Setting, eventually, module_path, skip, without};

const MANUAL: &str = include_str!("../../docs/operations.md");

#[test]
fn a_running_cache_takes_the_module_and_stays_warm() {
    without(&[Setting::Cluster], "the manual's keys have no hash tags");
    let server = Server::without_module(&["--enable-module-command", "yes"]);
    let (mut old_code, mut new_code) = (server.connect(), server.connect());
    old_code.call("SET order:1 cached EX 3600");
    let load = [b"MODULE", &b"LOAD"[..], module_path().as_os_str().as_encoded_bytes()];
    assert_eq!(old_code.call_args(&load), "OK");
    let user = MANUAL.lines().find(|line| line.starts_with("ACL SETUSER app")).expect("the ACL");
    assert_eq!(old_code.call(user), "OK");
    assert_eq!(new_code.call("AUTH app PASSWORD"), "OK");

    assert_eq!(new_code.call("GUARD.GET order:1 FILTER orders 1").at(1), "cached");
    let token = new_code.call("GUARD.GET order:2 LEASE 1h").at(2);
    assert!(old_code.call("GET order:2").to_string().starts_with("-WRONGTYPE"));
    assert_eq!(old_code.call("DEL order:2"), "1");
    assert_eq!(new_code.call(format!("GUARD.SETJITTER order:2 old TOKEN {token}")), "nil");
    assert_eq!(new_code.call("GUARD.INVALIDATE order:1 FILTER orders 1"), "1");
    assert_eq!(new_code.call("GUARD.LOCK lock:1 1s TOKEN mine"), "mine");
    for harmful in ["GUARD.APPLY order:1 raw", "CLIENT PAUSE 1", "CLIENT KILL ID 1", "CLIENT LIST"]
    {
        assert!(new_code.call(harmful).to_string().starts_with("-NOPERM"), "{harmful}");
    }
}

#[test]
fn the_manuals_redis_conf_starts_a_server() {
    let block = MANUAL.split("```").nth(1).expect("redis.conf");
    let (library, settings) = block.trim().split_once('\n').expect("several lines");
    assert!(include_str!("../../docs/install.md").contains(library));
    let server = Server::with_config(settings, &[]);
    assert_eq!(server.connect().call("GUARD.POLICY order:1").json()["node_loads_per_second"], 1000);
}

#[test]
fn debians_unit_may_load_the_manuals_library() {
    let Ok(unit) = fs::read_to_string("/lib/systemd/system/redis-server.service") else {
        return skip("everything", "Debian's redis-server is not installed");
    };
    let library = MANUAL.lines().find_map(|line| line.strip_prefix("loadmodule ")).expect("a path");
    let mut allowed = unit
        .lines()
        .filter_map(|line| line.strip_prefix("ExecPaths="))
        .flat_map(str::split_whitespace);
    assert!(
        !unit.contains("\nNoExecPaths=/\n")
            || allowed.any(|dir| Path::new(library).starts_with(dir)),
        "{library}"
    );
}

fn server_with_data(args: &[&str]) -> Server {
    without(&[Setting::Tls], "the manual's script runs plain redis-cli");
    without(&[Setting::Cluster], "it needs a second database");
    let server = Server::with_config("guard.policies '{\"row:\": {\"ttl\": \"1h\"}}'", args);
    for database in [0, 5] {
        let replies = server.connect().pipeline([
            &format!("SELECT {database}"),
            "HSET account balance 100",
            "GUARD.SETJITTER row:plain kept",
            "GUARD.LOCK lock 1h TOKEN mine",
            "GUARD.SETJITTER row:stale dropped STALE FOREVER",
            "GUARD.SETNULL row:null 5m",
            "GUARD.GET row:leased",
            "GUARD.BFADD ids 1",
            "GUARD.THROTTLE window 5 1h",
        ]);
        assert!(replies.iter().all(|reply| !reply.is_error()), "{replies:?}");
    }
    let awkward_name = b"row: \"two\nlines\"\xff";
    assert_eq!(server.connect().call_args(&[&b"GUARD.SETNULL"[..], awkward_name, b"5m"]), "OK");
    server
}

fn delete_the_modules_keys(server: &Server) {
    run_script(MANUAL, "## Taking the module out", server);
}

/// Runs a page's own script: the first after that heading.
pub fn run_script(page: &str, heading: &str, server: &Server) {
    let section = page.split(heading).nth(1).expect("the section");
    let script = section.split("```sh\n").nth(1).and_then(|it| it.split("```").next());
    let output = Command::new("bash")
        .args(["-euo", "pipefail", "-c", script.expect("the script")])
        .env("PORT", server.port.to_string())
        .output()
        .expect("bash runs");
    assert!(output.status.success(), "{output:?}");
}

fn drop_the_modules_lines(server: &Server) {
    let path = server.dir().join("redis.conf");
    let config = fs::read_to_string(&path).expect("redis.conf");
    let is_ours = |line: &&str| line.starts_with("loadmodule") || line.starts_with("guard.");
    let kept: Vec<&str> = config.lines().filter(|line| !is_ours(line)).collect();
    fs::write(path, kept.join("\n")).expect("redis.conf is written");
}

fn assert_the_rest_is_there(server: &Server) {
    let mut client = server.connect();
    assert!(client.call("GUARD.STATS").to_string().starts_with("-ERR unknown command"));
    for database in [0, 5] {
        client.call(format!("SELECT {database}"));
        assert_eq!(client.call("DBSIZE"), "3");
        assert_eq!(client.call("HGET account balance"), "100");
        assert_eq!(client.call("MGET row:plain lock"), "[kept mine]");
        assert!(client.call("TTL row:plain").int() > 3000);
    }
}

#[test]
fn a_snapshot_loads_without_the_module_once_its_keys_are_deleted() {
    without(&[Setting::Aof], "the server would load that instead");
    let mut server = server_with_data(&[]);
    delete_the_modules_keys(&server);
    assert_eq!(server.connect().call("SAVE"), "OK");
    drop_the_modules_lines(&server);
    server.restart();
    assert_the_rest_is_there(&server);
}

#[test]
fn an_aof_loads_without_the_module_once_it_is_rewritten() {
    let mut server = server_with_data(&["--appendonly", "yes"]);
    delete_the_modules_keys(&server);
    let mut admin = server.connect();
    assert!(!admin.call("BGREWRITEAOF").is_error());
    eventually("the AOF is rewritten", || admin.info_int("aof_rewrite_in_progress") == 0);
    drop_the_modules_lines(&server);
    server.restart();
    assert_the_rest_is_there(&server);
}

#[test]
fn skipping_the_steps_stops_the_server_and_harms_no_file() {
    without(&[Setting::Aof], "it tries the server with and without one");
    let aof = ["--appendonly", "yes", "--appendfsync", "always"];
    for (args, complaint) in [(&[][..], "guard-"), (&aof, "GUARD.APPLY")] {
        let mut server = server_with_data(args);
        assert_eq!(server.connect().call("SAVE"), "OK");
        let path = server.dir().join("redis.conf");
        let config = fs::read(&path).expect("redis.conf");
        drop_the_modules_lines(&server);
        let log = server.try_restart().expect_err("the server refuses to start");
        assert!(log.contains(complaint), "{log}");

        fs::write(path, config).expect("redis.conf is written");
        server.restart();
        assert_eq!(server.connect().call("GUARD.GET row:stale").at(1), "dropped");
    }
}
