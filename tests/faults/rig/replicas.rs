//! Steps that tests of replication share.

use std::collections::BTreeSet;
use testkit::{Server, eventually};

/// Panics unless the replica holds exactly what the primary does.
#[track_caller]
pub fn assert_same_data(primary: &Server, replica: &Server) {
    let mut admin = primary.connect();
    // The pause also stops keys from expiring.
    assert_eq!(admin.call("CLIENT PAUSE 60000 WRITE"), "OK");
    replica.catch_up_with(primary);
    let digest = admin.call("DEBUG DIGEST");
    assert!(digest.to_string().contains(|digit| digit != '0'), "the primary is empty");
    if replica.connect().call("DEBUG DIGEST") != digest {
        let (ours, theirs) = (describe_keys(primary), describe_keys(replica));
        let (lacks, adds) = (ours.difference(&theirs), theirs.difference(&ours));
        panic!("the replica lacks {:?} and adds {:?}", Vec::from_iter(lacks), Vec::from_iter(adds));
    }
    assert_eq!(admin.call("CLIENT UNPAUSE"), "OK");
}

fn describe_keys(server: &Server) -> BTreeSet<String> {
    let mut admin = server.connect();
    let mut keys = BTreeSet::from([admin.call("INFO keyspace").to_string()]);
    for key in admin.call("KEYS *").items() {
        let [kind, digest] =
            ["TYPE", "DEBUG DIGEST-VALUE"].map(|it| admin.call(format!("{it} {key}")));
        keys.insert(format!("{key} {kind} {digest}"));
    }
    keys
}

pub fn follow(replica: &Server, primary: &Server) {
    assert_eq!(replica.connect().call(format!("REPLICAOF 127.0.0.1 {}", primary.port)), "OK");
    await_online(replica, primary);
}

/// A replica can be linked a moment before its primary counts it.
pub fn await_online(replica: &Server, primary: &Server) {
    replica.catch_up_with(primary);
    let online = format!("port={},state=online", replica.port);
    eventually("the primary counts its replica", || {
        primary.connect().call("INFO replication").to_string().contains(&online)
    });
}

pub fn is_primary(server: &Server) -> bool {
    server.connect().info("role") == "master"
}
