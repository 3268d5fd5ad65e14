//! Readers that block.

use crate::script::Script;
use crate::support::{blocked, crowd, total};
use std::time::Instant;
use testkit::{Server, Setting, eventually, without};

const WAIT: &str = "GUARD.GET k WAIT 60s LEASE 1m";

fn leased(server: &Server) -> Script {
    let mut script = Script::on(server);
    script.run("GUARD.GET k LEASE 1m => [MISS nil $t 60000]");
    script
}

#[test]
fn a_thousand_readers_of_a_cold_key_cause_one_load_and_no_polling() {
    without(&[Setting::Eviction], "the clients take more memory than the ballast");
    let server = Server::start();
    server.let_threads_sleep();
    let mut script = leased(&server);
    script.run("GUARD.RENEW k $t 1h => 1");
    let mut waiters = crowd(&server, WAIT, 1000);
    script.run("GUARD.SETJITTER k v 100 0 TOKEN $t => OK");
    for waiter in &mut waiters {
        script.expect(waiter, "[HIT v nil ~100000]");
    }
    assert_eq!(["loads", "reads"].map(|it| total(&mut script, it)), [1, 1001]);
    assert_eq!(script.info_int("blocked_clients"), 0);
}

#[test]
fn a_dead_loaders_lease_goes_to_the_oldest_waiter_with_no_other_traffic() {
    let server = Server::with(&["--hz", "1"]);
    let mut script = leased(&server);
    let mut waiters = crowd(&server, WAIT, 100);
    script.run("GUARD.RENEW k $t 200ms => 1");
    script.expect(&mut waiters[0], "[MISS nil $next 60000]");
    script.run("GUARD.SETJITTER k v TOKEN $next => OK");
    for waiter in &mut waiters[1..] {
        script.expect(waiter, "[HIT v nil *]");
    }
    assert_eq!(total(&mut script, "loads"), 2);
}

#[test]
fn a_released_or_voided_lease_goes_to_one_waiter() {
    without(&[Setting::Eviction], "FLUSHALL takes the ballast");
    let server = Server::start();
    for ending in [
        "GUARD.UNLOCK k $t",
        "GUARD.UNLOCK k $t BACKOFF 0",
        "GUARD.INVALIDATE k",
        "DEL k",
        "PEXPIRE k 1",
        "FLUSHALL",
        "MULTI\nGUARD.SETJITTER k v TOKEN $t\nDEL k\nEXEC",
    ] {
        let mut script = leased(&server);
        let mut waiters = crowd(&server, WAIT, 50);
        script.run(ending).expect(&mut waiters[0], "[MISS nil $next 60000]");
        assert_eq!(total(&mut script, "waiters"), 49, "{ending}");
        script.run("GUARD.SETNULL k TOKEN $next => OK");
        for waiter in &mut waiters[1..] {
            script.expect(waiter, "[NULL nil nil ~30000]");
        }
        script.run("DEL k");
    }
}

#[test]
fn any_write_of_a_value_answers_the_waiters() {
    let server = Server::start();
    for write in ["SET k v", "GUARD.SETJITTER k v STALE 1m", "SET {k}j v\nRENAME {k}j k"] {
        let mut script = leased(&server);
        let mut waiter = blocked(&server, WAIT);
        script.run(write).expect(&mut waiter, "[HIT v nil *]").run("DEL k");
    }
}

#[test]
fn a_failed_load_sends_no_waiter_to_the_database() {
    let server = Server::start();
    let mut script = leased(&server);
    let mut waiters = crowd(&server, WAIT, 50);
    script.run("GUARD.UNLOCK k $t BACKOFF 1m => 1");
    for waiter in &mut waiters {
        script.expect(waiter, "[FAILED nil nil ~60000]");
    }
    assert_eq!((total(&mut script, "loads"), total(&mut script, "null_markers")), (1, 0));
}

#[test]
fn after_a_failed_refresh_only_fresh_readers_go_without() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run(
        "
        SET k old
        GUARD.INVALIDATE k SOFT 1h
        GUARD.GET k LEASE 1m => [STALE old $t * 0 60000]
    ",
    );
    let mut fresh = blocked(&server, "GUARD.GET k FRESH WAIT 60s");
    script.run("GUARD.UNLOCK k $t BACKOFF 1m => 1").expect(&mut fresh, "[FAILED nil nil ~60000]");
    script.run("GUARD.GET k => [STALE old nil *]");
}

#[test]
fn a_wait_runs_out_and_not_early() {
    let server = Server::start();
    let mut script = leased(&server);
    let began = Instant::now();
    script.run("GUARD.GET k WAIT 100ms => [BUSY nil nil ~60000]");
    assert!(began.elapsed().as_millis() >= 100);
    assert_eq!(total(&mut script, "waiters"), 0);
}

#[test]
fn a_waiter_that_disconnects_is_passed_over() {
    let server = Server::start();
    let mut script = leased(&server);
    let (gone, mut next) = (blocked(&server, WAIT), blocked(&server, WAIT));
    drop(gone);
    eventually("the server sees it go", || script.info_int("blocked_clients") == 1);
    script.run("GUARD.RENEW k $t 10ms => 1").expect(&mut next, "[MISS nil $next 60000]");
    assert_eq!((script.info_int("blocked_clients"), total(&mut script, "waiters")), (0, 0));
}

#[test]
fn a_waiter_is_told_when_its_key_changes_type() {
    let server = Server::start();
    let mut script = leased(&server);
    let mut waiter = blocked(&server, WAIT);
    script.run("RPUSH {k}list a\nRENAME {k}list k").expect(&mut waiter, "-WRONGTYPE");
}

#[test]
fn waiters_keep_to_their_own_database_and_their_pipeline() {
    without(&[Setting::Cluster], "it needs a second database");
    let server = Server::start();
    let mut script = leased(&server);
    let mut waiter = blocked(&server, WAIT);
    waiter.send("ECHO after");
    script.run("SELECT 1\nGUARD.SETJITTER k other\nSELECT 0\nGUARD.SETJITTER k own TOKEN $t");
    script.expect(&mut waiter, "[HIT own nil *]").expect(&mut waiter, "after");
}
