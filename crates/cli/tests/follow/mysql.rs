//! MySQL's and MariaDB's own traps.

use crate::stage::{ORDERS, Stage, brand, runs_on};
use crate::support::{cli, run};
use test_databases::{Brand, PASSWORD};
use testkit::Server;

const BOTH: &[Brand] = &[Brand::MySql, Brand::MariaDb];

#[test]
fn a_server_or_a_table_whose_log_would_mislead_is_refused() {
    if !runs_on(BOTH) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.set_up();
    let own = match brand() {
        Brand::MariaDb => ("log_bin_compress", "ON", "OFF"),
        _ => ("binlog_order_commits", "OFF", "ON"),
    };
    let shared = [("binlog_format", "MIXED", "ROW"), ("binlog_row_image", "MINIMAL", "FULL")];
    for (name, bad, good) in
        shared.into_iter().chain([("binlog_row_metadata", "MINIMAL", "FULL"), own])
    {
        stage.sql.run(format!("SET GLOBAL {name} = {bad}"));
        stage.run("--check").failed(&format!("{name} = '{good}';"));
        stage.run("").failed(&format!("{name} is {bad}"));
        stage.sql.run(format!("SET GLOBAL {name} = {good}"));
    }

    stage.sql.run("SET GLOBAL read_only = ON");
    stage.run("").failed("name the primary");
    let from = stage.database.url(&format!("guard:{PASSWORD}"));
    stage.sql.run("INSERT INTO orders (id) VALUES (1)");
    run(&mut cli(&server.url(), &format!("load f --from {from} --table orders")), "")
        .failed("name the primary");
    stage.sql.run("SET GLOBAL read_only = OFF; CREATE VIEW recent AS SELECT id FROM orders");
    stage.use_flags("--table recent --prefix r: --id id");
    stage.run("").failed("is a view");

    stage.database.restart(&["binlog-do-db=shop"]);
    stage.use_flags(crate::stage::SIMPLE);
    stage.run("").failed("can lack a TRUNCATE or a RENAME");
}

#[test]
fn a_cascade_is_refused_unless_it_is_logged_or_accepted() {
    if !runs_on(BOTH) {
        return;
    }
    let server = Server::start();
    let schema = format!(
        "CREATE TABLE users (id int PRIMARY KEY); {ORDERS}; INSERT INTO users VALUES (7);
         INSERT INTO orders VALUES (1, 7, '')"
    );
    let mut stage = Stage::new(&server, &[], &schema);
    let follower = stage.set_up_and_follow();
    stage.sql.run("ALTER TABLE orders ADD CONSTRAINT owner FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE");

    if !stage.sql.run("SHOW VARIABLES LIKE 'innodb_native_foreign_keys'").is_empty() {
        follower.catch_up();
        stage.redis.fill("order:1");
        stage.sql.run("DELETE FROM users");
        follower.catch_up();
        return assert_eq!(stage.redis.status("order:1"), "MISS");
    }
    follower.await_log("the foreign key owner cascades");
    stage.sql.run("REVOKE REFERENCES ON shop.* FROM guard");
    stage.run("--check").failed("foreign key owner");
    stage.use_file("accept_cascades = true\n[[cache]]\ntable = 'orders'\nprefix = 'order:'");
    stage.run("--check").succeeded("ready");
}

