//! A replica holds exactly what its primary does.

use crate::script::Script;
use crate::support::{EVERY_STATE, EVERY_STATE_WORKS, blocked, build_filter, ids, snapshot};
use testkit::{Server, Setting, without};

#[track_caller]
fn assert_same(primary: &Server, replica: &Server) {
    replica.catch_up_with(primary);
    assert_eq!(snapshot(&mut replica.connect()), snapshot(&mut primary.connect()));
}

#[test]
fn every_state_arrives_by_the_stream_and_by_a_full_sync() {
    let primary = Server::start();
    let (early, mut script) = (primary.replica(&[]), Script::on(&primary));
    script.run(EVERY_STATE);
    let (late, chained) = (primary.replica(&[]), early.replica(&[]));
    for replica in [&early, &late, &chained] {
        assert_same(&primary, replica);
    }
    script.run(EVERY_STATE_WORKS).run(
        "
        GUARD.EXPIREJITTER entry 1h
        GUARD.RENEW soft $refresh 20m
        GUARD.BFABORT grown $build
        GUARD.BFSUSPEND compact
        GUARD.INVALIDATE null
        GUARD.INVALIDATE {ungated}k FILTER ungated new
    ",
    );
    for replica in [&early, &late, &chained] {
        assert_same(&primary, replica);
    }
}

#[test]
fn a_replica_serves_reads_and_once_promoted_everything() {
    without(&[Setting::MinReplicas], "the promoted replica has none");
    let primary = Server::start();
    let (replica, mut script) = (primary.replica(&[]), Script::on(&primary));
    script.run(EVERY_STATE);
    replica.catch_up_with(&primary);
    script.move_to(&replica).run(
        "
        GUARD.GET entry               => -READONLY
        GUARD.GET_RO entry            => [HIT v nil *]
        GUARD.GET_RO leased           => [BUSY nil nil *]
        GUARD.BFCHECK grown z         => 1
        REPLICAOF NO ONE
        GUARD.BFCOMMIT grown $build   => -ERR build is gone
    ",
    );
    assert_eq!(script.call("GUARD.BFINFO grown").field("inherited"), "1");
    script.run(EVERY_STATE_WORKS);
}

#[test]
fn what_a_woken_waiter_takes_is_replicated() {
    let primary = Server::start();
    let (replica, mut script) = (primary.replica(&[]), Script::on(&primary));
    script.run("GUARD.GET k LEASE 1m => [MISS nil $t *]\nGUARD.LOCK lock 1m => $lock");
    let mut reader = blocked(&primary, "GUARD.GET k WAIT 60s LEASE 1m");
    let mut locker = blocked(&primary, "GUARD.LOCK lock 1m WAIT 60s");
    script.run("GUARD.RENEW k $t 5ms\nGUARD.UNLOCK lock $lock");
    script.expect(&mut reader, "[MISS nil $next *]").expect(&mut locker, "$next_lock");
    assert_same(&primary, &replica);
}

#[test]
fn a_lease_does_not_resend_the_value_and_a_hit_sends_nothing() {
    without(&[Setting::Eviction], "evictions would add to the stream");
    let primary = Server::start();
    let (_replica, mut script) = (primary.replica(&[]), Script::on(&primary));
    script.run(&format!("GUARD.SETJITTER k {} 100 0 EARLY 100s", "v".repeat(100_000)));
    let before = script.info_int("master_repl_offset");
    script.run("GUARD.GET k LEASE 1m => [HIT * $t * 0 60000]").pipeline(["GUARD.GET k"; 50]);
    assert!((1..300).contains(&(script.info_int("master_repl_offset") - before)));
}

#[test]
fn a_filter_grows_and_saturates_as_on_the_primary_whatever_the_replicas_limits() {
    let primary = Server::with(&["--guard.filter-max-bytes", "20000"]);
    let tighter = primary.replica(&["--guard.filter-max-bytes", "1024", "--maxmemory", "1"]);
    let (looser, mut redis) = (primary.replica(&[]), primary.connect());
    build_filter(&mut redis, "f", "0.01 100", 0..5000);
    redis.call(format!("GUARD.BFADD f {}", ids(5000..20_000)));
    let info = redis.call("GUARD.BFINFO f");
    assert!(info.field("layers").int() > 3 && info.field("saturated") == "1", "{info}");
    assert_same(&primary, &tighter);
    assert_same(&primary, &looser);
}
