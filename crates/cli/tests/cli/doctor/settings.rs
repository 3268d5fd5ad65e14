use super::{finds, is_well};
use crate::deployment::Deployment;
use crate::support::{Site, node};
use std::fs;
use testkit::eventually;

#[test]
fn the_node_that_differs_from_the_others_is_named() {
    let mut redis = Deployment::replicated();
    redis.nodes.push(redis.nodes[1].replica(&[]));
    // The primary is the odd one.
    redis.call("CONFIG SET guard.tags-max 5000");
    let finding = finds(&redis, "", "warning setting-drift").on(redis.address(0));
    redis.call(finding.says("guard.tags-max is 5000, but 1000000").command());
    redis.call("CONFIG SET guard.memory-percent 7");
    redis.call(finds(&redis, "", "warning setting-drift").says("percent is 7, but 5").command());

    redis.set_policies(r#"{"order:": {"ttl": "1m"}}"#);
    let change = r#"CONFIG SET guard.policies {"order:":{"ttl":"2m"}}"#;
    assert_eq!(redis.nodes[1].connect().call(change), "OK");
    let finding = finds(&redis, "", "error policy-drift").on(redis.address(1));
    let apply = finding.says("\"order:\" ttl is 2m, but 1m on").command().replace("FILE", "-");
    redis.paste(&apply, "{}").succeeded("set");
    is_well(&redis, "");
}

#[test]
fn eviction_must_suit_what_the_node_holds() {
    let redis = Deployment::single();
    redis.call("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru");
    is_well(&redis, "");
    redis.feed("load orders", "1").succeeded("gating");
    redis.call(finds(&redis, "", "warning evicts-filters").command());
    is_well(&redis, "");

    redis.set_policies(r#"{"coupon:": {"stale": "forever"}}"#);
    finds(&redis, "", "warning never-evicted").says("\"coupon:\"");
    redis.set_policies(r#"{"coupon:": {"stale": "1d"}}"#);
    redis.call("CONFIG SET maxmemory-policy noeviction");
    is_well(&redis, "");
}

#[test]
fn a_node_that_may_not_evict_is_warned_of_before_it_is_full() {
    let redis = Deployment::single();
    redis.call("SETRANGE ballast 30000000 x");
    let used = redis.nodes[0].connect().info_int("used_memory");
    for (percent, expected) in [(50, ""), (95, "warning memory-full"), (110, "error memory-full")] {
        redis.call(format!("CONFIG SET maxmemory {}", used * 100 / percent));
        finds(&redis, "", expected);
    }
}

#[test]
fn snapshots_with_no_aof_are_warned_of() {
    let redis = Deployment::single();
    redis.nodes[0].connect().call_args(&["CONFIG", "SET", "save", "3600 1"]);
    redis.call(finds(&redis, "", "warning snapshot-only").command());
    is_well(&redis, "");
}

#[test]
fn a_failed_save_is_an_error_where_it_stops_reads() {
    let redis = Deployment::single();
    let mut admin = redis.nodes[0].connect();
    let save = |status: &str| {
        redis.call("BGSAVE");
        eventually(status, || redis.nodes[0].connect().info("rdb_last_bgsave_status") == status);
    };
    let dump = redis.nodes[0].dir().join("dump.rdb");
    fs::create_dir(&dump).unwrap();
    save("err");
    finds(&redis, "", "warning save-failed");
    assert!(!admin.call("GUARD.GET order:1").is_error());

    admin.call_args(&["CONFIG", "SET", "save", "3600 100"]);
    finds(&redis, "", "error save-failed, warning snapshot-only");
    assert!(admin.call("GUARD.GET order:1").is_error());

    fs::remove_dir(dump).unwrap();
    save("ok");
    finds(&redis, "", "warning snapshot-only");
}

#[test]
fn a_history_of_tags_that_is_cut_short_is_blamed_on_the_limit_that_it_met() {
    for (limit, setting) in
        [("guard.tags-max 1000", "guard.tags-max"), ("maxmemory 8mb", "guard.memory-percent")]
    {
        let redis = Deployment::single();
        redis.call(format!("CONFIG SET {limit}"));
        is_well(&redis, "");
        let mut admin = redis.nodes[0].connect();
        admin.pipeline((0..5000).map(|tag| format!("GUARD.INVALIDATETAG {tag}")));
        let site = Site::start(&redis.url, "");
        for (metric, field) in
            [("tags_forgotten_total", "tags_forgotten"), ("tag_history_bytes", "tag_history_bytes")]
        {
            let value = admin.info_int(&format!("guard_{field}"));
            assert!(value > 0);
            site.await_metric(&format!("guard_{metric}{{{}}} {value}", node(&redis.nodes[0])));
        }
        redis.call(finds(&redis, "", "warning tag-history-short").says(setting).command());
        is_well(&redis, "");
    }
}

#[test]
fn tables_that_may_crowd_out_the_cache_are_warned_of() {
    let redis = Deployment::single();
    redis.call("CONFIG SET maxmemory 64mb guard.memory-percent 50");
    redis.call(finds(&redis, "", "warning tables-too-large").says("% of maxmemory").command());
    is_well(&redis, "");
    // Their own limits keep them small here.
    redis.call("CONFIG SET maxmemory 8gb guard.memory-percent 50");
    is_well(&redis, "");
}
