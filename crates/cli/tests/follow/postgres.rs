//! PostgreSQL's own traps.

use crate::stage::{ORDERS, Stage, runs_on};
use crate::support::{cli, run};
use test_databases::{Brand, PASSWORD};
use testkit::{Server, eventually};

const ONLY: &[Brand] = &[Brand::Postgres];

#[test]
fn a_set_up_that_would_harm_the_application_or_hide_rows_is_refused() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &["wal_level=replica"], ORDERS);
    stage.run("--check").failed("ALTER SYSTEM SET wal_level = logical;");
    stage.database.restart(&["wal_level=logical"]);
    stage.sql = stage.database.connect();
    for (schema, cause) in [
        ("CREATE VIEW t AS SELECT id FROM orders", "is a view"),
        ("CREATE UNLOGGED TABLE t (id int PRIMARY KEY)", "unlogged"),
        ("CREATE TABLE t (a int, id int GENERATED ALWAYS AS (a) STORED)", "generated column id"),
        ("CREATE TABLE t (id int) PARTITION BY HASH (id)", "partitions and no primary key"),
        ("CREATE TABLE t (id int); ALTER TABLE t ENABLE ROW LEVEL SECURITY", "row-level security"),
        (
            "CREATE TABLE t (a int PRIMARY KEY, id int); CREATE PUBLICATION p FOR TABLE t (a)",
            "lists its columns",
        ),
    ] {
        stage.sql.run(schema);
        stage.use_flags("--table t --prefix t: --id id");
        stage.run("--setup").failed(cause).failed("nothing was created");
        if cause == "row-level security" {
            let from = stage.database.url(&format!("guard:{PASSWORD}"));
            let load = format!("load t --from {from} --table t --id id");
            run(&mut cli(&server.url(), &load), "").failed(cause);
        }
        stage.sql.run(if cause == "is a view" { "DROP VIEW t" } else { "DROP TABLE t" });
    }
}

#[test]
fn it_will_not_be_the_synchronous_standby() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.sql.run("ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (other, *)'");
    stage.sql.run("SELECT pg_reload_conf()");

    follower.await_log("would become one");
    eventually("it has let go", || {
        stage.sql.value("SELECT count(*) FROM pg_stat_replication") == "0"
    });
    stage.run("").failed("list the real standbys by name");
}

#[test]
fn setup_keeps_updates_working_and_does_not_queue_the_application_behind_its_lock() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let table =
        "CREATE TABLE orders (id int PRIMARY KEY DEFERRABLE); INSERT INTO orders VALUES (1)";
    let mut stage = Stage::new(&server, &[], table);
    stage.sql.run("BEGIN; SELECT * FROM orders");
    stage.run_as_admin("--setup").failed("lock timeout");
    stage.sql.run("COMMIT; UPDATE orders SET id = 2");

    let follower = stage.set_up_and_follow();
    stage.sql.run("UPDATE orders SET id = 3");
    follower.catch_up();

    assert!(stage.redis.passes("orders", "3"));
}

#[test]
fn a_large_second_key_that_an_update_leaves_alone_is_invalidated() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(
        &server,
        &[],
        &format!("{ORDERS}; ALTER TABLE orders ALTER note SET STORAGE EXTERNAL"),
    );
    stage.use_flags("--table orders --prefix note: --id note");
    stage.run("--check").failed("does not log the old value of note");
    stage.sql.run("INSERT INTO orders VALUES (1, 1, repeat('x', 9000))");
    let follower = stage.set_up_and_follow();
    let key = format!("note:{}", "x".repeat(9000));
    stage.redis.fill(&key);

    stage.sql.run("UPDATE orders SET user_id = 2");
    follower.catch_up();

    assert_eq!((stage.redis.status(&key), follower.repairs()), ("MISS".into(), 1.0));
}

#[test]
fn partitions_are_followed_as_they_come_and_go() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let schema = "CREATE TABLE orders (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
        CREATE TABLE low (note text, id int NOT NULL); CREATE TABLE high (LIKE orders);
        ALTER TABLE orders ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
        INSERT INTO high VALUES (11)";
    let mut stage = Stage::new(&server, &[], schema);
    let follower = stage.set_up_and_follow();
    let mut passing_after = |sql: &str| {
        stage.sql.run(sql);
        follower.catch_up();
        Vec::from_iter(["1", "11", "12"].into_iter().filter(|id| stage.redis.passes("orders", id)))
    };

    assert_eq!(passing_after("INSERT INTO orders VALUES (1)"), ["1"]);
    assert_eq!(passing_after("ALTER TABLE orders ATTACH PARTITION high DEFAULT"), ["1", "11"]);
    assert_eq!(passing_after("INSERT INTO high VALUES (12)"), ["1", "11", "12"]);
    assert_eq!(passing_after("TRUNCATE low"), ["11", "12"]);
    assert_eq!(passing_after("ALTER TABLE orders DETACH PARTITION high"), [""; 0]);

    stage.sql.run("ALTER PUBLICATION redis_guard_orders SET (publish_via_partition_root)");
    stage.run("--check").failed("hides a TRUNCATE");
}

#[test]
fn a_table_that_left_the_publication_for_a_moment_is_repaired() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.sql.run(
        "ALTER PUBLICATION redis_guard_orders DROP TABLE orders; INSERT INTO orders VALUES (4);
         ALTER PUBLICATION redis_guard_orders ADD TABLE orders",
    );
    follower.catch_up();
    assert!(stage.redis.passes("orders", "4"));
}

