use crate::support::{Site, cli, lines, node, run};
use testkit::{Cluster, Connection, Server, eventually};

const POLICIES: &str = r#"guard.policies '{"order:": {"defence": {"level": 2}}}'"#;

fn await_polls(redis: &mut Connection, count: u64) {
    let until = redis.calls("guard.hotkeys") + count;
    eventually("serve polls", || redis.calls("guard.hotkeys") >= until);
}

#[test]
fn metrics_match_the_traffic_exactly() {
    let server = Server::with_config(POLICIES, &[]);
    let site = Site::start(&server.url(), "");
    let mut redis = server.connect();
    run(&mut cli(&server.url(), "load f --capacity 100 --error-rate 1e-6"), lines(0..80))
        .succeeded("gating");
    let seconds = redis.call("TIME").at(0);
    assert_eq!(redis.call(format!("GUARD.BFMARK f {seconds}000 TRUST 1h")), "1");
    redis.call(r#"GUARD.FEEDOPEN {"name":"f","caches":[{"prefixes":["fed:"]}]} SESSION 1"#);
    redis.call(format!("GUARD.FEEDMARK f 1 2 MARK {seconds}000 1h"));
    redis.call("GUARD.SETJITTER order:1 paid");
    redis.call("GUARD.SETNULL gone 300");
    redis.pipeline(["GUARD.GET order:1"; 5]);
    redis.pipeline(["GUARD.GET order:x FILTER f x"; 3]);
    redis.call("GUARD.GET order:2 FILTER unloaded 2");
    redis.pipeline(["GUARD.GET gone"; 2]);

    let node = node(&server);
    eventually("the mark shows", || site.get("/metrics").contains("mark_age_seconds{"));
    let page = site.await_metric(&format!("guard_reads_total{{{node},policy=\"\"}} 2"));
    for line in [
        r#"guard_up{NODE} 1"#,
        r#"guard_primary{NODE} 1"#,
        r#"guard_filters_readable{NODE} 1"#,
        r#"guard_filter_gating{NODE,filter="f"} 1"#,
        r#"guard_filter_state{NODE,filter="f",state="gating"} 1"#,
        r#"guard_reads_total{NODE,policy="order:"} 9"#,
        r#"guard_answers_total{NODE,policy="order:",status="hit"} 5"#,
        r#"guard_answers_total{NODE,policy="order:",status="absent"} 3"#,
        r#"guard_answers_total{NODE,policy="",status="null"} 2"#,
        r#"guard_loads_total{NODE,policy="order:"} 1"#,
        r#"guard_gate_open_total{NODE,policy="order:"} 1"#,
        r#"guard_defence_level{NODE,policy="order:"} 2"#,
        r#"guard_null_markers{NODE} 1"#,
        r#"guard_filter_items{NODE,filter="f"} 80"#,
        r#"guard_filter_fill_ratio{NODE,filter="f"} 0.8"#,
    ] {
        let line = line.replace("NODE", &node);
        assert!(page.lines().any(|found| found == line), "no {line} in\n{page}");
    }

    let rules = include_str!("../../../../deploy/alerts.yml");
    let manual = include_str!("../../../../docs/monitoring.md");
    // What follows is about the module's own counters.
    let (manual, _) = manual.split_once("## Counters").unwrap();
    for text in [rules, manual] {
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        for name in words.filter(|word| word.starts_with("guard_")) {
            assert!(page.contains(&format!("\n{name}{{")), "{name} is not a metric");
        }
    }
    for name in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(manual.contains(name), "{name} is not documented");
    }
    for name in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(manual.contains(&format!("`{name}`")), "{name} is not documented");
    }
}

#[test]
fn removing_a_policy_does_not_move_its_reads_to_the_other_keys() {
    let server = Server::with_config(POLICIES, &[]);
    let (site, mut redis) = (Site::start(&server.url(), ""), server.connect());
    redis.pipeline(["GUARD.GET order:1"; 5]);
    site.await_metric(&format!("guard_reads_total{{{},policy=\"order:\"}} 5", node(&server)));
    assert_eq!(redis.call("CONFIG SET guard.policies {}"), "OK");
    redis.call("GUARD.GET other");
    site.await_metric(&format!("guard_reads_total{{{},policy=\"\"}} 1", node(&server)));
}

