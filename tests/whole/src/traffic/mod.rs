//! The threads that write by plain SQL, and that drive the clients.

mod caller;
mod coupons;
mod orders;
mod payments;
mod sql;
mod writer;

use crate::clients::LANES;
use crate::system::System;
use crate::tally::LANGUAGES;
use caller::Caller;
use rand::SeedableRng;
use rand::rngs::StdRng;
use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::SeqCst;
use std::thread::Scope;
use testkit::sleep_ms;

type Job = fn(&mut Caller) -> io::Result<()>;

const JOBS: [Job; LANES - 1] =
    [coupons::work, payments::work, orders::read_page, orders::read, orders::read, orders::read];

/// The threads end when this is dropped, as by a failed check.
pub struct Running<'a>(&'a System);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

pub fn start<'a>(scope: &'a Scope<'a, '_>, system: &'a System, seed: u64) -> Running<'a> {
    let mut seeds = StdRng::seed_from_u64(seed);
    let random = StdRng::from_rng(&mut seeds);
    scope.spawn(move || writer::write(system, random));
    for client in 0..LANGUAGES.len() {
        let random = StdRng::from_rng(&mut seeds);
        scope.spawn(move || serve(scope, system, client, random));
    }
    Running(system)
}

/// Gives out the jobs again each time that the worker starts.
fn serve<'a>(scope: &'a Scope<'a, '_>, system: &'a System, client: usize, mut seeds: StdRng) {
    let mut accepted = 0;
    while !system.is_over.load(SeqCst) {
        let Some(lane) = system.clients[client].accept() else {
            sleep_ms(20);
            continue;
        };
        match JOBS.get(accepted % LANES) {
            Some(&job) => {
                let caller = Caller::new(system, client, lane, StdRng::from_rng(&mut seeds));
                scope.spawn(move || repeat(job, caller));
            }
            None => *system.spare_lanes[client].lock() = Some(lane),
        }
        accepted += 1;
    }
}

fn repeat(job: Job, mut caller: Caller) {
    let system = caller.system;
    while !system.is_over.load(SeqCst) {
        let _calling = system.traffic.read();
        match job(&mut caller) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return caller.report("a call", Err("it hangs".into()));
            }
            // The worker is gone, which is a breach only if nobody has killed it.
            Err(_) => return,
        }
    }
}
