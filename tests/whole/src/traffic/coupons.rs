//! A cache with no follower, whose writers invalidate by key or by tag.
//!
//! One thread of each client reads it, since callers in one process may share an older request.

use super::caller::Caller;
use crate::checker::{COUPONS, Floor, version_in};
use crate::tally::{Count, LANGUAGES};
use rand::RngExt;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use testkit::sleep_ms;

pub fn work(caller: &mut Caller) -> io::Result<()> {
    sleep_ms(10);
    let id = caller.random.random_range(0..COUPONS);
    let is_own = id as usize % LANGUAGES.len() == caller.client;
    if is_own && caller.random.random() { write(caller, id) } else { read(caller, id) }
}

fn write(caller: &mut Caller, id: u64) -> io::Result<()> {
    let row = &caller.system.checker.coupons[id as usize];
    let version = row.begin(1);
    if !caller.session.write("coupons", id, 0, version) {
        return Ok(());
    }
    let verb = if caller.random.random() { "invalidate" } else { "invalidate-tag" };
    if caller.lane.ask(&format!("{verb} coupon: {id}"))? == "OK" {
        row.settle(version);
        caller.count(Count::Invalidations, 1);
    } else {
        caller.count(Count::Unanswered, 1);
    }
    Ok(())
}

fn read(caller: &mut Caller, id: u64) -> io::Result<()> {
    let checker = &caller.system.checker;
    let row = &checker.coupons[id as usize];
    let (failovers, settled) = (checker.failovers.load(SeqCst), row.settled());
    let call = "tagged coupon: fresh";
    if let Some(Some(answer)) = caller.read(call, &[id], Count::CouponReads)?.answers.pop() {
        let is_excused = failovers % 2 == 1 || checker.failovers.load(SeqCst) != failovers;
        let floor = Floor::both(if is_excused { 0 } else { settled });
        let version = answer.value.map(|value| version_in(&value, id)).transpose();
        caller.report(&format!("{call} {id}"), version.and_then(|it| row.judge(floor, it)));
    }
    Ok(())
}
