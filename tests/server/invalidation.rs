//! GUARD.INVALIDATE, and everything else that voids a token.

use crate::script::{Script, run};
use testkit::{Server, Setting, without};

#[test]
fn no_fill_lands_after_an_invalidation_of_any_kind() {
    without(&[Setting::Eviction], "FLUSHALL takes the ballast");
    let server = Server::start();
    for invalidation in [
        "GUARD.INVALIDATE k",
        "GUARD.INVALIDATE k SOFT 1m",
        "GUARD.INVALIDATE k SETTLE 1m",
        "GUARD.SETJITTER k new STALE 1m",
        "GUARD.SETJITTER k new",
        "GUARD.SETNULL k",
        "DEL k",
        "UNLINK k",
        "SET k new",
        "FLUSHDB",
    ] {
        for held in ["PING", "GUARD.SETJITTER k old 1ms 0 STALE 1m"] {
            Script::on(&server).run(&format!(
                "FLUSHALL
                {held}
                sleep 3
                GUARD.GET k FRESH LEASE 1ms          => [MISS nil $lapsed 1]
                sleep 3
                GUARD.GET k FRESH LEASE 1m           => [MISS nil $held 60000]
                {invalidation}
                GUARD.SETJITTER k old TOKEN $held    => nil
                GUARD.GET k
                GUARD.SETJITTER k old TOKEN $held    => nil
                GUARD.SETNULL k TOKEN $lapsed        => nil"
            ));
        }
    }
}

#[test]
fn it_says_whether_the_key_held_anything() {
    run("
        GUARD.INVALIDATE k     => 0
        GUARD.GET k LEASE 1m   => [MISS nil $first 60000]
        GUARD.INVALIDATE k     => 1
        GUARD.GET k LEASE 1m   => [MISS nil $second 60000]
        GUARD.SETNULL k
        GUARD.INVALIDATE k     => 1
        SET k v
        GUARD.INVALIDATE k     => 1
        DBSIZE                 => 0
    ");
}

#[test]
fn it_adds_the_id_to_a_filter_but_makes_none() {
    run("
        GUARD.INVALIDATE k FILTER {k}f 1      => 0
        EXISTS {k}f                           => 0
        GUARD.BFRESERVE {k}f 0.01 100         => $b
        GUARD.BFCOMMIT {k}f $b
        GUARD.GET k FILTER {k}f 1             => [ABSENT nil nil 0]
        GUARD.INVALIDATE k FILTER {k}f 1      => 0
        GUARD.GET k FILTER {k}f 1             => [MISS nil * 3000]
        SET {k}text v
        GUARD.INVALIDATE k FILTER {k}text 1   => -WRONGTYPE (filter)
        EXISTS k                              => 0
    ");
}

#[test]
fn soft_keeps_a_value_as_stale_and_never_for_longer() {
    run("
        SET k v
        GUARD.INVALIDATE k SOFT 1m       => 1
        PTTL k                           => ~60000
        GUARD.INVALIDATE k SOFT 1h       => 1
        PTTL k                           => ~60000
        GUARD.GET k                      => [STALE v $t * 0 3000]
        GUARD.SETNULL null
        GUARD.INVALIDATE null SOFT 1m    => 1
        EXISTS null                      => 0
    ");
}

#[test]
fn a_cleared_value_never_returns_as_a_fallback() {
    run("
        GUARD.SETJITTER k old 1ms 0 STALE FOREVER
        GUARD.INVALIDATE k
        GUARD.GET k LEASE 1m           => [MISS nil $t 60000]
        GUARD.UNLOCK k $t BACKOFF 1m   => 1
        GUARD.GET k                    => [FAILED nil nil ~60000]
    ");
}

#[test]
fn what_is_filled_while_settling_expires_with_the_window() {
    run("
        GUARD.INVALIDATE k SETTLE 1m                      => 0
        GUARD.GET k LEASE 30s                             => [MISS nil $t 30000]
        GUARD.SETJITTER k v 1h STALE FOREVER TOKEN $t     => OK
        GUARD.GET k                                       => [HIT v nil ~60000]
        GUARD.INVALIDATE k                                => 1
        GUARD.SETNULL k DELETED
        PTTL k                                            => ~60000
    ");
}

#[test]
fn a_load_that_began_while_settling_cannot_land_after_it() {
    run("
        MULTI
        GUARD.INVALIDATE k SETTLE 1s
        GUARD.GET k LEASE 1m
        EXEC                                => [0 [MISS nil $t *]]
        sleep 1020
        GUARD.SETJITTER k old TOKEN $t      => nil
        GUARD.GET k LEASE 1m                => [MISS nil $u 60000]
        GUARD.SETJITTER k new 1h 0 TOKEN $u => OK
        PTTL k                              => ~3600000
    ");
}
