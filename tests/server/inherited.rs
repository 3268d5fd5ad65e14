//! A filter that may have lost adds lets every read through.

use crate::script::Script;
use crate::support::{build_filter, mark};
use testkit::{Server, Setting, eventually, without};

/// `{f}` has the id 1, and may have missed the id 2.
#[track_caller]
fn assert_open(script: &mut Script, state: &str) {
    script.run(
        "DEL {f}k
        GUARD.GET_RO {f}k FILTER {f} 2 => [MISS nil nil 0]
        GUARD.BFCHECK {f} 2 AGE        => [OPEN 0]
        GUARD.BFEXISTS {f} 1           => 1",
    );
    let info = script.call("GUARD.BFINFO {f}");
    assert_eq!(["state", "gating", "inherited"].map(|it| info.field(it)), [state, "0", "1"]);
    let explanation = script.call("GUARD.EXPLAIN {f}k FILTER {f} 2");
    assert_eq!(explanation.field("filter"), state);
    assert!(explanation.field("reason").to_string().contains("may have lost adds"));
    assert_eq!(script.call("GUARD.GET {f}k FILTER {f} 2").at(0), "MISS");
}

#[track_caller]
fn assert_gating(script: &mut Script) {
    script.run("GUARD.GET {f}x FILTER {f} x => [ABSENT nil nil *]");
    assert_eq!(script.call("GUARD.BFINFO {f}").field("inherited"), "0");
}

fn with_a_filter(server: &Server) -> Script {
    let mut script = Script::on(server);
    build_filter(&mut script, "{f}", "1e-9 100", 0..2);
    assert_gating(&mut script);
    script
}

#[test]
fn after_a_restart_it_is_open_until_it_is_rebuilt_or_marked_or_trusted() {
    let remedies: [fn(&mut Script); 3] = [
        |script| build_filter(script, "{f}", "1e-9 100", 0..3),
        |script| _ = script.run("GUARD.BFTRUST {f} => OK\nGUARD.BFTRUST {f} => OK"),
        |script| _ = mark(script, "{f}", 0, "1h"),
    ];
    let mut server = Server::start();
    let mut script = with_a_filter(&server);
    for remedy in remedies {
        eventually("it is saved", || script.call("SAVE") == "OK");
        script.run("GUARD.BFADD {f} 2");
        server.restart();
        assert_open(script.move_to(&server), "inherited");
        assert_eq!(script.call("GUARD.BFSYNC {f} 0").field("reason"), "not gating");
        remedy(&mut script);
        assert_gating(&mut script);
    }
    eventually("it is saved", || script.call("SAVE") == "OK");
    server.restart();
    assert_open(script.move_to(&server), "lapsed");
    script.run("GUARD.BFTRUST {f} => -ERR only its follower");
    script.run("GUARD.BFMARK {f} 1 TRUST 36500d UNBROKEN => 0\nGUARD.BFCHECK {f} 2 => 1");
    mark(&mut script, "{f}", 0, "1h");
    assert_gating(&mut script);
}

#[test]
fn an_old_copy_that_comes_back_is_inherited_and_its_build_is_void() {
    without(&[Setting::Cluster], "it needs a second database");
    let server = Server::start();
    let ways = [
        ("COPY {f} old", "RENAME old {f}"),
        ("COPY {f} old", "COPY old {f} REPLACE"),
        ("RENAME {f} old", "RENAME old {f}"),
        ("MOVE {f} 1", "SELECT 1\nMOVE {f} 0\nSELECT 0"),
        ("SWAPDB 0 1", "SWAPDB 0 1"),
        ("RESTORE", ""),
    ];
    for (away, back) in ways {
        server.connect().call("FLUSHALL");
        let mut script = with_a_filter(&server);
        script.run("GUARD.BFRESERVE {f} 0.01 100 TOKEN t");
        if back.is_empty() {
            let restore = "redis.call('RESTORE', '{f}', 0, redis.call('DUMP', '{f}'), 'REPLACE')";
            assert!(script.call_args(&["EVAL", restore, "0"]).is_nil());
        } else {
            script.run(away).run("GUARD.INVALIDATE {f}k FILTER {f} 2").run(back);
        }
        assert_open(&mut script, "inherited");
        script.run("GUARD.BFCOMMIT {f} t => -ERR build is gone");
    }
}

#[test]
fn what_loses_no_add_leaves_the_gate_on() {
    without(&[Setting::Cluster], "it needs a second database");
    let server = Server::start();
    let mut script = with_a_filter(&server);
    let harmless =
        "COPY {f} other\nEXPIRE {f} 1000\nPERSIST {f}\nSWAPDB 1 2\nSWAPDB 0 0\nRENAME {f} {f}";
    assert_gating(script.run(harmless));
}

#[test]
fn a_replica_turns_nobody_away_and_nor_does_it_once_promoted() {
    without(&[Setting::Cluster, Setting::MinReplicas], "the replica is promoted by hand");
    let primary = Server::start();
    let replica = primary.replica(&[]);
    with_a_filter(&primary);
    let mut script = Script::on(&replica);
    eventually("it has the filter", || script.call("GUARD.BFEXISTS {f} 1") == "1");
    eventually("it is committed", || script.call("GUARD.BFINFO {f}").field("state") == "replica");
    script.run(
        "GUARD.GET_RO {f}k FILTER {f} 2 => [MISS nil nil 0]
        GUARD.BFCHECK {f} 2             => 1
        GUARD.BFTRUST {f}               => -READONLY",
    );
    let reason = script.call("GUARD.EXPLAIN {f}k FILTER {f} 2").field("reason").to_string();
    assert!(reason.contains("is a replica"), "{reason}");
    assert_open(script.run("REPLICAOF NO ONE"), "inherited");
}

#[test]
fn trust_says_why_it_cannot_turn_a_gate_on() {
    crate::script::run(
        "GUARD.BFTRUST f                    => -ERR no such filter
        GUARD.BFADD f 1
        GUARD.BFTRUST f                     => -ERR never been committed
        GUARD.BFRESERVE f 0.01 10 TOKEN t
        GUARD.BFCOMMIT f t TRUST 1ms
        sleep 5
        GUARD.BFTRUST f                     => -ERR TRUST has ended
        GUARD.BFSUSPEND f
        GUARD.BFTRUST f                     => -ERR suspended",
    );
}

#[test]
fn a_mark_for_one_generation_is_not_taken_by_the_next() {
    let server = Server::start();
    let mut script = with_a_filter(&server);
    let first = script.call("GUARD.BFINFO {f}").field("generation");
    script.run(&format!("GUARD.BFMARK {{f}} 7 TRUST 1s GENERATION {first} => 1"));
    script.run("GUARD.BFRESERVE {f} 0.01 100 TOKEN t\nGUARD.BFCOMMIT {f} t");
    script.run(&format!("GUARD.BFMARK {{f}} 9 TRUST 1s GENERATION {first} => 0"));
    assert_eq!(script.call("GUARD.BFINFO {f}").field("mark_time"), "7");
}
