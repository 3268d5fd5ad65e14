//! The dashboard's box that explains a key.

use crate::support::{Site, cli, lines, node, run, text};
use serde_json::Value;
use std::sync::mpsc::channel;
use std::thread;
use testkit::{Cluster, Server};

fn explained(site: &Site, query: &str) -> Value {
    serde_json::from_str(&site.get(&format!("/explain?{query}"))).unwrap()
}

fn response(site: &Site, query: &str) -> String {
    site.request(&format!("GET /explain?{query}"), "localhost")
}

#[test]
fn it_has_the_words_of_the_command_shows_no_value_and_changes_nothing() {
    let server = Server::start();
    let mut redis = server.connect();
    run(&mut cli(&server.url(), "load orders --error-rate 1e-6"), lines(0..10)).succeeded("gating");
    redis.call_args(&["GUARD.SETJITTER", "--a b&c", "s3cret"]);
    let changes = redis.info_int("rdb_changes_since_last_save");
    let site = Site::start(&server.url(), "");

    let absent = explained(&site, "key=order:77&filter=orders");
    let printed =
        run(&mut cli(&server.url(), "explain order:77 --filter orders"), "").succeeded("ABSENT");
    let opening = format!("{}\n{}\n", text(&absent["headline"]), text(&absent["reason"]));
    assert!(printed.text.starts_with(&opening), "{absent}");
    assert!(text(&absent["advice"][0]).contains("redis-guard invalidate"), "{absent}");

    let hit = explained(&site, "key=--a+b%26c");
    assert!(text(&hit["headline"]).starts_with("--a b&c is HIT"), "{hit}");
    assert!(!hit.to_string().contains("s3cret"), "{hit}");
    let miss = explained(&site, "key=order:77&filter=orders&id=7");
    assert!(text(&miss["headline"]).contains("is MISS"), "{miss}");
    assert_eq!(redis.info_int("rdb_changes_since_last_save"), changes);
}

#[test]
fn a_bad_question_is_refused_with_its_cause() {
    let server = Server::start();
    let site = Site::start(&server.url(), "");
    for (query, cause) in [
        ("filter=f", "there is no key"),
        ("key=k&shards=0", "0 is not in 1..=16384"),
        ("key=k&url=other", "the fields are key, filter"),
        (&format!("key={}", "k".repeat(4097)), "the key is longer than 4096 bytes"),
    ] {
        let response = response(&site, query);
        assert!(response.starts_with("HTTP/1.1 400") && response.contains(cause), "{response}");
    }
}

#[test]
fn it_finds_the_shard_though_the_node_of_the_url_is_dead() {
    let settings = ["--cluster-node-timeout", "600000"];
    let mut cluster = Cluster::start(2, false, &settings);
    run(&mut cli(&cluster.nodes[0].url(), "load f --shards 4"), lines(0..100)).succeeded("gating");
    let site = Site::start(&cluster.nodes[0].url(), "");
    cluster.nodes[0].kill();
    site.await_metric(&format!("guard_up{{{}}} 0", node(&cluster.nodes[0])));
    site.await_metric(&format!("guard_up{{{}}} 1", node(&cluster.nodes[1])));

    let [dead, alive] = [0, 1].map(|index| format!("127.0.0.1:{}", cluster.nodes[index].port));
    let ask = |id| response(&site, &format!("key=order:{id}&filter=f&shards=4"));
    let (answers, refusals): (Vec<_>, Vec<_>) =
        (0..12).map(ask).partition(|it| it.starts_with("HTTP/1.1 200"));
    assert!(!answers.is_empty() && !refusals.is_empty(), "{answers:?} {refusals:?}");
    assert!(answers.iter().all(|it| it.contains(&alive) && it.contains("passes the id")));
    assert!(refusals.iter().all(|it| it.contains(&format!("cannot connect to {dead}"))));
}

#[test]
fn questions_that_wait_for_redis_leave_room_for_the_metrics() {
    let server = Server::start();
    let site = Site::polling_every("1h", &server.url(), "");
    assert_eq!(server.connect().call("CLIENT PAUSE 600000 ALL"), "OK");
    let (sender, responses) = channel();
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| sender.send(response(&site, "key=k")).unwrap());
        }
        let first = responses.recv().unwrap();
        assert!(first.contains("too many questions"), "{first}");
        assert!(site.get("/metrics").contains("guard_up{"));
        drop(server);
    });
}
