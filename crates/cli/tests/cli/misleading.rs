//! Incidents in which the module's own counters look calm, and questions that were mistyped.

use crate::support::{Outcome, Site, cli, lines, node, run, text};
use serde_json::Value;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::Duration;
use testkit::{Server, eventually};

fn command(server: &Server, args: &str) -> Outcome {
    run(&mut cli(&server.url(), args), "")
}

/// Sends these again and again, until the result is dropped.
fn traffic(server: &Server, reads: &[&str]) -> Sender<()> {
    let (mut redis, (running, stopped)) = (server.connect(), channel());
    let reads = Vec::from_iter(reads.iter().map(ToString::to_string));
    thread::spawn(move || {
        while stopped.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
            redis.pipeline(reads.clone());
        }
    });
    running
}

fn explained(site: &Site, query: &str) -> Value {
    serde_json::from_str(&site.get(&format!("/explain?{query}"))).unwrap()
}

#[test]
fn a_server_that_refuses_every_read_is_neither_idle_nor_protected() {
    let cannot_save = ["CONFIG SET save 3600_1", "CONFIG SET dbfilename .", "BGSAVE"];
    for (code, steps) in
        [("NOREPLICAS", &["CONFIG SET min-replicas-to-write 1"][..]), ("MISCONF", &cannot_save)]
    {
        let server = Server::with(&["--enable-protected-configs", "yes"]);
        let (site, mut redis) = (Site::start(&server.url(), ""), server.connect());
        redis.call("SET order:1 row");
        for step in steps {
            redis.call_args(&Vec::from_iter(step.split(' ').map(|word| word.replace('_', " "))));
        }
        let _reads = traffic(&server, &["GUARD.GET order:1"]);
        site.await_finding("database", "No", &["refuses writes", code]);
        site.await_finding("readers", "Yes", &["get an error", code]);
        site.await_metric(&format!("guard_reads_failing{{{}}} 1", node(&server)));
        command(&server, "top --once").succeeded("database loads/s -");
        command(&server, "explain order:1").succeeded(&format!("every GUARD.GET with {code}"));
    }
}

#[test]
fn reads_that_fail_with_wrongtype_are_reported_until_they_stop() {
    let server = Server::start();
    let (site, mut redis) = (Site::start(&server.url(), ""), server.connect());
    redis.pipeline(["SET order:1 row", "HSET order:2 a b"].map(String::from));
    let _reads = traffic(&server, &["GUARD.GET order:1", "GUARD.GET order:2"]);
    site.await_finding("readers", "Yes", &["get an error", "WRONGTYPE"]);
    site.await_finding("database", "At risk", &["in none of these figures"]);
    command(&server, "doctor").failed("Its commonest is WRONGTYPE");
    redis.call("SET order:2 row");
    eventually("it is over", || site.data()["now"]["answers"]["database"]["verdict"] == "Yes");
}

#[test]
fn a_server_that_has_become_a_replica_is_listed_as_one() {
    let (server, primary) = (Server::start(), Server::start());
    let site = Site::start(&server.url(), "");
    assert_eq!(site.data()["now"]["nodes"][0]["role"], "primary");
    server.connect().call(format!("REPLICAOF 127.0.0.1 {}", primary.port));
    site.await_finding("database", "Unknown", &["is a replica"]);
    assert_eq!(site.data()["now"]["nodes"][0]["role"], "replica");
    site.await_metric(&format!("guard_primary{{{}}} 0", node(&server)));
    let _reads = traffic(&server, &["GUARD.GET order:1"]);
    site.await_finding("readers", "Yes", &["get an error", "READONLY"]);
}

