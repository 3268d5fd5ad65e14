//! Faults that strike blocked clients: pauses, kills, forced unblocking and demotion.

use crate::rig::replicas::assert_same_data;
use crate::rig::{Setup, faults};
use testkit::{Server, Setting, eventually, without};

#[test]
fn promises_hold_through_write_pauses() {
    // With a replica, a write during the pause would crash the server.
    let primary = Server::start();
    let replica = primary.replica(&[]);
    Setup::on([&primary]).check(|run| {
        for _ in 0..4 {
            faults::pause_writes(run, &primary);
            run.work(200);
        }
    });
    assert_same_data(&primary, &replica);
}

#[test]
fn promises_hold_while_waiters_are_killed_and_unblocked() {
    let server = Server::start();
    Setup::on([&server]).check(|run| {
        for _ in 0..10 {
            faults::kill_waiters(run, &server);
            run.work(50);
            faults::unblock_waiters(run, &server);
            run.work(50);
        }
    });
    let mut admin = server.connect();
    eventually("no waiter is left behind", || {
        admin.info_int("guard_waiters") == 0 && admin.info_int("blocked_clients") == 0
    });
}

#[test]
fn promises_hold_through_demotion_and_back() {
    without(&[Setting::Cluster], "a cluster has no FAILOVER command");
    let first = Server::start();
    let second = first.replica(&[]);
    Setup::on([&first, &second]).check(|run| {
        faults::swap_roles(run, &first, &second);
        run.exercise();
        faults::swap_roles(run, &second, &first);
    });
    assert_same_data(&first, &second);
}

#[test]
fn a_demoted_primary_frees_its_waiters_and_grants_nothing() {
    without(&[Setting::Cluster], "a cluster has no REPLICAOF");
    let (server, other) = (Server::start(), Server::start());
    let [mut admin, mut reader, mut locker] = [(); 3].map(|()| server.connect());
    admin.pipeline(["GUARD.GET row LEASE 1h", "GUARD.LOCK lock 1h"]);
    reader.send("GUARD.GET row WAIT 60s");
    locker.send("GUARD.LOCK lock 1h WAIT 60s");
    eventually("both wait", || admin.info_int("guard_waiters") == 2);

    let demote = format!("REPLICAOF 127.0.0.1 {}", other.port);
    admin.pipeline(["MULTI", "DEL row lock", &demote, "EXEC"]);

    for reply in [reader.receive(), locker.receive()] {
        assert!(reply.to_string().starts_with("-UNBLOCKED"), "{reply}");
    }
    server.catch_up_with(&other);
    assert_eq!((admin.info_int("guard_waiters"), admin.call("DBSIZE").int()), (0, 0));
}

#[test]
fn a_waiter_that_is_thrown_out_leaves_its_turn_to_the_next() {
    let server = Server::start();
    let mut admin = server.connect();
    for fault in ["CLIENT KILL ID #", "CLIENT UNBLOCK #", "CLIENT UNBLOCK # ERROR"] {
        let (mut first, mut next) = (server.connect(), server.connect());
        let id = first.call("CLIENT ID").to_string();
        admin.pipeline(["DEL lock", "GUARD.LOCK lock 1h TOKEN holder"]);
        first.send("GUARD.LOCK lock 1h TOKEN first WAIT 60s");
        faults::await_waiter(&mut admin);
        next.send("GUARD.LOCK lock 1h TOKEN next WAIT 60s");
        eventually("both wait", || admin.info_int("guard_waiters") == 2);

        let replies = admin.pipeline([&fault.replace('#', &id), "GUARD.UNLOCK lock holder"]);
        assert!(replies.iter().all(|reply| *reply == "1"), "{fault}");
        assert_eq!(next.receive(), "next", "{fault}");
    }
}
