//! Removes, with no pause and whatever `soft` says, what could turn a real row away or serve one that
//! has gone.

use super::Worker;
use super::keys::{self, Which};
use crate::follow::decisions::repairs::Purge;
use crate::nodes::Router;
use crate::report::counted;
use anyhow::Result;

pub fn run(worker: &Worker, what: Purge) -> Result<()> {
    let (cache, mut redis, mut count) = (&*worker.cache, worker.context.redis()?, 0);
    let mut remove = |redis: &mut Router, keys: &[Vec<u8>]| {
        worker.ensure_wanted()?;
        count += keys::invalidate(redis, keys, None::<&str>)?;
        Ok(())
    };
    for which in [Which::Rows, Which::Tagged] {
        match what {
            Purge::Everything => keys::for_each(&mut redis, cache, which, &mut remove)?,
            Purge::MarkersToo => keys::for_each(&mut redis, cache, which, &mut |redis, keys| {
                worker.ensure_wanted()?;
                keys::invalidate(redis, keys, "KEEPVALUE").map(drop)
            })?,
            Purge::Strays | Purge::GoneRows => {}
        }
    }
    if what != Purge::Everything {
        let mut database = worker.context.database()?;
        let connections = (&mut redis, &mut *database as _);
        keys::for_each_without_row(
            connections,
            (cache, Which::Rows),
            &|| worker.ensure_wanted(),
            &mut remove,
        )?;
    }
    if count > 0 {
        eprintln!("{}: removed {} of rows that have gone", cache.name(), counted(count, "key"));
    }
    Ok(())
}
