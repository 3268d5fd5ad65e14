//! A position belongs to one history of the log, and a filter to the follower that fed it.

use crate::stage::{Follower, ORDERS, Stage, either, runs_on};
use std::process::Command;
use test_databases::Brand;
use testkit::Server;

#[test]
fn a_database_that_is_put_back_from_a_copy_is_repaired_though_its_log_has_passed_the_position() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.sql.run("CREATE TABLE filler (note text)");
    let in_directory = |stage: &Stage, script: &str| {
        assert!(
            Command::new("sh")
                .args(["-c", script])
                .current_dir(stage.database.dir())
                .status()
                .unwrap()
                .success()
        );
    };
    stage.database.shut_down();
    in_directory(&stage, "cp -a data copy");
    stage.database.restart(&[]);
    stage.database.connect().run("INSERT INTO orders (id) VALUES (4)");
    follower.catch_up();
    drop(follower);
    stage.redis.fill("order:4");
    // A binlog's times have whole seconds.
    testkit::sleep_ms(1000);

    stage.database.shut_down();
    in_directory(&stage, "rm -r data && mv copy data");
    stage.database.restart(&[]);
    stage.sql = stage.database.connect();
    stage.sql.run("INSERT INTO orders (id) VALUES (5)");
    (0..500).for_each(|_| drop(stage.sql.run("INSERT INTO filler VALUES (repeat('x', 1000))")));
    let follower = stage.follow();
    follower.catch_up();

    assert_eq!(stage.redis.status("order:4"), "MISS", "{}", follower.log());
    assert_eq!(stage.redis.call(&["GUARD.BFEXISTS", "orders", "5"]), "1");
}

#[test]
fn a_position_that_is_not_at_its_own_transaction_is_a_gap() {
    let server = Server::start();
    let (mut stage, mut follower) = Stage::simple(&server);
    for shift in [0, 1] {
        drop(follower);
        stage.sql.run("UPDATE orders SET note = concat(note, 'x'); UPDATE orders SET user_id = 1");
        let mut record = stage.redis.call(&["GET", "redis-guard:follow:orders"]).json();
        record["position"]["offset"] =
            (record["position"]["offset"].as_u64().unwrap() + shift).into();
        record["position"]["witness"] = "another".into();
        stage.redis.call(&["SET", "redis-guard:follow:orders", &record.to_string()]);
        follower = stage.follow();
        follower.catch_up();
        assert_eq!(follower.repairs(), 1.0, "{}", follower.log());
    }
}

#[test]
fn a_filter_that_is_replaced_while_no_follower_runs_is_built_again_and_no_value_is_lost() {
    let server = Server::start();
    let (mut stage, mut follower) = Stage::simple(&server);
    let replacements =
        ["RENAME older orders", "GUARD.BFRESERVE orders 0.01 100 TOKEN t;GUARD.BFCOMMIT orders t"];
    for (id, replacement) in ["4", "5"].into_iter().zip(replacements) {
        stage.redis.call(&["COPY", "orders", "older"]);
        stage.sql.run(format!("INSERT INTO orders (id) VALUES ({id})"));
        (0..2).for_each(|_| follower.catch_up());
        drop(follower);
        stage.redis.fill("order:1");
        replacement
            .split(';')
            .for_each(|it| drop(stage.redis.call(&Vec::from_iter(it.split(' ')))));

        follower = stage.follow();
        follower.catch_up();
        assert!(stage.redis.passes("orders", id) && follower.log().contains("another copy"));
        assert_eq!(stage.redis.status("order:1"), "HIT");
    }
}

#[test]
fn an_evicted_position_is_written_again_and_a_swapped_database_is_repaired() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.redis.fill("order:1");
    for key in stage.redis.call(&["KEYS", "redis-guard:*"]).items() {
        stage.redis.call(&["DEL", "redis-guard:follow:orders", &key.to_string()]);
        (0..2).for_each(|_| follower.catch_up());
    }
    assert_eq!((stage.redis.status("order:1"), follower.repairs()), ("HIT".into(), 1.0));

    server.connect().pipeline(["SELECT 1", "SET order:1 older", "SWAPDB 0 1"].map(String::from));
    follower.wait("the repair", || stage.redis.status("order:1") == "MISS");
}

