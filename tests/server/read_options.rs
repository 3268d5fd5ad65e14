//! BRIEF, GATE for a filter in another slot, the options of GET_RO, and the lengths of leases.

use crate::script::{Script, run};
use crate::support::{blocked, build_filter, total, with_policies};
use testkit::{Connection, Server, eventually};

#[test]
fn brief_sends_only_a_plain_hit_as_the_bare_value() {
    run("
        GUARD.GET k BRIEF                       => [MISS nil $t 3000]
        GUARD.GET k BRIEF                       => [BUSY nil nil *]
        GUARD.SETJITTER k plain TOKEN $t
        GUARD.GET k brief FILTER {k}f 1         => plain
        GUARD.SETJITTER k entry 1h STALE 1h
        GUARD.GET k BRIEF                       => entry
        GUARD.SETJITTER k due 1h EARLY 2h
        GUARD.GET k BRIEF LEASE 1m              => [HIT due $early * 0 60000]
        GUARD.GET k BRIEF                       => due
        GUARD.INVALIDATE k SOFT 1h
        GUARD.GET k BRIEF LEASE 1m              => [STALE due $stale * 0 60000]
        GUARD.GET k BRIEF                       => [STALE due nil *]
        GUARD.SETNULL k
        GUARD.GET k BRIEF                       => [NULL nil nil *]
    ");
}

#[test]
fn a_waiter_gets_the_reply_that_it_asked_for() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.GET k LEASE 1m");
    let mut brief = blocked(&server, "GUARD.GET k WAIT 60s BRIEF");
    let mut usual = blocked(&server, "GUARD.GET k WAIT 60s");
    script.run("GUARD.SETJITTER k v").expect(&mut brief, "v").expect(&mut usual, "[HIT v nil *]");
    assert_eq!(total(&mut script, "hit"), 2);
}

/// As the manual has it. Returns the status and the token.
fn read_apart(redis: &mut Connection, id: u64) -> (String, String) {
    let mut reply = redis.call(format!("GUARD.GET row:{id} GATE UNCHECKED"));
    if reply.at(0) == "UNCHECKED" {
        let gate = redis.call(format!("GUARD.BFCHECK rows {id} GATE"));
        reply = redis.call(format!("GUARD.GET row:{id} GATE {gate}"));
    }
    (reply.at(0).to_string(), reply.at(2).to_string())
}

#[test]
fn a_gate_checked_apart_takes_no_lease_and_no_budget_and_is_counted() {
    let (_server, mut script) = with_policies(r#"{"row:": {"node_loads_per_second": 100}}"#);
    build_filter(&mut script, "rows", "1e-9 100", 0..100);
    for id in 0..100 {
        assert!((0..20).all(|n| read_apart(&mut script, 1000 + id * 20 + n).0 == "ABSENT"));
        assert_eq!(read_apart(&mut script, id).0, "MISS");
    }
    assert_eq!(["reads", "absent", "loads"].map(|it| total(&mut script, it)), [2100, 2000, 100]);
    script.run("GUARD.SETJITTER row:1 v\nGUARD.GET row:1 GATE UNCHECKED BRIEF => v");
}

#[test]
fn a_gate_checked_apart_is_audited_and_known_to_be_open() {
    let (_server, mut script) = with_policies(r#"{"row:": {"gate_audit": 1}}"#);
    assert_eq!(read_apart(&mut script, 7).0, "MISS");
    build_filter(&mut script, "rows", "1e-9 100", 0..1);
    for (id, fill) in [(0, "SETNULL row:0"), (1, "SETJITTER row:1 v")] {
        let (_, token) = read_apart(&mut script, id);
        script.run(&format!("GUARD.{fill} TOKEN {token} => OK"));
    }
    let counts = ["gate_open", "false_positives", "false_absent"].map(|it| total(&mut script, it));
    assert_eq!(counts, [1, 1, 1]);
    script.run(
        "
        GUARD.GET k GATE 1                      => -ERR GATE must be UNCHECKED, or
        GUARD.GET k GATE OPEN FILTER {k}f 1     => -ERR exclude each other
        GUARD.RESETSTAT                         => OK
    ",
    );
    assert_eq!(["reads", "false_absent"].map(|it| total(&mut script, it)), [0, 0]);
}

#[test]
fn a_read_only_read_takes_a_filter_or_a_gate_and_turns_nobody_away_in_a_dry_run() {
    let (_server, mut script) = with_policies(r#"{"{f}dry:": {"gate_audit": 1}}"#);
    build_filter(&mut script, "{f}", "1e-9 100", 0..3);
    script.run(
        "GUARD.GET_RO {f}k FILTER {f} 1        => [MISS nil nil 0]
        GUARD.GET_RO {f}k FILTER {f} x         => [ABSENT nil nil 0]
        GUARD.GET_RO {f}dry:k FILTER {f} x     => [MISS nil nil 0]
        GUARD.GET_RO {f}k GATE UNCHECKED       => [UNCHECKED nil nil 0]
        GUARD.GET_RO {f}k GATE ABSENT          => [ABSENT nil nil 0]
        GUARD.SETJITTER {f}k v
        GUARD.GET_RO {f}k FILTER {f} x BRIEF   => v
        GUARD.INVALIDATE {f}k SOFT 1h
        GUARD.GET_RO {f}k                      => [STALE v nil *]
        GUARD.GET_RO {f}k FRESH                => [MISS nil nil 0]",
    );
}

#[test]
fn a_refresh_is_told_its_leases_length() {
    let (_server, mut script) = with_policies(r#"{"": {"lease": "30s"}}"#);
    script.run(
        "GUARD.SETJITTER early v 1h 0 EARLY 2h
        GUARD.GET early                => [HIT v * * 0 30000]
        GUARD.SETJITTER stale v TAGS 2 a b
        GUARD.INVALIDATE stale SOFT 1h
        GUARD.GET stale LEASE 5m       => [STALE v * * 2 300000]",
    );
}

#[test]
fn renewals_end_at_the_loads_time_limit_and_another_reader_loads() {
    let (_server, mut script) =
        with_policies(r#"{"": {"load_timeout": "1s"}, "slow": {"load_timeout": "1h"}}"#);
    for (key, option) in [("k", ""), ("slow", "LIMIT 1s")] {
        let token = script.call(format!("GUARD.GET {key} LEASE 1s")).at(2).to_string();
        eventually("it is refused", || {
            script.call(format!("GUARD.RENEW {key} {token} 1s {option}")) == "0"
        });
        script.run(&format!("GUARD.GET {key} => [MISS nil * *]"));
        script.run(&format!("GUARD.SETJITTER {key} late TOKEN {token} => OK"));
    }
    script.run("GUARD.LOCK lock 1h TOKEN t\nGUARD.RENEW lock t 1h LIMIT 1s => -ERR for leases");
}
