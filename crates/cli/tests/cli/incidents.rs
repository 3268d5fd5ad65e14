//! What `serve` says while nodes fail and filters go wrong. `top` shows the same summary.

use crate::support::{Site, cli, lines, node, run, signal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};
use testkit::{Cluster, Connection, Sentinel, Server, eventually, sleep_ms};

fn load(server: &Server, args: &str) {
    run(&mut cli(&server.url(), &format!("load {args}")), lines(0..80)).succeeded("gating");
}

fn await_up(site: &Site, server: &Server, is_up: bool) -> String {
    site.await_metric(&format!("guard_up{{{}}} {}", node(server), u8::from(is_up)))
}

fn await_points(site: &Site, count: usize) {
    for _ in 0..count {
        let last = || site.data()["points"].as_array().unwrap().last().cloned();
        let before = last();
        eventually("another poll", || last() != before);
    }
}

fn await_failed(asked: &Server) {
    eventually("the cluster gives a node up", || {
        asked.connect().call("CLUSTER NODES").to_string().contains(",fail ")
    });
}

fn mark(redis: &mut Connection, filter: &str, seconds_ago: i64, trust: &str) {
    let seconds: i64 = redis.call("TIME").at(0).to_string().parse().unwrap();
    let mark = format!("GUARD.BFMARK {filter} {}000 TRUST {trust}", seconds - seconds_ago);
    assert_eq!(redis.call(mark), "1");
}

#[test]
fn filters_are_unknown_while_the_cluster_is_down_and_then_come_back() {
    let cluster = Cluster::start(3, false, &[]);
    load(&cluster.nodes[0], "f --shards 8");
    let site = Site::start(&cluster.nodes[0].url(), "");
    site.await_filters(&["f:8:{*}: gating"]);

    signal(cluster.nodes[0].pid(), "STOP");
    site.await_finding("database", "Unknown", &["filters are unknown", "CLUSTERDOWN"]);
    site.await_filters(&["f:8:{*}: unknown"]);
    let page =
        site.await_metric(&format!("guard_filters_readable{{{}}} 0", node(&cluster.nodes[1])));
    assert!(!page.contains("guard_filter_gating{"), "{page}");

    signal(cluster.nodes[0].pid(), "CONT");
    site.await_filters(&["f:8:{*}: gating"]);
    eventually("each shard is exported", || {
        site.get("/metrics").matches("guard_filter_gating{").count() == 8
    });
}

#[test]
fn failed_nodes_stay_listed_as_down_even_for_a_user_without_cluster_shards() {
    let user = "--user old on >old %R~* +guard.stats +guard.hotkeys +guard.bfinfo +scan +info +cluster|slots";
    let mut cluster = Cluster::start(3, true, &Vec::from_iter(user.split(' ')));
    load(&cluster.nodes[0], "f --shards 8");
    // Redis 7.0 lists a replica only once it has heard from that replica itself.
    let listed = |it: &Server| it.connect().call("CLUSTER SHARDS").to_string();
    eventually("each node lists all", || {
        cluster.nodes.iter().all(|it| listed(it).matches("endpoint").count() == 6)
    });
    let url = cluster.nodes[0].url();
    let mut sites = vec![Site::start(&url, ""), Site::start(&url.replace("//", "//old:old@"), "")];
    for site in &sites {
        cluster.nodes.iter().for_each(|server| drop(await_up(site, server, true)));
    }

    // The node that --url names, and another's replica.
    cluster.nodes[0].kill();
    cluster.nodes[4].kill();
    await_failed(&cluster.nodes[1]);
    sites.push(Site::start(&cluster.nodes[1].url(), ""));
    for site in &sites {
        site.await_metric(&format!("guard_primary{{{}}} 1", node(&cluster.nodes[3])));
        await_up(site, &cluster.nodes[0], false);
        await_up(site, &cluster.nodes[4], false);
        site.await_finding("database", "At risk", &["replica or a former primary is down"]);
        site.await_finding("database", "At risk", &["inherited", "f:8:{*}", "--shards 8"]);
        assert_eq!(site.data()["now"]["nodes"].as_array().unwrap().len(), 6);
    }

    cluster.nodes[0].restart();
    for site in &sites {
        site.await_metric(&format!("guard_primary{{{}}} 0", node(&cluster.nodes[0])));
    }
    let forget = format!("CLUSTER FORGET {}", failed_id(&cluster.nodes[1], &cluster.nodes[4]));
    for index in [0, 1, 2, 3, 5] {
        cluster.nodes[index].connect().call(&forget);
    }
    eventually("a removed node goes", || {
        !sites[0].get("/metrics").contains(&node(&cluster.nodes[4]))
    });
}