#[test]
fn a_session_that_logs_less_is_followed_or_repaired() {
    if !runs_on(BOTH) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.use_file(
        "[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'
         [[cache]]\ntable = 'orders'\nprefix = 'latest:'\nid = 'user_id'",
    );
    stage.sql.run("INSERT INTO orders VALUES (1, 7, '')");
    let follower = stage.set_up_and_follow();
    let compressing = match brand() {
        Brand::MariaDb => "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 900",
        _ => "SET binlog_transaction_compression = ON",
    };
    for (setting, id) in [
        ("SET binlog_format = STATEMENT", 2),
        ("SET binlog_row_image = MINIMAL", 3),
        (compressing, 4),
    ] {
        stage.redis.fill("order:1 latest:7");
        let mut session = stage.database.connect();
        follower.process.signal("STOP");
        session
            .run(format!("{setting}; UPDATE orders SET note = repeat('{id}', 2000) WHERE id = 1"));
        session.run(format!("INSERT INTO orders VALUES ({id}, 8, repeat('x', 2000))"));
        session.try_rows("SET GLOBAL log_bin_compress = OFF").ok();
        follower.process.signal("CONT");
        follower.catch_up();

        assert_eq!(stage.redis.cached("order:1 latest:7"), "", "{setting}");
        assert!(stage.redis.passes("orders", &id.to_string()), "{setting}");
    }
    // A freeze can interrupt a call to Redis, and the next session then repeats a repair.
    let (needed, may_repeat) = (
        if brand() == Brand::MariaDb { 7.0 } else { 5.0 },
        follower.metrics()["errors_total"] > 0.0,
    );
    assert!(
        follower.repairs() == needed || (may_repeat && follower.repairs() > needed),
        "{}",
        follower.log()
    );
}

#[test]
fn an_xa_transaction_counts_from_its_commit() {
    if !runs_on(BOTH) {
        return;
    }
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    let work = |id| {
        format!("XA START 'x{id}', 'b'; DELETE FROM orders WHERE id = {id}; XA END 'x{id}', 'b'")
    };
    stage.redis.fill("order:1 order:2 order:3");
    stage.sql.run(work(1) + "; XA PREPARE 'x1', 'b'; XA ROLLBACK 'x1', 'b'");
    stage.sql.run(work(2) + "; XA COMMIT 'x2', 'b' ONE PHASE");
    stage.sql.run(work(3) + "; XA PREPARE 'x3', 'b'");
    follower.catch_up();
    assert_eq!(stage.redis.cached("order:1 order:2 order:3"), "order:1 order:3");

    stage.sql.run("XA COMMIT 'x3', 'b'");
    follower.catch_up();
    assert_eq!(
        (stage.redis.cached("order:1 order:3"), follower.repairs()),
        ("order:1".into(), 1.0)
    );

    stage.sql.run(work(1) + "; XA PREPARE 'x1', 'b'");
    follower.catch_up();
    drop(follower);
    let follower = stage.follow();
    follower.catch_up();
    stage.sql.run("XA COMMIT 'x1', 'b'");
    follower.catch_up();
    assert_eq!(stage.redis.status("order:1"), "MISS");
}

#[test]
fn it_follows_the_log_from_file_to_file_and_notices_a_reset() {
    if !runs_on(BOTH) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &["max-binlog-size=4096"], ORDERS);
    let follower = stage.set_up_and_follow();
    let insert = |stage: &mut Stage, ids: std::ops::Range<u32>| {
        ids.for_each(|id| {
            drop(stage.sql.run(format!("INSERT INTO orders VALUES ({id}, 1, repeat('x', 3000))")))
        });
    };
    insert(&mut stage, 0..5);
    follower.catch_up();
    drop(follower);
    insert(&mut stage, 5..10);
    let follower = stage.follow();
    follower.catch_up();
    assert!((0..10).all(|id| stage.redis.passes("orders", &id.to_string())));
    assert_eq!(follower.repairs(), 0.0);

    drop(follower);
    insert(&mut stage, 10..11);
    // A file's time has whole seconds.
    testkit::sleep_ms(1000);
    let reset =
        if brand() == Brand::MySql { "RESET BINARY LOGS AND GTIDS" } else { "RESET MASTER" };
    stage.database.restart(&[]);
    stage.sql = stage.database.connect();
    stage.sql.run(reset);
    insert(&mut stage, 11..200);
    let follower = stage.follow();
    follower.catch_up();
    assert!(stage.redis.passes("orders", "10"));
}
