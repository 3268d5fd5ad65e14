//! Tellers pay each account's orders in turn, under its lock, while something goes wrong.
//!
//! One teller has read its order and verified its lock when the fault strikes. It pays only after
//! the others have had their chance, so a lock that fails always shows as an order paid twice.

mod ledger;
mod servers;
mod teller;

use crate::events::Event;
use anyhow::{Result, ensure};
use ledger::{Claim, Figures, Ledger};
use servers::{Fault, Servers};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};
use teller::{Answer, Client, SetNx, Teller};
use test_databases::Database;

const FAULTS: [Fault; 7] = [
    Fault::CutOffFailover,
    Fault::Pause,
    Fault::FullMemory,
    Fault::Sweep,
    Fault::SlotMove,
    Fault::Failover,
    Fault::ClusterFailover,
];
const LANGUAGES: [&str; 5] = ["JAVA", "PYTHON", "NODE", "GO", "RUST"];
/// Each teller's, before the fault and after it.
const PAYMENTS: usize = 10;
/// No fault but the pause outlasts it.
const LONG: Duration = Duration::from_secs(120);
const SHORT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lock {
    Guard,
    /// With no wait for replicas.
    Relaxed,
    SetNx,
}

pub fn run() -> Result<()> {
    let database = Database::start(&[]);
    println!("\n## {}\n\nOrders paid twice.\n", Event::Bank.title());
    println!(
        "| | SET NX | redis-guard, relaxed | redis-guard | with fences |\n|---|--:|--:|--:|--:|"
    );
    for (slow, fault) in FAULTS.into_iter().enumerate() {
        let [set_nx, relaxed, guard] = [Lock::SetNx, Lock::Relaxed, Lock::Guard]
            .map(|lock| trial(&database, fault, lock, slow));
        let (set_nx, relaxed, guard) = (set_nx?, relaxed?, guard?);
        let [set_nx, relaxed, unfenced] =
            [set_nx, relaxed, guard].map(|it| it.twice_without_fences);
        println!(
            "| {} | {set_nx} | {relaxed} | {unfenced} | {} |",
            fault.title(),
            guard.twice_with_fences
        );
    }
    Ok(())
}

/// There is a teller for each language, and Rust stands in for one whose reader is not named.
fn tellers(servers: &Servers, lock: Lock) -> Result<Vec<Box<dyn Teller + '_>>> {
    let script = |language| std::env::var(format!("READER_{language}"));
    let start = |language| -> Result<Box<dyn Teller>> {
        if lock == Lock::SetNx {
            return Ok(Box::new(SetNx::new(servers)));
        }
        let script = script(language).or_else(|_| script("RUST"))?;
        Ok(Box::new(Client::start(&script, servers, lock == Lock::Relaxed)?))
    };
    LANGUAGES.into_iter().map(start).collect()
}

/// `slow` picks the teller whom the fault catches with the lock.
fn trial(database: &Database, fault: Fault, lock: Lock, slow: usize) -> Result<Figures> {
    let (before, during, after) = (0, 1, 2);
    let (servers, mut ledger) = (Servers::start(fault), Ledger::create(database, 3));
    let mut tellers = tellers(&servers, lock)?;
    let has_paid_enough = |answers: &[Answer]| {
        answers.iter().filter(|answer| matches!(answer, Answer::Held(_))).count() >= PAYMENTS
    };
    trade(database, &mut tellers, before, || {}, has_paid_enough)?;

    servers.prepare();
    let mut slow = tellers.remove(slow % LANGUAGES.len());
    let length = if fault == Fault::Pause { SHORT } else { LONG };
    let (_, claim) = begin(&mut *slow, &mut ledger, during, length)?;
    ensure!(claim.is_some() || fault.cuts_link(), "the slow teller has no lock");
    slow.set_paused(fault == Fault::Pause)?;
    let has_had_its_chance = |answers: &[Answer]| match answers.last() {
        Some(Answer::Held(_)) => true,
        Some(Answer::Taken) => fault != Fault::Pause && claim.is_some() && answers.len() > 2,
        _ => false,
    };
    trade(database, &mut tellers, during, || servers.strike(&key(during)), has_had_its_chance)?;
    slow.set_paused(false)?;
    if let Some(claim) = claim {
        ledger.pay(claim);
        slow.unlock()?;
    }
    tellers.push(slow);

    trade(database, &mut tellers, after, || {}, has_paid_enough)?;
    let figures = ledger.figures();
    ensure!(figures.payments >= 100 && figures.fences_out_of_order == 0, "{fault:?}: {figures:?}");
    Ok(figures)
}

