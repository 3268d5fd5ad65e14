//! The primary is killed, and Sentinel promotes its replica.

use crate::rig::replicas::{assert_same_data, follow};
use crate::rig::{Effect, Setup, Topology, faults};
use testkit::{Sentinel, Server, Setting, eventually, without};

#[test]
fn promises_hold_through_a_failover_for_writes_that_wait_confirmed() {
    without(&[Setting::MinReplicas], "the primary must take writes with its replica cut off");
    without(&[Setting::Cluster], "Sentinel is for servers outside a cluster");
    let mut primary = Server::start();
    let replica = primary.replica(&[]);
    let sentinel = Sentinel::watching(&primary);
    let topology = Topology::Sentinel(sentinel.server.port);
    Setup { topology, waits_for_replica: true, ..Setup::on([&primary]) }.check(|run| {
        // The replica falls behind first, so that there are writes to lose.
        let mut lagging = replica.connect();
        run.fault(Effect::LosesUnconfirmed, || {
            let mut admin = primary.connect();
            admin.pipeline(["ACL SETUSER default -psync -sync", "CLIENT KILL TYPE replica"]);
            run.work(200);
            faults::await_waiter(&mut admin);
            assert!(admin.info_int("master_repl_offset") > lagging.info_int("slave_repl_offset"));
            primary.kill();
            eventually("Sentinel fails over", || sentinel.primary_port() == replica.port);
        });
        // On a busy machine it could take the new primary for dead too, and fail back.
        let out_of_reach = format!("SENTINEL SET {} quorum 2", Sentinel::SERVICE);
        assert_eq!(sentinel.server.connect().call(out_of_reach), "OK");
        primary.restart();
        follow(&primary, &replica);
    });
    assert_same_data(&replica, &primary);
}
