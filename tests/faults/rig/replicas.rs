//! Steps that tests of replication share.

use testkit::{Server, eventually};

/// Panics unless the replica holds exactly what the primary does.
#[track_caller]
pub fn assert_same_data(primary: &Server, replica: &Server) {
    let digest = replica.assert_same_as(primary);
    assert!(digest.contains(|digit| digit != '0'), "the primary is empty");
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
    server.is_primary()
}
