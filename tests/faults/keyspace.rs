//! Redis's own commands, moving keys from under leases, locks and waiters.

use crate::rig::replicas::assert_same_data;
use crate::rig::{Setup, faults};
use testkit::{Server, eventually};

#[test]
fn promises_hold_while_keys_are_flushed_and_taken_away() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    Setup::on([&primary]).check(|run| {
        faults::flush(run, &primary);
        faults::take_keys_away(run, &primary);
    });
    assert_same_data(&primary, &replica);
}

#[test]
fn nothing_is_lost_when_keys_go_away_and_come_back() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    Setup::on([&primary]).check(|run| {
        for _ in 0..3 {
            faults::juggle_keys(run, &primary);
        }
    });
    assert_same_data(&primary, &replica);
}

/// Under load, the next call on a key would hide a lost wake-up. Here there is none.
#[test]
fn a_lone_waiter_follows_what_happens_to_its_key() {
    let cases = [
        ("FLUSHALL", "MISS"),
        ("FLUSHDB ASYNC", "MISS"),
        ("RENAME row elsewhere", "MISS"),
        ("MOVE row 1", "MISS"),
        ("SWAPDB 0 2", "MISS"),
        ("SWAPDB 0 3", "HIT"),
        ("RENAME value row", "HIT"),
        ("COPY value row REPLACE", "HIT"),
    ];
    let server = Server::start();
    let (mut admin, mut waiter) = (server.connect(), server.connect());
    for (fault, status) in cases {
        admin.pipeline(["FLUSHALL", "SELECT 3", "SET row new", "SELECT 0", "SET value new"]);
        let token = admin.call("GUARD.GET row LEASE 1h").at(2);
        waiter.send("GUARD.GET row WAIT 60s");
        faults::await_waiter(&mut admin);
        assert!(!admin.call(fault).is_error(), "{fault}");
        assert_eq!(waiter.receive().at(0), status, "{fault}");
        assert!(admin.call(format!("GUARD.SETJITTER row old TOKEN {token}")).is_nil(), "{fault}");
        eventually("the waiter has left", || admin.info_int("guard_waiters") == 0);
    }
}
