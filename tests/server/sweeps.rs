//! GUARD.INVALIDATE CACHED and KEEPVALUE, which take only what a cache holds.

use crate::script::{Script, run};
use testkit::Server;

#[test]
fn it_removes_values_markers_and_leases_and_keeps_a_settle_window() {
    run("SET plain v
        GUARD.SETNULL marker
        GUARD.GET leased                          => [MISS nil $token 3000]
        GUARD.INVALIDATE plain CACHED             => 1
        GUARD.INVALIDATE marker CACHED            => 1
        GUARD.INVALIDATE leased CACHED SETTLE 1h  => 1
        GUARD.INVALIDATE missing CACHED           => 0
        GUARD.SETJITTER leased v TOKEN $token     => nil
        PTTL leased                               => ~3600000
        DBSIZE                                    => 1");
}

#[test]
fn it_spares_locks_and_other_types_and_explain_foretells_that() {
    let (hex, uuid) = ("0123456789abcdef0123456789ABCDEF", "123e4567-e89b-12d3-a456-426614174000");
    let server = Server::start();
    let mut script = Script::on(&server);
    for (key, write, spared) in [
        ("a", format!("GUARD.LOCK a 1h TOKEN lock:{hex}"), "lock"),
        ("b", format!("GUARD.LOCK b 1h TOKEN lock:{uuid}"), "lock"),
        ("order:lock:1", "GUARD.LOCK order:lock:1 1h".to_owned(), "lock"),
        ("order:7:pay", "GUARD.LOCK order:7:pay 1h".to_owned(), "lock"),
        ("user:ann:mutex", "GUARD.LOCK user:ann:mutex 1h TOKEN worker-7:4711".to_owned(), "lock"),
        ("door:lock:1", format!("GUARD.SETJITTER door:lock:1 {uuid}"), ""),
        ("d", format!("GUARD.SETJITTER d lock:{hex}"), ""),
        ("order:lock:3", format!("SET order:lock:3 {hex}"), "lock"),
        ("lock:2", format!("SET lock:2 {uuid} NX"), "lock"),
        ("filter", "GUARD.BFADD filter 1".to_owned(), "other"),
        ("rate", "GUARD.THROTTLE rate 5 1h".to_owned(), "other"),
        ("hash", "HSET hash a b".to_owned(), "other"),
        ("clock:1", format!("SET clock:1 {hex}"), ""),
        ("c", format!("SET c lock:{hex}0"), ""),
    ] {
        let explanation = script.run(&write).call(format!("GUARD.EXPLAIN {key}")).to_string();
        let is_removed = spared.is_empty();
        assert_eq!(
            explanation.contains(format!("spared {spared}").trim_end()),
            !is_removed,
            "{key}"
        );
        assert_eq!(
            script.call(format!("GUARD.INVALIDATE {key} CACHED")).int(),
            i64::from(is_removed)
        );
        assert_eq!(script.call(format!("EXISTS {key}")).int(), i64::from(!is_removed), "{key}");
    }
}

#[test]
fn keepvalue_takes_markers_and_leases_and_leaves_values_as_they_are() {
    run("SET plain v
        HSET other a b
        GUARD.SETNULL marker
        GUARD.SETJITTER early v 1h 0 EARLY 2h
        GUARD.GET early                              => [HIT v $refresh * * *]
        GUARD.GET leased                             => [MISS nil $token 3000]
        GUARD.INVALIDATE plain KEEPVALUE             => 0
        GUARD.INVALIDATE other KEEPVALUE             => 0
        GUARD.INVALIDATE marker KEEPVALUE            => 1
        GUARD.INVALIDATE early KEEPVALUE             => 1
        GUARD.INVALIDATE early KEEPVALUE             => 0
        GUARD.INVALIDATE leased KEEPVALUE            => 1
        GUARD.INVALIDATE plain KEEPVALUE SOFT 1s     => -ERR neither SOFT nor SETTLE
        GUARD.SETNULL leased TOKEN $token            => nil
        GUARD.SETJITTER early w TOKEN $refresh       => nil
        GUARD.GET_RO early BRIEF                     => v
        GET plain                                    => v
        DBSIZE                                       => 3");
}

#[test]
fn no_write_of_the_cache_frees_a_lock() {
    run("GUARD.LOCK k 1h TOKEN worker-7:4711
        GUARD.INVALIDATE k                 => 0
        GUARD.INVALIDATE k SOFT 1s         => 0
        GUARD.INVALIDATE k SETTLE 1s       => 0
        GUARD.INVALIDATE k KEEPVALUE       => 0
        GUARD.SETNULL k DELETED            => nil
        GUARD.SETJITTER k v                => nil
        GUARD.EXPIREJITTER k 1ms 0         => 0
        GET k                              => worker-7:4711
        PTTL k                             => ~3600000
        SET k value
        GUARD.INVALIDATE k                 => 1");
}

#[test]
fn a_lock_from_a_snapshot_is_known_by_its_token_or_once_its_holder_asks() {
    let mut server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.LOCK made 1h\nGUARD.LOCK own 1h TOKEN mine\nSAVE");
    server.restart();
    script.move_to(&server).run(
        "GUARD.INVALIDATE made      => 0
        GUARD.RENEW own mine 1h     => 1
        GUARD.INVALIDATE own        => 0
        EXISTS made                 => 1
        EXISTS own                  => 1",
    );
}
