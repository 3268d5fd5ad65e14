//! MULTI, WATCH and Lua.

use crate::script::{Script, run};
use crate::support::{blocked, snapshot};
use testkit::Server;

#[test]
fn nothing_blocks_inside_multi() {
    run("
        MULTI
        GUARD.GET k LEASE 1m
        GUARD.GET k WAIT 60s
        GUARD.LOCK {k}lock 1m
        GUARD.LOCK {k}lock 1m WAIT 60s
        EXEC => [[MISS nil $t 60000] [BUSY nil nil ~60000] $lock nil]
    ");
}

#[test]
fn a_script_reads_fills_and_replicates_without_blocking() {
    let server = Server::start();
    let (replica, mut redis) = (server.replica(&[]), server.connect());
    let lua = "local miss = redis.call('GUARD.GET', KEYS[1], 'LEASE', '1m')
        local busy = redis.call('GUARD.GET', KEYS[1], 'WAIT', '60s')
        redis.call('GUARD.SETJITTER', KEYS[1], 'v', 'STALE', '1m', 'TOKEN', miss[3])
        return {miss[1], busy[1], redis.call('GUARD.GET_RO', KEYS[1])[2]}";
    assert_eq!(redis.call_args(&["EVAL", lua, "1", "k"]), "[MISS BUSY v]");
    replica.catch_up_with(&server);
    assert_eq!(snapshot(&mut replica.connect()), snapshot(&mut redis));
}

#[test]
fn a_waiter_sees_only_what_a_transaction_leaves() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.GET k LEASE 1m => [MISS nil $t 60000]");
    let mut waiter = blocked(&server, "GUARD.GET k WAIT 60s");
    script.run("MULTI\nGUARD.UNLOCK k $t\nGUARD.SETJITTER k first\nGUARD.SETJITTER k last\nEXEC");
    script.expect(&mut waiter, "[HIT last nil *]");
}

#[test]
fn watch_is_dirtied_by_changes_and_by_nothing_else() {
    let server = Server::start();
    let (mut script, mut watcher) = (Script::on(&server), server.connect());
    for (command, is_change) in [
        ("GUARD.INVALIDATE k", false),
        ("GUARD.GET k LEASE 1m => [MISS nil $t *]", true),
        ("GUARD.GET k", false),
        ("GUARD.UNLOCK k other", false),
        ("GUARD.SETJITTER k v TOKEN other", false),
        ("GUARD.RENEW k $t 2m", true),
        ("GUARD.SETJITTER k v TOKEN $t", true),
        ("GUARD.GET k", false),
        ("GUARD.LOCK k 1m", false),
        ("GUARD.EXPIREJITTER k 100", true),
        ("GUARD.SETNULL k", true),
        ("GUARD.INVALIDATE k", true),
        ("GUARD.THROTTLE k 1 1h", true),
        ("GUARD.THROTTLE k 1 1h", false),
        ("DEL k\nGUARD.BFADD k 1", true),
        ("GUARD.BFADD k 1", false),
        ("GUARD.GET {k}other FILTER k 1", false),
        ("GUARD.INVALIDATE {k}other FILTER k 2", true),
    ] {
        watcher.call("WATCH k");
        script.run(command);
        assert_eq!(watcher.pipeline(["MULTI", "EXEC"])[1].is_nil(), is_change, "{command}");
    }
}
