//! Sentinel and Cluster, with failovers that lose what the follower wrote.

use crate::stage::{ORDERS, Redis, Stage};
use redis_guard_client::shard_of;
use testkit::{Cluster, Sentinel, Server, eventually};

const SHARDS: u16 = 4;
const SHARDED: &str =
    "[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'\nshards = 4
    tags = ['all']\ntagged_prefixes = ['list:']";

fn shard(id: u32) -> u16 {
    shard_of(id.to_string().as_bytes(), SHARDS.try_into().unwrap())
}

fn keys(ids: std::ops::Range<u32>) -> String {
    Vec::from_iter(ids.map(|id| format!("order:{{{}}}:{id}", shard(id)))).join(" ")
}

fn insert(stage: &mut Stage, ids: std::ops::Range<u32>) {
    let rows = Vec::from_iter(ids.map(|id| format!("({id})"))).join(", ");
    stage.sql.run(format!("INSERT INTO orders (id) VALUES {rows}"));
}

fn all_pass(stage: &mut Stage, mut ids: std::ops::Range<u32>) -> bool {
    ids.all(|id| stage.redis.passes(&format!("orders:4:{{{}}}", shard(id)), &id.to_string()))
}

/// From now on the replica gets nothing, and does not know it.
fn cut_off(replica: &Server, primary: &Server) {
    replica.catch_up_with(primary);
    assert_eq!(replica.connect().call("CONFIG SET masterauth wrong masteruser nobody"), "OK");
    primary.connect().call("CLIENT KILL TYPE replica");
}

#[test]
fn what_a_sentinel_failover_loses_is_replayed() {
    let mut primary = Server::start();
    let replica = primary.replica(&[]);
    let sentinel = Sentinel::watching(&primary);
    let mut stage = Stage::new(&primary, &[], ORDERS);
    let dead = format!("redis://127.0.0.1:{}", testkit::free_port());
    stage.url =
        format!("redis://{} --sentinel {dead},{}", Sentinel::SERVICE, sentinel.server.url());
    let follower = stage.set_up_and_follow();
    stage.redis.fill("order:1 order:2");
    cut_off(&replica, &primary);
    stage.sql.run("INSERT INTO orders (id) VALUES (1)");
    follower.catch_up();

    primary.kill();
    eventually("the replica is promoted", || sentinel.primary_port() == replica.port);
    follower.catch_up();

    stage.redis = Redis::at(replica.port);
    assert!(stage.redis.passes("orders", "1"));
    assert_eq!(
        (stage.redis.cached("order:1 order:2"), follower.repairs()),
        ("order:2".into(), 1.0)
    );
}

#[test]
fn it_leaves_a_primary_that_sentinel_has_replaced() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let sentinel = Sentinel::watching(&primary);
    let mut stage = Stage::new(&primary, &[], ORDERS);
    stage.url = format!("redis://{} --sentinel {}", Sentinel::SERVICE, sentinel.server.url());
    let follower = stage.set_up_and_follow();
    replica.catch_up_with(&primary);
    // So that Sentinel cannot demote it, and the follower must find out by itself.
    primary.connect().call("ACL SETUSER default -replicaof -slaveof");

    eventually("it fails over", || {
        sentinel.server.connect().call("SENTINEL FAILOVER guard") == "OK"
    });
    follower.await_log("Sentinel has failed over");
    stage.sql.run("INSERT INTO orders (id) VALUES (1)");
    follower.catch_up();

    assert!(Redis::at(replica.port).passes("orders", "1"));
}

#[test]
fn what_a_cluster_failover_loses_is_replayed_though_the_named_node_is_gone() {
    let mut cluster = Cluster::start(3, true, &["--cluster-replica-validity-factor", "0"]);
    let mut stage = Stage::new(&cluster.nodes[0], &[], ORDERS);
    stage.use_file(SHARDED);
    let follower = stage.set_up_and_follow();
    let lists = Vec::from_iter((0..20).map(|list| format!("list:{list}")));
    for list in &lists {
        stage.redis.call(&["GUARD.SETJITTER", list, "old", "1h", "TAGS", "1", "all"]);
    }
    stage.redis.fill(&keys(0..40));
    cut_off(&cluster.nodes[3], &cluster.nodes[0]);
    insert(&mut stage, 0..20);
    follower.catch_up();
    assert_eq!(stage.redis.cached(&lists.join(" ")), "");

    cluster.nodes[0].kill();
    assert_eq!(cluster.nodes[3].connect().call("CLUSTER FAILOVER TAKEOVER"), "OK");
    follower.catch_up();

    stage.redis = Redis::at(cluster.nodes[1].port);
    assert!(all_pass(&mut stage, 0..20));
    assert_eq!(stage.redis.cached(&format!("{} {}", lists.join(" "), keys(0..40))), keys(20..40));
    assert_eq!(follower.repairs(), 1.0, "{}", follower.log());
}