#[test]
fn idle_tables_keep_no_wal_and_a_lost_slot_is_named_and_replaced() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], &format!("{ORDERS}; CREATE TABLE busy (n int)"));
    stage.use_file(
        "keep_log = '1ms'\n[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'",
    );
    let follower = stage.set_up_and_follow();
    let end = stage.sql.value("INSERT INTO busy VALUES (1); SELECT pg_current_wal_insert_lsn()");
    let is_released = format!("SELECT confirmed_flush_lsn > '{end}' FROM pg_replication_slots");
    follower.wait("the release", || stage.sql.value(&is_released) == "t");

    drop(follower);
    stage.sql.run("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'");
    stage.sql.run("SELECT pg_reload_conf(); INSERT INTO orders VALUES (4)");
    eventually("the slot is lost", || {
        stage.sql.run("INSERT INTO busy VALUES (1); SELECT pg_switch_wal(); CHECKPOINT");
        stage.sql.value("SELECT wal_status FROM pg_replication_slots") == "lost"
    });
    stage.run("").failed("is lost");
    stage.sql.run("ALTER SYSTEM RESET max_slot_wal_keep_size");
    stage.sql.run("SELECT pg_reload_conf()");

    let _follower = stage.set_up_and_follow();
    assert!(stage.redis.passes("orders", "4"));
}

#[test]
fn asynchronous_and_two_phase_commits_are_followed() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let mut stage =
        Stage::new(&server, &["synchronous_commit=off", "max_prepared_transactions=1"], ORDERS);
    let follower = stage.set_up_and_follow();
    stage.sql.run("INSERT INTO orders VALUES (1)");
    stage.sql.run("BEGIN; INSERT INTO orders VALUES (2); PREPARE TRANSACTION 'x'");
    follower.catch_up();
    assert!(stage.redis.passes("orders", "1") && !stage.redis.passes("orders", "2"));

    stage.sql.run("COMMIT PREPARED 'x'");
    follower.catch_up();
    assert!(stage.redis.passes("orders", "2"));
}

#[test]
fn a_slot_that_was_idle_for_too_long_is_blamed_on_that() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.set_up();
    if stage.sql.try_rows("ALTER SYSTEM SET idle_replication_slot_timeout = 1").is_err() {
        return testkit::skip("all", "it needs PostgreSQL 18");
    }
    eventually("the slot is lost", || {
        stage.sql.run("SELECT pg_reload_conf(); CHECKPOINT");
        stage.sql.value("SELECT invalidation_reason FROM pg_replication_slots") != "NULL"
    });
    stage.run("").failed("within idle_replication_slot_timeout");
    stage.sql.run("ALTER SYSTEM RESET idle_replication_slot_timeout");
    stage.sql.run("SELECT pg_reload_conf()");
    stage.set_up_and_follow();
}

#[test]
fn a_restore_of_a_clean_dump_is_repaired() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    let (url, dump) = (stage.database.admin_url(), stage.database.dir().join("dump"));
    let tool = |name, args: &[&str]| {
        let program = test_databases::Programs::current().tool(name);
        let mut tool = std::process::Command::new(program);
        assert!(tool.args(args).arg("-f").arg(&dump).arg(&url).output().unwrap().status.success());
    };
    tool("pg_dump", &["--clean"]);
    stage.sql.run("DELETE FROM orders WHERE id = 1; INSERT INTO orders (id) VALUES (4)");
    follower.catch_up();
    stage.redis.fill("order:4");
    stage.redis.call(&["GUARD.SETNULL", "order:1", "DELETED"]);
    drop(follower);
    tool("psql", &["-X"]);

    let follower = stage.follow();
    stage.sql.run("INSERT INTO orders (id) VALUES (5)");
    follower.catch_up();
    assert_eq!(stage.redis.cached("order:1 order:4"), "");
    assert!(stage.redis.passes("orders", "1") && stage.redis.passes("orders", "5"));
}

#[test]
fn what_is_done_and_undone_while_no_follower_runs_leaves_nothing_cached() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let schema = "CREATE TABLE orders (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF orders DEFAULT; INSERT INTO orders VALUES (1);
        CREATE TABLE visitor (LIKE orders); INSERT INTO visitor VALUES (7)";
    let mut stage = Stage::new(&server, &[], schema);
    drop(stage.set_up_and_follow());
    for (sql, left) in [
        (
            "ALTER TABLE orders ATTACH PARTITION visitor FOR VALUES FROM (7) TO (8); DROP TABLE visitor",
            "order:1",
        ),
        ("ALTER SCHEMA public RENAME TO away; ALTER SCHEMA away RENAME TO public", ""),
    ] {
        stage.redis.fill("order:1 order:7");
        stage.sql.run(sql);
        stage.follow().catch_up();
        assert_eq!(stage.redis.cached("order:1 order:7"), left);
    }
}

#[test]
fn a_type_that_prints_another_way_is_repaired_though_no_row_is_rewritten() {
    if !runs_on(ONLY) {
        return;
    }
    let server = Server::start();
    let schema = "CREATE TYPE place AS (x int, y int); SET timezone = 'UTC';
        CREATE TABLE orders (id int PRIMARY KEY, at timestamp, route place[]); INSERT INTO orders VALUES (1)";
    let mut stage = Stage::new(&server, &[], schema);
    let follower = stage.set_up_and_follow();
    for sql in [
        "ALTER TABLE orders ALTER at TYPE timestamptz",
        "ALTER TYPE place RENAME ATTRIBUTE x TO z",
        "ALTER TYPE place DROP ATTRIBUTE y",
    ] {
        stage.redis.fill("order:1");
        stage.sql.run(sql);
        follower.wait(sql, || stage.redis.status("order:1") == "MISS");
        follower.catch_up();
    }
}
