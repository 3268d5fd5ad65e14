//! Redis's own commands, moving keys from under leases, locks and waiters.

use crate::rig::replicas::assert_same_data;
use crate::rig::{Setup, faults};
use testkit::{Server, Setting, eventually, without};

#[test]
fn promises_hold_while_keys_are_flushed_and_taken_away() {
    without(&[Setting::Eviction], "FLUSHALL takes the ballast");
    without(&[Setting::Cluster], "it needs a second database");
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
    without(&[Setting::Cluster], "it needs a second database");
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
    without(&[Setting::Eviction], "FLUSHALL takes the ballast");
    without(&[Setting::Cluster], "it needs a second database");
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

/// Valkey 9.1.0 leaves the client in the target database if any module listens to key events.
#[test]
fn move_and_copy_leave_a_client_in_its_own_database_after_someone_has_waited() {
    without(&[Setting::Cluster], "it needs a second database");
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["GUARD.LOCK lock 1h", "GUARD.LOCK lock 1h WAIT 1ms", "MSET here 0 moved 1"]);
    for command in ["MOVE moved 1", "COPY here copied DB 2"] {
        assert_eq!(client.call(command), "1");
        assert_eq!(client.call("GET here"), "0", "after {command}");
    }
}
