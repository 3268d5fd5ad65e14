//! GUARD.AWAIT against a real follower.

use crate::stage::{ORDERS, Redis, Stage, brand, either, runs_on};
use crate::support::{cli, run};
use test_databases::Brand;
use testkit::{Cluster, Server, eventually};

impl Redis {
    /// The status of a barrier. It waits out a lapse, which a starved machine can cause at any time.
    fn pass(&mut self, key: &str) -> String {
        let mut status = String::new();
        eventually("the feed is alive", || {
            status = self.call(&["GUARD.AWAIT", key, "50s"]).at(0).to_string();
            status != "LAPSED"
        });
        status
    }
}

/// With beats so rare that no barrier can have waited for one.
fn with_rare_beats(server: &Server, settings: &[&str], schema: &str) -> Stage {
    let mut stage = Stage::new(server, settings, schema);
    stage.use_file("heartbeat = '2s'\ntrust = '1m'\n[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'");
    stage
}

fn each_commit_is_applied_before_its_barrier_passes(stage: &mut Stage, first: u32) {
    for id in first..first + 100 {
        let key = format!("order:{id}");
        stage.redis.fill(&key);
        stage
            .sql
            .run(format!("INSERT INTO orders (id, note) VALUES ({id}, repeat('x', {id} * 7))"));
        assert_eq!(stage.redis.pass(&key), "OK");
        assert_eq!(stage.redis.status(&key), "MISS", "{id}");
        assert_ne!(stage.redis.gate("orders", &id.to_string()), "ABSENT");
    }
}

#[test]
fn a_barrier_passes_only_once_each_kind_of_commit_is_applied() {
    let server = Server::start();
    let mut stage = with_rare_beats(&server, &[], ORDERS);
    let _follower = stage.set_up_and_follow();
    each_commit_is_applied_before_its_barrier_passes(&mut stage, 0);
    stage.sql.run(match brand() {
        Brand::Postgres => "SET synchronous_commit = off",
        Brand::MySql => "FLUSH BINARY LOGS; SET binlog_transaction_compression = ON",
        Brand::MariaDb => "FLUSH BINARY LOGS",
    });
    each_commit_is_applied_before_its_barrier_passes(&mut stage, 100);
    // The log then ends in a transaction that has not committed.
    let mut other = stage.database.connect();
    other.run("BEGIN; INSERT INTO orders (id) VALUES (999)");
    each_commit_is_applied_before_its_barrier_passes(&mut stage, 200);
}

#[test]
fn a_barrier_sees_rows_that_only_the_catalog_shows() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    let server = Server::start();
    let schema = "CREATE TABLE orders (id bigint PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE late (id bigint PRIMARY KEY); INSERT INTO late VALUES (7)";
    let mut stage = with_rare_beats(&server, &[], schema);
    let _follower = stage.set_up_and_follow();
    stage.redis.call(&["GUARD.SETNULL", "order:7"]);
    assert_eq!((&*stage.redis.pass("order:"), &*stage.redis.gate("orders", "7")), ("OK", "ABSENT"));
    stage.sql.run("ALTER TABLE orders ATTACH PARTITION late DEFAULT");
    let proof = stage.redis.call(&["GUARD.AWAIT", "order:", "50s"]).at(1).to_string();
    let read =
        stage.redis.call(&["GUARD.GET", "order:7", "FILTER", "orders", "7", "AFTER", &proof]);
    assert!(["BYPASS", "MISS"].contains(&&*read.at(0).to_string()), "{read}");
}

#[test]
fn a_barrier_sees_a_change_to_a_type_at_any_depth() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    let server = Server::start();
    let schema = "CREATE TYPE price AS (amount int, fee int); CREATE DOMAIN prices AS price[];
        CREATE TYPE item AS (prices prices); CREATE TABLE orders (id bigint PRIMARY KEY, item item)";
    let mut stage = with_rare_beats(&server, &[], schema);
    let follower = stage.set_up_and_follow();
    for change in ["RENAME ATTRIBUTE amount TO cents", "DROP ATTRIBUTE fee"] {
        stage.redis.fill("order:1");
        stage.sql.run(format!("ALTER TYPE price {change}"));
        let proof = stage.redis.call(&["GUARD.AWAIT", "order:", "50s"]).at(1).to_string();
        let read = stage.redis.call(&["GUARD.GET", "order:1", "MAXSTALE", "0", "AFTER", &proof]);
        assert_ne!(read.at(0), "HIT", "{change}");
        follower.catch_up();
    }
}

