//! Nothing is granted by a server that refuses writes, or that would lose them.

use crate::script::Script;
use crate::support::{EVERY_STATE, blocked, snapshot};
use testkit::{Server, Setting, eventually, without};

/// The lease and the lock lapse after `fence`, with a waiter behind each.
fn waiters_get_nothing(server: &Server, fence: impl FnOnce(&mut Script)) {
    let mut script = Script::on(server);
    script.run("GUARD.GET {k}row LEASE 1h => [MISS nil $t *]\nGUARD.LOCK {k}lock 1h TOKEN mine");
    let mut reader = blocked(server, "GUARD.GET {k}row WAIT 60s");
    let mut locker = blocked(server, "GUARD.LOCK {k}lock 1h WAIT 60s");
    script.run("MULTI\nGUARD.RENEW {k}row $t 50ms\nGUARD.RENEW {k}lock mine 50ms");
    fence(&mut script);
    script.expect(&mut reader, "[BUSY nil nil 0]").expect(&mut locker, "nil");
    script.run("EXISTS {k}lock => 0");
}

#[test]
fn a_primary_without_its_replicas_grants_no_waiter_anything() {
    waiters_get_nothing(&Server::start(), |script| {
        script.run("CONFIG SET min-replicas-to-write 5\nEXEC");
    });
}

#[test]
fn a_server_that_cannot_save_grants_no_waiter_anything() {
    let server = Server::with(&["--dbfilename", "in-the-way"]);
    std::fs::create_dir(server.dir().join("in-the-way")).unwrap();
    let mut admin = server.connect();
    eventually("a save fails", || {
        admin.call("BGSAVE");
        admin.info("rdb_last_bgsave_status") == "err"
    });
    // The failure refuses writes only while snapshots are configured.
    waiters_get_nothing(&server, |script| {
        script.call_args(&["CONFIG", "SET", "save", "3600 1"]);
        script.run("EXEC");
    });
}

#[test]
fn a_writable_replica_refuses_every_write() {
    without(&[Setting::Cluster, Setting::MinReplicas], "it promotes a lone replica");
    let primary = Server::start();
    let replica = primary.replica(&["--replica-read-only", "no"]);
    Script::on(&primary).run(EVERY_STATE);
    replica.catch_up_with(&primary);
    let mut script = Script::on(&replica);
    for write in [
        "GET k",
        "GET plain",
        "LOCK k 1s",
        "THROTTLE k 1 1s",
        "INVALIDATE plain",
        "SETNULL k",
        "BFADD k 1",
    ] {
        script.run(&format!("GUARD.{write} => -READONLY"));
    }
    assert_eq!(snapshot(&mut script), snapshot(&mut primary.connect()));
    script.run(
        "GUARD.GET_RO plain => [HIT v nil *]\nREPLICAOF NO ONE\nGUARD.GET k => [MISS nil * *]",
    );
}

#[test]
fn deletions_reach_a_replica_when_del_is_renamed() {
    without(
        &[Setting::Replica, Setting::MinReplicas, Setting::Eviction],
        "Redis's own evictions need DEL, and each replica the renaming",
    );
    let renamed = ["--rename-command", "DEL", "SECRET-DEL"];
    let primary = Server::with(&renamed);
    let replica = primary.replica(&renamed);
    Script::on(&primary).run(
        "
        GUARD.SETJITTER value old
        GUARD.INVALIDATE value          => 1
        GUARD.LOCK lock 1h TOKEN t
        GUARD.UNLOCK lock t             => 1
        GUARD.BFRESERVE f 0.01 9 TOKEN t
        GUARD.BFABORT f t               => 1
    ",
    );
    replica.catch_up_with(&primary);
    assert_eq!(snapshot(&mut replica.connect()), Vec::<String>::new());
}

#[test]
fn the_module_will_not_load_without_a_command_that_it_replicates() {
    for (renamed, named) in
        [("SET", "SET"), ("PEXPIREAT", "PEXPIREAT"), ("DEL UNLINK", "DEL or UNLINK")]
    {
        let mut server = Server::start();
        let config = server.dir().join("redis.conf");
        let lines = renamed.split(' ').map(|name| format!("rename-command {name} \"\"\n"));
        std::fs::write(
            &config,
            std::fs::read_to_string(&config).unwrap() + &String::from_iter(lines),
        )
        .unwrap();
        let log = server.try_restart().unwrap_err();
        assert!(log.contains(&format!("it needs {named}; take out that rename-command")), "{log}");
    }
}
