//! `maxmemory` under each eviction policy, and active defragmentation.

use crate::rig::replicas::assert_same_data;
use crate::rig::{Effect, Setup, faults};
use testkit::{Connection, Server, Setting, eventually, skip, without};

/// Other keys, with a TTL so that every policy may take them.
fn add_ballast(admin: &mut Connection, batch: usize) {
    let value = "x".repeat(2000);
    admin.pipeline((0..20).map(|key| format!("SET ballast:{batch}:{key} {value} EX 86400")));
}

fn limit_memory(admin: &mut Connection, headroom: i64) {
    let limit = admin.info_int("used_memory") + headroom;
    assert_eq!(admin.call(format!("CONFIG SET maxmemory {limit}")), "OK");
}

fn holds_under_eviction(policy: &str) {
    without(&[Setting::Eviction], "it sets its own limit");
    let primary = Server::start();
    let mut admin = primary.connect();
    if admin.call(format!("CONFIG SET maxmemory-policy {policy}")).is_error() {
        assert!(policy.ends_with("lrm") && primary.version() < (8, 6), "no {policy}");
        return skip("everything", "this server lacks the policy");
    }
    let replica = primary.replica(&[]);
    Setup::on([&primary]).check(|run| {
        run.fault(Effect::Evicts, || {
            for batch in 0..10 {
                // Now and then so tight that no key at all is safe.
                limit_memory(&mut admin, if batch % 5 == 4 { -400_000 } else { 0 });
                add_ballast(&mut admin, batch);
                run.work(100);
                assert_eq!(admin.call("CONFIG SET maxmemory 0"), "OK");
                add_ballast(&mut admin, batch);
            }
        });
    });
    assert!(admin.info_int("evicted_keys") > 0);
    assert_same_data(&primary, &replica);
}

macro_rules! under_each_policy {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            super::holds_under_eviction(&stringify!($name).replace('_', "-"));
        }
    )*};
}

mod promises_hold_under {
    under_each_policy!(allkeys_lru allkeys_lfu allkeys_random allkeys_lrm);
    under_each_policy!(volatile_lru volatile_lfu volatile_random volatile_ttl volatile_lrm);
}

#[test]
fn a_full_server_that_may_not_evict_loses_no_lock_lease_or_id() {
    without(&[Setting::Eviction], "it needs noeviction");
    let server = Server::with(&["--maxmemory-policy", "noeviction"]);
    let mut admin = server.connect();
    Setup::on([&server]).check(|run| {
        for _ in 0..5 {
            assert_eq!(admin.call("CONFIG SET maxmemory 1"), "OK");
            run.work(100);
            assert_eq!(admin.call("CONFIG SET maxmemory 0"), "OK");
            run.work(200);
        }
    });
    assert!(admin.info_int("guard_limited") > 0);
}

#[test]
fn eviction_voids_a_lease_and_opens_the_gate_but_frees_no_lock() {
    without(&[Setting::Eviction], "it sets its own limit");
    let server = Server::with(&["--maxmemory-policy", "allkeys-lru"]);
    let (mut admin, mut waiter) = (server.connect(), server.connect());
    admin.pipeline(["GUARD.BFRESERVE ids 1e-6 100 TOKEN t", "GUARD.BFCOMMIT ids t"]);
    admin.call("GUARD.LOCK lock 1h TOKEN mine");
    let token = admin.call("GUARD.GET row LEASE 1h").at(2);
    waiter.send("GUARD.GET row WAIT 60s");
    faults::await_waiter(&mut admin);

    assert_eq!(admin.call("CONFIG SET maxmemory 1"), "OK");
    assert_eq!(waiter.receive().at(0), "LIMITED");
    eventually("all is evicted", || admin.call("DBSIZE") == "0");
    assert_eq!(admin.call("CONFIG SET maxmemory 0"), "OK");

    assert_eq!(admin.call(format!("GUARD.SETJITTER row v TOKEN {token}")), "nil");
    assert_eq!(admin.call("GUARD.GET row{ids} FILTER ids 1").at(0), "MISS");
    assert_eq!(admin.call("GUARD.LOCK lock 1h TOKEN yours"), "nil");
}

#[test]
fn promises_hold_while_values_are_defragmented() {
    without(&[Setting::Eviction], "every key must stay");
    let primary = Server::start();
    let mut admin = primary.connect();
    let eager = "active-defrag-ignore-bytes 1 active-defrag-threshold-lower 0 \
                 active-defrag-cycle-min 30 active-defrag-cycle-max 30 hz 100";
    assert_eq!(admin.call(format!("CONFIG SET {eager}")), "OK");
    let probe = admin.pipeline(["CONFIG SET activedefrag yes", "CONFIG SET activedefrag no"]);
    if probe[0].is_error() {
        return skip("everything", "this build cannot defragment");
    }
    let replica = primary.replica(&[]);
    let make = |key: usize| match key % 3 {
        0 => format!("GUARD.SETJITTER sparse:{key} value-{key} 1h STALE 1h"),
        1 => format!("GUARD.BFRESERVE sparse:{key} 0.01 10"),
        _ => format!("GUARD.THROTTLE sparse:{key} 10 1h"),
    };
    admin.pipeline((0..6000).map(make));
    admin.pipeline((0..6000).filter(|key| key % 4 > 0).map(|key| format!("DEL sparse:{key}")));
    let mut digests = || -> Vec<String> {
        let lines = (0..6000).step_by(4).map(|key| format!("DEBUG DIGEST-VALUE sparse:{key}"));
        admin.pipeline(lines).iter().map(ToString::to_string).collect()
    };
    let before = digests();
    Setup::on([&primary]).check(|_| {
        let mut admin = primary.connect();
        assert_eq!(admin.call("CONFIG SET activedefrag yes"), "OK");
        eventually("many keys have moved", || admin.info_int("active_defrag_key_hits") > 500);
    });
    assert_eq!(digests(), before);
    assert_same_data(&primary, &replica);
}
