//! A server that may evict, and has nothing to evict but what it has just granted.

use crate::script::Script;
use crate::support::{blocked, count, statuses, total};
use testkit::{Server, Setting, without};

fn full_of_endless_values() -> Server {
    without(
        &[Setting::Eviction, Setting::Aof, Setting::Replica, Setting::MinReplicas],
        "it sets maxmemory to the byte",
    );
    let server = Server::with(&["--maxmemory-policy", "volatile-lru"]);
    server.let_threads_sleep();
    let value = "v".repeat(1000);
    let mut redis = server.connect();
    for key in 0..5000 {
        redis.call(format!("GUARD.SETJITTER {key} {value} STALE FOREVER"));
    }
    server
}

#[test]
fn readers_of_one_key_get_one_lease_however_close_to_the_limit() {
    let server = full_of_endless_values();
    let mut redis = server.connect();
    // Somewhere in these steps, the lease itself is what takes the server past its limit.
    // Buffers come and go, so the range is wide.
    let used = redis.info_int("used_memory");
    for headroom in (-100_000..100_000).step_by(100) {
        redis.call(format!("CONFIG SET maxmemory {}", used + headroom));
        let read = format!("GUARD.GET k{headroom} LEASE 1m");
        let seen: Vec<String> = (0..5).map(|_| redis.call(&read).at(0).to_string()).collect();
        assert!(count(&seen, "MISS") <= 1, "{seen:?}");
        redis.call(format!("GUARD.INVALIDATE k{headroom}"));
    }
    let seen =
        [total(&mut redis, "limited"), total(&mut redis, "loads"), redis.info_int("evicted_keys")];
    assert!(seen.iter().all(|count| *count > 0), "{seen:?}");
}

#[test]
fn a_stuck_server_grants_no_lease_window_or_lock() {
    let server = full_of_endless_values();
    let mut script = Script::on(&server);
    script.run("SET lock theirs");
    let mut locker = blocked(&server, "GUARD.LOCK lock 1h WAIT 60s");
    let limit = script.info_int("used_memory") * 98 / 100;
    script.run(&format!("CONFIG SET maxmemory {limit}"));
    let reads = statuses(&mut script, (0..20).map(|_| "GUARD.GET k".to_owned()));
    assert_eq!(count(&reads, "LIMITED"), 20);
    assert!(script.call("GUARD.EXPLAIN k").field("reason").to_string().contains("maxmemory"));
    script.run("GUARD.THROTTLE window 1 1h => -OOM\nGUARD.UNLOCK lock theirs => 1");
    script.expect(&mut locker, "-OOM");
}