#[test]
fn a_filter_has_one_follower() {
    let server = Server::start();
    let (mut stage, first) = Stage::simple(&server);
    stage.sql.run("CREATE TABLE users (id int PRIMARY KEY)");
    stage.use_flags("--table users --prefix user: --filter orders");
    stage.set_up();
    for mode in ["", "--check"] {
        stage.run(mode).failed("is fed by the follower orders");
    }
    stage.run_as_admin("--remove");
    first.catch_up();
    assert!(stage.redis.passes("orders", "1") && first.metrics()["filter_builds_total"] == 1.0);
}

#[test]
fn a_namesake_is_refused_or_unwell_unless_the_leader_does_its_work() {
    let (server, elsewhere) = (Server::start(), Server::start());
    let (mut stage, first) = Stage::simple(&server);
    let mut other_database = Stage::new(&server, &[], ORDERS);
    other_database.set_up();
    other_database.run("").failed("fed from one server");
    other_database.use_flags("--table orders --prefix other:");
    other_database.run("--check").failed("another follower named orders keeps order:");

    stage.use_flags("--table orders --prefix second:");
    stage.run("").failed("a name of its own");
    stage.url = elsewhere.url();
    let second = stage.follow();
    second.await_log("does not keep this one's caches");
    assert!(second.get("/health").starts_with("HTTP/1.1 503"));

    other_database.use_flags("--table orders --prefix other: --name other");
    other_database.set_up_and_follow();
    assert_eq!(first.metrics()["errors_total"], 0.0);
}

#[test]
fn removing_by_another_name_says_that_nothing_was_removed() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.set_up();
    stage.use_flags(&format!("--table {}.orders --prefix order:", either("public", "shop")));
    stage.run_as_admin("--remove").failed("The database has orders: give one as --name");
    stage.run_as_admin("--remove --name orders").succeeded("nothing left");
}

/// The fixture is what the last release wrote for this table. Only its place in the log is made ours.
#[test]
fn a_position_in_the_first_format_is_resumed_with_no_repair() {
    if !runs_on(&[Brand::MySql, Brand::MariaDb]) {
        return;
    }
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    drop(follower);
    let key = "redis-guard:follow:orders";
    let ours = stage.redis.call(&["GET", key]).json();
    let fixture = include_str!("../../../../tests/fixtures/v2/position.json");
    let mut record: serde_json::Value = serde_json::from_str(fixture).unwrap();
    ["offset", "log"].iter().for_each(|it| record["position"][it] = ours["position"][it].clone());
    stage.redis.call(&["SET", key, &record.to_string()]);
    assert_resumes_whole(&mut stage);
}

#[test]
#[ignore = "make test-upgrade builds the last release for it"]
fn the_last_releases_follower_is_taken_over_with_no_repair() {
    let server = Server::start();
    let mut stage =
        Stage::new(&server, &[], &format!("{ORDERS}; INSERT INTO orders (id) VALUES (1), (2)"));
    let old = |flags: &str| {
        let mut old = Command::new(std::env::var("GUARD_LAST_CLI").unwrap());
        old.args(stage.command(&stage.database.admin_url(), flags).get_args());
        old
    };
    assert!(old("--setup").output().unwrap().status.success());
    Follower::start(old("--listen 127.0.0.1:0")).catch_up();
    assert_resumes_whole(&mut stage);
}

fn assert_resumes_whole(stage: &mut Stage) {
    stage.redis.fill("order:1 order:2");
    stage.sql.run("DELETE FROM orders WHERE id = 1; INSERT INTO orders (id) VALUES (9)");
    let follower = stage.follow();
    follower.catch_up();
    assert!(stage.redis.passes("orders", "9"));
    assert_eq!(stage.redis.cached("order:1 order:2"), "order:2");
    assert_eq!((follower.repairs(), follower.metrics()["filter_builds_total"]), (0.0, 0.0));
}
