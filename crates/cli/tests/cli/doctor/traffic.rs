use super::{finds, is_well};
use crate::deployment::Deployment;
use crate::support::Running;
use testkit::eventually;

#[test]
fn a_dry_run_and_the_real_rows_that_it_finds_are_reported() {
    let redis = Deployment::single();
    redis.feed("load orders", "1").succeeded("gating");
    redis.set_policies(r#"{"order:": {"gate_audit": 1}}"#);
    finds(&redis, "", "warning audit-only");

    let token = redis.call("GUARD.GET order:2 FILTER orders 2 LEASE 1h").at(2);
    redis.call(format!("GUARD.SETJITTER order:2 paid TOKEN {token}"));
    redis.set_policies(r#"{"order:": {"gate_audit": 0.01}}"#);
    finds(&redis, "", "error false-absent").says("1 row that a filter lacks under \"order:\"");
    redis.call("GUARD.RESETSTAT");
    is_well(&redis, "");
}

#[test]
fn reads_that_name_a_missing_filter_are_reported_only_while_they_go_on() {
    let redis = Deployment::single();
    redis.set_policies(r#"{"order:": {}, "other:": {}}"#);
    let (mut reader, mut ids) = (redis.nodes[0].connect(), 0..);
    let mut read = || reader.call(format!("GUARD.GET order:{} FILTER typo 1", ids.next().unwrap()));
    read();
    // A starved reader may miss the second that the doctor watches.
    eventually("it is found", || {
        let mut doctor = Running::start(&mut redis.command("doctor"));
        eventually("it ends", || !read().is_error() && doctor.0.try_wait().unwrap().is_some());
        let text = doctor.finish().succeeded("").text;
        ["warning: gate-open", "Reads under \"order:\" are", "Build the"]
            .iter()
            .all(|it| text.contains(it))
    });
    is_well(&redis, "");
}

#[test]
fn an_open_breaker_and_a_pinned_level_are_reported() {
    let redis = Deployment::single();
    redis.set_policies(r#"{"order:": {"defence": {"level": 2}}}"#);
    finds(&redis, "", "warning level-pinned").says("level 2");

    redis.set_policies(r#"{"order:": {"defence": {}, "breaker": {"failures": 1, "open": "1h"}}}"#);
    is_well(&redis, "");
    let token = redis.call("GUARD.GET order:1 LEASE 1h").at(2);
    redis.call(format!("GUARD.UNLOCK order:1 {token} BACKOFF 1s"));
    finds(&redis, "", "error breaker-open").says("\"order:\"");
}
