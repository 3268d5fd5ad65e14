//! What plain SQL does to keys, filters and tags.

use crate::stage::{ORDERS, Stage, either};
use redis_guard_client::{Guard, Outcome};
use std::convert::Infallible;
use std::thread;
use testkit::{Server, eventually, sleep_ms};

#[test]
fn plain_sql_keeps_keys_and_filter_current() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    assert!(stage.redis.passes("orders", "3") && !stage.redis.passes("orders", "4"));
    stage.redis.fill("order:1 order:2 order:3 order:5 order:6");
    stage.redis.call(&["GUARD.SETNULL", "order:4"]);
    stage.redis.call(&["HSET", "order:7", "not", "ours"]);

    stage.sql.run(
        "INSERT INTO orders (id) VALUES (4), (7); UPDATE orders SET note = 'new' WHERE id = 1",
    );
    stage.sql.run("DELETE FROM orders WHERE id = 2; UPDATE orders SET id = 5 WHERE id = 3");
    stage.sql.run("BEGIN; INSERT INTO orders (id) VALUES (6); ROLLBACK");
    follower.catch_up();

    assert_eq!(stage.redis.cached("order:1 order:2 order:3 order:4 order:5 order:6"), "order:6");
    let passing = ["4", "5", "6", "7"].map(|id| stage.redis.passes("orders", id));
    assert_eq!(passing, [true, true, false, true]);
    assert_eq!(follower.repairs(), 1.0);
    assert!(follower.metrics()["changes_total"] >= 5.0);
}

#[test]
fn a_file_covers_several_tables_second_keys_versions_and_tags() {
    let server = Server::start();
    let lines = "CREATE TABLE items (shop int, line int, amount int, PRIMARY KEY (shop, line))";
    let mut stage = Stage::new(&server, &[], &format!("{ORDERS}; {lines}"));
    stage.use_file(
        r#"[[cache]]
        table = "orders"
        prefix = "order:"
        version = 1
        soft = "1h"
        tags = ["user:$user_id"]
        tagged_prefixes = ["list:"]
        [[cache]]
        table = "orders"
        prefix = "latest:"
        id = "user_id"
        settle = "1h"
        [[cache]]
        table = "items"
        prefix = "item:"
        id = "$shop/$line"
        filter = "items"
        shards = 4"#,
    );
    stage.sql.run("INSERT INTO orders VALUES (1, 7, NULL), (2, NULL, NULL)");
    let follower = stage.set_up_and_follow();
    let shard = redis_guard_client::shard_of(b"3/4", 4.try_into().unwrap());
    let item = format!("item:{{{shard}}}:3/4");
    stage.redis.fill(&format!("order:1 v1:order:1 v2:order:1 v1:order:2 latest:7 latest:8 {item}"));
    for user in ["7", "8", "9"] {
        let (key, tag) = (format!("list:{user}"), format!("user:{user}"));
        stage.redis.call(&["GUARD.SETJITTER", &key, "old", "TAGS", "1", &tag]);
    }

    stage.sql.run("UPDATE orders SET user_id = 8 WHERE id = 1; DELETE FROM orders WHERE id = 2");
    stage.sql.run("INSERT INTO items VALUES (3, 4, 1)");
    follower.catch_up();

    for key in ["order:1", "v1:order:1", "v2:order:1", "list:7", "list:8"] {
        assert_eq!(stage.redis.status(key), "STALE", "{key}");
    }
    assert_eq!(
        stage.redis.cached(&format!("v1:order:2 latest:7 latest:8 {item} list:9")),
        "list:9"
    );
    assert_eq!(stage.redis.status("list:9"), "HIT");
    assert!(stage.redis.call(&["GUARD.EXPLAIN", "latest:7"]).field("settle_ms").int() > 0);
    assert!(stage.redis.passes(&format!("items:4:{{{shard}}}"), "3/4"));
}

