//! maxmemory, what entries cost, and defragmentation.

use crate::script::Script;
use crate::support::{EVERY_STATE, EVERY_STATE_WORKS, snapshot, total};
use testkit::{Connection, Server, Setting, eventually, skip, without};

#[test]
fn at_maxmemory_hits_invalidation_and_unlocking_still_work() {
    without(&[Setting::Eviction], "it needs noeviction");
    let server = Server::start();
    Script::on(&server).run(EVERY_STATE).run(
        "
        GUARD.SETJITTER stale v 1ms 0 STALE 1h
        CONFIG SET maxmemory 1
        sleep 3
        GUARD.GET plain                            => [HIT v nil *]
        GUARD.GET null                             => [NULL nil nil *]
        GUARD.GET stale                            => [STALE v nil *]
        GUARD.GET {grown}k FILTER grown z          => [ABSENT nil nil 0]
        GUARD.GET k                                => [LIMITED nil nil 1..60000]
        GUARD.SETJITTER k v                        => -OOM
        GUARD.LOCK k 1s                            => -OOM
        GUARD.THROTTLE k 1 1s                      => -OOM
        GUARD.BFRESERVE k 0.01 100                 => -OOM
        EXISTS k                                   => 0
        GUARD.INVALIDATE plain                     => 1
        GUARD.INVALIDATE {grown}k FILTER grown z   => 0
        GUARD.INVALIDATE entry SOFT 1m SETTLE 1m   => 1
        GUARD.BFADD grown y                        => 1
        GUARD.BFMEXISTS grown y z                  => [1 1]
        GUARD.RENEW lock $lock 1m                  => 1
        GUARD.UNLOCK lock $lock                    => 1
        GUARD.UNLOCK leased $lease                 => 1
    ",
    );
}

#[test]
fn an_evicting_server_goes_on_granting_leases() {
    without(&[Setting::Eviction], "it sets its own limit");
    // A replica's backlog would otherwise grow past the limit.
    let config = "maxmemory 6mb\nmaxmemory-policy allkeys-lru\nrepl-backlog-size 64kb";
    let server = Server::with_config(config, &[]);
    server.let_threads_sleep();
    let (mut redis, value) = (server.connect(), "v".repeat(2000));
    for n in 0..5000 {
        let miss = redis.call(format!("GUARD.GET {n}"));
        assert_eq!(miss.at(0), "MISS");
        redis.call(format!("GUARD.SETJITTER {n} {value} STALE 1m TOKEN {}", miss.at(2)));
    }
    assert!(redis.info_int("evicted_keys") > 1000);
}

/// Runs `command` for so many keys, with `#` for the key. Returns the bytes that each took.
fn bytes_each(redis: &mut Connection, command: &str, keys: i64) -> f64 {
    let before = redis.info_int("used_memory");
    for batch in 0..keys / 100 {
        let key = |n| format!("order:{:07}", batch * 100 + n);
        redis.pipeline((0..100).map(|n| command.replace('#', &key(n))));
    }
    (redis.info_int("used_memory") - before) as f64 / keys as f64
}

#[test]
fn an_entry_takes_at_most_a_fifth_more_than_a_string() {
    without(
        &[
            Setting::Eviction,
            Setting::IoThreads,
            Setting::Aof,
            Setting::Replica,
            Setting::MinReplicas,
        ],
        "it measures used_memory",
    );
    let cost = |options: &str| {
        let command = format!("GUARD.SETJITTER # {} {options}", "v".repeat(100));
        let server = Server::start();
        let mut redis = server.connect();
        let empty = redis.info_int("used_memory");
        bytes_each(&mut redis, &command, 30_000);
        // A table that is still growing counts twice.
        eventually("it has grown", || {
            !redis.call("DEBUG HTSTATS 0").to_string().contains("rehashing target")
        });
        (redis.info_int("used_memory") - empty) as f64 / 30_000.0
    };
    let (entry, string) = (cost("STALE 1m EARLY 1s"), cost(""));
    assert!(entry <= 1.2 * string, "{entry} against {string}");
}

#[test]
fn the_estimate_of_null_markers_bytes_is_close() {
    without(&[Setting::Cluster], "each slot has tables of its own");
    without(
        &[Setting::Eviction, Setting::Replica, Setting::MinReplicas],
        "it measures used_memory",
    );
    let server = Server::start();
    server.let_threads_sleep();
    let mut redis = server.connect();
    let measured = bytes_each(&mut redis, "GUARD.SETNULL # 5m", 30_000) * 30_000.0;
    let ratio = total(&mut redis, "null_marker_bytes") as f64 / measured;
    assert!((0.75..1.35).contains(&ratio), "{ratio}");
}

#[test]
fn defragmentation_moves_values_and_keeps_them_whole() {
    without(&[Setting::Cluster, Setting::Eviction], "it fills a second database");
    let server = Server::start();
    server.let_threads_sleep();
    let mut script = Script::on(&server);
    script.run(EVERY_STATE).run("SELECT 1");
    bytes_each(&mut script, &format!("GUARD.SETJITTER # {} STALE 1h", "v".repeat(300)), 20_000);
    script.pipeline((0..20_000).filter(|n| n % 10 > 0).map(|n| format!("DEL order:{n:07}")));
    let before = snapshot(&mut script);
    script.run("CONFIG SET active-defrag-ignore-bytes 1 active-defrag-threshold-lower 0");
    let switch = script.call("CONFIG SET active-defrag-cycle-min 25 activedefrag yes");
    if switch.is_error() {
        return skip("everything", "this build cannot defragment");
    }
    eventually("values have moved", || script.info_int("active_defrag_hits") > 1000);
    assert_eq!(snapshot(&mut script), before);
    script.run("SELECT 0").run(EVERY_STATE_WORKS);
}