fn failed_id(asked: &Server, failed: &Server) -> String {
    let nodes = asked.connect().call("CLUSTER NODES").to_string();
    let (before, _) = nodes.split_once(&format!(" 127.0.0.1:{}@", failed.port)).unwrap();
    before[before.len() - 40..].to_owned()
}

#[test]
fn with_sentinel_every_node_is_watched_through_a_failover() {
    let mut primary = Server::start();
    let replica = primary.replica(&[]);
    load(&primary, "f");
    primary.connect().call("GUARD.SETNULL gone 300");
    replica.catch_up_with(&primary);
    let sentinel = Sentinel::watching(&primary);
    let url = format!("redis://{}", Sentinel::SERVICE);
    let args = format!("--sentinel {}", sentinel.server.url());
    let site = Site::start(&url, &args);
    site.await_metric(&format!("guard_primary{{{}}} 0", node(&replica)));
    eventually("a replica's copies do not count", || {
        let now = &site.data()["now"];
        now["null_markers"] == 1 && now["filters"]["listed"][0]["items"] == 80
    });

    primary.kill();
    site.await_metric(&format!("guard_filter_inherited{{{},filter=\"f\"}} 1", node(&replica)));
    await_up(&site, &primary, false);
    site.await_filters(&["f: inherited"]);

    drop(sentinel);
    site.await_finding("database", "At risk", &["list of nodes may be out of date", "Sentinel"]);
}

#[test]
fn a_frozen_node_is_flagged_at_once_and_the_others_go_on() {
    let cluster = Cluster::start(2, false, &[]);
    let site = Site::start(&cluster.nodes[0].url(), "");
    await_up(&site, &cluster.nodes[1], true);
    signal(cluster.nodes[0].pid(), "STOP");
    // --timeout is a minute, which is longer than these wait.
    await_up(&site, &cluster.nodes[0], false);
    await_points(&site, 20);
    eventually("the other has a rate", || {
        let now = &site.data()["now"];
        now["rates"].is_object() && now["is_partial"] == true
    });
    site.await_finding("readers", "Unknown", &[&cluster.nodes[0].port.to_string()]);
    signal(cluster.nodes[0].pid(), "CONT");
    eventually("both have a rate", || site.data()["now"]["is_partial"] == false);
}

#[test]
fn a_pause_is_a_gap_and_its_backlog_is_no_spike() {
    const RATE: f64 = 300.0;
    let server = Server::start();
    let site = Site::polling_every("500ms", &server.url(), "");
    let (is_over, deadline) = (AtomicBool::new(false), Duration::from_secs(90));
    let rates = || -> Vec<Option<f64>> {
        let rate = |it: &serde_json::Value| {
            it["rates"].is_object().then(|| it["rates"]["reads"].as_f64().unwrap_or(0.0))
        };
        site.data()["points"].as_array().unwrap().iter().map(rate).collect()
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            // As requests do, they keep arriving during the pause.
            let (mut redis, start, mut sent) = (server.connect(), Instant::now(), 0);
            while !is_over.load(Ordering::Relaxed) && start.elapsed() < deadline {
                let due = (start.elapsed().as_secs_f64() * RATE) as usize + 1;
                redis.pipeline(vec!["GUARD.GET_RO k"; (due - sent).max(1)]);
                sent = due.max(sent + 1);
                sleep_ms(10);
            }
        });
        await_points(&site, 2);
        let before = rates().len();
        assert_eq!(server.connect().call("CLIENT PAUSE 4000 ALL"), "OK");
        let after_gap = || {
            Vec::from_iter(rates().into_iter().skip(before).skip_while(Option::is_some).flatten())
        };
        eventually("a gap, and then rates", || after_gap().len() >= 4);
        is_over.store(true, Ordering::Relaxed);
        // The backlog in one poll would be nine times the rate.
        assert!(rates().iter().flatten().all(|rate| *rate < 4.0 * RATE), "{:?}", rates());
        let mean = after_gap()[..4].iter().sum::<f64>() / 4.0;
        assert!((RATE / 2.0..RATE * 1.5).contains(&mean), "{:?}", rates());
    });
}

#[test]
fn a_closed_connection_is_no_outage() {
    let server = Server::start();
    let site = Site::polling_every("300ms", &server.url(), "");
    for _ in 0..3 {
        server.connect().call("CLIENT KILL TYPE normal");
        await_points(&site, 1);
        let now = &site.data()["now"];
        // A starved machine may be slow to answer.
        let error = now["nodes"][0]["error"].as_str();
        assert!(error.is_none_or(|error| error.contains("does not answer")), "{now}");
    }
}

