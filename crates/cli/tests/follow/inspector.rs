//! The inspector, which finds rows that the log never had.

use crate::stage::{ORDERS, Stage, either, runs_on};
use crate::support::{cli, run};
use std::thread;
use test_databases::Brand;
use testkit::Server;

const SLOW: &str = "inspect_rate = 20\n[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'\nerror_rate = 1e-6\n";

#[test]
fn an_unlogged_row_is_found_at_the_top_or_in_its_turn_and_is_reported_everywhere() {
    if !runs_on(&[Brand::MySql, Brand::MariaDb]) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    // A pass takes far longer than the test waits.
    let rows = Vec::from_iter((1..9000).map(|n| format!("({})", n * 2))).join(", ");
    stage.sql.run(format!("INSERT INTO orders (id) VALUES {rows}"));
    stage.use_file(SLOW);
    let follower = stage.set_up_and_follow();
    for id in ["99999", "101"] {
        stage.sql.run(format!("SET sql_log_bin = 0; INSERT INTO orders (id) VALUES ({id})"));
        follower.await_log(&format!("the row {id} of shop.orders was committed"));
        follower.catch_up();
        assert!(stage.redis.passes("orders", id));
    }
    assert_eq!(follower.metrics()["missed_rows_total"], 2.0);
    assert!(follower.get("/health").contains("the inspector found that the row 101"));
    run(&mut cli(&server.url(), "doctor"), "").failed("error: follower-missed-row");
}

#[test]
fn a_pass_reaches_every_row_of_a_key_of_several_columns() {
    let server = Server::start();
    let table =
        "CREATE TABLE orders (shop varchar(9), day date, id int, PRIMARY KEY (shop, day, id))";
    let mut stage = Stage::new(&server, &[], table);
    let shops = ["a''b", "B", either("c\\", "c\\\\"), "é"];
    let rows = Vec::from_iter(
        (0..64).map(|n| format!("('{}', '2026-01-0{}', {n})", shops[n % 4], n / 32 + 1)),
    );
    stage.sql.run(format!("INSERT INTO orders VALUES {}", rows.join(", ")));
    stage.use_file(&format!("{SLOW}id = 'id'"));
    let follower = stage.set_up_and_follow();
    let (mut monitor, mut seen) = (server.connect(), std::collections::BTreeSet::new());
    monitor.call("MONITOR");
    follower.wait("every id is looked up", || {
        for _ in 0..20 {
            let line = monitor.receive().to_string();
            let ids = line.split_once("BFMEXISTS").into_iter().flat_map(|(_, ids)| ids.split('"'));
            seen.extend(ids.filter_map(|id| id.parse::<u32>().ok()));
        }
        seen.len() == 64
    });
    let mut oldest = 0.0;
    follower.wait("the pass ends", || {
        let age = follower.metrics()["pass_age_seconds"];
        age < std::mem::replace(&mut oldest, age)
    });
}

#[test]
fn heavy_writes_and_rebuilds_raise_no_false_alarm() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    let lookups = |stage: &mut Stage| {
        let stats = stage.redis.call(&["INFO", "commandstats"]).to_string().to_lowercase();
        stats
            .split_once("bfmexists:calls=")
            .map_or(0, |(_, it)| it.split(',').next().unwrap().parse().unwrap())
    };
    let mut writer = stage.database.connect();
    let (running, stopped) = std::sync::mpsc::channel::<()>();
    let writing = thread::spawn(move || {
        for first in (10..).step_by(20).take_while(|_| stopped.try_recv().is_err()) {
            let rows = Vec::from_iter((first..first + 20).map(|id| format!("({id})"))).join(", ");
            writer.run(format!(
                "INSERT INTO orders (id) VALUES {rows}; DELETE FROM orders WHERE id < {first} - 200"
            ));
        }
    });
    for round in 1..=3 {
        follower.wait("more lookups", || lookups(&mut stage) >= round * 3);
        stage.redis.call(&["DEL", "orders"]);
    }
    running.send(()).unwrap();
    writing.join().unwrap();
    follower.catch_up();
    assert_eq!(follower.metrics()["missed_rows_total"], 0.0, "{}", follower.log());
}

#[test]
fn a_table_with_no_index_or_a_user_with_no_right_is_reported_and_followed() {
    let server = Server::start();
    let mut stage =
        Stage::new(&server, &[], "CREATE TABLE orders (id int); INSERT INTO orders VALUES (1)");
    stage.use_flags("--table orders --prefix order: --filter orders --id id");
    let follower = stage.set_up_and_follow();
    follower.await_log("has no index to read its ids by");

    stage.redis.call(&["ACL", "SETUSER", "default", "-guard.bfmexists"]);
    stage.sql.run("CREATE INDEX by_id ON orders (id); INSERT INTO orders VALUES (2)");
    follower.await_log("guard.bfmexists");
    follower.catch_up();
    assert!(stage.redis.passes("orders", "2"));
    assert!(
        run(&mut cli(&server.url(), "doctor"), "").text.contains("warning: follower-uninspected")
    );
}