#[test]
fn one_barrier_covers_every_primary_of_a_cluster() {
    let cluster = Cluster::start(3, false, &[]);
    let mut stage = Stage::new(&cluster.nodes[0], &[], ORDERS);
    let _follower = stage.set_up_and_follow();
    for id in 0..30 {
        let (key, other) = (format!("order:{id}"), format!("order:{}", id + 100));
        stage.redis.fill(&format!("{key} {other}"));
        stage.sql.run(format!("INSERT INTO orders (id) VALUES ({id})"));
        assert_eq!(stage.redis.pass(&key), "OK");
        let proof = stage.redis.call(&["GUARD.AWAIT", &key, "50s"]).at(1).to_string();
        let mut read = |key| {
            stage
                .redis
                .call(&["GUARD.GET", key, "MAXSTALE", "0", "AFTER", &proof])
                .at(0)
                .to_string()
        };
        assert_eq!([read(&key), read(&other)], ["MISS", "HIT"]);
    }
}

#[test]
fn a_follower_that_stops_holds_nobody_and_one_that_is_removed_is_forgotten() {
    let mut server = Server::start();
    let (mut stage, mut follower) = Stage::simple(&server);
    follower.process.signal("TERM");
    follower.await_log("stopped");
    assert!(follower.process.0.wait().unwrap().success());
    assert_eq!(server.connect().call("GUARD.AWAIT order:1 50s"), "[LAPSED nil]");
    assert!(server.connect().call("GUARD.EXPLAIN order:1").field("feed_age_ms").int() < 600_000);
    eventually("it is saved", || server.connect().call("SAVE") == "OK");
    server.restart();
    stage.redis = Redis::at(server.port);
    assert_eq!(server.connect().call("GUARD.AWAIT order:1 50s"), "[LAPSED nil]");

    server.connect().call("DEL redis-guard:follow:orders");
    run(&mut cli(&server.url(), "doctor"), "").failed("warning: feed-lapsed");
    stage.run_as_admin("--remove").succeeded("are gone from Redis");
    assert_eq!(server.connect().call("GUARD.AWAIT order:1 50s"), "[UNFOLLOWED nil]");
    assert_eq!(server.connect().call("KEYS redis-guard:*"), "[]");
}

#[test]
fn doctor_and_explain_show_the_feed_and_a_prefix_that_no_reader_uses() {
    let server = Server::start();
    let (mut stage, _follower) = Stage::simple(&server);
    let say = |args: &str| run(&mut cli(&server.url(), args), "").text;
    assert_eq!(stage.redis.pass("order:"), "OK");
    stage.redis.call(&["GUARD.GET", "guard:order:1"]);
    let report = say("doctor");
    assert!(
        report.contains("warning: prefix-unused") && report.contains("guard:order:"),
        "{report}"
    );
    assert!(
        report.contains("The feed orders of \"order:\" is") && report.contains("1 barrier passed"),
        "{report}"
    );
    stage.redis.call(&["GUARD.GET", "order:1"]);
    assert!(!say("doctor").contains("prefix-unused"));
    assert!(say("explain order:1").contains("orders, of \"order:\", is"));
}

#[test]
fn an_id_of_several_parts_is_followed_as_python_spells_it_too() {
    let server = Server::start();
    let text = either("text", "varchar(40) COLLATE utf8mb4_bin");
    let schema = format!(
        "CREATE TABLE orders (tenant {text}, ref {text}, PRIMARY KEY (tenant, ref)); INSERT INTO orders VALUES ('acme', 'urn:x:1')"
    );
    let mut stage = Stage::new(&server, &[], &schema);
    stage.use_flags("--table orders --prefix order: --filter orders --id $tenant:$ref");
    let follower = stage.set_up_and_follow();
    let ids = ["acme:urn:x:1", "acme:urn%3Ax%3A1", "a%b:5%", "a%25b:5%25"];
    let keys = ids.map(|id| format!("order:{id}")).join(" ");
    stage.redis.fill(&keys);
    assert!(stage.redis.passes("orders", ids[1]) && !stage.redis.passes("orders", ids[3]));
    let explain = "explain order:acme:urn:x:1 --filter orders --json";
    assert_eq!(run(&mut cli(&server.url(), explain), "").json()["gate"]["id"], ids[0]);
    stage.sql.run("UPDATE orders SET tenant = 'a%b', ref = '5%'");
    follower.catch_up();
    assert_eq!(stage.redis.cached(&keys), "");
    assert!(ids.iter().all(|id| stage.redis.passes("orders", id)));
}