fn key(account: usize) -> String {
    format!("{}{account}", Servers::PREFIX)
}

/// Does all that comes before a payment. The lock is still held if there is a claim.
fn begin(
    teller: &mut dyn Teller,
    ledger: &mut Ledger,
    account: usize,
    length: Duration,
) -> Result<(Answer, Option<Claim>)> {
    let answer = teller.lock(&key(account), length)?;
    let Answer::Held(fence) = answer else { return Ok((answer, None)) };
    let claim = ledger.claim(account, fence);
    if teller.verify()? {
        return Ok((answer, Some(claim)));
    }
    teller.unlock().map(|()| (Answer::Unavailable, None))
}

/// All pay at once, while `strike` runs and then until each `is_done` with its answers since.
fn trade(
    database: &Database,
    tellers: &mut [Box<dyn Teller + '_>],
    account: usize,
    strike: impl FnOnce(),
    is_done: impl Fn(&[Answer]) -> bool + Sync,
) -> Result<()> {
    let (has_struck, start) = (AtomicBool::new(false), Instant::now());
    let work = |teller: &mut dyn Teller| {
        let (mut ledger, mut answers) = (Ledger::open(database), Vec::new());
        while !is_done(&answers) {
            ensure!(start.elapsed() < testkit::PATIENCE, "a teller cannot pay");
            let counts = has_struck.load(SeqCst);
            let (answer, claim) = begin(teller, &mut ledger, account, LONG)?;
            if let Some(claim) = claim {
                ledger.pay(claim);
                teller.unlock()?;
            } else if answer == Answer::Unavailable {
                thread::sleep(Duration::from_millis(50));
            }
            answers.extend(counts.then_some(answer));
        }
        Ok(())
    };
    thread::scope(|scope| {
        let all = Vec::from_iter(tellers.iter_mut().map(|it| scope.spawn(|| work(&mut **it))));
        strike();
        has_struck.store(true, SeqCst);
        all.into_iter().try_for_each(|thread| thread.join().expect("no teller panics"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(faults: &[Fault], slow: impl Fn(usize) -> usize) {
        let database = Database::start(&[]);
        for (index, &fault) in faults.iter().enumerate() {
            let run = |lock| {
                let figures = trial(&database, fault, lock, slow(index)).unwrap();
                println!("{fault:?}, {lock:?}: {figures:?}");
                assert_eq!(figures.twice_with_fences, 0);
                figures.twice_without_fences
            };
            // Against a pause the defence is the fence, which one set of books has turned off.
            assert_eq!(run(Lock::Guard), u64::from(fault == Fault::Pause));
            match fault {
                Fault::CutOffFailover | Fault::ClusterFailover => assert!(run(Lock::Relaxed) > 0),
                Fault::FullMemory | Fault::Sweep => assert!(run(Lock::SetNx) > 0),
                _ => {}
            }
        }
    }

    #[test]
    #[ignore = "needs the five readers: make test-languages"]
    fn no_order_is_paid_twice_until_a_defence_is_turned_off() {
        check(&FAULTS[..5], |index| index);
    }

    #[test]
    #[ignore = "takes minutes: make test-bank"]
    fn every_fault_catches_every_language() {
        (0..LANGUAGES.len()).for_each(|language| check(&FAULTS, |_| language));
    }
}
