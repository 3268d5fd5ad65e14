//! Rounds of load and randomly drawn faults on one primary and one replica, which swap roles but
//! never restart, so that any leak adds up.

use crate::rig::replicas::{assert_same_data, is_primary};
use crate::rig::{Run, Setup, crowd, faults, seed};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use std::time::{Duration, Instant};
use testkit::{Server, eventually};

type Fault = fn(&Run, &Server, &Server);

const FAULTS: [Fault; 9] = [
    |run, primary, _| faults::pause_writes(run, primary),
    |run, primary, _| faults::kill_waiters(run, primary),
    |run, primary, _| faults::unblock_waiters(run, primary),
    |run, primary, _| faults::flush(run, primary),
    |run, primary, _| faults::take_keys_away(run, primary),
    |run, primary, _| faults::juggle_keys(run, primary),
    |_, primary, replica| faults::resync_partly(primary, replica),
    |_, primary, replica| faults::resync_fully(primary, replica),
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
        let args = ["--maxclients", "11000", "--tcp-backlog", "4096"];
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

    /// Of each empty server, less the buffers that Redis sizes by traffic.
    fn memory(&self) -> [i64; 2] {
        self.servers.each_ref().map(|server| {
            let mut admin = server.connect();
            eventually("the clients are gone", || admin.info_int("connected_clients") <= 2);
            let buffers = ["mem_total_replication_buffers", "mem_clients_normal"];
            admin.info_int("used_memory") - buffers.map(|it| admin.info_int(it)).iter().sum::<i64>()
        })
    }
}

#[test]
fn promises_hold_through_a_round_of_every_fault() {
    let round = Soak::new(250, 4, 100).round(seed());
    assert!(round.operations > 1000 && round.most_waiters >= 250);
}

#[test]
#[ignore = "takes ten minutes: make soak"]
fn a_long_run_breaks_no_promise_and_leaks_nothing() {
    let soak = Soak::new(10_000, 128, 3000);
    let (start, mut operations, mut memory) = (Instant::now(), 0, Vec::new());
    while start.elapsed() < Duration::from_secs(600) || operations < 10_000_000 {
        let round = soak.round(seed() + memory.len() as u64);
        operations += round.operations;
        memory.push(soak.memory());
        println!(
            "round {}: {} s, {operations} operations, {} waiters at once, bytes in use {:?}",
            memory.len(),
            start.elapsed().as_secs(),
            round.most_waiters,
            memory[memory.len() - 1],
        );
    }
    // Tables reach their size in the first rounds. After that, the low-water mark must stay put.
    let quarters: Vec<_> = memory.chunks(memory.len().div_ceil(4)).collect();
    for server in 0..2 {
        let lowest = |rounds: &[[i64; 2]]| rounds.iter().map(|it| it[server]).min().unwrap_or(0);
        let growth = lowest(quarters[quarters.len() - 1]) - lowest(quarters[1]);
        println!("server {server} grew by {growth} bytes from the second quarter to the last");
        assert!(growth < 64 * 1024);
    }
}
