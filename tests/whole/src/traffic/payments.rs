//! Pays each account's bills in turn, under its lock and with its fence.

use super::caller::Caller;
use crate::system::ACCOUNTS;
use crate::tally::Count;
use rand::RngExt;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use testkit::sleep_ms;

pub fn work(caller: &mut Caller) -> io::Result<()> {
    sleep_ms(20);
    let account = caller.random.random_range(0..ACCOUNTS);
    // Half of the locks are long, and are held from before a fault until after it.
    let is_slow = account < ACCOUNTS / 2;
    let length = Duration::from_secs(if is_slow { 15 } else { 2 });
    let book = &caller.system.locks[account];
    let (floor, start) = (book.lock().greatest_fence, Instant::now());
    let call = format!("lock lock:account:{account} {}", length.as_millis());
    let reply = caller.lane.ask(&call)?;
    let Ok(fence) = reply.parse() else {
        caller.count(Count::Unanswered, usize::from(reply == "ERROR"));
        return Ok(());
    };
    let verdict = book.lock().grant(fence, floor, Instant::now(), start + length);
    caller.report(&call, verdict);

    let claim = format!(
        "UPDATE accounts SET fence = {fence} WHERE id = {account} AND fence < {fence}
         RETURNING next_bill"
    );
    let bill = caller.session.try_rows(&claim).and_then(|mut rows| rows.pop()?.pop());
    while is_slow && caller.system.holds_locks.load(SeqCst) && start.elapsed() < length {
        sleep_ms(20);
    }
    if let Some(bill) = bill
        && caller.lane.ask("verify")? == "OK"
    {
        let paid = caller.session.try_rows(&format!(
            "WITH paid AS (UPDATE accounts SET next_bill = {bill} + 1
                 WHERE id = {account} AND fence = {fence} RETURNING id)
             INSERT INTO payments SELECT id, {bill} FROM paid RETURNING bill"
        ));
        caller.count(Count::Payments, paid.map_or(0, |rows| rows.len()));
    }
    book.lock().release(fence);
    caller.lane.ask("unlock").map(drop)
}
