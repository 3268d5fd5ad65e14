//! The upgrade: this build follows a primary of the last release, and takes over. That release still
//! opens this one's files. `GUARD_LAST_RELEASE` is its library.

#[allow(dead_code, reason = "the rest is for the tests of damage")]
#[path = "../damage/specimens.rs"]
mod specimens;

use crate::rig::replicas::assert_same_data;
use crate::rig::{Setup, faults};
use std::fs;
use std::path::PathBuf;
use testkit::{Server, eventually, module_path};

fn last_release() -> PathBuf {
    let path = std::env::var_os("GUARD_LAST_RELEASE").expect("GUARD_LAST_RELEASE is set");
    let path = fs::canonicalize(path).expect("GUARD_LAST_RELEASE names a file");
    assert_ne!(path, module_path(), "the two builds are one");
    path
}

fn store_every_state(server: &Server) {
    let mut client = server.connect();
    specimens::all()
        .iter()
        .chain(&specimens::tagged())
        .for_each(|specimen| specimen.make(&mut client));
}

/// The rest of the records that a primary sends: those that change a state or end it.
fn change_the_states(server: &Server) {
    let holder = String::from_utf8_lossy(&specimens::HOLDER.text()).into_owned();
    let changes = [
        "GUARD.EXPIREJITTER fresh 1d".to_owned(),
        "GUARD.GET soft LEASE 1h".to_owned(),
        "GUARD.GET lapsed LEASE 1h".to_owned(),
        format!("GUARD.RENEW leased {holder} 1h"),
        format!("GUARD.UNLOCK refreshing {holder} BACKOFF 5m"),
        "GUARD.SETJITTER settling value 1h STALE 1h".to_owned(),
        "GUARD.RENEW lock t 1d".to_owned(),
        "GUARD.THROTTLE window 10 36500d".to_owned(),
        "GUARD.INVALIDATE null FILTER rebuilding new".to_owned(),
        "GUARD.BFADD made-by-add 1 2 3".to_owned(),
        "GUARD.BFABORT rebuilding t".to_owned(),
        "GUARD.BFCOMMIT building t".to_owned(),
        "GUARD.BFMARK building 1 TRUST 1s".to_owned(),
        "GUARD.INVALIDATETAG unused SOFT 1h SETTLE 1h".to_owned(),
    ];
    for (change, reply) in changes.iter().zip(server.connect().pipeline(&changes)) {
        assert!(!reply.is_error() && !reply.is_nil() && reply != "0", "{change}: {reply}");
    }
}

#[test]
#[ignore = "needs GUARD_LAST_RELEASE: make test-upgrade"]
fn it_follows_every_state_by_the_stream_and_by_a_full_sync() {
    let primary = Server::with_library(&last_release(), "", &[]);
    let early = primary.replica_with_library(module_path(), &[]);
    for step in [store_every_state, change_the_states] {
        step(&primary);
        assert_same_data(&primary, &early);
        assert_same_data(&primary, &primary.replica_with_library(module_path(), &[]));
    }
    assert_eq!(primary.connect().info_int("sync_full"), 3, "a resync could hide a bad record");
}

#[test]
#[ignore = "needs GUARD_LAST_RELEASE: make test-upgrade"]
fn it_follows_under_load_and_takes_over() {
    let old = Server::with_library(&last_release(), "", &[]);
    let new = old.replica_with_library(module_path(), &[]);
    Setup::on([&old, &new]).check(|run| {
        run.work(5000);
        faults::juggle_keys(run, &old);
        faults::swap_roles(run, &old, &new);
    });
    assert_same_data(&new, &old);
    assert_eq!(old.connect().info_int("sync_full"), 1, "a resync could hide a bad record");
    // Once it is the replica, it refuses the notes on locks, which change no key.
    old.excuse("the record's version is not one that this module knows");
}

#[test]
#[ignore = "needs GUARD_LAST_RELEASE: make test-upgrade"]
fn after_taking_over_it_keeps_the_cache_and_gates_once_it_is_trusted() {
    let old = Server::with_library(&last_release(), "", &[]);
    let new = old.replica_with_library(module_path(), &[]);
    let build = ["BFRESERVE f 1e-9 100 TOKEN t", "BFLOAD f t 1", "BFCOMMIT f t", "SETJITTER k v"];
    old.connect().pipeline(build.map(|command| format!("GUARD.{command}")));
    assert_eq!(old.connect().call("FAILOVER"), "OK");
    let mut redis = new.connect();
    eventually("it is the primary", || redis.info("role") == "master");
    assert_eq!(redis.call("GUARD.GET k BRIEF"), "v");
    let checks = ["GUARD.BFCHECK f 2", "GUARD.BFTRUST f", "GUARD.BFCHECK f 2", "GUARD.BFCHECK f 1"];
    assert_eq!(redis.pipeline(checks), ["1", "OK", "0", "1"]);
}

/// Restarts the server on its own files, with the old library.
fn opens(config: &str, save: &str) {
    let mut server = Server::with_config(config, &[]);
    store_every_state(&server);
    change_the_states(&server);
    let mut admin = server.connect();
    assert!(!admin.call(save).is_error());
    let unfinished = ["aof_rewrite_in_progress", "aof_rewrite_scheduled"];
    eventually("the files are written", || unfinished.iter().all(|it| admin.info_int(it) == 0));
    let digest = admin.call("DEBUG DIGEST");

    let path = server.dir().join("redis.conf");
    let [new, old] = [module_path(), &last_release()].map(|it| it.display().to_string());
    let config = fs::read_to_string(&path).expect("redis.conf").replace(&new, &old);
    fs::write(path, config).expect("redis.conf is written");
    server.restart();
    assert!(server.log().contains(&format!("loaded from {old}")), "{}", server.log());
    assert_eq!(server.connect().call("DEBUG DIGEST"), digest);
}

#[test]
#[ignore = "needs GUARD_LAST_RELEASE: make test-upgrade"]
fn the_last_release_opens_a_snapshot() {
    opens("", "SAVE");
}

#[test]
#[ignore = "needs GUARD_LAST_RELEASE: make test-upgrade"]
fn the_last_release_opens_an_aof_as_it_was_logged_and_as_it_was_rewritten() {
    opens("appendonly yes\nappendfsync always", "PING");
    opens("appendonly yes", "BGREWRITEAOF");
    opens("appendonly yes\naof-use-rdb-preamble no", "BGREWRITEAOF");
}
