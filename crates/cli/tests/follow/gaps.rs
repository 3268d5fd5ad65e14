//! Changes that the log does not spell out, on every database.

use crate::stage::{ORDERS, SIMPLE, Stage, either, runs_on};
use std::thread;
use test_databases::Brand;
use testkit::{Server, eventually, sleep_ms};

#[test]
fn a_repair_removes_the_caches_values_and_nothing_else_under_its_prefixes() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.use_file(
        "[[cache]]\ntable = 'orders'\nprefix = 'o[r]*:'\nfilter = 'o[r]*:9'
         tags = ['user:$user_id']\ntagged_prefixes = ['list:']",
    );
    stage.sql.run("INSERT INTO orders (id) VALUES (1)");
    let follower = stage.set_up_and_follow();
    let spared = "o[r]*:sequence or:1 list:count o[r]*:2";
    stage.redis.fill(&format!("o[r]*:1 {spared}"));
    stage.redis.call(&["SET", "o[r]*:2", &format!("lock:{:032x}", 7)]);
    stage.redis.call(&["GUARD.SETNULL", "o[r]*:3"]);
    stage.redis.call(&["GUARD.SETJITTER", "list:7", "old", "TAGS", "1", "user:7"]);

    stage.sql.run("TRUNCATE orders");
    follower.catch_up();

    assert_eq!(stage.redis.cached(&format!("o[r]*:1 o[r]*:3 list:7 {spared}")), spared);
    assert!(!stage.redis.passes("o[r]*:9", "1"));
    assert!(follower.log().contains("repairing"));
}

#[test]
fn a_table_swapped_by_renaming_is_repaired_even_if_no_follower_ran() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    drop(follower);
    stage.redis.fill("order:1");
    stage.sql.run(ORDERS.replace("orders", "next") + "; INSERT INTO next (id) VALUES (9)");
    stage.sql.run("ALTER TABLE orders RENAME TO last; ALTER TABLE next RENAME TO orders");
    if either(true, false) {
        stage.run("").failed("the publication redis_guard_orders lacks a table");
    }

    let follower = stage.set_up_and_follow();
    stage.sql.run("INSERT INTO orders (id) VALUES (10); INSERT INTO last (id) VALUES (11)");
    follower.catch_up();

    assert_eq!(stage.redis.status("order:1"), "MISS");
    let passing = ["1", "9", "10", "11"].map(|id| stage.redis.passes("orders", id));
    assert_eq!(passing, [false, true, true, false]);
}

#[test]
fn a_column_that_is_rewritten_is_repaired_and_everyday_ddl_is_not() {
    let server = Server::start();
    let mut stage =
        Stage::new(&server, &[], &format!("{ORDERS}; INSERT INTO orders (id) VALUES (1), (2)"));
    stage.use_flags(&format!("{SIMPLE} --owns-prefix"));
    let follower = stage.set_up_and_follow();
    stage.redis.fill("order:1 order:2");
    stage.sql.run("CREATE INDEX by_user ON orders (user_id); CREATE TABLE other (id int)");
    stage.sql.run(format!("ALTER TABLE orders ADD extra int {}", either("", "FIRST")));
    stage.sql.run(either("ANALYZE orders", "ANALYZE TABLE orders"));
    stage.sql.run("TRUNCATE other; DELETE FROM orders WHERE id = 2");
    follower.catch_up();
    assert_eq!(
        (stage.redis.cached("order:1 order:2"), follower.repairs()),
        ("order:1".into(), 1.0)
    );

    stage.sql.run(either(
        "ALTER TABLE orders ALTER id TYPE text USING 'x' || id",
        "ALTER TABLE orders MODIFY id varchar(9) COLLATE utf8mb4_bin",
    ));
    stage.sql.run("INSERT INTO orders (id) VALUES ('new')");
    follower.catch_up();

    assert_eq!(stage.redis.status("order:1"), "MISS");
    assert!(stage.redis.passes("orders", either("x1", "1")) && stage.redis.passes("orders", "new"));
}

#[test]
fn a_log_that_has_lost_the_position_is_repaired() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    drop(follower);
    stage.redis.fill("order:1");
    stage.sql.run("DELETE FROM orders WHERE id = 1; INSERT INTO orders (id) VALUES (4)");
    stage.lose_the_log();

    let follower = stage.follow();
    follower.catch_up();

    assert!(follower.log().contains("the log no longer has the position"));
    assert_eq!(stage.redis.status("order:1"), "MISS");
    assert!(stage.redis.passes("orders", "4"));
}

