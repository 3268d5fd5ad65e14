//! A panic while a value is saved fails the save, and the last good file stays.

use std::env::{self, consts};
use testkit::{Connection, Server, eventually};

fn server(args: &[&str]) -> Server {
    let name = format!("{}test_module{}", consts::DLL_PREFIX, consts::DLL_SUFFIX);
    Server::with_library(&env::current_exe().unwrap().with_file_name(name), "", args)
}

fn await_failure(redis: &mut Connection, field: &str) {
    eventually("the child fails", || redis.info(field) == "err");
}

#[test]
fn a_snapshot_fails() {
    let mut server = server(&[]);
    let mut redis = server.connect();
    assert_eq!(redis.pipeline(["SET good v", "SAVE", "TEST.UNSAVABLE bad"])[2], "OK");
    assert!(redis.call("SAVE").is_error());
    redis.call("BGSAVE");
    await_failure(&mut redis, "rdb_last_bgsave_status");
    server.restart();
    assert_eq!(server.connect().call("KEYS *"), "[good]");
}

#[test]
fn an_aof_rewrite_fails() {
    for preamble in ["yes", "no"] {
        let server = server(&["--appendonly", "yes", "--aof-use-rdb-preamble", preamble]);
        let mut redis = server.connect();
        redis.pipeline(["TEST.UNSAVABLE bad", "BGREWRITEAOF"]);
        await_failure(&mut redis, "aof_last_bgrewrite_status");
    }
}
