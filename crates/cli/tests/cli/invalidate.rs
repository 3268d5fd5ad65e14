use crate::deployment::Deployment;
use crate::support::Running;
use serde_json::json;
use testkit::eventually;

const SPARED: [&str; 4] = ["order:lock:1", "order:held", "order:ids", "order:hash"];

/// A value of each kind under `order:`, among keys that are no cache's.
fn mixed() -> Deployment {
    let redis = Deployment::single();
    redis.fill("order:1 orders:1");
    redis.call("GUARD.SETJITTER order:2 old 1h STALE 1h");
    redis.call("GUARD.SETNULL order:3 DELETED");
    redis.call("GUARD.LOCK order:lock:1 1h");
    redis.call(format!("GUARD.LOCK order:held 1h TOKEN lock:{}", "a".repeat(32)));
    redis.feed("load order:ids", "1").succeeded("gating");
    redis.call("HSET order:hash a b");
    redis
}

#[test]
fn a_prefix_spares_locks_filters_and_other_types() {
    let redis = mixed();
    let dry = redis.run("invalidate --prefix order: --dry-run --json").succeeded("").json();
    assert_eq!(redis.statuses("order:1 order:2 order:3"), "HIT HIT NULL");
    let done = redis.run("invalidate --prefix order: --json").succeeded("").json();
    assert_eq!(redis.statuses("order:1 order:2 order:3 orders:1"), "MISS MISS MISS HIT");
    assert_eq!(redis.call(format!("EXISTS {}", SPARED.join(" "))), "4");
    for report in [dry, done] {
        assert_eq!(report["keys"], 3);
        assert_eq!(report["spared"], json!({"lock": 2, "filter": 1, "non-cache key": 1}));
    }
}

#[test]
fn a_lock_or_a_filter_is_spared_even_when_it_is_named() {
    let redis = mixed();
    redis.call("SET redis-guard:follow:orders {}");
    redis
        .run(&format!("invalidate {} redis-guard:follow:orders order:1 order:9", SPARED.join(" ")))
        .failed("order:lock:1: spared, since it is a lock")
        .failed("order:ids: spared, since it is a filter")
        .failed("order:1: invalidated\norder:9: nothing is cached")
        .failed("5 of 7 keys cannot be invalidated");
    assert_eq!(
        redis.call(format!("EXISTS {} redis-guard:follow:orders order:1", SPARED.join(" "))),
        "5"
    );
}

#[test]
fn a_load_that_is_under_way_cannot_fill_afterwards() {
    let redis = Deployment::single();
    for args in ["order:1", "--prefix order:"] {
        let token = redis.call("GUARD.GET order:1 LEASE 1h").at(2);
        let dry = redis.run(&format!("invalidate {args} --dry-run")).succeeded("order:1");
        dry.succeeded("would invalidate");
        redis.run(&format!("invalidate {args}")).succeeded("invalidated");
        assert_eq!(redis.call(format!("GUARD.SETJITTER order:1 old TOKEN {token}")), "nil");
    }
}

#[test]
fn soft_keeps_values_as_stale_and_settle_opens_a_window() {
    let redis = Deployment::single();
    for (key, args) in [("a:1", "a:1"), ("b:1", "--prefix b:"), ("c:1", "--tag x --tag c:1")] {
        redis.call(format!("GUARD.SETJITTER {key} old 1h TAGS 1 {key}"));
        redis.run(&format!("invalidate {args} --soft 1h --settle 1h")).succeeded("invalidated");
        assert_eq!(redis.statuses(key), "STALE", "{args}");
    }
    for key in ["a:1", "b:1"] {
        assert!(redis.call(format!("GUARD.EXPLAIN {key}")).field("settle_ms").int() > 0);
    }
}

#[test]
fn an_id_is_added_only_to_a_filter_that_exists() {
    let redis = Deployment::single();
    redis.feed("load orders", "1").succeeded("gating");
    redis.run("invalidate order:2 --filter orders --dry-run").succeeded("would add the id \"2\"");
    assert_eq!(redis.call("GUARD.BFEXISTS orders 2"), "0");
    let done = redis.run("invalidate order:2 order:3 --filter orders --json").succeeded("").json();
    assert_eq!(done["keys"][1]["added"], json!({"filter": "orders", "id": "3"}));
    assert_eq!(redis.call("GUARD.BFMEXISTS orders 2 3 4"), "[1 1 0]");
    redis.run("invalidate order:2 --filter typo").failed("there is no filter typo");
    assert_eq!(redis.call("KEYS *"), "[orders]");
}

#[test]
fn a_prefix_is_no_pattern() {
    let redis = Deployment::single();
    redis.fill("order:1 a[1]?:1 a1x:1");
    redis.run("invalidate --prefix order:*").succeeded("0 keys").succeeded("leave out the *");
    redis.run("invalidate --prefix a[1]?").succeeded("1 key ");
    assert_eq!(redis.statuses("order:1 a[1]?:1 a1x:1"), "HIT MISS HIT");
}

#[test]
fn a_slow_sweep_can_be_interrupted_and_run_again() {
    let redis = Deployment::single();
    redis.nodes[0].connect().pipeline((0..3000).map(|id| format!("SET order:{id} old")));
    let sweep = Running::start(&mut redis.command("invalidate --prefix order: --rate 5 --json"));
    eventually("it has begun", || redis.call("DBSIZE").int() < 3000);
    sweep.signal("INT");
    let done = sweep.finish().failed("interrupted").json()["keys"].as_i64().unwrap();
    // At that rate, these would take over three minutes.
    assert!(done < 1000, "{done}");
    assert_eq!(redis.call("DBSIZE").int(), 3000 - done);
    redis.run("invalidate --prefix order:").succeeded("invalidated 2,");
    assert_eq!(redis.call("DBSIZE"), "0");
}

#[test]
fn bad_arguments_are_named_and_change_nothing() {
    let redis = Deployment::single();
    redis.fill("order:1");
    for (args, cause) in [
        ("", "required"),
        ("--prefix=", "--prefix is empty"),
        ("order:1 --prefix order:", "cannot be used with"),
        ("order:1 --rate 5", "cannot be used with"),
        ("--prefix order: --filter orders", "cannot be used with"),
        ("--prefix order: --rate 0", "--rate"),
        ("order:1 --soft 5", "such as 250ms"),
        ("order:1 order:2 --id 1", "--id goes with one key"),
    ] {
        redis.run(&format!("invalidate {args}")).failed(cause);
    }
    assert_eq!(redis.statuses("order:1"), "HIT");
}

#[test]
fn a_prefix_spares_a_followers_position() {
    let redis = Deployment::single();
    redis.call("SET redis-guard:follow:orders {}");
    redis.fill("row:1");
    redis
        .run("invalidate --prefix r")
        .succeeded("1 key ")
        .succeeded("spared 1 follower's position");
    assert_eq!(redis.call("KEYS *"), "[redis-guard:follow:orders]");
}