#[test]
fn a_dry_run_protects_nothing_and_turns_nobody_away() {
    let server = Server::with(&["--guard.policies", r#"{"order:": {"gate_audit": 1}}"#]);
    run(&mut cli(&server.url(), "load orders --error-rate 1e-6"), lines(0..9)).succeeded("gating");
    let (site, mut redis) = (Site::start(&server.url(), ""), server.connect());
    let token = redis.call("GUARD.GET order:77 FILTER orders 77").at(2).to_string();
    redis.call(format!("GUARD.SETJITTER order:77 row TOKEN {token}"));
    let _reads = traffic(&server, &["GUARD.GET order:77"]);
    site.await_finding("database", "No", &["dry run"]);
    site.await_finding("readers", "No sign of it", &["would turn away"]);
    command(&server, "doctor").failed("would, but for the dry run, be turned away");
    redis.call(r#"CONFIG SET guard.policies {"order:":{}}"#);
    site.await_finding("readers", "Yes", &["calls ABSENT"]);
}

#[test]
fn a_stuck_lease_is_reported() {
    let server = Server::start();
    let site = Site::start(&server.url(), "");
    let _reads = traffic(&server, &["GUARD.GET order:1 LEASE 1h"]);
    site.await_finding("readers", "Possibly", &["keep getting BUSY"]);
    assert!(command(&server, "doctor").text.contains("keep getting BUSY"));
}

#[test]
fn hot_keys_stay_apart_and_can_be_pasted() {
    let server = Server::start();
    let (site, mut redis) = (Site::start(&server.url(), ""), server.connect());
    let keys = ["k".repeat(255) + "1", "k".repeat(255) + "2", "a\tb\\".to_owned()];
    let mut names = Vec::new();
    eventually("all three show", || {
        for key in &keys {
            redis.call_args(&["SET", key, "row"]);
            redis.call_args(&["GUARD.GET", key]);
        }
        let hot = site.data()["now"]["hot_keys"].clone();
        names = Vec::from_iter(hot.as_array().unwrap().iter().map(|it| text(&it[0]).to_owned()));
        names.len() == 3
    });
    for name in names {
        let query =
            form_urlencoded::Serializer::new(String::new()).append_pair("key", &name).finish();
        let expected = if name.starts_with('k') { "was cut short" } else { "is HIT" };
        let answer = explained(&site, &query);
        assert!(text(&answer["headline"]).contains(expected), "{answer}");
    }
}

#[test]
fn a_question_in_doubt_says_so_and_gets_no_remedy() {
    let server = Server::start();
    let load = "load orders --shards 4 --error-rate 1e-6";
    run(&mut cli(&server.url(), load), lines(0..9)).succeeded("gating");
    let site = Site::start(&server.url(), "");
    for (query, words) in [
        ("key=order:1+&filter=orders:4:{*}", "ends with white space"),
        ("key=order:{2}:1&filter=orders", "no such filter"),
        ("key=order:1&filter=orders+&shards=4", "no such filter"),
        ("key=order:{2}:1&filter=orders:4:{0}", "give the filter as orders:4:{*}"),
    ] {
        let answer = explained(&site, &query.replace('{', "%7B").replace('}', "%7D"));
        assert!(text(&answer["headline"]).contains(words), "{answer}");
        assert_eq!(answer["advice"], serde_json::json!([]), "{answer}");
    }
    command(&server, "explain order:1 --filter orders:4:{*}").succeeded("passes the id");
    command(&server, "explain order:77 --filter orders:4:{*}").succeeded("load orders --shards 4");
    command(&server, "explain order:77 --filter orders:4:{*} --shards 8").failed("other shards");
    command(&server, "explain order:77").succeeded("unless a filter turns the id away");
}

#[test]
fn full_memory_is_named_as_what_turns_readers_away() {
    let server = Server::start();
    let site = Site::start(&server.url(), "");
    server.connect().call("CONFIG SET maxmemory 1");
    let _reads = traffic(&server, &["GUARD.GET order:1"]);
    site.await_finding("readers", "Yes", &["memory is full"]);
    server.connect().call("CONFIG SET maxmemory 1gb");
    eventually("it is over", || site.data()["now"]["answers"]["readers"]["verdict"] != "Yes");
}

#[test]
fn a_dead_follower_is_reported_though_it_has_no_filter() {
    let server = Server::start();
    let (site, mut redis) = (Site::start(&server.url(), ""), server.connect());
    redis.call("SET order:1 row");
    redis.call(r#"GUARD.FEEDOPEN {"name":"shop","caches":[{"prefixes":["order:"]}]} SESSION 1"#);
    let _reads = traffic(&server, &["GUARD.GET order:1"]);
    site.await_finding("database", "At risk", &["A follower is down", "shop"]);
}

#[test]
fn an_id_that_was_cut_at_the_wrong_colon_is_doubted() {
    let server = Server::start();
    run(&mut cli(&server.url(), "load bills --error-rate 0.000001"), "acme:1").succeeded("gating");
    let explain = |args| command(&server, &format!("explain --filter bills {args}"));
    explain("bill:acme:1").succeeded("The filter has \"acme:1\"");
    explain("bill:acme:1 --id acme:1").succeeded("MISS");
    explain("bill:acme:2").succeeded("If the row exists");
}
