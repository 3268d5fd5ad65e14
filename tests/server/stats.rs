//! GUARD.STATS, INFO guard and GUARD.HOTKEYS.

use crate::script::Script;
use crate::support::{blocked, build_filter, total, with_policies};
use serde_json::json;
use testkit::{Server, Setting, eventually, without};

#[test]
fn every_read_is_counted_once_under_its_policy() {
    let (server, mut script) = with_policies(r#"{"a:": {"id_pattern": "\\d+", "lease": "1m"}}"#);
    build_filter(&mut script, "f", "0.000001 100", 0..10);
    script.run("GUARD.GET a:{f}:1 FILTER f 1 LEASE 1m => [MISS nil $dies *]");
    let [mut first, mut second] = [(); 2].map(|()| blocked(&server, "GUARD.GET a:{f}:1 WAIT 60s"));
    script.run("GUARD.RENEW a:{f}:1 $dies 1ms").expect(&mut first, "[MISS nil $t *]");
    script.run("GUARD.SETJITTER a:{f}:1 v TOKEN $t").expect(&mut second, "[HIT v nil *]");
    script.run(
        "
        GUARD.SETJITTER a:{f}:1 v TOKEN $dies   => nil
        GUARD.GET_RO a:{f}:1                    => [HIT v nil *]
        GUARD.GET a:{f}:2 FILTER f 2            => [MISS nil $null *]
        GUARD.GET a:{f}:2 WAIT 1ms              => [BUSY nil nil *]
        GUARD.SETNULL a:{f}:2 5m TOKEN $null    => OK
        GUARD.GET a:{f}:2                       => [NULL nil nil *]
        GUARD.GET a:{f}:99 FILTER f 99          => [ABSENT nil nil 0]
        GUARD.GET a:{f}:x                       => [INVALID nil nil 0]
        GUARD.GET a:{f}:3 FILTER {f}missing 3   => [MISS nil $fails *]
        GUARD.UNLOCK a:{f}:3 $fails BACKOFF 1m
        GUARD.GET a:{f}:3                       => [FAILED nil nil *]
        GUARD.INVALIDATE a:{f}:1 SOFT 1m
        GUARD.GET a:{f}:1                       => [STALE v * * 0 60000]
        GUARD.GET other
        GUARD.GET other NONSENSE                => -ERR
    ",
    );
    let stats = script.call("GUARD.STATS").json();
    let expected = json!({"a:": {
        "reads": 12, "hit": 2, "stale": 1, "null": 1, "miss": 4, "busy": 1, "failed": 1, "absent": 1,
        "invalid": 1, "limited": 0, "challenge": 0, "bypass": 0, "loads": 5, "fills": 2, "fills_refused": 1,
        "leases_lapsed": 1, "waits": 3, "gate_open": 1, "false_positives": 1, "false_absent": 0,
        "breaker_trips": 0, "tag_misses": 0, "level": 0, "breaker_open": 0, "dry_run": 0,
    }});
    assert_eq!(stats["policies"], expected);
    assert_eq!(
        (&stats["total"]["reads"], &stats["total"]["null_markers"]),
        (&json!(13), &json!(1))
    );
    let info = script.call("INFO guard").to_string();
    for (name, value) in stats["total"].as_object().unwrap() {
        // It grows by itself.
        if name == "tag_history_ms" {
            assert!(info.contains("guard_tag_history_ms:"));
            continue;
        }
        assert!(info.contains(&format!("\nguard_{name}:{value}\r")), "{name} in {info}");
    }
}

#[test]
fn a_lapse_is_counted_when_nobody_comes_back_for_the_key() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.GET k LEASE 1ms\nsleep 5\nPEXPIRE k 1");
    eventually("the key expires", || script.call("DBSIZE") == "0");
    assert_eq!(total(&mut script, "leases_lapsed"), 1);
}

#[test]
fn gauges_follow_keys_however_they_come_and_go() {
    without(&[Setting::Cluster], "it copies keys across slots");
    let server = Server::start();
    let mut script = Script::on(&server);
    build_filter(&mut script, "f", "0.01 100", 0..1000);
    let bytes = script.call("GUARD.BFINFO f").field("bytes").int();
    for (change, markers, filters) in [
        ("GUARD.SETNULL a 5m\nGUARD.SETNULL a 5m\nGUARD.SETNULL b 5m", 2, 1),
        ("COPY a c\nCOPY f g\nRENAME b d", 3, 2),
        ("DEBUG RELOAD", 3, 2),
        ("GUARD.SETJITTER a v STALE 1m\nSET c v\nUNLINK g", 1, 1),
        ("GUARD.SETNULL e 1ms", 1, 1),
        ("FLUSHALL ASYNC", 0, 0),
    ] {
        script.run(change);
        eventually(change, || {
            ["null_markers", "filter_bytes"].map(|it| total(&mut script, it))
                == [markers, filters * bytes]
        });
    }
}

#[test]
fn hot_keys_are_listed_hottest_first() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.HOTKEYS => []");
    let round =
        [&["GUARD.GET hot"; 20][..], &["GUARD.GET_RO warm"; 5], &["GUARD.GET cool"]].concat();
    script.pipeline(round.repeat(100));
    script.run("GUARD.HOTKEYS 2 => [[hot 50..3000] [warm 10..800]]");
}
