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
    Cluster::start(2, false, &["--cluster-allow-replica-migration", "no"])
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
            run.fault(Effect::Interrupts, || move_slot(&cluster.nodes, &table::filter(shard)));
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
    assert_eq!(target.call("GUARD.BFCHECK ids{s} 1"), "1");
    assert_eq!(target.call("GUARD.BFCHECK ids{s} 2"), "0");
}