#[test]
fn it_keeps_up_while_slots_move_and_repairs_nothing() {
    let cluster = Cluster::start(2, false, &[]);
    let mut stage = Stage::new(&cluster.nodes[0], &[], ORDERS);
    stage.use_file(&format!(
        "{SHARDED}\n[[cache]]\ntable = 'orders'\nprefix = 'plain:'\nfilter = 'plain'"
    ));
    let follower = stage.set_up_and_follow();
    let plain = Vec::from_iter((0..200).map(|id| format!("plain:{id}"))).join(" ");
    stage.redis.fill(&format!("{} {plain}", keys(0..210)));
    let mut moved = Vec::from_iter(
        ["{0}", "{1}", "{2}", "plain", "redis-guard:follow:orders"].map(String::from),
    );
    moved.extend((0..15).map(|step| format!("plain:{}", 50 + step * 10)));

    for (key, step) in moved.iter().zip(0..) {
        move_slot(&cluster.nodes, key, || insert(&mut stage, step * 10..step * 10 + 10));
    }
    follower.catch_up();

    assert!(all_pass(&mut stage, 0..200));
    assert!((0..200).all(|id| stage.redis.passes("plain", &id.to_string())));
    assert_eq!(stage.redis.cached(&format!("{} {plain}", keys(0..210))), keys(200..210));
    assert_eq!(follower.repairs(), 2.0, "{}", follower.log());
}

#[test]
fn a_repair_leaves_no_key_that_moves_behind_its_scan() {
    let cluster = Cluster::start(2, false, &[]);
    let mut stage = Stage::new(&cluster.nodes[0], &[], ORDERS);
    stage.use_file("clear_rate = 20\n[[cache]]\ntable = 'orders'\nprefix = 'order:'");
    insert(&mut stage, 0..100);
    let all = Vec::from_iter((0..100).map(|id| format!("order:{id}"))).join(" ");
    stage.redis.fill(&all);
    let cached = || cluster.nodes.iter().map(|node| node.connect().call("KEYS order:*").items());
    let before = Vec::from_iter(cached());
    stage.set_up();
    let follower = stage.follow();
    let mut scanned = None;
    follower.wait("the repair has begun", || {
        scanned = cached().zip(&before).position(|(now, before)| now.len() < before.len());
        scanned.is_some()
    });
    let (to, from) = (scanned.unwrap(), 1 - scanned.unwrap());

    testkit::start_moving(&before[from][0].to_string(), &cluster.nodes[from], &cluster.nodes[to]);
    follower.catch_up();

    assert_eq!(cached().flatten().count(), 0, "{}", follower.log());
}

#[test]
fn in_a_cluster_it_asks_for_the_right_to_notice_moving_keys() {
    let cluster = Cluster::start(1, false, &[]);
    let mut stage = Stage::new(&cluster.nodes[0], &[], ORDERS);
    stage.set_up();
    stage.redis.call(&["ACL", "SETUSER", "default", "-info"]);
    stage.run("--check").failed("does not let the user run INFO");
}

/// Key by key, to the other of two nodes. `meanwhile` runs when half of the keys have gone.
fn move_slot(nodes: &[Server], key: &str, meanwhile: impl FnOnce()) {
    let from = usize::from(nodes[0].connect().call(format!("EXISTS {key}")).is_error());
    let [mut source, mut target] = [from, 1 - from].map(|node| nodes[node].connect());
    let slot = source.call(format!("CLUSTER KEYSLOT {key}"));
    let [source_id, target_id] = [source.call("CLUSTER MYID"), target.call("CLUSTER MYID")];
    assert_eq!(target.call(format!("CLUSTER SETSLOT {slot} IMPORTING {source_id}")), "OK");
    assert_eq!(source.call(format!("CLUSTER SETSLOT {slot} MIGRATING {target_id}")), "OK");
    let keys = source.call(format!("CLUSTER GETKEYSINSLOT {slot} 10000")).items();
    let (first, rest) = keys.split_at(keys.len().div_ceil(2));
    let mut migrate = |key| {
        let reply =
            source.call(format!("MIGRATE 127.0.0.1 {} {key} 0 60000", nodes[1 - from].port));
        assert!(!reply.is_error(), "{reply}");
    };
    first.iter().for_each(&mut migrate);
    meanwhile();
    testkit::sleep_ms(50);
    rest.iter().for_each(migrate);
    for node in [&mut target, &mut source] {
        assert_eq!(node.call(format!("CLUSTER SETSLOT {slot} NODE {target_id}")), "OK");
    }
}
