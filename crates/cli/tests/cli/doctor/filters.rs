use super::{Finding, finds, is_well};
use crate::deployment::Deployment;
use crate::inherited::inherit;
use crate::support::lines;
use testkit::eventually;

/// Runs the suggested load, with a list in place of the database.
#[track_caller]
fn rebuild(redis: &Deployment, finding: Finding) {
    let load = finding.command().strip_suffix("--from DATABASE_URL --table TABLE").unwrap();
    redis.paste(load, &lines(0..100)).succeeded("gating");
    is_well(redis, "");
}

#[test]
fn a_filter_that_does_not_gate_is_found_with_the_reason() {
    let redis = Deployment::single();
    rebuild(&redis, finds(&redis, "--filter orders", "error filter-missing"));

    redis.call("GUARD.BFSUSPEND orders");
    rebuild(&redis, finds(&redis, "", "error filter-suspended"));

    redis.call("GUARD.BFADD it's;$new 1");
    rebuild(&redis, finds(&redis, "", "error filter-uncommitted"));

    redis.feed("load orders --trust 1ms", lines(0..100)).succeeded("gating");
    eventually("it lapses", || redis.call("GUARD.BFINFO orders").field("state") == "lapsed");
    rebuild(&redis, finds(&redis, "", "error filter-lapsed").says("--trust"));

    redis.call("GUARD.BFMARK orders 1000 TRUST 1s");
    finds(&redis, "", "error filter-lapsed").says("no longer marked");
}

#[test]
fn shards_are_reported_together_and_a_lost_one_is_noticed_unasked() {
    let redis = Deployment::single();
    redis.feed("load orders --shards 4", lines(0..100)).succeeded("gating");
    redis.call("DEL orders:4:{1} orders:4:{3}");
    rebuild(&redis, finds(&redis, "", "error filter-missing").says("orders, in 2 of its 4 shards"));
    finds(&redis, "--filter orders --shards 8", "error filter-missing").says("8 of its 8");
}

#[test]
fn a_filter_that_is_nearly_full_is_warned_of() {
    let redis = Deployment::single();
    redis.feed("load orders --capacity 100", lines(0..90)).succeeded("gating");
    rebuild(&redis, finds(&redis, "", "warning filter-full"));
}

#[test]
fn a_filter_that_may_have_lost_adds_is_found_with_the_remedy_that_fits() {
    let mut redis = Deployment::single();
    redis.feed("load orders --shards 2", lines(0..100)).succeeded("gating");
    redis.call("SAVE");
    redis.nodes[0].restart();
    let finding = finds(&redis, "", "error filter-inherited").says("in 2 of its 2 shards");
    let trust = finding.0["remedy"].as_str().unwrap().split('`').nth(1).unwrap();
    redis.paste(trust, "").succeeded("gating");
    is_well(&redis, "");

    inherit(&redis, "orders:2:{1}");
    rebuild(&redis, finds(&redis, "", "error filter-inherited").says("in 1 of its 2 shards"));
    redis.call("GUARD.BFSUSPEND orders:2:{0} LOST");
    rebuild(&redis, finds(&redis, "", "error filter-suspended").says("dropped writes"));

    let mark = "GUARD.BFMARK orders:2:{0} 1000 TRUST 36500d";
    redis.call(mark);
    inherit(&redis, "orders:2:{0}");
    assert!(finds(&redis, "", "error filter-inherited").command().starts_with("Its follower"));
    redis.call(mark);
    is_well(&redis, "");
}

#[test]
fn filters_that_a_scan_cannot_find_are_said_to_be_unchecked() {
    let mut redis = Deployment::single();
    let url = redis.url.clone();
    redis.url += "/1";
    redis.call("GUARD.BFADD orders 1");
    finds(&redis, "", "warning unchecked").says("not in the database that --url names");

    redis.url = url;
    redis.call("DEL orders");
    redis.call("DEBUG POPULATE 200000");
    finds(&redis, "--scan-time 1ms", "warning unchecked").says("ran out of time");
}
