//! One shift on call, the same on every kind of deployment.

use crate::deployment::Deployment;
use crate::inherited::inherit;
use crate::support::{Running, lines};
use serde_json::json;
use testkit::eventually;

const POLICIES: &str = r#"{"order:": {"ttl": "7m", "breaker": {}}}"#;

/// As the manual's user, whose rules must be enough.
fn take_a_shift(redis: &mut Deployment) {
    redis.feed("load orders --shards 4 --error-rate 1e-6", lines(1..100)).succeeded("gating");
    let manual = include_str!("../../../../docs/cli.md");
    redis.on_each(manual.lines().find(|line| line.starts_with("ACL SETUSER operator")).unwrap());
    redis.url = redis.url.replace("//", "//operator:PASSWORD@");
    let count = redis.nodes.len();

    redis.feed("policy diff -", POLICIES).failed(&format!("matches 0 of {count} node"));
    let applied = redis.feed("policy apply - --rewrite --json", POLICIES).succeeded("").json();
    for (index, node) in redis.nodes.iter().enumerate() {
        assert_eq!(node.connect().call("CONFIG GET guard.policies").at(1), POLICIES);
        let mut listed = applied["nodes"].as_array().unwrap().iter();
        let own = listed.find(|it| it["node"] == redis.address(index)).unwrap();
        assert_eq!(own["role"], if node.is_primary() { "primary" } else { "replica" });
        assert_eq!([&own["has"], &own["saved"]], [&json!("new"), &json!(true)]);
    }
    redis.feed("policy diff -", POLICIES).succeeded("same");

    let diagnosis = redis.run("doctor --json --user operator").failed("found 1 error").json();
    assert_eq!(
        diagnosis["checked"],
        json!({"nodes": count, "filters": 1, "followers": 0, "users": 1})
    );
    // It is no application's user, and nothing else is wrong or out of its reach.
    let findings = diagnosis["findings"].as_array().unwrap();
    assert!(findings.iter().all(|it| it["code"] == "acl-denies"), "{diagnosis}");

    (0..4).for_each(|shard| inherit(redis, &format!("orders:4:{{{shard}}}")));
    redis.run("trust orders --shards 4").succeeded("orders is gating");

    // Enough ids to reach every primary.
    for id in 100..104 {
        let explain = format!("explain order:{id} --filter orders --shards 4 --json");
        let absent = redis.run(&explain).succeeded("").json();
        assert_eq!([&absent["status"], &absent["policy"]], ["ABSENT", "order:"]);
        let [key, filter] =
            [&absent["key"], &absent["gate"]["filter"]].map(|it| it.as_str().unwrap());
        let read = format!("GUARD.GET {key} FILTER {filter} {id}");
        assert_eq!(redis.call(&read).at(0), "ABSENT");
        let remedy = absent["advice"][0].as_str().unwrap().lines().last().unwrap();
        redis.paste(remedy, "").succeeded("added the id");
        assert_eq!(redis.run(&explain).json()["status"], "MISS");
        assert_eq!(redis.call(&read).at(0), "MISS");
    }

    let keys = "item:1 item:2 item:3 item:4";
    for (args, report) in [
        (keys, "item:4: invalidated"),
        ("--tag sale", "invalidated sale"),
        ("--prefix item:", "4 keys"),
    ] {
        for key in keys.split(' ') {
            redis.call(format!("GUARD.SETJITTER {key} old 1h TAGS 1 sale"));
        }
        redis.run(&format!("invalidate {args} --dry-run")).succeeded("would invalidate");
        assert_eq!(redis.statuses(keys), "HIT HIT HIT HIT");
        redis.run(&format!("invalidate {args}")).succeeded(report);
        assert_eq!(redis.statuses(keys), "MISS MISS MISS MISS", "{args}");
    }
}

#[test]
fn on_one_node() {
    take_a_shift(&mut Deployment::single());
}

#[test]
fn through_a_replica() {
    let mut redis = Deployment::replicated();
    let replica = redis.nodes[1].url();
    redis.fill("order:1");
    redis.url = replica;
    assert_eq!(redis.run("explain order:1 --json").json()["node"], redis.address(0));
    redis.run("invalidate order:1").succeeded("invalidated");
    redis.feed("policy apply -", POLICIES).succeeded("(primary): set").succeeded("(replica): set");

    redis.nodes[0].kill();
    redis.run("explain order:1").succeeded("This answer is a replica's");
    redis.run("invalidate order:1").failed("its primary cannot be found or reached");
}

