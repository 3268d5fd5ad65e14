//! GUARD.GET and GUARD.GET_RO.

use crate::script::{Script, run};
use testkit::{Server, Setting, without};

#[test]
fn a_miss_takes_the_lease_and_its_fill_is_a_plain_string() {
    run("
        GUARD.GET k LEASE 1m                 => [MISS nil $t 60000]
        GUARD.GET k                          => [BUSY nil nil ~60000]
        GET k                                => -WRONGTYPE
        GUARD.SETJITTER k v 300 0 TOKEN $t   => OK
        guard.get k fresh                    => [HIT v nil ~300000]
        MGET k                               => [v]
        GUARD.GET other                      => [MISS nil $other 3000]
    ");
}

#[test]
fn a_string_that_other_code_wrote_is_a_hit() {
    run("
        SET endless NULL
        GUARD.GET endless   => [HIT NULL nil -1]
        SET number 12 EX 100
        GUARD.GET number    => [HIT 12 nil ~100000]
        INCR number         => 13
    ");
}

#[test]
fn keys_values_and_ids_are_any_bytes() {
    without(&[Setting::Eviction], "its largest call outgrows the ballast");
    let server = Server::start();
    let mut redis = server.connect();
    for bytes in [&b""[..], b"\0\xff\r\n", &vec![7; 3 << 20]] {
        for stale in [&b"0"[..], b"1m"] {
            let set = [b"GUARD.SETJITTER", bytes, bytes, b"STALE", stale];
            assert_eq!(redis.call_args(&set), "OK");
            assert_eq!(redis.call_args(&[b"GUARD.GET", bytes]).at(1).bytes(), bytes);
        }
        assert_eq!(redis.call_args(&[b"GUARD.BFADD", &b"f"[..], bytes]), "1");
        assert_eq!(redis.call_args(&[b"GUARD.BFEXISTS", &b"f"[..], bytes]), "1");
    }
}

#[test]
fn a_stale_value_goes_to_everyone_and_its_token_to_one() {
    run("
        GUARD.SETJITTER k old 20ms 0 STALE 1m
        sleep 50
        GUARD.GET k LEASE 1m                     => [STALE old $t 30..60000 0 60000]
        GUARD.GET k WAIT 60s                     => [STALE old nil 30..60000]
        GUARD.GET k FRESH                        => [BUSY nil nil ~60000]
        GUARD.SETJITTER k new 100 0 TOKEN $t     => OK
        GUARD.GET k                              => [HIT new nil ~100000]
    ");
}

#[test]
fn a_fresh_reader_loads_and_leaves_the_stale_value_to_others() {
    run("
        GUARD.SETJITTER k old 1ms 0 STALE FOREVER
        sleep 5
        PTTL k                       => -1
        GUARD.GET k FRESH LEASE 1m   => [MISS nil $t 60000]
        GUARD.GET k                  => [STALE old nil *]
    ");
}

#[test]
fn a_stale_window_ends_even_while_a_lease_keeps_the_key() {
    run("
        MULTI
        GUARD.SETJITTER k old 500ms 0 STALE 10ms EARLY 1s
        GUARD.GET k LEASE 1m
        EXEC          => [OK [HIT old $t * 0 60000]]
        sleep 530
        GUARD.GET k   => [BUSY nil nil ~60000]
    ");
}

#[test]
fn one_hit_in_the_early_window_carries_a_token() {
    run("
        GUARD.SETJITTER far v 100 0 EARLY 10s
        GUARD.GET far                          => [HIT v nil ~100000]
        GUARD.SETJITTER k v 100 0 EARLY 100s
        GUARD.GET k LEASE 1m                   => [HIT v $t ~100000 0 60000]
        GUARD.GET k                            => [HIT v nil ~100000]
        GUARD.SETJITTER k w 200 0 TOKEN $t     => OK
        GUARD.GET k                            => [HIT w nil ~200000]
    ");
}

#[test]
fn the_gate_turns_back_unknown_ids_and_writes_nothing() {
    run("
        GUARD.BFRESERVE f 0.000001 100   => $b
        GUARD.BFLOAD f $b 1
        GUARD.BFCOMMIT f $b
        GUARD.GET {f}:2 FILTER f 2       => [ABSENT nil nil 0]
        DBSIZE                           => 1
        GUARD.GET {f}:1 FILTER f 1       => [MISS nil $t 3000]
        SET {f}:2 cached
        GUARD.GET {f}:2 FILTER f 2       => [HIT cached nil -1]
    ");
}

#[test]
fn a_filter_that_is_not_gating_lets_reads_through() {
    run("
        GUARD.GET {missing}a FILTER missing 1   => [MISS nil * 3000]
        GUARD.BFADD made 9
        GUARD.GET {made}b FILTER made 1         => [MISS nil * 3000]
        GUARD.BFRESERVE f 0.01 100              => $b
        GUARD.GET {f}c FILTER f 1               => [MISS nil * 3000]
        GUARD.BFCOMMIT f $b
        GUARD.GET {f}d FILTER f 1               => [ABSENT nil nil 0]
        GUARD.BFSUSPEND f                       => 1
        GUARD.GET {f}d FILTER f 1               => [MISS nil * 3000]
    ");
}

#[test]
fn keys_of_other_types_are_refused_and_left_alone() {
    run("
        RPUSH list a
        GUARD.GET list                    => -WRONGTYPE (key)
        GUARD.GET_RO list                 => -WRONGTYPE (key)
        GUARD.GET {list}k FILTER list 1   => -WRONGTYPE (filter)
        GUARD.INVALIDATE list             => -WRONGTYPE (key)
        GUARD.BFADD f 1
        GUARD.GET f FILTER f 1            => -WRONGTYPE (key)
        DBSIZE                            => 2
    ");
}

#[test]
fn the_read_only_form_never_takes_a_token() {
    run("
        GUARD.GET_RO k         => [MISS nil nil 0]
        EXISTS k               => 0
        GUARD.GET k LEASE 1m
        GUARD.GET_RO k         => [BUSY nil nil ~60000]
        GUARD.SETJITTER k v 100 0 EARLY 100s
        GUARD.GET_RO k         => [HIT v nil ~100000]
        GUARD.INVALIDATE k SOFT 1m
        GUARD.GET_RO k         => [STALE v nil *]
        GUARD.SETNULL k
        GUARD.GET_RO k         => [NULL nil nil ~30000]
    ");
}

#[test]
fn the_read_only_form_works_on_a_primary_that_refuses_writes() {
    without(&[Setting::Replica, Setting::MinReplicas], "it needs a primary with no replica");
    run("
        SET k v
        CONFIG SET min-replicas-to-write 1
        GUARD.GET k      => -NOREPLICAS
        GUARD.GET_RO k   => [HIT v nil -1]
    ");
}

#[test]
fn resp3_gets_the_same_replies_and_a_real_map() {
    let server = Server::start();
    let mut script = Script::over(server.connect_resp3());
    script.run(
        "
        GUARD.GET k LEASE 1m                 => [MISS nil $t 60000]
        GUARD.SETJITTER k v 100 0 TOKEN $t   => OK
        GUARD.SETJITTER k v TOKEN $t         => nil
        GUARD.GET k                          => [HIT v nil ~100000]
        GUARD.BFADD f 1                      => 1
    ",
    );
    let info = script.call("GUARD.BFINFO f");
    assert!(matches!(info.0, redis::Value::Map(_)));
    assert_eq!(info.field("error_rate").0, redis::Value::Double(0.01));
}
