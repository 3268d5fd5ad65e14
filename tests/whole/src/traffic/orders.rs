//! Reads of the followed caches: orders, and each user's list of them.

use super::caller::{Answer, Caller, Read};
use crate::checker::{FIRST_BOGUS, FIRST_NEW, Floor, HOT_ORDERS, ORDERS, USERS, version_in};
use crate::tally::Count;
use rand::RngExt;
use std::io;
use std::sync::atomic::Ordering::SeqCst;

const BATCH: u64 = 200;

pub fn read(caller: &mut Caller) -> io::Result<()> {
    let checker = &caller.system.checker;
    let (changed, next) = (checker.last_changed.load(SeqCst), checker.next_new.committed());
    // Asking for a row before it is inserted leaves a marker that must not hide it afterwards.
    let newest = (next - 2).max(FIRST_NEW)..next + 2;
    let is_consistent = caller.random.random_ratio(1, 4);
    match caller.random.random_range(0..10) {
        0..4 => {
            let ids = draw_page(caller);
            if read_orders(caller, &ids, is_consistent, None)? && is_consistent {
                caller.count(Count::ConsistentBatchesServed, 1);
            }
        }
        4..6 => {
            let first = caller.random.random_range(FIRST_BOGUS..FIRST_BOGUS * 2);
            let ids = Vec::from_iter((first..first + BATCH).chain(newest));
            if read_orders(caller, &ids, false, Some(Count::FloodReads))? {
                caller.count(Count::FloodsStopped, 1);
            }
        }
        6..9 => {
            let hot = caller.random.random_range(0..HOT_ORDERS);
            let id = [hot, changed, caller.random.random_range(newest)];
            let id = id[caller.random.random_range(0..3)];
            read_orders(caller, &[id], is_consistent, None)?;
        }
        _ => read_list(caller, changed % USERS, is_consistent)?,
    }
    Ok(())
}

/// The bulk of a service's reads. These go on while the others wait for a barrier that is late.
pub fn read_page(caller: &mut Caller) -> io::Result<()> {
    let ids = draw_page(caller);
    read_orders(caller, &ids, false, None).map(drop)
}

fn draw_page(caller: &mut Caller) -> Vec<u64> {
    let first = caller.random.random_range(0..ORDERS);
    (first..first + BATCH).map(|id| id % ORDERS).collect()
}

fn mode(is_consistent: bool) -> &'static str {
    if is_consistent { "consistent" } else { "plain" }
}

/// True if all were answered, and few of them by the database.
fn read_orders(
    caller: &mut Caller,
    ids: &[u64],
    is_consistent: bool,
    count: Option<Count>,
) -> io::Result<bool> {
    let checker = &caller.system.checker;
    let floors = Vec::from_iter(ids.iter().map(|id| checker.floor(*id, is_consistent)));
    let verb = if ids.len() == 1 { "get" } else { "many" };
    let call = format!("{verb} order: {}", mode(is_consistent));
    let usual = if is_consistent { Count::ConsistentReads } else { Count::PlainReads };
    let Read { answers, loaded } = caller.read(&call, ids, count.unwrap_or(usual))?;
    for ((&id, floor), answer) in ids.iter().zip(floors).zip(&answers) {
        let Some(answer) = answer else { continue };
        let version = answer.value.as_ref().map(|value| version_in(value, id)).transpose();
        let floor = excuse_stale(floor, answer, is_consistent);
        if let Err(why) = version.and_then(|version| checker.judge(id, floor, version)) {
            caller.report(&format!("{call} {id}"), Err(why));
        }
    }
    Ok(answers.iter().all(Option::is_some) && loaded < ids.len() / 4)
}

/// A list is a value, so only a consistent read must show a row that has just joined it.
fn read_list(caller: &mut Caller, user: u64, is_consistent: bool) -> io::Result<()> {
    let (checker, ids) = (&caller.system.checker, (user..ORDERS).step_by(USERS as usize));
    let floor = |id| (id, Floor::both(checker.floor(id, is_consistent).value));
    let floors = Vec::from_iter(ids.map(floor));
    let call = format!("tagged orders-of: {}", mode(is_consistent));
    let Some(Some(answer)) = caller.read(&call, &[user], Count::ListReads)?.answers.pop() else {
        return Ok(());
    };
    let list = answer.value.as_deref().unwrap_or_default();
    for (id, floor) in floors {
        let version = list.split(',').find_map(|value| version_in(value, id).ok());
        let mut floor = excuse_stale(floor, &answer, is_consistent);
        floor.missing = floor.value;
        caller.report(&format!("{call} {user}, order {id}"), checker.judge(id, floor, version));
    }
    Ok(())
}

/// In an outage a plain read may get any value from the local cache, if it says that it is stale.
fn excuse_stale(floor: Floor, answer: &Answer, is_consistent: bool) -> Floor {
    if answer.is_stale && !is_consistent { Floor { value: 0, ..floor } } else { floor }
}
