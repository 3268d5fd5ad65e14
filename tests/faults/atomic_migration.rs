//! Slots that move whole, as on Valkey 9 and from Redis 8.4: a snapshot, then the stream of writes.

use crate::rig::table::{self, SHARDS};
use crate::rig::{Effect, Setup};
use testkit::{Cluster, Connection, Server, Setting, eventually, skip, without};

fn serves(node: &Server, key: &str) -> bool {
    !node.connect().call(format!("EXISTS {key}")).is_error()
}

fn knows(admin: &mut Connection, subcommand: &str) -> bool {
    !admin.call(format!("COMMAND INFO cluster|{subcommand}")).at(0).is_nil()
}

pub fn two_primaries() -> Cluster {
    without(
        &[Setting::Replica, Setting::MinReplicas],
        "their replica is no node, and cannot follow a move",
    );
    let cluster = Cluster::start(2, false, &["--cluster-allow-replica-migration", "no"]);
    if knows(&mut cluster.nodes[0].connect(), "migrateslots") {
        // As the manual says.
        cluster.nodes.iter().for_each(|node| set_io_threads(node, 1));
    }
    cluster
}

fn set_io_threads(node: &Server, count: u8) {
    let mut admin = node.connect();
    eventually("it can change its threads", || {
        admin.call(format!("CONFIG SET io-threads {count}")) == "OK"
    });
}

pub fn can_move_slots(node: &Server) -> bool {
    ["migrateslots", "migration"].iter().any(|subcommand| knows(&mut node.connect(), subcommand))
}

/// To the other of two primaries, which it returns.
pub fn move_slot<'a>(nodes: &'a [Server], key: &str) -> &'a Server {
    let from = usize::from(!serves(&nodes[0], key));
    let (source, target) = (&nodes[from], &nodes[1 - from]);
    let mut admin = source.connect();
    let slot = admin.call(format!("CLUSTER KEYSLOT {key}"));
    let mut start = || match knows(&mut admin, "migrateslots") {
        true => {
            let id = target.connect().call("CLUSTER MYID");
            admin.call(format!("CLUSTER MIGRATESLOTS SLOTSRANGE {slot} {slot} NODE {id}"))
        }
        false => target.connect().call(format!("CLUSTER MIGRATION IMPORT {slot} {slot}")),
    };
    let reply = start();
    assert!(!reply.is_error(), "{reply}");
    eventually("the slot has moved", || serves(target, key) && !serves(source, key));
    target
}

#[test]
fn promises_hold_while_slots_move_whole() {
    let cluster = two_primaries();
    if !can_move_slots(&cluster.nodes[0]) {
        return skip("all", "this server moves slots only key by key");
    }
    Setup::on(&cluster.nodes).check(|run| {
        for shard in 0..SHARDS {
            run.fault(Effect::HandsOver, || move_slot(&cluster.nodes, &table::filter(shard)));
            run.work(200);
        }
    });
}

#[test]
fn a_lease_a_lock_and_a_filter_move_whatever_the_targets_limits() {
    let cluster = two_primaries();
    if !can_move_slots(&cluster.nodes[0]) {
        return skip("all", "this server moves slots only key by key");
    }
    let [mut admin, mut locker] = [(); 2].map(|()| cluster.nodes[0].connect());
    let lease = admin.call("GUARD.GET row{s} LEASE 1h").at(2);
    admin.pipeline(["GUARD.LOCK lock{s} 1h TOKEN mine", "GUARD.BFRESERVE ids{s} 1e-6 99 TOKEN t"]);
    admin.pipeline(["GUARD.BFLOAD ids{s} t 1", "GUARD.BFCOMMIT ids{s} t"]);
    locker.send("GUARD.LOCK lock{s} 1h WAIT 60s");
    eventually("it waits", || admin.info_int("guard_waiters") == 1);
    cluster.nodes[1].connect().call("CONFIG SET guard.filter-max-bytes 1");

    let mut target = move_slot(&cluster.nodes, "{s}").connect();

    let reply = locker.receive();
    assert!(reply.is_nil() || reply.to_string().starts_with("-MOVED"), "{reply}");
    assert_eq!(target.call(format!("GUARD.SETJITTER row{{s}} v TOKEN {lease}")), "OK");
    assert_eq!(target.call("GUARD.UNLOCK lock{s} mine"), "1");
    assert_eq!(target.call("GUARD.BFINFO ids{s}").field("state"), "inherited");
    assert_eq!(target.call("GUARD.BFTRUST ids{s}"), "OK");
    assert_eq!(target.call("GUARD.BFCHECK ids{s} 1"), "1");
    assert_eq!(target.call("GUARD.BFCHECK ids{s} 2"), "0");
}

#[test]
fn valkey_moves_no_slot_whole_while_its_threads_could_lose_a_write() {
    without(&[Setting::Replica, Setting::MinReplicas], "their replica is no node");
    let cluster = Cluster::start(2, false, &["--io-threads", "2"]);
    let [target, source] = &cluster.nodes[..] else { unreachable!() };
    let mut admin = source.connect();
    if !knows(&mut admin, "migrateslots") || admin.info("valkey_version").as_str() >= "9.2" {
        return skip("all", "only Valkey 9.0 and 9.1 have the fault");
    }
    let id = target.connect().call("CLUSTER MYID");
    let mut is_refused = || {
        let reply = admin.call(format!("CLUSTER MIGRATESLOTS SLOTSRANGE 16383 16383 NODE {id}"));
        reply.is_error() && reply.to_string().contains("guard")
    };
    assert!(is_refused());
    assert!(source.log().contains("unless io-threads is 1"));

    cluster.nodes.iter().for_each(|node| set_io_threads(node, 1));
    move_slot(&cluster.nodes, "{s}");

    set_io_threads(source, 2);
    assert!(is_refused());
}
