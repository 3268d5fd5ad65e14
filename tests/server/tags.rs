//! TAGS and GUARD.INVALIDATETAG on one server.

use crate::script::{Script, run};
use crate::support::{blocked, total};
use testkit::{Server, Setting, eventually, without};

#[test]
fn a_tag_drops_its_values_and_markers_and_no_others() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run(
        "
        GUARD.SETJITTER list a,b 1h TAGS 2 user:1 shop:9
        GUARD.SETNULL by-email 5m TAGS 1 user:1
        GUARD.SETJITTER other c 1h tags 1 user:2 STALE 1h
        GUARD.SETJITTER untagged d 1h
        GUARD.GET list BRIEF            => [HIT a,b nil * 2]
        GUARD.GET_RO by-email           => [NULL nil nil * 1]
        GUARD.INVALIDATETAG user:1      => OK
        GUARD.GET_RO list               => [MISS nil nil 0]
        GUARD.GET by-email              => [MISS nil $t 3000]
        GUARD.GET other                 => [HIT c nil * 1]
        GUARD.GET untagged              => [HIT d nil *]
        GUARD.SETJITTER by-email 1 TOKEN $t TAGS 1 user:1 => OK
        GUARD.GET by-email              => [HIT 1 nil * 1]
    ",
    );
    let facts = script.call("GUARD.EXPLAIN list");
    assert_eq!(
        ["status", "tags", "tag_state"].map(|it| facts.field(it).to_string()),
        ["MISS", "2", "invalidated"]
    );
    assert!(facts.field("reason").to_string().contains("One of its tags was invalidated"));
    let counts = ["tag_invalidations", "tag_misses", "tags_remembered", "tagged_entries"];
    assert_eq!(counts.map(|it| total(&mut script, it)), [1, 2, 1, 3]);
    script.run("GUARD.INVALIDATE list => 0\nEXISTS list => 0");
}

#[test]
fn a_load_in_flight_cannot_put_the_old_value_back_and_the_next_waiter_loads() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.GET k LEASE 1ms => [MISS nil $slow 1]\nsleep 3\nGUARD.GET k LEASE 1m => [MISS nil $t *]");
    let mut next = blocked(&server, "GUARD.GET k WAIT 60s LEASE 1m");
    let mut last = blocked(&server, "GUARD.GET k WAIT 60s BRIEF");
    script.run("GUARD.INVALIDATETAG user\nGUARD.SETJITTER k old TOKEN $slow TAGS 1 user => nil");
    assert_eq!(total(&mut script, "waiters"), 2);
    script.run("GUARD.SETJITTER k old TOKEN $t TAGS 2 shop user => nil");
    script.expect(&mut next, "[MISS nil $next 60000]");
    script.run("GUARD.SETNULL k TOKEN $slow TAGS 1 user => nil\nGUARD.INVALIDATETAG unrelated");
    script
        .run("GUARD.SETJITTER k new TOKEN $next TAGS 1 user => OK")
        .expect(&mut last, "[HIT new nil * 1]");
}

#[test]
fn a_soft_invalidation_keeps_values_as_stale_for_its_window() {
    run("
        GUARD.SETJITTER value old 1h TAGS 1 user
        GUARD.SETNULL marker 5m TAGS 1 user
        GUARD.GET loading LEASE 1m                      => [MISS nil $early *]
        GUARD.GET no-row LEASE 1m                       => [MISS nil $none *]
        GUARD.INVALIDATETAG user SOFT 1h
        GUARD.GET value LEASE 1m                        => [STALE old $t * 1 60000]
        GUARD.GET value                                 => [STALE old nil * 1]
        GUARD.GET value FRESH                           => [BUSY nil nil *]
        GUARD.GET_RO marker                             => [MISS nil nil 0]
        GUARD.SETJITTER loading old 1h TOKEN $early TAGS 1 user => OK
        GUARD.GET_RO loading                            => [STALE old nil * 1]
        GUARD.SETNULL no-row TOKEN $none TAGS 1 user    => nil
        GUARD.SETJITTER value new 1h TOKEN $t TAGS 1 user => OK
        GUARD.GET value                                 => [HIT new nil * 1]
        GUARD.INVALIDATETAG user
        GUARD.INVALIDATETAG user SOFT 1h
        GUARD.GET_RO value                              => [MISS nil nil 0]
        GUARD.SETJITTER value newer 1h TAGS 1 shop
        MULTI
        GUARD.INVALIDATETAG shop SOFT 50ms
        GUARD.INVALIDATETAG shop SOFT 1h
        EXEC
        GUARD.EXPIREJITTER value 1d
        sleep 60
        GUARD.GET_RO value                              => [MISS nil nil 0]
    ");
}

#[test]
fn the_end_of_a_settle_window_is_a_second_invalidation() {
    let server = Server::start();
    let mut script = Script::on(&server);
    // In one transaction and a long window, so that all of it is inside, even under valgrind.
    script.run(
        "
        MULTI
        GUARD.INVALIDATETAG user SETTLE 2s
        GUARD.SETJITTER k lagging 1h TAGS 1 user
        GUARD.GET k
        GUARD.GET {k}loading LEASE 1m
        EXEC    => [OK OK [HIT lagging nil * 1] [MISS nil $t *]]
        sleep 2010
        GUARD.GET k                                         => [MISS nil $after *]
        GUARD.SETJITTER {k}loading lagging TOKEN $t TAGS 1 user => nil
        GUARD.SETJITTER k new 1h TOKEN $after TAGS 1 user   => OK
        sleep 2010
        GUARD.GET k                                         => [HIT new nil * 1]
    ",
    );
}

#[test]
fn a_history_that_overflows_misses_and_says_how_far_it_reaches() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("CONFIG SET guard.tags-max 999 => -ERR 1000\nCONFIG SET guard.tags-max 2000");
    script.run("GUARD.SETJITTER gone old 1h TAGS 1 first\nGUARD.SETJITTER kept v 1h TAGS 1 never");
    script
        .run("GUARD.GET loading LEASE 1m => [MISS nil $t *]\nGUARD.INVALIDATETAG first\nsleep 300");
    script.pipeline((0..5000).map(|n| format!("GUARD.INVALIDATETAG {}", n % 1999)));
    script.run("GUARD.GET kept => [HIT v nil * 1]");
    let whole_reach = total(&mut script, "tag_history_ms");
    assert!(whole_reach >= 300);

    script.run("CONFIG SET guard.tags-max 1000");
    eventually("it has forgotten", || total(&mut script, "tags_remembered") == 1000);
    script.run("GUARD.GET_RO gone => [MISS nil nil 0]\nGUARD.SETJITTER loading old TOKEN $t TAGS 1 first => nil");
    assert_eq!(script.call("GUARD.EXPLAIN kept").field("tag_state"), "unknown");
    script.run("GUARD.SETJITTER kept v 1h TAGS 1 never\nGUARD.INVALIDATETAG one-more\nGUARD.GET kept => [HIT v nil * 1]");
    assert_eq!(total(&mut script, "tags_remembered"), 1000);
}

