//! COMMAND DOCS, TYPE, COPY, MEMORY USAGE and DEBUG DIGEST.

use crate::script::{Script, run};
use crate::support::{EVERY_KEY, EVERY_STATE, EVERY_STATE_WORKS, snapshot};
use std::collections::HashSet;
use testkit::{Server, Setting, without};

#[test]
fn every_command_has_a_summary_and_stands_in_the_manual() {
    let server = Server::start();
    let mut redis = server.connect();
    let names = redis.call("COMMAND LIST FILTERBY MODULE guard").items();
    assert_eq!(names.len(), 40);
    for name in names.iter().map(ToString::to_string) {
        let docs = redis.call(format!("COMMAND DOCS {name}")).at(1);
        assert!(docs.field("summary").to_string().ends_with('.'), "{name}");
        assert!(include_str!("../../docs/commands.md").contains(&name.to_uppercase()), "{name}");
    }
}

#[test]
fn arguments_are_described_for_hints() {
    let server = Server::start();
    let arguments =
        server.connect().call("COMMAND DOCS guard.get").at(1).field("arguments").items();
    assert_eq!(arguments[0].field("type"), "key");
    let tokens: Vec<_> = arguments[1..].iter().map(|it| it.field("token").to_string()).collect();
    assert_eq!(
        tokens,
        ["FILTER", "WAIT", "LEASE", "FRESH", "CALLER", "BRIEF", "GATE", "AFTER", "MAXSTALE"]
    );
    assert!(arguments[1..].iter().all(|it| it.field("flags") == "[optional]"));
}

#[test]
fn types_have_names_and_sizes() {
    run(&format!(
        "GUARD.SETJITTER entry {} STALE 1m
        TYPE entry           => guard-ent
        MEMORY USAGE entry   => 1000..1200
        GUARD.BFRESERVE filter 0.01 1000000
        TYPE filter          => guard-flt
        MEMORY USAGE filter  => 1400000..1600000
        GUARD.THROTTLE window 1000000 1h
        TYPE window          => guard-win
        MEMORY USAGE window  => 100..450",
        "v".repeat(1000)
    ));
}

#[test]
fn a_copy_is_the_same_and_lives_its_own_life() {
    without(&[Setting::Cluster], "it needs a second database");
    let server = Server::start();
    let mut script = Script::on(&server);
    let before = snapshot(script.run(EVERY_STATE));
    for key in EVERY_KEY {
        script.run(&format!("COPY {key} {key} DB 1 => 1"));
    }
    assert_eq!(snapshot(script.run("SELECT 1")), before);
    script.run(EVERY_STATE_WORKS).run("GUARD.BFADD grown new => 1\nFLUSHDB\nSELECT 0");
    assert_eq!(snapshot(&mut script), before);
}

#[test]
fn the_digest_follows_every_change() {
    let server = Server::start();
    let (mut script, mut seen) = (Script::on(&server), HashSet::new());
    for change in [
        "GUARD.GET k LEASE 1m => [MISS nil $t *]",
        "GUARD.RENEW k $t 2m",
        "GUARD.SETJITTER k v STALE 1m",
        "DEL k\nGUARD.THROTTLE k 9 1h",
        "GUARD.THROTTLE k 9 1h",
        "DEL k\nGUARD.BFRESERVE k 0.01 100 TOKEN t",
        "GUARD.BFCOMMIT k t",
        "GUARD.BFADD k 1",
        "GUARD.BFSUSPEND k",
    ] {
        assert!(seen.insert(script.run(change).call("DEBUG DIGEST").to_string()), "{change}");
    }
}
