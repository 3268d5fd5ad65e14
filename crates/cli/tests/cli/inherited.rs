//! Filters that may have lost adds, and `trust`.

use crate::deployment::Deployment;
use crate::support::{Site, lines, node};
use serde_json::json;

/// RENAME makes a filter inherited, as a restart does. The other name is in its slot.
pub fn inherit(redis: &Deployment, key: &str) {
    let other = if key.contains('{') { format!("{key}:moved") } else { format!("{{{key}}}") };
    redis.call(format!("RENAME {key} {other}"));
    redis.call(format!("RENAME {other} {key}"));
}

fn state(redis: &Deployment, key: &str) -> String {
    redis.call(format!("GUARD.BFINFO {key}")).field("state").to_string()
}

#[test]
fn trust_names_each_refusal_and_turns_the_other_shards_on() {
    let redis = Deployment::cluster(false);
    redis.feed("load f --shards 5", lines(0..100)).succeeded("gating");
    redis.call("GUARD.BFSUSPEND f:5:{0}");
    redis.call("GUARD.BFMARK f:5:{1} 1000 TRUST 1s");
    redis.call("DEL f:5:{2}");
    ["f:5:{3}", "f:5:{4}"].iter().for_each(|key| inherit(&redis, key));
    assert_eq!(state(&redis, "f:5:{3}"), "inherited");
    redis
        .run("trust f --shards 5")
        .failed("f:5:{0}: the filter is suspended; rebuild it")
        .failed("f:5:{1}: the filter is marked")
        .failed("f:5:{2}: no such filter")
        .failed("f is gating in 2 of 5 shards");
    assert_eq!([state(&redis, "f:5:{3}"), state(&redis, "f:5:{4}")], ["gating"; 2]);
    let report = redis.run("trust f --shards 5 --json").json();
    assert_eq!(report["shards"][4], json!({"key": "f:5:{4}", "error": null}));
    redis.run("trust f").failed("check its name and --shards").failed("f was not turned on");
}

#[test]
fn trust_goes_on_past_a_node_that_is_down() {
    let mut redis = Deployment::cluster(false);
    redis.feed("load f --shards 4", lines(0..100)).succeeded("gating");
    (0..4).for_each(|shard| inherit(&redis, &format!("f:4:{{{shard}}}")));
    redis.nodes[1].kill();
    let down = format!("cannot connect to {}", redis.address(1));
    redis.run("trust f --shards 4").failed(&down).failed("gating in 2 of 4 shards");
}

#[test]
fn explain_gives_remedies_that_work_for_every_shard() {
    let redis = Deployment::single();
    redis.feed("load f --shards 2 --error-rate 1e-6", lines(0..100)).succeeded("gating");
    let shards = ["f:2:{0}", "f:2:{1}"];
    let explain = || redis.run("explain order:100 --filter f --shards 2");
    for (remedy, input) in [("trust", String::new()), ("load", lines(0..100))] {
        shards.iter().for_each(|key| inherit(&redis, key));
        let told = explain().succeeded("is MISS").succeeded("is inherited, so every id passes");
        let line = told.text.lines().find(|it| it.contains(&format!("redis-guard {remedy}")));
        let command = line.unwrap().trim_end_matches("--from DATABASE_URL --table TABLE");
        redis.paste(command, &input).succeeded("f is gating");
        assert_eq!(shards.map(|key| state(&redis, key)), ["gating"; 2]);
        explain().succeeded("is ABSENT");
    }

    shards.iter().for_each(|key| drop(redis.call(format!("GUARD.BFSUSPEND {key} LOST"))));
    let lost = explain().succeeded("a client has dropped writes");
    assert!(!lost.text.contains("redis-guard trust"), "{lost:?}");
    redis.feed("load f --shards 2", lines(0..100)).succeeded("gating");
    for key in shards {
        redis.call(format!("GUARD.BFMARK {key} 1000 TRUST 36500d"));
        inherit(&redis, key);
    }
    explain().succeeded("until its follower has caught up");
}

#[test]
fn the_dashboard_tells_the_three_kinds_apart() {
    let redis = Deployment::single();
    for args in ["moved --shards 2", "followed", "lost"] {
        redis.feed(&format!("load {args}"), lines(0..100)).succeeded("gating");
    }
    redis.call("GUARD.BFMARK followed 1000 TRUST 36500d");
    redis.call("GUARD.BFSUSPEND lost LOST");
    ["moved:2:{1}", "followed"].iter().for_each(|key| inherit(&redis, key));
    let site = Site::start(&redis.url, "");
    site.await_filters(&[
        "lost: suspended and inherited",
        "moved:2:{*}: 1 of 2 gating, 1 inherited",
        "followed: awaiting a mark",
    ]);
    for words in [
        ["\"lost\"", "dropped writes", "redis-guard load"],
        ["\"moved:2:{*}\"", "redis-guard trust", "`NAME --shards 2`"],
        ["\"followed\"", "until its follower marks it", "redis-guard follow"],
    ] {
        site.await_finding("database", "At risk", &words);
    }
    assert_eq!(site.data()["now"]["answers"]["readers"]["findings"], json!([]));
}

#[test]
fn a_replicas_filter_raises_no_alarm() {
    let mut redis = Deployment::replicated();
    redis.feed("load f", lines(0..100)).succeeded("gating");
    redis.nodes[1].catch_up_with(&redis.nodes[0]);
    redis.url = redis.nodes[1].url();
    redis.run("doctor").succeeded("0 errors, 0 warnings");

    let (site, mut replica) = (Site::start(&redis.url, ""), redis.nodes[1].connect());
    site.await_filters(&["f: on a replica"]);
    let labels = format!("{},filter=\"f\",state=\"replica\"", node(&redis.nodes[1]));
    site.await_metric(&format!("guard_filter_state{{{labels}}} 1"));
    assert_eq!(replica.call("GUARD.GET_RO order:x FILTER f x").at(0), "MISS");
    site.await_finding("database", "Unknown", &["is a replica, where no filter gates"]);

    inherit(&redis, "f");
    redis.run("trust f").succeeded("f is gating");
    assert_eq!(state(&redis, "f"), "gating");
}