#[test]
fn with_sentinel() {
    let mut redis = Deployment::with_sentinel();
    take_a_shift(&mut redis);
    // Its primary no longer lists it, but Sentinel does.
    redis.nodes[1].kill();
    let down = redis.address(1);
    redis.feed("policy apply -", "{}").failed(&format!("{down} (replica): not set"));
    redis.run("doctor").failed(&format!("error: unreachable on {down}"));
}

#[test]
fn in_a_cluster() {
    let mut redis = Deployment::cluster(true);
    take_a_shift(&mut redis);

    // A primary that has been replaced is no longer waited for.
    redis.call("GUARD.SETJITTER item:{a} old 1h TAGS 1 sale");
    redis.nodes[3].catch_up_with(&redis.nodes[1]);
    let (old, new) = (redis.address(1), redis.address(3));
    drop(redis.nodes.remove(1));
    assert_eq!(redis.nodes[2].connect().call("CLUSTER FAILOVER TAKEOVER"), "OK");
    redis.on_each("CONFIG SET cluster-node-timeout 2000");
    eventually("the cluster gives it up", || {
        let report = redis.run("invalidate --tag sale").text;
        report.contains(&format!("{new}: invalidated")) && !report.contains(&old)
    });
    redis.run("doctor").failed(&format!("error: unreachable on {old}"));
}

#[test]
fn a_key_is_followed_while_its_slot_moves() {
    let redis = Deployment::cluster(false);
    redis.fill("item:{b}:1 item:{b}:2");
    redis.feed("load ids{b}", "1\n2").succeeded("gating");
    let [mut from, mut to] = [0, 1].map(|node| redis.nodes[node].connect());
    testkit::start_moving("item:{b}:1", &redis.nodes[0], &redis.nodes[1]);

    let told = redis.run("explain item:{b}:1 --filter ids{b} --json").json();
    assert_eq!([&told["status"], &told["node"]], ["HIT", &redis.address(1)]);
    redis.run("invalidate --prefix item:").succeeded("invalidated 2 keys");
    assert_eq!([from.call("KEYS *"), to.call("KEYS *")], ["[ids{b}]", "[]"]);
}

#[test]
fn a_sweep_fails_if_a_key_moves_behind_it() {
    let redis = Deployment::cluster(false);
    let tags = ["{b}", "{a}"];
    // At its rate, either node's share takes a minute.
    for (node, tag) in redis.nodes.iter().zip(tags) {
        node.connect().pipeline((0..300).map(|id| format!("SET item:{tag}:{id} old")));
    }
    let sweep = Running::start(&mut redis.command("invalidate --prefix item: --rate 5"));
    let mut scanned = None;
    eventually("it has begun", || {
        scanned = redis.nodes.iter().position(|node| node.connect().call("DBSIZE").int() < 300);
        scanned.is_some()
    });
    let (to, from) = (scanned.unwrap(), 1 - scanned.unwrap());

    testkit::start_moving(&format!("item:{}:0", tags[from]), &redis.nodes[from], &redis.nodes[to]);
    // So that it ends soon.
    redis.on_each("FLUSHALL");

    sweep.finish().failed("slots moved meanwhile");
}

#[test]
fn a_node_that_is_down_is_named_and_holds_up_no_other() {
    let mut redis = Deployment::cluster(false);
    // The keys and the filter are on the first node, the second, and the second.
    redis.fill("item:{b} item:{a}");
    redis.feed("load ids{a}", "1").succeeded("gating");
    redis.run("explain item:{b}:2 --filter ids{a}").succeeded("is ABSENT");
    redis.nodes[1].kill();
    let (up, down) = (redis.address(0), redis.address(1));

    redis.run("explain item:{b}:2 --filter ids{a}").succeeded("is MISS").succeeded("node is down");
    redis.run("explain item:{a}").failed(&format!("cannot connect to {down}"));
    redis.feed("policy apply -", POLICIES).failed(&format!("{down} (primary): not set"));
    redis.feed("policy diff -", POLICIES).failed(&format!("{up} (primary): same"));
    redis.run("doctor").failed(&format!("error: unreachable on {down}"));
    for (args, failure) in [
        ("item:{a} item:{b}", "1 of 2 keys cannot be invalidated"),
        ("--tag sale", "1 node may still serve the tagged values"),
        ("--prefix item:", "keys may be left on 1 node"),
    ] {
        redis.call("GUARD.SETJITTER item:{b} old 1h TAGS 1 sale");
        redis.run(&format!("invalidate {args}")).failed(failure).failed(&down);
        assert_eq!(redis.statuses("item:{b}"), "MISS", "{args}");
    }
}
