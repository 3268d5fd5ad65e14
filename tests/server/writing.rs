//! SETJITTER, EXPIREJITTER and SETNULL, and which tokens may fill.

use crate::script::{Script, run};
use testkit::{Server, Setting, without};

#[test]
fn lifetimes_take_units_and_bare_seconds() {
    run("
        GUARD.SETJITTER k v                    => OK
        PTTL k                                 => 285000..360000
        GUARD.SETJITTER k v 1.5H 0
        PTTL k                                 => ~5400000
        GUARD.SETJITTER k v 1000 1%
        PTTL k                                 => 985000..1010000
        GUARD.SETJITTER k v 100 0 stale 7d
        PTTL k                                 => ~604900000
        GUARD.GET k                            => [HIT v nil ~100000]
        GUARD.SETJITTER k STALE 100 0
        GET k                                  => STALE
    ");
}

#[test]
fn jitter_spreads_a_batch_evenly_even_inside_one_multi() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut redis = server.connect();
    let each =
        |command: &'static str| (0..10_000).map(move |n| command.replace('#', &n.to_string()));
    for write in ["GUARD.SETJITTER {s}# v 300 60", "GUARD.EXPIREJITTER {s}# 300 20%"] {
        redis.call("MULTI");
        redis.pipeline(each(write));
        redis.call("EXEC");
        let expiries = redis.pipeline(each("PEXPIRETIME {s}#"));
        let first = expiries.iter().map(|at| at.int()).min().unwrap();
        for tenth in 0..10 {
            let share = expiries.iter().filter(|at| (at.int() - first) / 6000 == tenth).count();
            assert!((750..1250).contains(&share), "{write}: {share} in tenth {tenth}");
        }
        replica.catch_up_with(&server);
        assert!(replica.connect().pipeline(each("PEXPIRETIME {s}#")) == expiries);
    }
}

