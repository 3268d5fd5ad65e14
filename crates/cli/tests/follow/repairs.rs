//! What starts a repair, and what a repair costs the database.

use crate::stage::{ORDERS, Stage, either, numbers};
use testkit::Server;

const PARTITIONED: [&str; 2] = [
    "CREATE TYPE mood AS ENUM ('new');
     CREATE TABLE orders (id int PRIMARY KEY, note varchar(9), memo text, state mood) PARTITION BY RANGE (id);
     CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (10);
     CREATE TABLE high PARTITION OF orders FOR VALUES FROM (10) TO (20); CREATE SCHEMA staging",
    "CREATE TABLE orders (id int PRIMARY KEY, note varchar(9), state enum('new'), KEY a (note)) PARTITION BY RANGE (id)
     (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN (20)); CREATE SCHEMA staging",
];
/// So slow that a test sees only what is removed at once.
const SLOW: &str = "clear_rate = 1\n[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'\nsoft = '1h'";

fn partitioned(server: &Server) -> Stage {
    let mut stage = Stage::new(server, &[], either(PARTITIONED[0], PARTITIONED[1]));
    stage.sql.run("INSERT INTO orders (id) VALUES (1), (11)");
    stage.use_file(SLOW);
    stage
}

#[test]
fn maintenance_starts_no_repair_whether_the_follower_runs_or_not() {
    let maintenance = either(
        "CREATE TABLE later PARTITION OF orders FOR VALUES FROM (20) TO (30)
         TRUNCATE later
         DROP TABLE later
         ALTER TABLE orders ALTER note SET STATISTICS 10
         VACUUM FULL orders
         CLUSTER orders USING orders_pkey
         REINDEX TABLE orders
         ALTER TYPE mood ADD VALUE IF NOT EXISTS 'paid'
         CREATE TABLE staging.orders (id int); TRUNCATE staging.orders; DROP TABLE staging.orders
         GRANT SELECT ON orders TO public",
        "ALTER TABLE orders ADD PARTITION (PARTITION later VALUES LESS THAN (30))
         ALTER TABLE orders ANALYZE PARTITION low, high
         ALTER TABLE orders DROP PARTITION later
         ALTER TABLE orders RENAME INDEX a TO b; ALTER TABLE orders RENAME INDEX b TO a
         ALTER TABLE orders MODIFY note varchar(200), MODIFY state enum('new', 'paid')
         OPTIMIZE TABLE orders
         CREATE TABLE staging.orders (id int); TRUNCATE staging.orders; DROP TABLE staging.orders
         CREATE TABLE stats (orders int); ALTER TABLE stats MODIFY orders bigint
         SET binlog_format = STATEMENT; REPLACE INTO stats (orders) SELECT count(*) + bit_xor(crc32(id)) * 0 FROM orders
         SET binlog_format = ROW; DROP TABLE stats",
    );
    let server = Server::start();
    let mut stage = partitioned(&server);
    let follower = stage.set_up_and_follow();
    stage.redis.fill("order:1 order:11");
    for sql in maintenance
        .lines()
        .chain(either(Some("ALTER TABLE orders ALTER note TYPE varchar(200)"), None))
    {
        stage.sql.run(sql);
        follower.catch_up();
        assert_eq!(follower.repairs(), 1.0, "{sql}\n{}", follower.log());
    }
    // PostgreSQL shows that the partition was empty.
    assert_eq!(
        follower.log().contains("looking for rows"),
        either(false, true),
        "{}",
        follower.log()
    );

    let on_demand = either(
        "CREATE TABLE first PARTITION OF orders FOR VALUES FROM (-9) TO (0); INSERT INTO orders VALUES (-1)",
        "INSERT INTO orders (id) VALUES (-1)",
    );
    stage.sql.run(on_demand);
    follower.catch_up();
    assert!(stage.redis.passes("orders", "-1") && follower.repairs() == 1.0, "{}", follower.log());

    drop(follower);
    maintenance.lines().for_each(|sql| drop(stage.sql.run(sql)));
    let follower = stage.follow();
    follower.catch_up();
    assert_eq!(follower.repairs(), 0.0, "{}", follower.log());
    assert_eq!(["order:1", "order:11"].map(|key| stage.redis.status(key)), ["HIT"; 2]);
}

