//! A server that may evict, and has nothing to evict but what it has just granted.

use crate::script::Script;
use crate::support::{count, crowd, statuses, total};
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
fn a_lease_that_is_evicted_is_not_granted_again_while_its_holder_loads() {
    let server = full_of_endless_values();
    let mut script = Script::on(&server);
    let used = script.info_int("used_memory");
    // As if the lease itself had taken the server past its limit: it goes, and then there is room.
    let (tight, loose) = (used * 9 / 10, used * 11 / 10);
    let replies = script.pipeline([
        "GUARD.GET k LEASE 1m",
        &format!("CONFIG SET maxmemory {tight}"),
        &format!("CONFIG SET maxmemory {loose}"),
        "EXISTS k",
        "GUARD.GET k",
    ]);
    assert!(replies[3] == "0" && replies[4].at(0) == "BUSY", "{replies:?}");
    script.run(&format!("GUARD.SETJITTER k v TOKEN {} => nil", replies[0].at(2)));
    script.run("GUARD.GET k => [MISS nil * 3000]");
    assert_eq!(total(&mut script, "loads"), 2);
}

#[test]
fn a_stuck_server_grants_no_lease_or_window_and_a_lock_to_one_waiter() {
    let server = full_of_endless_values();
    let mut script = Script::on(&server);
    script.run("SET lock theirs");
    let mut lockers = crowd(&server, "GUARD.LOCK lock 1h WAIT 60s", 2);
    let limit = script.info_int("used_memory") * 98 / 100;
    script.run(&format!("CONFIG SET maxmemory {limit}"));
    let reads = statuses(&mut script, (0..20).map(|_| "GUARD.GET k".to_owned()));
    assert_eq!(count(&reads, "LIMITED"), 20);
    assert!(script.call("GUARD.EXPLAIN k").field("reason").to_string().contains("maxmemory"));
    script.run("GUARD.THROTTLE window 1 1h => -OOM\nGUARD.UNLOCK lock theirs => 1");
    script.expect(&mut lockers[0], "$first").run("sleep 300");
    assert_eq!(total(&mut script, "waiters"), 1);
    script.run("GUARD.UNLOCK lock $first => 1").expect(&mut lockers[1], "$second");
}
