//! GUARD.EXPLAIN.

use crate::script::Script;
use crate::support::{blocked, build_filter, snapshot, total, with_policies};
use testkit::{Reply, Server};

/// Checks the explanation, that it changed nothing, and that the read then agrees with it.
#[track_caller]
fn explained(script: &mut Script, read: &str, status: &str, holds: &str, reason: &str) -> Reply {
    let before = (snapshot(script), script.call("GUARD.STATS").json()["policies"].clone());
    let facts = script.call(format!("GUARD.EXPLAIN {read}"));
    assert_eq!(script.call(format!("GUARD.EXPLAIN {read}")).field("status"), status, "{facts}");
    assert_eq!((snapshot(script), script.call("GUARD.STATS").json()["policies"].clone()), before);
    assert_eq!(facts.field("holds"), holds, "{facts}");
    assert!(facts.field("reason").to_string().contains(reason), "{facts}");
    let reply = script.call(format!("GUARD.GET {read}"));
    assert!(reply.to_string()[1..].starts_with(status), "{facts}, but {reply}");
    facts
}

#[test]
fn it_tells_what_a_key_holds_and_for_how_long() {
    let (server, mut script) = with_policies(r#"{"k": {"lease": "1m"}}"#);
    let script = &mut script;
    assert_eq!(explained(script, "k", "MISS", "nothing", "loads the row").field("policy"), "k");
    script.run("DEL k\nGUARD.GET k => [MISS nil $t *]");
    let _waiter = blocked(&server, "GUARD.GET k WAIT 60s");
    let facts = explained(script, "k", "BUSY", "nothing", "holds the lease");
    assert_eq!(facts.field("lease_age_ms").int() + facts.field("lease_ms").int(), 60_000);
    assert_eq!(facts.field("waiters"), "1");
    assert!(facts.items().iter().all(|item| item.to_string().len() != 32), "a token in {facts}");
    script.run("GUARD.UNLOCK k $t BACKOFF 5m");
    assert!(
        explained(script, "k", "FAILED", "nothing", "back-off").field("backoff_ms").int() > 200_000
    );
    script.run("GUARD.SETJITTER k secret 1h 0 STALE FOREVER");
    let facts = explained(script, "k", "HIT", "value", "fresh");
    assert!(facts.field("fresh_ms").int() > 3_000_000 && facts.field("kept_ms") == "-1");
    assert!(!facts.to_string().contains("secret"));
    script.run("GUARD.INVALIDATE k SOFT 1h SETTLE 2h");
    let facts = explained(script, "k", "STALE", "value", "softly");
    assert!(facts.field("fresh_ms") == "0" && facts.field("settle_ms").int() > 7_000_000);
    explained(script.run("GUARD.SETNULL k 5m"), "k", "NULL", "marker", "null marker");
    explained(script.run("RPUSH list a"), "list", "WRONGTYPE", "other", "neither");
}

#[test]
fn it_names_the_rule_that_turns_a_read_away() {
    let (_server, mut script) = with_policies(
        r#"{"pattern:": {"id_pattern": "\\d+"}, "budget:": {"node_loads_per_second": 0},
            "breaker:": {"breaker": {"failures": 1, "open": "1h"}},
            "strict:": {"defence": {"level": 1, "strict_id_pattern": "1"}},
            "rate:": {"defence": {"level": 2, "caller_per_second": 0}},
            "suspect:": {"id_pattern": "1", "defence": {"level": 3}}}"#,
    );
    let script = &mut script;
    explained(script, "pattern:x", "INVALID", "nothing", "id_pattern");
    explained(script, "budget:1", "LIMITED", "nothing", "node_loads_per_second");
    assert_eq!(
        explained(script, "strict:2", "LIMITED", "nothing", "strict_id").field("level"),
        "1"
    );
    explained(script, "rate:1 CALLER c", "LIMITED", "nothing", "caller_per_second");
    script.run("GUARD.GET breaker:1 => [MISS nil $t *]\nGUARD.UNLOCK breaker:1 $t BACKOFF 0");
    assert_eq!(
        explained(script, "breaker:2", "FAILED", "nothing", "breaker").field("breaker"),
        "open"
    );
    script.pipeline(["GUARD.EXPLAIN suspect:x CALLER c"; 40]);
    explained(script, "suspect:x CALLER c", "INVALID", "nothing", "id_pattern");
    script.pipeline(["GUARD.GET suspect:x CALLER c"; 40]);
    explained(script, "suspect:1 CALLER c", "CHALLENGE", "nothing", "level 3");
}

#[test]
fn it_gives_the_filters_state_and_leaves_audits_aside() {
    let (_server, mut script) = with_policies(r#"{"{k}audited": {"gate_audit": 1}}"#);
    let mut state_after = |change: &str, status: &str, reason: &str| {
        script.run("DEL k").run(change);
        explained(&mut script, "k FILTER {k}f 2", status, "nothing", reason).field("filter")
    };
    assert_eq!(state_after("", "MISS", "not gating"), "missing");
    assert_eq!(
        state_after("GUARD.BFRESERVE {k}f 1e-6 9 TOKEN t", "MISS", "not gating"),
        "uncommitted"
    );
    assert_eq!(state_after("GUARD.BFCOMMIT {k}f t", "ABSENT", "lacks the id"), "gating");
    assert_eq!(state_after("GUARD.BFSUSPEND {k}f", "MISS", "not gating"), "suspended");
    let lapse = "GUARD.BFRESERVE {k}f 1e-6 9 TOKEN t\nGUARD.BFCOMMIT {k}f t TRUST 1ms\nsleep 3";
    assert_eq!(state_after(lapse, "MISS", "not gating"), "lapsed");
    assert_eq!(state_after("SET {k}f text", "WRONGTYPE", "no filter"), "other");
    build_filter(script.run("DEL {k}f"), "{k}f", "1e-6 9", 0..1);
    assert_eq!(script.call("GUARD.EXPLAIN {k}audited FILTER {k}f 2").field("status"), "ABSENT");
}

#[test]
fn it_works_on_a_replica_and_for_a_user_who_may_only_read() {
    let primary = Server::start();
    primary.connect().call("GUARD.GET k LEASE 1h");
    let replica = primary.replica(&[]);
    let mut script = Script::on(&replica);
    script.call("READONLY");
    script.run("ACL SETUSER reader on nopass +@all %R~k\nAUTH reader any");
    assert_eq!(script.call("GUARD.EXPLAIN k").field("status"), "BUSY");
    script.run("GUARD.EXPLAIN k FILTER {k}secret 1 => -NOPERM");
    assert_eq!(total(&mut script, "reads"), 0);
}
