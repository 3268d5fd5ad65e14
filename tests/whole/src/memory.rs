//! What each process holds while nothing is cached and nobody calls.

use crate::redis::primaries;
use crate::system::System;
use crate::tally::LANGUAGES;
use testkit::sleep_ms;

const NODE_ALLOWANCE: i64 = 1 << 20;
/// A process's allocator and its pools of connections move by more than a node's count does.
const PROCESS_ALLOWANCE: i64 = 8 << 20;
/// Redis sizes these by its traffic.
const BUFFERS: [&str; 3] =
    ["mem_clients_normal", "mem_total_replication_buffers", "mem_cluster_links"];

pub struct Reading {
    name: String,
    bytes: i64,
    allowance: i64,
}

pub fn measure(system: &System) -> Vec<Reading> {
    let stopped = system.traffic.write();
    for primary in primaries(&system.redis.nodes.lock()) {
        assert_eq!(primary.connect().call("FLUSHALL"), "OK");
    }
    sleep_ms(3000);
    system.await_follower();
    system.redis.await_whole();

    let mut readings = Vec::new();
    let mut note = |name, bytes, allowance| readings.push(Reading { name, bytes, allowance });
    for (index, node) in system.redis.nodes.lock().iter().enumerate() {
        let mut admin = node.connect();
        admin.call("SLOWLOG RESET");
        let buffers: i64 = BUFFERS.map(|field| admin.info_int(field)).iter().sum();
        note(format!("node {index}"), admin.info_int("used_memory") - buffers, NODE_ALLOWANCE);
    }
    note("follower".into(), system.follower.lock().resident_bytes(), PROCESS_ALLOWANCE);
    for (index, language) in LANGUAGES.into_iter().enumerate() {
        let mut lane = system.spare_lanes[index].lock();
        let heap = lane.as_mut().and_then(|lane| lane.ask("heap").ok()).expect("it answers");
        let resident = |_| system.clients[index].process.lock().resident_bytes();
        note(language.into(), heap.parse().unwrap_or_else(resident), PROCESS_ALLOWANCE);
    }
    drop(stopped);
    system.recover();
    readings
}

pub fn compare(system: &System, warm: &[Reading], last: &[Reading]) {
    println!("\n| KiB | warm | at the end |\n|---|--:|--:|");
    for (warm, Reading { name, bytes, allowance }) in warm.iter().zip(last) {
        println!("| {name} | {} | {} |", warm.bytes >> 10, bytes >> 10);
        if bytes - warm.bytes > *allowance {
            system.tally.report(format!("{name} has grown by {} bytes", bytes - warm.bytes));
        }
    }
}
