//! A replica that loses its link or its process must end up equal, and be fit to take over.

use crate::rig::replicas::{assert_same_data, await_online};
use crate::rig::{Effect, Setup, faults};
use testkit::{Server, Setting, without};

/// Returns the replica's log.
fn resyncs_and_takes_over(primary_config: &str, replica_args: &[&str]) -> String {
    without(&[Setting::Cluster], "a cluster has no FAILOVER command");
    let primary = Server::with_config(primary_config, &[]);
    let replica = primary.replica(replica_args);
    Setup::on([&primary, &replica]).check(|run| {
        faults::resync_fully(run, &primary, &replica);
        run.work(300);
        faults::resync_partly(run, &primary, &replica);
        run.fault(Effect::Interrupts, || assert_same_data(&primary, &replica));
        faults::swap_roles(run, &primary, &replica);
    });
    assert_same_data(&replica, &primary);
    replica.log()
}

#[test]
fn a_replica_resyncs_through_a_file() {
    resyncs_and_takes_over("repl-diskless-sync no", &[]);
}

#[test]
fn a_replica_resyncs_straight_from_the_socket() {
    let log = resyncs_and_takes_over("", &["--repl-diskless-load", "swapdb"]);
    assert!(log.contains("Discarding old DB in background"), "{log}");
}

#[test]
fn a_replica_with_other_settings_still_holds_the_same_data() {
    let primary = Server::start();
    let policies = r#"{"": {"ttl": "1s", "jitter": "0", "lease": "1ms", "id_pattern": "none"}}"#;
    let limits =
        ["--guard.filter-max-bytes", "1", "--maxmemory", "1", "--guard.policies", policies];
    let mut replica = primary.replica(&limits);
    Setup::on([&primary]).check(|run| {
        faults::while_replica_is_away(run, || {
            replica.restart();
            await_online(&replica, &primary);
        });
        run.work(1000);
    });
    assert_same_data(&primary, &replica);
    assert!(replica.connect().info_int("guard_filter_bytes") > 0);
}