#[test]
fn expirejitter_works_on_any_type() {
    run("
        GUARD.EXPIREJITTER missing 100   => 0
        HSET hash a 1
        GUARD.EXPIREJITTER hash 100 0    => 1
        PTTL hash                        => ~100000
        GUARD.SETNULL null 20
        GUARD.EXPIREJITTER null 100 0    => 1
        GUARD.GET null                   => [NULL nil nil ~100000]
        GUARD.SETJITTER entry v 20 0 EARLY 1ms
        GUARD.EXPIREJITTER entry 100 0   => 1
        GUARD.GET entry                  => [HIT v nil ~100000]
        EXPIRE entry 50
        GUARD.GET entry                  => [HIT v nil ~50000]
    ");
}

#[test]
fn null_markers_are_short_unless_the_row_was_deleted() {
    run("
        GUARD.GET k LEASE 1m          => [MISS nil $t 60000]
        GUARD.SETNULL k TOKEN $t      => OK
        GUARD.GET k                   => [NULL nil nil ~30000]
        GUARD.SETNULL k TOKEN $t      => nil
        GUARD.SETNULL k 301           => -ERR without DELETED
        GUARD.SETNULL k DELETED       => OK
        GUARD.GET k                   => [NULL nil nil ~86400000]
        GUARD.SETNULL k 30d deleted   => OK
        PTTL k                        => ~2592000000
        GUARD.SETNULL k 10ms
        sleep 20
        GUARD.GET k                   => [MISS nil * 3000]
    ");
}

#[test]
fn a_lapsed_token_still_fills_and_the_first_fill_wins() {
    run("
        GUARD.GET k LEASE 10ms             => [MISS nil $slow 10]
        sleep 20
        GUARD.GET k LEASE 1m               => [MISS nil $quitter 60000]
        GUARD.UNLOCK k $quitter            => 1
        GUARD.GET k LEASE 1m               => [MISS nil $next 60000]
        GUARD.UNLOCK k $slow               => 0
        GUARD.RENEW k $slow 1s             => 0
        GUARD.SETJITTER k a TOKEN $slow    => OK
        GUARD.SETJITTER k b TOKEN $next    => nil
        GET k                              => a
    ");
}

#[test]
fn a_token_is_good_for_its_own_key_and_until_released() {
    run("
        GUARD.GET a LEASE 1m             => [MISS nil $a 60000]
        GUARD.GET b LEASE 1m             => [MISS nil $b 60000]
        GUARD.SETJITTER b v TOKEN $a     => nil
        GUARD.SETJITTER c v TOKEN $a     => nil
        GUARD.SETJITTER a v TOKEN junk   => nil
        GUARD.UNLOCK a $a                => 1
        GUARD.SETJITTER a v TOKEN $a     => nil
        EXISTS a                         => 0
        EXISTS c                         => 0
    ");
}

#[test]
fn a_lease_can_be_renewed_and_a_failure_reported() {
    run("
        GUARD.GET k LEASE 1m             => [MISS nil $t 60000]
        GUARD.RENEW k $t 2h              => -ERR from 1ms to 1h
        GUARD.RENEW k $t 10m             => 1
        GUARD.GET k                      => [BUSY nil nil ~600000]
        GUARD.UNLOCK k $t BACKOFF 1m     => 1
        GUARD.GET k WAIT 60s             => [FAILED nil nil ~60000]
        GUARD.INVALIDATE k               => 1
        GUARD.GET k LEASE 1m             => [MISS nil $u 60000]
        GUARD.UNLOCK k $u BACKOFF 10ms   => 1
        sleep 20
        GUARD.GET k                      => [MISS nil * 3000]
    ");
}

#[test]
fn tokens_do_not_repeat_after_a_restart() {
    without(&[Setting::Aof], "the restart must lose the lease");
    let mut server = Server::start();
    let first = server.connect().call("GUARD.GET k").at(2);
    server.restart();
    let mut redis = server.connect();
    assert_ne!(redis.call("GUARD.GET k").at(2), first);
    assert_eq!(redis.call(format!("GUARD.SETJITTER k v TOKEN {first}")), "nil");
}

#[test]
fn a_value_of_the_same_length_replaces_nothing_but_its_own_key() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut redis = server.connect();
    // The server shares small numbers, and a transaction keeps its arguments for the replica.
    for length in [1, 30, 100, 100_000] {
        let [old, new] = ["1", "2"].map(|digit| digit.repeat(length));
        redis.call(format!("MSET k {old} {{k}}twin {old}"));
        let replies = redis.pipeline([
            "MULTI".to_owned(),
            format!("GUARD.SETJITTER k {new} 1d 0"),
            format!("GUARD.SETJITTER {{k}}fresh {old}"),
            "GET {k}fresh".to_owned(),
            "COPY {k}fresh {k}copy REPLACE".to_owned(),
            format!("GUARD.SETJITTER {{k}}fresh {new}"),
            "EXEC".to_owned(),
        ]);
        assert_eq!(replies[6].at(2), old.as_str());
        replica.catch_up_with(&server);
        for mut node in [server.connect(), replica.connect()] {
            assert_eq!(
                node.call("MGET k {k}fresh {k}twin {k}copy"),
                &*format!("[{new} {new} {old} {old}]")
            );
            assert!(node.call("TTL k").int() > 86_000);
        }
        redis.call("DEL {k}fresh");
    }
}

#[test]
fn no_token_that_was_given_back_fills_while_a_lapsed_one_may() {
    without(&[Setting::Cluster, Setting::MinReplicas], "it promotes a lone replica");
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let mut script = Script::on(&primary);
    script.run("GUARD.GET k LEASE 1ms => [MISS nil $a 1]\nsleep 3");
    for holder in ["$b", "$c", "$d"] {
        script.run(&format!(
            "GUARD.GET k LEASE 1m => [MISS nil {holder} *]\nGUARD.UNLOCK k {holder} => 1"
        ));
    }
    let refused = "GUARD.SETJITTER k v TOKEN $b => nil\nGUARD.SETNULL k TOKEN $c => nil";
    script.run(refused);
    replica.catch_up_with(&primary);
    script
        .move_to(&replica)
        .run("REPLICAOF NO ONE")
        .run(refused)
        .run("GUARD.SETJITTER k v TOKEN $a => OK");
}

#[test]
fn expirejitter_neither_outlasts_nor_ends_a_settle_window() {
    run("
        GUARD.INVALIDATE k SETTLE 1m
        GUARD.SETJITTER k v 1h
        GUARD.EXPIREJITTER k 1h 0    => 1
        GUARD.GET k                  => [HIT v nil ~60000]
        PTTL k                       => ~60000
        GUARD.EXPIREJITTER k 1ms 0   => 1
        sleep 3
        GUARD.GET_RO k               => [MISS nil nil 0]
        GUARD.SETJITTER k v 1h
        PTTL k                       => ~60000
    ");
}

#[test]
fn a_large_value_stays_whole_while_its_head_is_rewritten_in_place() {
    without(&[Setting::Eviction], "it needs room for a large value");
    let primary = Server::start();
    let mut script = Script::on(&primary);
    let value = "v".repeat(4 << 20);
    script.run(&format!("GUARD.SETJITTER k {value} 1ms 0 STALE 1h\nsleep 3"));
    let token = script.call("GUARD.GET k LEASE 1m").at(2);
    script.run(&format!("GUARD.RENEW k {token} 2m => 1\nGUARD.UNLOCK k {token} BACKOFF 1m => 1"));
    script.run("GUARD.INVALIDATE k SOFT 1h SETTLE 1h");
    assert!(script.call("GUARD.GET k").at(1) == value.as_str());
}

#[test]
fn a_write_with_a_checkpoint_lands_only_if_its_key_has_had_no_other() {
    for other in ["GUARD.SETJITTER k b", "GUARD.SETNULL k DELETED", "GUARD.INVALIDATE k"] {
        run(&format!(
            "
            GUARD.CHECKPOINT                  => $before
            {other}
            GUARD.SETJITTER k a SINCE $before => nil
            GUARD.SETNULL k SINCE $before     => nil
            GUARD.SETJITTER j a SINCE $before => OK
            GUARD.SETJITTER i a SINCE unknown => nil
            GUARD.CHECKPOINT                  => $after
            GUARD.SETJITTER k a SINCE $after  => OK
            "
        ));
    }
}
