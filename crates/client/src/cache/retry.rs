//! Makes a write, and keeps trying in the background if Redis is unavailable.

use crate::commands::{Change, Table};
use crate::error::Result;
use crate::loading::{Shared, Write};
use futures_util::future::join_all;
use rand::seq::SliceRandom;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Writes that are in flight together.
pub(super) const BATCH: usize = 512;

/// Takes the result of a write's first attempt, and returns it.
pub(super) fn conclude(shared: &Arc<Shared>, write: &Write, result: Result<()>) -> Result<()> {
    let is_kept = result.as_ref().is_err_and(|error| error.is_unavailable());
    if is_kept && shared.pending.keep(write.clone(), || shared.tables()) {
        shared.link.spawn(retry(Arc::downgrade(shared)));
    }
    // Whether or not Redis took it.
    match write {
        // That cache is bypassed now, and the others need their local answers in the outage.
        Write::Clear(_) if is_kept => shared.forget_reads(),
        _ => forget(shared, write),
    }
    result
}

pub(super) async fn clear(shared: &Shared, table: &Table) -> Result<()> {
    let tables = shared.tables();
    let known: Vec<String> = tables.iter().flat_map(|it| it.keys.prefixes()).cloned().collect();
    table.clear(&known).await
}

/// A key that was not there to clear may be filled from a lagging replica during the window.
pub(super) fn clear_again_when_settled(shared: &Arc<Shared>, table: Arc<Table>) {
    let Some(window) = table.times.settle.filter(|window| !window.is_zero()) else { return };
    let client = shared.clone();
    shared.link.spawn(async move {
        sleep(window).await;
        let result = clear(&client, &table).await;
        if let Err(error) = conclude(&client, &Write::Clear(table), result) {
            log::warn!("a cache was not cleared at the end of its settle window: {error}");
        }
    });
}

fn forget(shared: &Shared, write: &Write) {
    match write {
        Write::Row(table, id) => shared.forget_row(table, id),
        Write::Tag(..) => shared.forget_tagged(),
        Write::Clear(_) => shared.forget_all(),
        Write::Suspend(_) => {}
    }
}

/// Ends when nothing is pending, or the client is gone.
async fn retry(client: Weak<Shared>) {
    let Some(mut changes) = client.upgrade().map(|shared| shared.link.changes()) else { return };
    let mut pause = FIRST_PAUSE;
    loop {
        // Other processes serve old values until this is done, so a new connection ends the pause.
        let has_changed = timeout(pause, changes.changed()).await.is_ok();
        let Some(shared) = client.upgrade() else { return };
        if shared.link.is_down() {
            pause = LONGEST_PAUSE;
            continue;
        }
        let writes = shared.pending.next_round();
        if writes.is_empty() {
            return;
        }
        let has_progressed = run_round(&shared, writes).await;
        pause =
            if has_progressed || has_changed { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
    }
}

/// True if any write was made.
async fn run_round(shared: &Arc<Shared>, writes: Vec<(Write, u64)>) -> bool {
    let (clears, mut others): (Vec<_>, Vec<_>) =
        writes.into_iter().partition(|(write, _)| matches!(write, Write::Clear(_)));
    // So that the keys of one dead node cannot always come first.
    others.shuffle(&mut rand::rng());
    let mut has_progressed = false;
    for batch in others.chunks(BATCH).chain(clears.chunks(1)) {
        let attempts = batch.iter().map(|(write, number)| attempt(shared, write, *number));
        let results = join_all(attempts).await;
        let mut failures = results.iter().filter_map(|result| result.as_ref().err());
        if let Some(error) = failures.find(|error| !error.is_unavailable()) {
            log::warn!("a pending write was refused, and will be tried again: {error}");
        }
        has_progressed |= results.iter().any(|result| matches!(result, Ok(true)));
        // Redis still takes nothing, and need not hear all the rest.
        if batch.len() == BATCH && results.iter().all(Result::is_err) {
            break;
        }
    }
    has_progressed
}

/// False if it is not this write's turn.
async fn attempt(shared: &Arc<Shared>, write: &Write, number: u64) -> Result<bool> {
    match write {
        // Always hard: a late marker could hide a row that was created again.
        Write::Row(table, id) => table.announce(id, Change::HARD).await?,
        Write::Tag(tag, options) => options.invalidate(&shared.link, tag).await?,
        Write::Suspend(table) => table.report_lost_adds().await?,
        Write::Clear(table) if shared.pending.owes_suspension(table) => return Ok(false),
        Write::Clear(table) => {
            clear(shared, table).await?;
            clear_again_when_settled(shared, table.clone());
        }
    }
    // In this order, so that no answer from before the write outlasts the bypass.
    forget(shared, write);
    shared.pending.settle(write, number);
    Ok(true)
}
