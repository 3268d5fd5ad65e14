//! What `doctor` makes of a real follower.

use crate::stage::{ORDERS, Stage};
use crate::support::{Outcome, cli, run};
use testkit::{Server, eventually};

#[test]
fn a_follower_that_is_missing_repairing_or_stopped_is_found() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    let doctor = |args: &str| run(&mut cli(&server.url(), &format!("doctor {args}")), "");
    let has = |outcome: Outcome, words: &[&str]| words.iter().all(|it| outcome.text.contains(it));
    doctor("--follower orders")
        .failed("error: follower-missing")
        .failed("Start redis-guard follow");

    // Its first start empties the cache, which at this rate takes minutes.
    server.connect().pipeline((0..5000).map(|id| format!("SET order:{id} old")));
    stage.use_file(
        "trust = '1s'\nclear_rate = 10\n[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'",
    );
    stage.set_up();
    let follower = stage.follow();
    follower.wait("the repair", || has(doctor(""), &["warning: follower-repairing", "Wait."]));
    drop(follower);

    server.connect().call("FLUSHALL");
    let follower = stage.follow();
    follower
        .wait("no finding", || has(doctor(""), &["1 filter, 1 follower", "0 errors, 0 warnings"]));
    drop(follower);
    let stopped = ["error: follower-behind", "The follower orders is", "Start it, or read its log"];
    eventually("it is behind", || has(doctor("--follower orders"), &stopped));
}
