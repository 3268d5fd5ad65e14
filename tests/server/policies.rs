//! What a policy's fields do.

use crate::script::Script;
use crate::support::{blocked, build_filter, count, statuses, total, with_policies};
use testkit::{Server, Setting, eventually, without};

#[test]
fn the_call_overrides_the_longest_prefix_which_overrides_the_catch_all() {
    let (_server, mut script) = with_policies(
        r#"{"": {"ttl": "100s", "jitter": 0, "lease": "40s"}, "a:": {"ttl": 200, "null_ttl": "2m"},
            "a:b:": {"stale": "1h", "early": "100s"}}"#,
    );
    script.run(
        "
        GUARD.GET other               => [MISS nil * 40000]
        GUARD.GET a:1 LEASE 5s        => [MISS nil * 5000]
        GUARD.SETJITTER a:1 v
        PTTL a:1                      => ~200000
        GUARD.SETJITTER a:1 v 300
        PTTL a:1                      => ~300000
        GUARD.EXPIREJITTER a:1 10000
        PTTL a:1                      => ~10000000
        GUARD.SETNULL a:1
        PTTL a:1                      => ~120000
        GUARD.SETJITTER a:b:1 v
        PTTL a:b:1                    => ~3700000
        GUARD.GET a:b:1               => [HIT v $early ~100000 0 40000]
        GUARD.SETJITTER a:b:1 v STALE 0 EARLY 0
        TYPE a:b:1                    => string
    ",
    );
}