#[test]
fn rows_that_have_gone_are_never_stale_and_the_others_and_the_gate_are_left_alone() {
    let server = Server::start();
    let mut stage = partitioned(&server);
    let follower = stage.set_up_and_follow();
    stage.redis.call(&["CONFIG", "RESETSTAT"]);
    stage.redis.fill("order:1 order:11");
    stage.sql.run(either("DROP TABLE low", "ALTER TABLE orders DROP PARTITION low"));
    follower.catch_up();
    assert_eq!(["order:1", "order:11"].map(|key| stage.redis.status(key)), ["MISS", "HIT"]);

    stage.sql.run("TRUNCATE orders");
    follower.catch_up();
    assert_eq!(stage.redis.status("order:11"), "MISS");
    assert!(!stage.redis.call(&["INFO", "commandstats"]).to_string().contains("bfsuspend"));
}

#[test]
fn a_repair_paces_only_the_values_of_rows_that_exist() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], ORDERS);
    stage.use_file(&SLOW.replace("soft = '1h'", ""));
    let ids =
        |ids: std::ops::Range<u32>| Vec::from_iter(ids.map(|id| format!("({id})"))).join(", ");
    let keys =
        |ids: std::ops::Range<u32>| Vec::from_iter(ids.map(|id| format!("order:{id}"))).join(" ");
    stage.sql.run(format!("INSERT INTO orders (id) VALUES {}", ids(0..1000)));
    drop(stage.set_up_and_follow());
    stage.redis.fill(&keys(0..1000));
    (1000..1100)
        .for_each(|id| drop(stage.redis.call(&["GUARD.SETNULL", &format!("order:{id}"), "5m"])));
    stage.sql.run(format!(
        "DELETE FROM orders WHERE id < 100; INSERT INTO orders (id) VALUES {}",
        ids(1000..1100)
    ));
    stage.lose_the_log();

    let follower = stage.follow();
    follower.await_log("of rows that have gone");
    assert_eq!(stage.redis.cached(&format!("{} {}", keys(0..100), keys(1000..1100))), "");
    assert!(stage.redis.passes("orders", "1099") && !stage.redis.passes("orders", "5000"));
    assert!(stage.redis.cached(&keys(100..1000)).split(' ').count() > 700);
    assert_eq!(follower.metrics()["repairing"], 1.0);
}

#[test]
fn a_bulk_insert_leaves_few_settle_windows_and_is_settled_all_the_same() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], &format!("{ORDERS}; {}", numbers(150)));
    stage.use_file("[[cache]]\ntable = 'orders'\nprefix = 'order:'\nsettle = '1h'");
    let follower = stage.set_up_and_follow();
    stage.sql.run("INSERT INTO orders (id) SELECT a.n * 150 + b.n FROM numbers a, numbers b");
    follower.catch_up();
    assert!((10_000..10_010).contains(&stage.redis.call(&["DBSIZE"]).int()));

    // As a loader would that reads a lagging replica. The follower's memory of this key is lost.
    drop(follower);
    let has_no_window = |key: &String| stage.redis.call(&["EXISTS", key]) == "0";
    let key = (0..22_500).rev().map(|id| format!("order:{id}")).find(has_no_window).unwrap();
    stage.redis.call(&["GUARD.SETNULL", &key, "DELETED"]);
    let follower = stage.follow();
    follower.wait("the marker goes", || stage.redis.status(&key) == "MISS");
}

#[test]
fn keys_that_no_row_has_are_named_before_the_first_repair() {
    let server = Server::start();
    let mut stage = Stage::new(&server, &[], "CREATE TABLE users (id varchar(9) PRIMARY KEY)");
    stage.sql.run("INSERT INTO users VALUES ('ann')");
    let flags = "--table users --prefix user: --id ${id:exact}";
    stage.use_flags(flags);
    stage.set_up();
    stage.redis.fill("user:ann user:next_id user:session:abc");
    for mode in ["--check", ""] {
        stage
            .run(mode)
            .failed("2 keys that no row has")
            .failed("user:next_id")
            .failed("user:session:abc");
    }
    stage.run("--check --owns-prefix").succeeded("ready");

    stage.use_flags(&format!("{flags} --spare user:next_id --spare user:session:"));
    let follower = stage.follow();
    stage.sql.run("TRUNCATE users");
    follower.catch_up();
    assert_eq!(
        stage.redis.cached("user:ann user:next_id user:session:abc"),
        "user:next_id user:session:abc"
    );
}
