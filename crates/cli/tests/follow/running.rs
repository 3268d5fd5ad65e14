//! Standing by, stopping, and what an operator sees.

use crate::stage::{Stage, either};
use testkit::{Server, eventually};

#[test]
fn a_second_follower_stands_by_and_takes_over_with_no_repair() {
    let server = Server::start();
    let (mut stage, mut first) = Stage::simple(&server);
    let second = stage.follow();
    second.await_log("standing by");
    let health = second.get("/health");
    assert!(health.starts_with("HTTP/1.1 200") && health.ends_with("standing by\n"), "{health}");
    assert!(second.metrics()["active"] == 0.0 && !second.metrics().contains_key("lag_seconds"));
    stage.redis.fill("order:1 order:2");
    assert_eq!(first.metrics()["errors_total"], 0.0);

    first.process.signal("TERM");
    stage.sql.run("DELETE FROM orders WHERE id = 1");
    assert!(first.process.0.wait().unwrap().success());
    assert!(first.log().ends_with("stopped\n"));
    second.catch_up();

    assert_eq!((stage.redis.cached("order:1 order:2"), second.repairs()), ("order:2".into(), 0.0));
}

#[test]
fn a_frozen_follower_is_replaced_and_does_no_harm_when_it_wakes() {
    let server = Server::start();
    let (mut stage, first) = Stage::simple(&server);
    let second = stage.follow();
    first.process.signal("STOP");
    stage.sql.run("INSERT INTO orders (id) VALUES (4)");
    second.catch_up();

    first.process.signal("CONT");
    first.await_log("standing by");
    stage.sql.run("INSERT INTO orders (id) VALUES (5)");
    second.catch_up();

    assert!(stage.redis.passes("orders", "4") && stage.redis.passes("orders", "5"));
    assert_eq!(second.repairs(), 0.0);
}

#[test]
fn it_lets_the_database_shut_down_says_that_it_is_unwell_and_carries_on() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    let before = follower.metrics();
    follower.wait("health", || follower.get("/health").ends_with("following\n"));
    assert_eq!(before.contains_key("retained_wal_bytes"), either(true, false));
    stage.redis.fill("order:1 order:2");

    stage.database.shut_down();
    eventually("it is unwell", || follower.get("/health").starts_with("HTTP/1.1 503"));
    stage.database.restart(&[]);
    stage.database.connect().run("DELETE FROM orders WHERE id = 1");
    follower.catch_up();

    let after = follower.metrics();
    assert!(after["position"] > before["position"] && after["errors_total"] > 0.0);
    assert_eq!(
        (stage.redis.cached("order:1 order:2"), follower.repairs()),
        ("order:2".into(), 1.0)
    );
}
