//! The server's clock is set back by ten minutes.

use crate::script::Script;
use crate::support::{blocked, build_filter, mark, set_policies};
use std::fs;
use std::process::Command;
use testkit::{Server, Setting, eventually, without};

fn server_with_a_movable_clock() -> Server {
    let mut server = Server::start();
    let library = server.dir().join("clock.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/clock.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", source, "-o"]).arg(&library);
    assert!(compiler.status().unwrap().success());
    server.restart_with_environment(&[("LD_PRELOAD", library.as_os_str())]);
    server
}

#[test]
fn a_mark_lapses_and_one_on_the_new_clock_replaces_it() {
    without(&[Setting::Replica, Setting::MinReplicas], "the replica's clock would stay");
    let server = server_with_a_movable_clock();
    let mut script = Script::on(&server);
    // After the step, one mark is in the future, and the other seems ten minutes younger.
    for (filter, age) in [("recent", 0), ("old", 3_600_000)] {
        build_filter(&mut script, filter, "1e-9 100", 0..3);
        mark(&mut script, filter, age, "1d");
        script.run(&format!("GUARD.BFCHECK {filter} x => 0"));
    }
    let before = script.call("TIME").at(0).int();
    fs::write(server.dir().join("clock-is-back"), "").unwrap();
    eventually("the clock is back", || script.call("TIME").at(0).int() < before - 500);

    for filter in ["recent", "old"] {
        assert_eq!(script.call(format!("GUARD.BFINFO {filter}")).field("state"), "lapsed");
        mark(&mut script, filter, 7_200_000, "1d");
        script.run(&format!("GUARD.BFCHECK {filter} x AGE => [ABSENT 7200000..7300000]"));
    }
}

#[test]
fn budgets_breakers_throttles_leases_and_waits_go_on() {
    without(&[Setting::Replica, Setting::MinReplicas], "the replica's clock would stay");
    let server = server_with_a_movable_clock();
    let mut script = Script::on(&server);
    set_policies(
        &mut script,
        r#"{"budget:": {"node_loads_per_second": 1}, "breaker:": {"breaker": {"failures": 1, "open": "3s"}}}"#,
    );
    script.run(
        "
        GUARD.GET budget:0                  => [MISS nil * *]
        GUARD.GET breaker:1                 => [MISS nil $failed *]
        GUARD.UNLOCK breaker:1 $failed BACKOFF 0
        GUARD.THROTTLE window 1 3s          => [1 0 0]
        GUARD.GET dead LEASE 3s             => [MISS nil * *]
        GUARD.LOCK lock 1h
        GUARD.SETJITTER soft old 1h
        GUARD.INVALIDATE soft SOFT 1h
    ",
    );
    let mut locker = blocked(&server, "GUARD.LOCK lock 1h WAIT 3s");
    let before = script.call("TIME").at(0).int();
    fs::write(server.dir().join("clock-is-back"), "").unwrap();
    eventually("the clock is back", || script.call("TIME").at(0).int() < before - 500);

    script.expect(&mut locker, "nil").run("GUARD.GET soft => [STALE old * * 0 3000]");
    for read in ["budget:new", "breaker:2", "dead"] {
        eventually(&format!("{read} is loaded"), || {
            script.call(format!("GUARD.GET {read}")).at(0) == "MISS"
        });
    }
    eventually("the throttle opens", || script.call("GUARD.THROTTLE window 1 3s").at(0) == "1");
}