#[test]
fn a_change_is_applied_only_once_readers_can_see_it() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    let mut writer = stage.database.connect();
    // Until its commit, so that on MySQL it need not queue behind a held beat.
    follower.process.signal("STOP");
    stage.redis.fill("order:1");
    stage.hold_commits(true);
    let writing = thread::spawn(move || {
        eventually("the writer has the setting", || {
            either(true, false)
                .then(|| writer.value("SHOW synchronous_standby_names"))
                .is_none_or(|it| it == "nobody")
        });
        // The server's own processes take it a moment later.
        sleep_ms(500);
        writer.run("UPDATE orders SET note = 'new' WHERE id = 1")
    });
    eventually("the commit is held", || stage.held_commits() == 1);
    follower.process.signal("CONT");

    sleep_ms(1000);
    assert_eq!(stage.sql.value("SELECT note FROM orders WHERE id = 1"), "NULL");
    assert_eq!(stage.redis.status("order:1"), "HIT");

    stage.hold_commits(false);
    writing.join().unwrap();
    follower.catch_up();
    assert_eq!(stage.redis.status("order:1"), "MISS");
}

#[test]
fn a_confirmed_read_after_an_insert_is_never_absent_even_with_the_follower_dead() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.use_file(
        "trust = '1h'\n[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'",
    );
    let follower = stage.set_up_and_follow();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let guard = runtime.block_on(Guard::connect(&server.url())).unwrap();
    let orders =
        runtime.block_on(async { guard.cache("order:").filter("orders").build().unwrap() });
    let read = |id: u32| {
        runtime.block_on(orders.get(id, async || Ok::<_, Infallible>(Some("row")))).unwrap()
    };
    let mut bogus = 1_000_000..;
    eventually("a bogus id is turned away", || read(bogus.next().unwrap()) == Outcome::Absent);

    let mut follower = Some(follower);
    for id in 0..52 {
        follower.take_if(|_| id == 50);
        stage.sql.run(format!("INSERT INTO orders (id) VALUES ({id})"));
        assert_eq!(read(id), Outcome::Loaded("row".into()), "{id}");
    }
    assert_eq!(stage.redis.gate("orders", "51"), "ABSENT");
}

#[test]
fn the_filter_lapses_without_its_follower_and_is_current_again_with_it() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.use_file(
        "trust = '1s'\n[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'",
    );
    drop(stage.set_up_and_follow());
    stage.redis.fill("order:1 order:2");
    stage.sql.run("INSERT INTO orders (id) VALUES (1)");
    sleep_ms(1000);
    assert_eq!(stage.redis.gate("orders", "1"), "OPEN");

    let follower = stage.follow();
    follower.catch_up();

    assert!(stage.redis.passes("orders", "1") && !stage.redis.passes("orders", "2"));
    assert_eq!(stage.redis.cached("order:1 order:2"), "order:2");
    assert_eq!(follower.repairs(), 0.0);
}

#[test]
fn a_full_redis_still_takes_invalidations_and_marks() {
    let server = Server::start();
    let (mut stage, follower) = Stage::simple(&server);
    stage.redis.fill("order:1");
    stage.redis.call(&["CONFIG", "SET", "maxmemory", "1"]);

    stage.sql.run("DELETE FROM orders WHERE id = 1; INSERT INTO orders (id) VALUES (4)");
    follower.catch_up();

    assert_eq!(stage.redis.call(&["EXISTS", "order:1"]), "0");
    assert!(stage.redis.passes("orders", "4"));
    assert_eq!(follower.metrics()["errors_total"], 0.0, "{}", follower.log());
}

#[test]
fn a_filter_that_fills_up_or_goes_missing_is_built_again_and_no_value_is_lost() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.use_file(
        "[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'\ncapacity = 1000",
    );
    let follower = stage.set_up_and_follow();
    stage.redis.fill("order:0");
    let rows = Vec::from_iter((1..=9000).map(|id| format!("({id})"))).join(",");
    let holds_all = |stage: &mut Stage| {
        (1..=9000).step_by(7).all(|id| stage.redis.passes("orders", &id.to_string()))
    };

    stage.sql.run(format!("INSERT INTO orders (id) VALUES {rows}"));
    follower.wait("a larger filter", || follower.metrics()["filter_builds_total"] == 2.0);
    assert_eq!(stage.redis.call(&["GUARD.BFINFO", "orders"]).field("capacity"), "18000");
    assert!(holds_all(&mut stage));

    stage.redis.call(&["DEL", "orders"]);
    follower.wait("a new filter", || follower.metrics()["filter_builds_total"] == 3.0);
    assert!(holds_all(&mut stage));

    stage.redis.call(&["GUARD.BFSUSPEND", "orders"]);
    follower.catch_up();
    assert_eq!(stage.redis.gate("orders", "0"), "OPEN");
    assert_eq!(stage.redis.cached("order:0"), "order:0");
}
