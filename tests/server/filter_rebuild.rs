//! Rebuilding under live reads and row creation.

use crate::support::{build_filter, count, ids, statuses};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use testkit::Server;

#[test]
fn no_real_id_is_rejected_while_rebuilds_commit_and_are_abandoned() {
    let server = Server::start();
    build_filter(&mut server.connect(), "f", "0.0001 100", 0..100);
    // Rows are in the database below `committed`, and their INVALIDATE has returned below `known`.
    let (committed, known, is_done) =
        (AtomicU64::new(100), AtomicU64::new(100), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut redis = server.connect();
            while !is_done.load(SeqCst) {
                let id = committed.fetch_add(1, SeqCst);
                redis.call(format!("GUARD.INVALIDATE row:{{f}}:{id} FILTER f {id}")).int();
                known.store(id + 1, SeqCst);
            }
        });
        scope.spawn(|| {
            let mut redis = server.connect();
            while !is_done.load(SeqCst) {
                let newest = known.load(SeqCst);
                for id in (newest - 20..newest).chain([0, newest / 2]) {
                    assert_eq!(redis.call(format!("GUARD.BFCHECK f {id}")), "1", "id {id}");
                }
            }
        });
        let mut redis = server.connect();
        let endings = ["BFCOMMIT", "BFABORT", "BFCOMMIT"].into_iter().cycle().take(30);
        let outcomes: Vec<_> = endings
            .map(|ending| {
                let token = redis.call("GUARD.BFRESERVE f 0.0001 100");
                redis.call(format!("GUARD.BFLOAD f {token} {}", ids(0..committed.load(SeqCst))));
                testkit::sleep_ms(5);
                redis.call(format!("GUARD.{ending} f {token}"))
            })
            .collect();
        is_done.store(true, SeqCst);
        assert!(outcomes.iter().all(|outcome| *outcome == "OK" || *outcome == "1"));
    });
    let (mut redis, rows) = (server.connect(), known.load(SeqCst));
    let read = |id| format!("GUARD.GET row:{{f}}:{id} FILTER f {id}");
    assert_eq!(count(&statuses(&mut redis, (0..rows).map(read)), "ABSENT"), 0);
    assert!(count(&statuses(&mut redis, (rows..rows + 100).map(read)), "ABSENT") > 95);
}