#[test]
fn each_state_of_a_filter_is_named_with_what_to_do() {
    let server = Server::start();
    let mut redis = server.connect();
    for args in ["fine", "suspended", "old --trust 1ms", "unfed", "late", "holed --shards 4"] {
        load(&server, args);
    }
    load(&server, "full --capacity 100 --error-rate 1e-6");
    redis.pipeline(["GUARD.BFSUSPEND suspended", "GUARD.BFADD new 1", "DEL holed:4:{2}"]);
    redis.call("GUARD.BFRESERVE tiny 0.001 10 NONSCALING TOKEN t");
    redis.pipeline([
        format!("GUARD.BFLOAD tiny t {}", lines(0..5000)),
        "GUARD.BFCOMMIT tiny t".into(),
    ]);
    mark(&mut redis, "unfed", 60, "5s");
    mark(&mut redis, "late", 60, "1h");

    let site = Site::start(&server.url(), "");
    site.await_filters(&[
        "holed:4:{*}: 3 of 4 gating, 1 missing",
        "suspended: suspended",
        "unfed: lapsed",
        "old: lapsed",
        "new: uncommitted",
        "late: gating, behind",
        "tiny: gating, saturated",
        "full: gating, over 70% full",
        "fine: gating",
    ]);
    for words in [
        ["\"holed:4:{*}\"", "shards missing", "--shards"],
        ["\"suspended\"", "is suspended", "redis-guard load"],
        ["\"unfed\"", "lapsed", "redis-guard follow"],
        ["\"old\"", "lapsed", "redis-guard load"],
        ["\"new\"", "uncommitted", "redis-guard load"],
        ["\"tiny\"", "saturated", "--capacity"],
        ["\"full\"", "over 70%", "--capacity"],
    ] {
        site.await_finding("database", "At risk", &words);
    }
    site.await_finding("readers", "Possibly", &["\"late\"", "behind", "redis-guard follow"]);
    assert!(site.data()["now"]["follower_lag_ms"].as_u64() >= Some(60_000));
    site.await_metric(&format!(
        "guard_filter_state{{{},filter=\"old\",state=\"lapsed\"}} 1",
        node(&server)
    ));
}

#[test]
fn a_mark_turns_on_an_inherited_filter() {
    let mut server = Server::start();
    load(&server, "f");
    let site = Site::start(&server.url(), "");
    assert_eq!(server.connect().call("SAVE"), "OK");
    server.kill();
    server.restart();
    site.await_filters(&["f: inherited"]);
    eventually("it is trusted", || {
        mark(&mut server.connect(), "f", 0, "1h");
        site.filters() == ["f: gating"]
    });
}

#[test]
fn real_rows_that_a_filter_lacks_are_reported_until_the_counters_are_reset() {
    let server = Server::with(&["--guard.policies", r#"{"order:": {"gate_audit": 0.9999999}}"#]);
    load(&server, "f");
    let (site, mut redis) = (Site::start(&server.url(), ""), server.connect());
    let token = redis.call("GUARD.GET order:x FILTER f x LEASE 1h").at(2);
    assert_eq!(redis.call(format!("GUARD.SETJITTER order:x real TOKEN {token}")), "OK");
    site.await_finding("readers", "Yes", &["\"order:\" (1 so far)", "GUARD.BFSUSPEND"]);
    Site::start(&server.url(), "").await_finding("readers", "Possibly", &["Earlier audits"]);

    redis.call("GUARD.RESETSTAT");
    eventually("all is well", || {
        redis.call("GUARD.GET order:x");
        let answers = &site.data()["now"]["answers"];
        answers["readers"]["verdict"] == "No sign of it" && answers["database"]["verdict"] == "Yes"
    });
}

#[test]
fn a_flood_of_loads_and_of_refusals_is_reported() {
    let server =
        Server::with(&["--guard.policies", r#"{"capped:": {"node_loads_per_second": 1}}"#]);
    let (site, mut redis) = (Site::start(&server.url(), ""), server.connect());
    let mut ids = 0..;
    eventually("the flood shows", || {
        let ids = ids.by_ref().take(50);
        redis.pipeline(
            ids.flat_map(|id| [format!("GUARD.GET {id}"), format!("GUARD.GET capped:{id}")]),
        );
        let answers = site.data()["now"]["answers"].to_string();
        answers.contains("Most reads reach the database: other keys (")
            && answers.contains(r#"LIMITED, and some may be for real rows: \"capped:\" ("#)
    });
}

#[test]
fn a_user_who_may_not_list_filters_still_sees_the_rest() {
    let server = Server::start();
    load(&server, "f");
    server.connect().call("ACL SETUSER narrow on >narrow +guard.stats +guard.hotkeys");
    let site = Site::start(&server.url().replace("//", "//narrow:narrow@"), "");
    site.await_finding("database", "Unknown", &["NOPERM", "+scan"]);
    site.await_finding("readers", "Unknown", &["Whether reads fail is unknown", "+info"]);
    await_up(&site, &server, true);
}
