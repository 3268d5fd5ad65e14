//! The longest that another client waits while a large filter is handled, beside a string of its size.

use crate::compare::quartiles;
use crate::{Scale, filters, table};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;
use testkit::{Connection, Server, eventually, sleep_ms};

const REPEATS: usize = 3;

pub fn run(scale: Scale) {
    let (capacity, ours, native) = (100 * scale.keys, Server::start(), Server::start());
    let reserve = format!("GUARD.BFRESERVE k 0.01 {capacity} TOKEN t");
    filters::build(&ours, "k", &format!("0.01 {capacity}"), capacity);
    let bytes = ours.connect().call("GUARD.BFINFO k").field("bytes").int() as usize;
    let noise: Vec<u8> = rand::random_iter().take(bytes).collect();
    native.connect().call_args(&[b"SET", &b"k"[..], &noise]);

    let title = format!("Longest pause in ms; a full filter of {capacity} ids, {bytes} bytes");
    table(&title, &["Operation", "Filter", "String"]);
    let row = |name: &str, set_up: &[&str], filter: &str, string: &str| {
        let [filter, string] = [(&ours, filter), (&native, string)].map(|(server, line)| {
            median(|| {
                let mut redis = server.connect();
                redis.pipeline([
                    "SELECT 1",
                    "FLUSHDB SYNC",
                    "SELECT 0",
                    "COPY k k DB 1",
                    "SELECT 1",
                ]);
                redis.pipeline(set_up);
                pause(server, || must(&mut redis, line))
            })
        });
        println!("| {name} | {filter:.1} | {string:.1} |");
    };
    let allocate = format!("SETRANGE new {} x", bytes - 1);

    row("reserve", &[], &reserve, &allocate);
    row("commit, freeing the old generation", &[&reserve], "GUARD.BFCOMMIT k t", "SET k x");
    row("DEL", &[], "DEL k", "DEL k");
    row("UNLINK", &[], "UNLINK k", "UNLINK k");
    row("COPY", &[], "COPY k new", "COPY k new");
    row("DUMP", &[], "DUMP k", "DUMP k");

    let both = |name: &str, measure: &dyn Fn(&Server) -> f64| {
        let [filter, string] = [&ours, &native].map(|server| {
            server.connect().pipeline(["SELECT 1", "FLUSHDB SYNC"]);
            median(|| measure(server))
        });
        println!("| {name} | {filter:.1} | {string:.1} |");
    };
    both("BGSAVE", &|server| {
        let mut redis = server.connect();
        pause(server, || {
            must(&mut redis, "BGSAVE");
            eventually("it is saved", || redis.info_int("rdb_bgsave_in_progress") == 0);
        })
    });
    both("SAVE", &|server| pause(server, || must(&mut server.connect(), "SAVE")));
    both("full sync, on the primary", &|server| pause(server, || drop(server.replica(&[]))));
    both("full sync, on the replica", &|server| {
        let replica = Server::start();
        pause(&replica, || {
            must(&mut replica.connect(), &format!("REPLICAOF 127.0.0.1 {}", server.port));
            replica.catch_up_with(server);
        })
    });

    // A full filter is some way short of growing: false positives took no room.
    let mut redis = ours.connect();
    let mut batches = (capacity..).step_by(100).map(|first| {
        let ids: Vec<String> = (first..first + 100).map(|id| id.to_string()).collect();
        format!("GUARD.BFADD k {}", ids.join(" "))
    });
    let growing = pause(&ours, || {
        while redis.call("GUARD.BFINFO k").field("layers") == "1" {
            batches.by_ref().take(50).for_each(|line| must(&mut redis, &line));
        }
        batches.take(1000).for_each(|line| must(&mut redis, &line));
    });
    let doubling =
        pause(&native, || must(&mut native.connect(), &format!("SETRANGE new {} x", 2 * bytes)));
    println!("| grow, and add to the new layer | {growing:.1} | {doubling:.1} |");
}

fn must(redis: &mut Connection, line: &str) {
    let reply = redis.call(line);
    assert!(!reply.is_error(), "{line}: {reply}");
}

fn median(measure: impl Fn() -> f64) -> f64 {
    quartiles((0..REPEATS).map(|_| measure()))[1]
}

/// The slowest PING, in ms, while `action` runs.
fn pause(server: &Server, action: impl FnOnce()) -> f64 {
    let (mut redis, is_done) = (server.connect(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let pinger = scope.spawn(|| {
            let mut slowest = 0.0;
            while !is_done.load(Ordering::Relaxed) {
                let sent = Instant::now();
                redis.call("PING");
                slowest = f64::max(slowest, sent.elapsed().as_secs_f64() * 1000.0);
            }
            slowest
        });
        sleep_ms(5);
        action();
        is_done.store(true, Ordering::Relaxed);
        pinger.join().expect("the server answers PING")
    })
}
