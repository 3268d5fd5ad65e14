//! Calls whose time must not follow the size of a value, a queue, a filter's layers or a pattern.

use crate::compare::quartiles;
use crate::{Scale, table};
use std::time::Instant;
use testkit::{Connection, Server, eventually};

pub fn run(scale: Scale) {
    table(
        "Milliseconds for one call, with its round trip; medians",
        &["Call", "Usual", "Large or awkward"],
    );
    let server = Server::with(&["--maxclients", "6000"]);
    let redis = &mut server.connect();
    let mut row = |name: &str, measure: &dyn Fn(&mut Connection, bool) -> f64| {
        println!("| {name} | {:.2} | {:.2} |", measure(redis, false), measure(redis, true));
    };
    row("RENEW on a stale value of 100 bytes, and of 50 MB", &|redis, is_large| {
        let value = "v".repeat(if is_large { 50 << 20 } else { 100 });
        redis.call(format!("GUARD.SETJITTER k {value} 1ms 0 STALE 1h"));
        testkit::sleep_ms(2);
        let token = redis.call("GUARD.GET k LEASE 1m").at(2);
        median(scale.rounds, || timed(redis, &["GUARD.RENEW", "k", &token.to_string(), "1m"]))
    });
    row("UNLOCK of a lease with 50 waiters, and with 5,000", &|redis, is_large| {
        handover(&server, redis, if is_large { 5000 } else { 50 })
    });
    row(
        "BFADD of KEYS ids to the default filter, and to one of 10 with EXPANSION 1",
        &|redis, is_awkward| {
            let ids: Vec<String> = (0..scale.keys).map(|id| id.to_string()).collect();
            let add: Vec<&str> =
                ["GUARD.BFADD", "f"].into_iter().chain(ids.iter().map(String::as_str)).collect();
            median(5, || {
                redis.call("DEL f");
                if is_awkward {
                    redis.pipeline([
                        "GUARD.BFRESERVE f 0.01 10 EXPANSION 1 TOKEN t",
                        "GUARD.BFCOMMIT f t",
                    ]);
                }
                timed(redis, &add)
            })
        },
    );
    for (name, awkward) in [
        ("45 folded Unicode classes", format!("(?iu){}", r"\\p{Any}{0}".repeat(45))),
        ("one whose table explodes", "[ab]*a[ab]{900}".to_owned()),
        ("one with many states at once", "(.*a){400}".to_owned()),
    ] {
        row(&format!("CONFIG SET of a UUID's pattern, and of {name}"), &|redis, is_awkward| {
            let pattern =
                if is_awkward { &awkward } else { "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}" };
            let document = format!(r#"{{"": {{"id_pattern": "{pattern}"}}}}"#);
            median(5, || timed(redis, &["CONFIG", "SET", "guard.policies", &document]))
        });
    }
}

fn timed(redis: &mut Connection, args: &[&str]) -> f64 {
    let began = Instant::now();
    redis.call_args(args);
    began.elapsed().as_secs_f64() * 1000.0
}

fn median(count: u64, mut measure: impl FnMut() -> f64) -> f64 {
    quartiles((0..count).map(|_| measure()))[1]
}

fn handover(server: &Server, redis: &mut Connection, waiters: usize) -> f64 {
    redis.call("DEL k");
    let mut token = redis.call("GUARD.GET k LEASE 1m").at(2);
    let mut crowd: Vec<Connection> = (0..waiters).map(|_| server.connect()).collect();
    // The first few join one by one, so that their order is known.
    for (place, waiter) in crowd.iter_mut().enumerate() {
        waiter.send("GUARD.GET k WAIT 60s LEASE 1m");
        if place < 21 || place == waiters - 1 {
            eventually("it waits", || redis.info_int("guard_waiters") == place as i64 + 1);
        }
    }
    let mut next = crowd.iter_mut();
    let time = median(21, || {
        let time = timed(redis, &["GUARD.UNLOCK", "k", &token.to_string()]);
        token = next.next().expect("a waiter").receive().at(2);
        time
    });
    drop(crowd);
    eventually("they have gone", || redis.info_int("guard_waiters") == 0);
    time
}
