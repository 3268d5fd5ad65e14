//! Rounds of load and randomly drawn faults on one primary and one replica, which swap roles but
//! never restart, so that any leak adds up.

use crate::rig::replicas::{assert_same_data, is_primary};
use crate::rig::{Run, Setup, crowd, faults, seed};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use std::time::{Duration, Instant};
use testkit::{Reply, Server, Setting, eventually, sleep_ms, without};

type Fault = fn(&Run, &Server, &Server);

const FAULTS: [Fault; 9] = [
    |run, primary, _| faults::pause_writes(run, primary),
    |run, primary, _| faults::kill_waiters(run, primary),
    |run, primary, _| faults::unblock_waiters(run, primary),
    |run, primary, _| faults::flush(run, primary),
    |run, primary, _| faults::take_keys_away(run, primary),
    |run, primary, _| faults::juggle_keys(run, primary),
    faults::resync_partly,
    faults::resync_fully,
    faults::swap_roles,
];

struct Soak {
    servers: [Server; 2],
    crowd: usize,
    batch: usize,
    calls_between_faults: u64,
}

struct Round {
    operations: usize,
    most_waiters: i64,
}

impl Soak {
    fn new(crowd: usize, batch: usize, calls_between_faults: u64) -> Self {
        // Redis's latency histograms take 24 KiB for each command, when it is first used.
        let args = ["--maxclients", "11000", "--tcp-backlog", "4096", "--latency-tracking", "no"];
        let primary = Server::with(&args);
        let replica = primary.replica(&args);
        Self { servers: [primary, replica], crowd, batch, calls_between_faults }
    }

    /// The primary, then the replica.
    fn roles(&self) -> (&Server, &Server) {
        let [first, second] = &self.servers;
        if is_primary(first) { (first, second) } else { (second, first) }
    }

    fn round(&self, seed: u64) -> Round {
        let (mut order, mut most_waiters) = (FAULTS, 0);
        order.shuffle(&mut StdRng::seed_from_u64(seed));
        let history = Setup { batch: self.batch, seed, ..Setup::on(&self.servers) }.check(|run| {
            for fault in order {
                let (primary, replica) = self.roles();
                fault(run, primary, replica);
                run.work(self.calls_between_faults);
            }
            most_waiters = crowd::gather_and_serve(self.roles().0, self.crowd);
        });
        let (primary, replica) = self.roles();
        assert_same_data(primary, replica);
        assert_eq!(primary.connect().call("FLUSHALL"), "OK");
        for mut admin in self.servers.each_ref().map(Server::connect) {
            for gauge in ["waiters", "null_markers", "filter_bytes"] {
                let gauge = format!("guard_{gauge}");
                eventually(&format!("{gauge} is zero"), || admin.info_int(&gauge) == 0);
            }
        }
        Round { operations: history.operations(), most_waiters }
    }

    /// The table of released leases is bounded, but the load alone would take hours to fill it.
    fn fill_released_leases(&self) {
        let mut admin = self.roles().0.connect();
        let keys = || (0..1000).map(|key| format!("released:{key}"));
        // A release is remembered only while a lapsed token could still fill.
        admin.pipeline(keys().map(|key| format!("GUARD.GET {key} LEASE 1ms")));
        sleep_ms(5);
        for _ in 0..100 {
            let leases = admin.pipeline(keys().map(|key| format!("GUARD.GET {key} LEASE 1m")));
            let unlock = |(key, lease): (_, Reply)| format!("GUARD.UNLOCK {key} {}", lease.at(2));
            assert!(admin.pipeline(keys().zip(leases).map(unlock)).iter().all(|it| *it == "1"));
        }
    }

    /// Of both empty servers, less the buffers that Redis sizes by traffic.
    fn memory(&self) -> i64 {
        let of_one = |server: &Server| {
            let mut admin = server.connect();
            eventually("the clients are gone", || admin.info_int("connected_clients") <= 2);
            admin.call("SLOWLOG RESET");
            let buffers = ["mem_total_replication_buffers", "mem_clients_normal"];
            admin.info_int("used_memory") - buffers.map(|it| admin.info_int(it)).iter().sum::<i64>()
        };
        self.servers.iter().map(of_one).sum()
    }

    /// Redis pools two helper clients for each waiter and frees 500 a second. Until it has
    /// finished, they would hide any leak.
    fn memory_at_rest(&self) -> i64 {
        let mut lowest = i64::MAX;
        loop {
            let now = self.memory();
            if now >= lowest {
                return lowest;
            }
            lowest = now;
            sleep_ms(3000);
        }
    }
}

#[test]
fn promises_hold_through_a_round_of_every_fault() {
    without(&[Setting::Eviction], "FLUSHALL takes the ballast");
    without(&[Setting::Cluster], "a cluster has no FAILOVER command");
    let round = Soak::new(250, 4, 100).round(seed());
    assert!(round.operations > 1000 && round.most_waiters >= 250);
}

#[test]
#[ignore = "takes ten minutes: make soak"]
fn a_long_run_breaks_no_promise_and_leaks_nothing() {
    let soak = Soak::new(10_000, 128, 3000);
    soak.fill_released_leases();
    let (mut rounds, mut operations) = (0, 0);
    let mut memory_after = |seconds, least_operations| {
        let start = Instant::now();
        let is_early = || start.elapsed() < Duration::from_secs(seconds);
        // Each round swaps the roles once, so after two, both servers have held a crowd.
        while is_early() || operations < least_operations || rounds < 2 {
            let round = soak.round(seed() + rounds);
            (rounds, operations) = (rounds + 1, operations + round.operations);
            println!("round {rounds}: {operations} operations, {} waiters", round.most_waiters);
        }
        soak.memory_at_rest()
    };
    // Tables reach their size in the first rounds.
    let warm = memory_after(120, 0);
    let growth = memory_after(480, 10_000_000) - warm;
    println!("the two servers held {warm} bytes once warm, and grew by {growth}");
    assert!(warm < 32 << 20, "the servers were not at rest");
    assert!(growth < 128 << 10);
}