#[test]
fn a_wrong_count_or_a_broken_limit_is_named_and_changes_nothing() {
    let tags = |count: usize| format!("TAGS {count} {}", "t ".repeat(count));
    let (longest, too_long) = ("t".repeat(1024), "t".repeat(1025));
    run(&format!(
        "
        GUARD.GET k LEASE 1m                        => [MISS nil $t *]
        GUARD.SETJITTER k v TAGS 2 a                => -ERR the count of TAGS is 2, and exactly
        GUARD.SETJITTER k v TAGS 1 a b              => -ERR the count of TAGS is 1, and exactly
        GUARD.SETJITTER k v TAGS 2 a TOKEN $t       => -ERR the count of TAGS is 2, and exactly
        GUARD.SETJITTER k v TAGS 3 a TOKEN $t       => -ERR the count of TAGS is 3, and exactly
        GUARD.SETNULL k TAGS a                      => -ERR from 1 to 256
        GUARD.SETNULL k TAGS 0                      => -ERR from 1 to 256
        GUARD.SETNULL k TAGS                        => -ERR TAGS needs a value
        GUARD.SETNULL k {}                          => -ERR from 1 to 256
        GUARD.SETNULL k TAGS 1 a TAGS 1 b           => -ERR given twice
        GUARD.SETNULL k TAGS 2 a {too_long}         => -ERR at most 1024 bytes
        GUARD.INVALIDATETAG {too_long}              => -ERR at most 1024 bytes
        GUARD.INVALIDATETAG a SOFT 5                => -ERR SOFT needs a unit
        GUARD.SETJITTER k v TOKEN $t {}             => OK
        GUARD.GET k                                 => [HIT v nil * 256]
        GUARD.SETJITTER k v TAGS 3 STALE TOKEN {longest}
        GUARD.INVALIDATETAG {longest}
        GUARD.GET_RO k                              => [MISS nil nil 0]
    ",
        tags(257),
        tags(256),
    ));
}

#[test]
fn a_tag_reaches_every_database_past_key_acls_and_a_full_memory() {
    without(&[Setting::Cluster, Setting::Eviction], "it needs two databases, and sets maxmemory");
    run("
        GUARD.SETJITTER k v 1h TAGS 1 user
        GUARD.SETJITTER warm v 1h TAGS 1 shop
        SELECT 1
        FLUSHDB
        CONFIG SET maxmemory 1
        ACL SETUSER writer on nopass resetkeys +guard.invalidatetag +auth
        AUTH writer any
        GUARD.INVALIDATETAG user    => OK
        AUTH default any
        SELECT 0
        GUARD.GET_RO k              => [MISS nil nil 0]
        GUARD.GET_RO warm           => [HIT v nil * 1]
    ");
}

#[test]
fn cluster_clients_are_told_to_send_it_to_every_primary() {
    let info = Server::start().connect().call("COMMAND INFO guard.invalidatetag").to_string();
    assert!(info.contains("request_policy:all_shards"), "{info}");
}

#[test]
fn the_history_takes_a_small_share_of_maxmemory() {
    without(&[Setting::Eviction], "it sets its own limit");
    let server = Server::with(&["--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru"]);
    let mut redis = server.connect();
    let flood = |redis: &mut testkit::Connection, options: &str| {
        for batch in 0..50 {
            redis.pipeline(
                (0..1000).map(|tag| format!("GUARD.INVALIDATETAG {batch}:{tag} {options}")),
            );
        }
        total(redis, "tag_history_bytes")
    };
    // Valkey's backlog for replicas is 10 MB.
    let used = |redis: &mut testkit::Connection| {
        redis.info_int("used_memory") - redis.info_int("mem_total_replication_buffers")
    };
    let before = used(&mut redis);
    for options in ["", "SOFT 1h SETTLE 1h"] {
        let bytes = flood(&mut redis, options);
        assert!((1_600_000..=(32 << 20) / 20).contains(&bytes), "{bytes}");
    }
    assert!(used(&mut redis) - before < 5 << 20);
    assert!(total(&mut redis, "tags_forgotten") > 80_000);
    assert_eq!(redis.call("CONFIG SET guard.memory-percent 1"), "OK");
    eventually("it shrinks", || total(&mut redis, "tag_history_bytes") <= (32 << 20) / 100);
    assert_eq!(redis.call("CONFIG SET maxmemory 0"), "OK");
    assert!(flood(&mut redis, "") >= 50_000 * 100);
}
