//! Five clients, the follower, PostgreSQL and a Redis Cluster with replicas, while two things at a
//! time go wrong. Every answer is checked as it comes. ../README.md describes the run.

mod checker;
mod clients;
mod faults;
mod memory;
mod process;
mod redis;
mod system;
mod tally;
mod traffic;

use clap::Parser;
use faults::Fault;
use rand::SeedableRng;
use rand::rngs::StdRng;
use std::thread;
use std::time::Instant;
use system::System;

#[derive(Parser)]
struct Arguments {
    /// Draws the calls and the order of faults. It does not fix how processes interleave
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The least number of ids read, writes and payments. Every fault strikes, however few
    #[arg(long, default_value_t = 0)]
    operations: u64,
}

fn main() {
    let Arguments { seed, operations } = Arguments::parse();
    let (system, start) = (System::start(), Instant::now());
    let mut random = StdRng::seed_from_u64(seed);
    let mut strike = |faults: Vec<Fault>, until: u64| {
        for (index, step) in faults::steps(&faults, &mut random).enumerate() {
            if index >= faults::steps_for_all(&faults) && system.tally.operations() >= until {
                break;
            }
            let (seconds, done) = (start.elapsed().as_secs(), system.tally.operations());
            println!("{seconds:5} s {done:10} operations: {step}");
            step.strike(&system);
            system.recover();
        }
    };
    // Its promises begin with its first start.
    system.await_follower();
    thread::scope(|scope| {
        let _running = traffic::start(scope, &system, seed);
        system.recover();
        strike(Fault::all(), operations * 2 / 5);
        // No process is killed from here on, so that any leak adds up.
        strike(Fault::without_kills(), operations * 3 / 5);
        let warm = memory::measure(&system);
        strike(Fault::without_kills(), operations);
        memory::compare(&system, &warm, &memory::measure(&system));
    });
    system.check_books();
    println!("{}No promise was broken in {} s.", system.tally, start.elapsed().as_secs());
}