#[test]
fn an_open_breaker_is_exported() {
    let policies = r#"guard.policies '{"order:": {"breaker": {"failures": 1, "open": "1h"}}}'"#;
    let server = Server::with_config(policies, &[]);
    let (site, mut redis, node) = (Site::start(&server.url(), ""), server.connect(), node(&server));
    site.await_metric(&format!("guard_breaker_open{{{node},policy=\"order:\"}} 0"));
    let token = redis.call("GUARD.GET order:1 LEASE 1h").at(2);
    redis.call(format!("GUARD.UNLOCK order:1 {token} BACKOFF 1s"));
    site.await_metric(&format!("guard_breaker_open{{{node},policy=\"order:\"}} 1"));
    site.await_metric(&format!("guard_breaker_trips_total{{{node},policy=\"order:\"}} 1"));
    site.await_metric(&format!("guard_breakers_open{{{node}}} 1"));
}

#[test]
fn tags_are_exported() {
    let server = Server::with_config(POLICIES, &[]);
    let (site, mut redis, node) = (Site::start(&server.url(), ""), server.connect(), node(&server));
    redis.pipeline(["GUARD.SETJITTER order:1 v TAGS 1 a", "GUARD.SETJITTER order:2 v TAGS 1 kept"]);
    redis.pipeline(["a", "a", "b"].map(|tag| format!("GUARD.INVALIDATETAG {tag}")));
    redis.call("GUARD.GET order:1");
    site.await_metric(&format!("guard_tag_misses_total{{{node},policy=\"order:\"}} 1"));
    site.await_metric(&format!("guard_tag_invalidations_total{{{node}}} 3"));
    site.await_metric(&format!("guard_tags_remembered{{{node}}} 2"));
    site.await_metric(&format!("guard_tagged_entries{{{node}}} 1"));

    let mut reach =
        || redis.call("GUARD.STATS").json()["total"]["tag_history_ms"].as_f64().unwrap();
    let (before, label) = (reach() / 1000.0, format!("guard_tag_history_seconds{{{node}}} "));
    eventually("the history has grown", || {
        let page = site.get("/metrics");
        let shown = page.lines().find_map(|line| line.strip_prefix(&label)).unwrap();
        (before..=reach() / 1000.0).contains(&shown.parse().unwrap())
    });
}

#[test]
fn counting_starts_again_after_a_reset_even_if_the_reads_have_caught_up() {
    let server = Server::with_config(POLICIES, &[]);
    let (site, mut redis, node) = (Site::start(&server.url(), ""), server.connect(), node(&server));
    redis.pipeline(["SET order:1 paid", "GUARD.GET order:1", "GUARD.GET order:1"]);
    site.await_metric(&format!("guard_reads_total{{{node},policy=\"order:\"}} 2"));
    assert_eq!(redis.call("CONFIG SET guard.policies {}"), "OK");
    await_polls(&mut redis, 2);
    let reads = ["GUARD.GET_RO other"; 3];
    redis.pipeline(["MULTI", "GUARD.RESETSTAT"].into_iter().chain(reads).chain(["EXEC"]));
    site.await_metric(&format!("guard_reads_total{{{node},policy=\"\"}} 3"));
    await_polls(&mut redis, 2);
    // These are the rates that `top` shows too.
    for point in site.data()["points"].as_array().unwrap() {
        let mut rates = point["rates"].as_object().into_iter().flat_map(|rates| rates.values());
        assert!(rates.all(|rate| (0.0..=3000.0).contains(&rate.as_f64().unwrap())));
    }
}

#[test]
fn names_cannot_break_out_of_a_label() {
    let server = Server::start();
    let mut redis = server.connect();
    for name in [&b"a\"} 1\n\\\xff"[..], b"a\"} 1\n\\\xfe"] {
        assert_eq!(redis.call_args(&[b"GUARD.BFADD", name, b"1"]), "1");
    }
    let site = Site::start(&server.url(), "");
    for label in [r#"a\"} 1\\n\\\\\\xff"#, r#"a\"} 1\\n\\\\\\xfe"#] {
        site.await_metric(&format!("guard_filter_items{{{},filter=\"{label}\"}} 1", node(&server)));
    }
}

#[test]
fn filters_are_found_and_forgotten_without_endless_scanning() {
    let server = Server::start();
    let mut redis = server.connect();
    assert_eq!(redis.call("DEBUG POPULATE 120000"), "OK");
    let site = Site::start(&server.url(), "");
    await_polls(&mut redis, 3);
    assert_eq!(redis.calls("scan"), 0);

    let shows = |names: &[&str]| {
        let rows = Vec::from_iter(names.iter().map(|name| format!("{name}: uncommitted")));
        eventually("the filters show", || site.filters() == rows);
    };
    redis.call("GUARD.BFADD a 1");
    shows(&["a"]);
    redis.pipeline(["RENAME a b", "GUARD.BFADD c 1"]);
    shows(&["b", "c"]);
    redis.call("MOVE c 1");
    shows(&["b"]);
    eventually("the rest is owned up to", || site.data()["now"]["filters"]["unlisted_bytes"] != 0);
    eventually("scanning stops", || {
        let scans = redis.calls("scan");
        await_polls(&mut redis, 5);
        redis.calls("scan") == scans
    });
}

