//! What waking a crowd costs, and how soon a dead loader is replaced.

use crate::compare::quartiles;
use crate::costs::value;
use crate::{Scale, table};
use std::time::Instant;
use testkit::{Connection, Server, eventually};

const LEASE_MS: f64 = 200.0;

pub fn run(scale: Scale) {
    let columns = ["Waiters", "CPU per waiter to wake all, µs", "Lapse to next lease, ms", "Worst"];
    table("Waiters on one key", &columns);
    let server = Server::with(&["--maxclients", "11000"]);
    let mut redis = server.connect();
    for size in [10, 100, 1000, 10_000] {
        let mut crowd: Vec<Connection> = (0..size).map(|_| server.connect()).collect();
        let rounds: Vec<_> = (0..scale.rounds).map(|_| round(&mut redis, &mut crowd)).collect();
        let [_, cost, _] = quartiles(rounds.iter().map(|(cost, _)| *cost));
        let [_, delay, _] = quartiles(rounds.iter().map(|(_, delay)| *delay));
        let worst = rounds.iter().map(|(_, delay)| *delay).fold(0.0, f64::max);
        println!("| {size} | {cost:.1} | {delay:.1} | {worst:.1} |");
    }
}

fn round(redis: &mut Connection, crowd: &mut [Connection]) -> (f64, f64) {
    redis.call("DEL k");
    let dead = redis.call("GUARD.GET k LEASE 1m").at(2);
    let mut blocked = 0;
    let (oldest, others) = crowd.split_at_mut(1);
    for group in [&mut *oldest, &mut *others] {
        group.iter_mut().for_each(|waiter| waiter.send("GUARD.GET k WAIT 60s"));
        blocked += group.len() as i64;
        eventually("they all wait", || redis.info_int("blocked_clients") == blocked);
    }

    let renewed = Instant::now();
    redis.call(format!("GUARD.RENEW k {dead} {LEASE_MS}ms"));
    let token = oldest[0].receive().at(2);
    let delay = renewed.elapsed().as_secs_f64() * 1000.0 - LEASE_MS;

    let before = redis.cpu_seconds();
    assert_eq!(redis.call(format!("GUARD.SETJITTER k {} TOKEN {token}", value())), "OK");
    others.iter_mut().for_each(|waiter| assert_eq!(waiter.receive().at(0), "HIT"));
    ((redis.cpu_seconds() - before) * 1e6 / others.len() as f64, delay)
}
