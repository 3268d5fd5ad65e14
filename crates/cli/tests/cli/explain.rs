use crate::deployment::Deployment;
use crate::support::{lines, run};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use testkit::eventually;

fn with_filter() -> Deployment {
    let redis = Deployment::single();
    redis.feed("load orders --error-rate 1e-6", lines(1..100)).succeeded("gating");
    redis
}

#[test]
fn each_answer_is_the_one_that_a_reader_gets_and_comes_with_what_to_do() {
    let redis = with_filter();
    redis.set_policies(
        r#"{"order:": {"id_pattern": "\\d+"}, "slow:": {"node_loads_per_second": 0},
            "down:": {"breaker": {"failures": 1, "open": "1h"}}}"#,
    );
    redis.call("GUARD.SETJITTER order:1 s3cret 1h 0");
    redis.call("GUARD.SETJITTER order:2 s3cret 1h");
    redis.call("GUARD.INVALIDATE order:2 SOFT 1h");
    redis.call("GUARD.SETNULL order:3 DELETED");
    let lease = |key: &str| redis.call(format!("GUARD.GET {key} LEASE 1h")).at(2).to_string();
    let token = lease("order:4");
    for key in ["order:5", "down:5"] {
        redis.call(format!("GUARD.UNLOCK {key} {} BACKOFF 5m", lease(key)));
    }
    redis.call("HSET order:6 a b");
    for (key, status, words) in [
        ("order:1", "HIT", "fresh for"),
        ("order:2", "STALE", "If the value is wrong"),
        ("order:3", "NULL", "drop the marker"),
        ("order:4", "BUSY", "lease ends in"),
        ("order:5", "FAILED", "To allow a load at once"),
        ("down:6", "FAILED", "The breaker closes by itself"),
        ("order:6", "WRONGTYPE", "Other code writes this key"),
        ("order:7", "MISS", "orders is gating, and passes the id \"7\""),
        ("order:100", "ABSENT", "orders is gating, and lacks the id \"100\""),
        ("order:x", "INVALID", "widen the policy's id_pattern"),
        ("slow:7", "LIMITED", "loosen the policy"),
    ] {
        let args = format!("explain {key} --filter orders");
        let told = redis.run(&args).succeeded(&format!("{key} is {status}: ")).succeeded(words);
        let json = redis.run(&format!("{args} --json")).succeeded("");
        assert_eq!(json.json()["status"], status);
        let both = told.text + &json.text;
        assert!(!both.contains("s3cret") && !both.contains(&token), "{both}");
        let id = key.split(':').nth(1).unwrap();
        let read = redis.nodes[0].connect().call(format!("GUARD.GET {key} FILTER orders {id}"));
        assert!(read.to_string()[1..].starts_with(status), "{key}: {read}");
    }
}

#[test]
fn a_filter_that_does_not_gate_is_named_with_the_reason() {
    let redis = with_filter();
    redis.call("GUARD.BFSUSPEND orders");
    redis.call("GUARD.BFADD unbuilt 1");
    redis.call("SET text 1");
    redis.feed("load brief --trust 1ms", "1").succeeded("gating");
    eventually("it lapses", || redis.call("GUARD.BFINFO brief").field("state") == "lapsed");
    for (filter, words) in [
        ("orders", "orders is suspended, so every id passes"),
        ("unbuilt", "unbuilt is uncommitted"),
        ("brief", "brief is lapsed"),
        ("typo", "There is no such filter"),
        ("text", "text is no filter"),
    ] {
        redis.run(&format!("explain order:100 --filter {filter}")).succeeded(words);
    }
}

#[test]
fn a_cached_row_that_the_filter_lacks_is_pointed_out() {
    let redis = with_filter();
    redis.fill("order:100");
    redis
        .run("explain order:100 --filter orders")
        .succeeded("will be ABSENT once its value expires");
    redis.run("explain order:101").succeeded("ask again with --filter");
}

#[test]
fn a_dry_run_is_not_said_to_turn_readers_away() {
    let redis = with_filter();
    redis.run("explain order:100 --filter orders").succeeded("are told \"not found\"");
    redis.set_policies(r#"{"order:": {"gate_audit": 1}}"#);
    redis.run("explain order:100 --filter orders").succeeded("readers still ask the database");
}

#[test]
fn a_caller_is_judged_as_the_defence_would() {
    let redis = with_filter();
    redis.set_policies(r#"{"order:": {"defence": {"level": 3, "caller_per_second": 1000}}}"#);
    let probes =
        (1000..1900).map(|id| format!("GUARD.GET order:{id} FILTER orders {id} CALLER bot"));
    // Its record fades with time.
    eventually("the caller is challenged", || {
        redis.nodes[0].connect().pipeline(probes.clone());
        redis.run("explain order:1 --caller bot --json").json()["status"] == "CHALLENGE"
    });
    redis.run("explain order:1 --caller ann").succeeded("is MISS").succeeded("defence level");
}

#[test]
fn the_id_and_the_shard_follow_the_clients_rule() {
    let redis = Deployment::single();
    for args in ["order:123456789", "order:{3}:123456789", "order:123456789 --id 123456789"] {
        let told = redis.run(&format!("explain {args} --filter orders --shards 64 --json")).json();
        assert_eq!(
            [&told["key"], &told["gate"]["filter"]],
            ["order:{3}:123456789", "orders:64:{3}"]
        );
    }
    let told = redis.run("explain order:acme:7 --filter orders --id acme:7 --json").json();
    assert_eq!(told["gate"]["id"], "acme:7");
    redis.run("explain order:{4}:123456789 --shards 64").failed("belongs in shard 3");
    redis.run("explain order:1 --shards 64 --id 2").failed("the key must end with --id");
    redis.run("explain order:1 --hex").failed("is not hexadecimal");
}

#[test]
fn any_name_is_shown_as_text_and_its_remedy_can_be_pasted() {
    let redis = Deployment::single();
    let mut admin = redis.nodes[0].connect();
    let keys: [&[u8]; 4] = [b"a b;$(echo x)'", b"\x1b[2J\n\xff", b"-a", b"a\0b"];
    for key in keys {
        assert_eq!(admin.call_args(&[b"GUARD.SETNULL", key, b"DELETED"]), "OK");
        let mut command = redis.command("explain");
        match key.contains(&0) {
            true => command.args(["--hex", "610062"]),
            false => command.arg("--").arg(OsStr::from_bytes(key)),
        };
        let told = run(&mut command, "").succeeded("is NULL").text;
        assert!(!told.replace('\n', "").contains(char::is_control), "{told}");
        redis.paste(told.lines().last().unwrap(), "").succeeded("invalidated");
        assert_eq!(admin.call("DBSIZE"), "0");
    }
}