#[test]
fn an_outage_is_reported_and_survived() {
    let mut server = Server::start();
    let (site, node) = (Site::start(&server.url(), ""), node(&server));
    server.kill();
    assert!(!site.await_metric(&format!("guard_up{{{node}}} 0")).contains("guard_reads_total{"));
    let now = &site.data()["now"];
    assert!(now["nodes"][0]["error"].as_str().unwrap().contains(&server.port.to_string()));
    assert!(["rates", "waiters", "null_markers"].iter().all(|figure| now[figure].is_null()));
    assert_eq!(now["filters"]["is_complete"], false);
    server.restart();
    server.connect().call("GUARD.GET k");
    site.await_metric(&format!("guard_reads_total{{{node},policy=\"\"}} 1"));
}

#[test]
fn every_node_of_a_cluster_is_watched_and_a_filter_is_reported_by_its_primary() {
    let mut cluster = Cluster::start(2, true, &[]);
    run(&mut cli(&cluster.nodes[0].url(), "load f --shards 4"), lines(0..100)).succeeded("gating");
    let site = Site::start(&cluster.nodes[0].url(), "");
    for server in &cluster.nodes {
        site.await_metric(&format!("guard_up{{{}}} 1", node(server)));
    }
    eventually("each shard shows once", || {
        let filter = &site.data()["now"]["filters"]["listed"][0];
        filter["gating"] == 4 && filter["items"] == 100
    });

    cluster.nodes[0].kill();
    assert_eq!(cluster.nodes[2].connect().call("CLUSTER FAILOVER TAKEOVER"), "OK");
    site.await_metric(&format!(
        "guard_filter_state{{{},filter=\"f:4:{{3}}\",state=\"inherited\"}} 1",
        node(&cluster.nodes[2])
    ));
}

#[test]
fn it_only_reads_and_keeps_key_names_from_other_sites() {
    let server = Server::start();
    let mut redis = server.connect();
    redis.call("GUARD.BFADD f 1");
    let changes = redis.info_int("rdb_changes_since_last_save");
    let site = Site::start(&server.url(), "");
    for (line, host, status) in [
        ("GET /", "localhost:1", 200),
        ("GET /data", "localhost:1", 200),
        ("GET /data", "[::1]:1", 200),
        ("GET /data", "site.invalid", 403),
        ("GET /explain?key=k", "localhost", 200),
        ("GET /explain?key=k", "site.invalid", 403),
        ("GET /other", "localhost", 404),
        ("POST /metrics", "localhost", 405),
    ] {
        let response = site.request(line, host);
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{line} {host}: {response}");
    }
    await_polls(&mut redis, 3);
    assert_eq!(redis.info_int("rdb_changes_since_last_save"), changes);

    for taken_or_bad in [site.address.as_str(), "9736"] {
        run(&mut cli(&server.url(), &format!("serve --listen {taken_or_bad}")), "")
            .failed(&format!("cannot listen on {taken_or_bad}"));
    }
}

#[test]
fn a_feed_has_a_series_for_each_prefix_and_counts_its_barriers() {
    let server = Server::start();
    let (site, mut redis) = (Site::start(&server.url(), ""), server.connect());
    let caches = r#"[{"prefixes":["order:"]},{"tagged_prefixes":["order:","list:"]}]"#;
    redis.call(format!(r#"GUARD.FEEDOPEN {{"name":"shop","caches":{caches}}} SESSION 1"#));
    assert_eq!(redis.call("GUARD.AWAIT list: 1s"), "[LAPSED nil]");
    let seconds = redis.call("TIME").at(0);
    redis.call(format!("GUARD.FEEDMARK shop 1 12 MARK {seconds}000 1h"));
    let mut waiter = server.connect();
    waiter.send("GUARD.AWAIT list: 1m");
    site.await_metric(&format!("guard_barrier_waiters{{{}}} 1", node(&server)));
    redis.call("GUARD.FEEDMARK shop 1 12 ROUND 99");

    let labels = format!(r#"{},feed="shop",database="0""#, node(&server));
    let page = site.await_metric(&format!("guard_barriers_total{{{labels}}} 1"));
    assert!(page.contains(&format!("guard_barriers_failed_total{{{labels}}} 1\n")), "{page}");
    let states =
        page.lines().filter_map(|it| it.strip_prefix(&format!("guard_feed_state{{{labels},")));
    let expected =
        [r#"prefix="list:",state="current"} 1"#, r#"prefix="order:",state="repairing"} 1"#];
    assert_eq!(Vec::from_iter(states), expected);
}
