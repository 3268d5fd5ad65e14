//! An upgrade can be rolled back: the first release follows this build as a replica, and opens its
//! files. `GUARD_OLD_MODULE` is that release's library.

#[allow(dead_code, reason = "the rest is for the tests of damage")]
#[path = "../damage/specimens.rs"]
mod specimens;

use crate::rig::replicas::assert_same_data;
use crate::rig::{Setup, faults};
use std::fs;
use std::path::PathBuf;
use testkit::{Server, eventually, module_path};

fn old_module() -> PathBuf {
    let path = std::env::var_os("GUARD_OLD_MODULE").expect("GUARD_OLD_MODULE is set");
    let path = fs::canonicalize(path).expect("GUARD_OLD_MODULE names a file");
    assert_ne!(path, module_path(), "the two builds are one");
    path
}

fn store_every_state(server: &Server) {
    let mut client = server.connect();
    specimens::all().iter().for_each(|specimen| specimen.make(&mut client));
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
    ];
    for (change, reply) in changes.iter().zip(server.connect().pipeline(&changes)) {
        assert!(!reply.is_error() && !reply.is_nil() && reply != "0", "{change}: {reply}");
    }
}

#[test]
#[ignore = "needs GUARD_OLD_MODULE: make test-old-module"]
fn it_follows_every_state_by_the_stream_and_by_a_full_sync() {
    let primary = Server::start();
    let early = primary.replica_with_library(&old_module(), &[]);
    for step in [store_every_state, change_the_states] {
        step(&primary);
        assert_same_data(&primary, &early);
        assert_same_data(&primary, &primary.replica_with_library(&old_module(), &[]));
    }
    assert_eq!(primary.connect().info_int("sync_full"), 3, "a resync could hide a bad record");
}

#[test]
#[ignore = "needs GUARD_OLD_MODULE: make test-old-module"]
fn it_follows_under_load_and_takes_over() {
    let primary = Server::start();
    let old = primary.replica_with_library(&old_module(), &[]);
    Setup { uses_tags: false, ..Setup::on([&primary]) }.check(|run| {
        run.work(5000);
        faults::juggle_keys(run, &primary);
    });
    assert_same_data(&primary, &old);
    assert_eq!(primary.connect().info_int("sync_full"), 1, "a resync could hide a bad record");

    // A new run starts from a new table.
    assert_eq!(primary.connect().call("FLUSHALL"), "OK");
    Setup { uses_tags: false, ..Setup::on([&primary, &old]) }
        .check(|run| faults::swap_roles(run, &primary, &old));
    assert_same_data(&old, &primary);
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
    let [new, old] = [module_path(), &old_module()].map(|it| it.display().to_string());
    let config = fs::read_to_string(&path).expect("redis.conf").replace(&new, &old);
    fs::write(path, config).expect("redis.conf is written");
    server.restart();
    assert!(server.log().contains(&format!("loaded from {old}")), "{}", server.log());
    assert_eq!(server.connect().call("DEBUG DIGEST"), digest);
}

#[test]
#[ignore = "needs GUARD_OLD_MODULE: make test-old-module"]
fn it_opens_a_snapshot() {
    opens("", "SAVE");
}

#[test]
#[ignore = "needs GUARD_OLD_MODULE: make test-old-module"]
fn it_opens_an_aof_as_it_was_logged_and_as_it_was_rewritten() {
    opens("appendonly yes\nappendfsync always", "PING");
    opens("appendonly yes", "BGREWRITEAOF");
    opens("appendonly yes\naof-use-rdb-preamble no", "BGREWRITEAOF");
}

#[test]
#[ignore = "needs GUARD_OLD_MODULE: make test-old-module"]
fn it_opens_a_snapshot_once_the_manuals_script_has_deleted_the_tagged_values() {
    let primary = Server::start();
    let mut admin = primary.connect();
    store_every_state(&primary);
    let untagged = admin.call("DBSIZE");
    specimens::tagged().iter().for_each(|specimen| specimen.make(&mut admin));
    admin.pipeline([
        "GUARD.SETJITTER live v 1h TAGS 1 a",
        "GUARD.SETNULL dead 5m TAGS 1 b",
        "GUARD.INVALIDATETAG b",
    ]);
    let mut old = Server::with_library(&old_module(), "", &[]);
    let mut open_snapshot = || {
        assert_eq!(primary.connect().call("SAVE"), "OK");
        fs::copy(primary.dir().join("dump.rdb"), old.dir().join("dump.rdb")).expect("a copy");
        old.try_restart()
    };
    assert!(open_snapshot().expect_err("it is refused").contains("an entry is of an unknown kind"));

    crate::manual::run_script(include_str!("../../docs/tags.md"), "## Upgrading", &primary);

    eventually("they are freed", || admin.info_int("guard_tagged_entries") == 0);
    open_snapshot().expect("it opens");
    assert_eq!(old.connect().call("DBSIZE"), untagged);
}

#[test]
#[ignore = "needs GUARD_OLD_MODULE: make test-old-module"]
fn it_refuses_a_marked_filter_and_opens_one_that_was_deleted_and_built_again() {
    let primary = Server::start();
    let mut admin = primary.connect();
    let mut old = Server::with_library(&old_module(), "", &[]);
    let mut open_snapshot = |commands: &[&str]| {
        assert!(!admin.pipeline(commands).iter().any(testkit::Reply::is_error));
        assert_eq!(admin.call("SAVE"), "OK");
        fs::copy(primary.dir().join("dump.rdb"), old.dir().join("dump.rdb")).expect("a copy");
        old.try_restart()
    };
    let [reserve, commit] = ["GUARD.BFRESERVE f 0.01 100 TOKEN t", "GUARD.BFCOMMIT f t"];
    let refusal = open_snapshot(&[reserve, commit, "GUARD.BFMARK f 1 TRUST 1s", reserve, commit]);
    assert!(refusal.expect_err("it is refused").contains("cannot load a \"guard-flt\" value"));
    open_snapshot(&["DEL f", reserve, commit]).expect("it opens");
    assert_eq!(old.connect().call("GUARD.BFCHECK f 1"), "0");
}