#[test]
fn another_databases_position_is_not_trusted() {
    let server = Server::start();
    let (first, follower) = Stage::simple(&server);
    drop((follower, first));
    let mut second = Stage::new(&server, &[], ORDERS);
    second.set_up();
    second.sql.run("INSERT INTO orders (id) VALUES (9)");
    // So that its log reaches past the first one's position.
    second.sql.run("CREATE TABLE filler (note text)");
    (0..500).for_each(|_| drop(second.sql.run("INSERT INTO filler VALUES (repeat('x', 1000))")));

    second.follow().catch_up();

    assert!(second.redis.call(&["GUARD.BFMEXISTS", "orders", "1", "9"]).items() == ["0", "1"]);
}

#[test]
fn a_flushed_position_and_a_changed_setting_are_repaired() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.redis.call(&["FLUSHALL"]);
    follower.catch_up();
    assert!(follower.log().contains("the position in Redis has changed"));
    assert!(stage.redis.passes("orders", "1"));
    drop(follower);

    stage.use_flags("--table orders --prefix order: --filter orders --id n$id");
    let follower = stage.follow();
    follower.catch_up();
    assert!(stage.redis.passes("orders", "n1") && !stage.redis.passes("orders", "1"));
}

#[test]
fn a_repair_after_a_flush_does_not_wait_for_the_kept_log_to_be_read_again() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.sql.run("INSERT INTO orders (id) VALUES (41), (42)");
    follower.catch_up();
    drop(follower);
    stage.redis.call(&["FLUSHALL"]);
    let follower = stage.follow();
    follower.catch_up();
    assert!(stage.redis.passes("orders", "42"));
    let mut metrics = follower.metrics().into_iter();
    assert_eq!(metrics.find(|(name, _)| name.contains("changes_total")).unwrap().1, 0.0);
}

#[test]
fn a_first_start_does_not_skip_a_commit_that_readers_cannot_see_yet() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.use_file(
        "inspect_rate = 0\n[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'",
    );
    stage.set_up();
    let mut writer = stage.database.connect();
    stage.hold_commits(true);
    let writing = thread::spawn(move || {
        eventually("it is set", || writer.value("SHOW synchronous_standby_names") == "nobody");
        // The server's own processes take it a moment later.
        sleep_ms(500);
        writer.run("INSERT INTO orders (id) VALUES (42)")
    });
    eventually("the commit is held", || stage.held_commits() == 1);
    let follower = stage.follow();
    follower.await_log("following");
    sleep_ms(1500);
    stage.hold_commits(false);
    writing.join().unwrap();
    follower.catch_up();
    assert!(stage.redis.passes("orders", "42"));
}

#[test]
fn a_filter_that_cannot_be_built_holds_up_no_invalidation() {
    let server = Server::with(&["--guard.filter-max-bytes", "1000"]);
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.set_up();
    let follower = stage.follow();
    follower.await_log("cannot build orders");
    stage.redis.fill("order:1 order:2");

    stage.sql.run("INSERT INTO orders (id) VALUES (1)");
    follower.wait("the invalidation", || stage.redis.status("order:1") == "MISS");
    follower.wait("health says so", || follower.get("/health").contains("keeps failing"));
    stage.redis.call(&["CONFIG", "SET", "guard.filter-max-bytes", "512mb"]);
    follower.catch_up();

    assert!(stage.redis.passes("orders", "1"));
    assert_eq!(stage.redis.status("order:2"), "HIT");
}

#[test]
fn a_repair_spares_a_position_under_its_prefix() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], "CREATE TABLE users (id varchar(40) PRIMARY KEY)");
    stage.use_file(
        "[[cache]]\ntable = 'users'\nprefix = 'r'\nid = '${id:exact}'\nowns_prefix = true",
    );
    stage.redis.fill("row redis-guard:follow:other");
    let follower = stage.set_up_and_follow();
    follower.catch_up();
    assert_eq!(stage.redis.cached("row redis-guard:follow:other"), "redis-guard:follow:other");
}

#[test]
fn an_older_copy_of_the_filter_is_not_marked_but_built_again() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    follower.catch_up();
    stage.redis.call(&["COPY", "orders", "older"]);
    stage.sql.run("INSERT INTO orders (id) VALUES (4)");
    follower.catch_up();
    stage.redis.call(&["RENAME", "older", "orders"]);
    follower.wait("it gates again", || {
        let is_gating = !stage.redis.passes("orders", "999");
        assert!(stage.redis.passes("orders", "4"), "a real row is turned away");
        is_gating
    });
    follower.await_log("another copy has replaced it");
}