#[test]
fn a_pattern_must_match_the_whole_id() {
    let (_server, mut script) = with_policies(r#"{"order:": {"id_pattern": "[1-9]\\d{0,3}"}}"#);
    script.run(
        "
        GUARD.GET order:0              => [INVALID nil nil 0]
        GUARD.GET order:12x            => [INVALID nil nil 0]
        GUARD.GET order:12345          => [INVALID nil nil 0]
        GUARD.GET order:{3}:{4}:12     => [INVALID nil nil 0]
        DBSIZE                         => 0
        GUARD.GET order:12             => [MISS nil * *]
        GUARD.GET order:{3}:12         => [MISS nil * *]
        SET order:x cached
        GUARD.GET order:x              => [HIT cached nil -1]
    ",
    );
    assert_eq!(script.call_args(&["GUARD.GET", "order:12\n"]).at(0), "INVALID");
}

#[test]
fn past_the_budget_readers_get_the_stale_value_or_limited() {
    let (_server, mut script) = with_policies(r#"{"a": {"node_loads_per_second": 2}}"#);
    script.run("
        SET a{s}0 old
        GUARD.INVALIDATE a{s}0 SOFT 1m
        MULTI
        GUARD.GET a{s}1
        GUARD.GET a{s}2
        GUARD.GET a{s}3
        GUARD.GET a{s}0
        GUARD.GET b{s}
        EXEC           => [[MISS nil * *] [MISS nil * *] [LIMITED nil nil 1..1100] [STALE old nil *] [MISS nil * *]]
        EXISTS a{s}3   => 0
    ");
    eventually("the budget returns", || script.call("GUARD.GET a{s}3").at(0) == "MISS");
}

#[test]
fn the_breaker_opens_and_one_trial_closes_it() {
    let (server, mut script) = with_policies(
        r#"{"": {"lease": "1m", "breaker": {"failures": 2, "window": "1m", "open": "200ms"}}}"#,
    );
    script.run(
        "
        SET {s}stale old
        GUARD.INVALIDATE {s}stale SOFT 1m
        GUARD.GET a                   => [MISS nil $a *]
        GUARD.UNLOCK a $a BACKOFF 0   => 1
        GUARD.GET {s}b                => [MISS nil $b *]
        MULTI
        GUARD.UNLOCK {s}b $b BACKOFF 0
        GUARD.GET {s}c
        GUARD.GET {s}stale
        EXEC                          => [1 [FAILED nil nil 1..200] [STALE old nil *]]
        sleep 220
        GUARD.GET {s}c                => [MISS nil $trial *]
        GUARD.GET d                   => [FAILED nil nil *]
    ",
    );
    let mut waiter = blocked(&server, "GUARD.GET {s}c WAIT 60s");
    script.run("GUARD.SETJITTER {s}c v TOKEN $trial").expect(&mut waiter, "[HIT v nil *]");
    script.run("GUARD.GET d => [MISS nil * *]\nGUARD.GET e => [MISS nil * *]");
}

#[test]
fn an_audit_finds_ids_that_the_filter_lacks() {
    let (server, mut script) =
        with_policies(r#"{"all:": {"gate_audit": 1}, "some:": {"gate_audit": 0.25}}"#);
    build_filter(&mut script, "f", "0.000001 100", 0..1);
    script.run(
        "
        GUARD.GET all:{f}:1 FILTER f 1 LEASE 1m   => [MISS nil $real *]
        GUARD.SETJITTER all:{f}:1 v TOKEN $real   => OK
        GUARD.GET all:{f}:2 FILTER f 2 LEASE 1m   => [MISS nil $bogus *]
        GUARD.SETNULL all:{f}:2 TOKEN $bogus      => OK
    ",
    );
    assert_eq!(["false_absent", "false_positives"].map(|it| total(&mut script, it)), [1, 0]);
    assert!(server.log().contains("false_absent: 'all:{f}:1' exists"));
    let reads = (1..=4000).map(|id| format!("GUARD.GET some:{{f}}:{id} FILTER f {id}"));
    assert!((800..1200).contains(&count(&statuses(&mut script, reads), "MISS")));
}

#[test]
fn only_hot_keys_are_refreshed_early() {
    let (_server, mut script) =
        with_policies(r#"{"": {"lease": "1m", "hot": {"reads_per_second": 50, "early": "100s"}}}"#);
    script
        .run("GUARD.SETJITTER hot v 100 0\nGUARD.SETJITTER far v 1h\nGUARD.SETJITTER cold v 100 0");
    let mut tokens = |key: &str, reads: usize| {
        let replies = script.pipeline(vec![format!("GUARD.GET {key}"); reads]);
        replies.iter().filter(|reply| !reply.at(2).is_nil()).count()
    };
    assert_eq!([tokens("cold", 5), tokens("hot", 2000), tokens("far", 2000)], [0, 1, 0]);
}

fn example(name: &str) -> (Server, Script) {
    let path = format!("{}/examples/config/{name}.conf", env!("CARGO_MANIFEST_DIR"));
    let server = Server::with_config(&format!("include \"{path}\""), &[]);
    let script = Script::on(&server);
    (server, script)
}

#[test]
fn the_payments_example_is_never_stale() {
    without(&[Setting::Eviction], "the example sets noeviction");
    let (_server, mut script) = example("payments");
    script.run(
        "
        GUARD.SETJITTER payment:1 v
        TYPE payment:1   => string
        PTTL payment:1   => 285000..360000
        GUARD.SETNULL payment:2
        PTTL payment:2   => ~30000
    ",
    );
    assert_eq!(script.call("GUARD.POLICY payment:1").json()["jitter"], "1m");
}

#[test]
fn the_coupons_example_expires_logically() {
    let (_server, mut script) = example("coupons");
    script.run(
        "
        GUARD.SETJITTER coupon:1 v
        GUARD.GET coupon:1   => [HIT v nil 3585000..3900000]
        PTTL coupon:1        => -1
    ",
    );
}

#[test]
fn the_profiles_example_checks_ids_and_caps_loads() {
    let (_server, mut script) = example("profiles");
    script.run(
        "
        GUARD.GET profile:-1   => [INVALID nil nil 0]
        GUARD.SETNULL profile:1
        PTTL profile:1         => ~15000
    ",
    );
    let policy = script.call("GUARD.POLICY profile:1").json();
    assert_eq!(policy["node_loads_per_second"], 1000);
    assert_eq!(policy["defence"]["caller_per_second"], 10);
}

#[test]
fn the_examples_together_keep_every_policy_and_evict_nothing() {
    without(&[Setting::Eviction], "the example sets noeviction");
    let (_server, mut together) = example("together");
    for (name, key) in
        [("payments", "payment:1"), ("coupons", "coupon:1"), ("profiles", "profile:1")]
    {
        let (_server, mut alone) = example(name);
        let mut expected = alone.call(format!("GUARD.POLICY {key}")).json();
        if expected["stale"] == "forever" {
            expected["stale"] = "7d".into();
        }
        assert_eq!(together.call(format!("GUARD.POLICY {key}")).json(), expected);
    }
    together.run("CONFIG GET maxmemory-policy => [maxmemory-policy noeviction]");
}

#[test]
fn a_batch_fails_once_and_an_open_breaker_is_logged_and_exported() {
    let (server, mut script) =
        with_policies(r#"{"k": {"breaker": {"failures": 3, "open": "1h"}}}"#);
    let tokens: Vec<_> =
        (0..101).map(|n| script.call(format!("GUARD.GET k{n} LEASE 1m")).at(2)).collect();
    let gauges = |script: &mut Script| {
        let stats = script.call("GUARD.STATS").json();
        let ours = &stats["policies"]["k"];
        [&ours["breaker_open"], &ours["breaker_trips"], &stats["total"]["breakers_open"]]
            .map(|it| it.as_i64().unwrap())
    };
    for (n, token) in tokens[..100].iter().enumerate() {
        script.run(&format!("GUARD.UNLOCK k{n} {token} BACKOFF 1s BATCH {} => 1", n % 2));
    }
    assert_eq!(gauges(&mut script), [0, 0, 0]);
    script.run(&format!("GUARD.UNLOCK k100 {} BATCH b => -ERR BATCH needs BACKOFF", tokens[100]));
    script.run(&format!("GUARD.UNLOCK k100 {} BACKOFF 0 => 1", tokens[100]));
    assert_eq!(gauges(&mut script), [1, 1, 1]);
    assert!(server.log().contains("policy 'k': breaker open, after 3 failed loads in 10s"));
}
