//! Invalidates the keys that were named, and adds their ids to a filter.

use super::{Args, spared_as, verb};
use crate::clear::{self, Kind};
use crate::nodes::Router;
use crate::primaries::accepted;
use crate::report::{Report, counted};
use crate::row::Row;
use crate::text::{one_line, printable};
use anyhow::{Result, ensure};
use redis::cmd;
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct Invalidated {
    dry_run: bool,
    keys: Vec<Key>,
}

#[derive(Default, Serialize)]
struct Key {
    key: String,
    /// It held a value, a marker, a lease or a back-off.
    held: bool,
    /// What it is, if it was left alone.
    spared: Option<&'static str>,
    added: Option<Added>,
    error: Option<String>,
}

#[derive(Serialize)]
struct Added {
    filter: String,
    id: String,
}

pub fn invalidate(router: &mut Router, args: &Args) -> Result<Invalidated> {
    ensure!(args.row.id.is_none() || args.keys.len() == 1, "--id goes with one key");
    let rows: Vec<Row> = args.keys.iter().map(|key| args.row.row(key)).collect::<Result<_>>()?;
    let one = |row: &Row| {
        let mut key = Key { key: printable(&row.key), ..Key::default() };
        key.error = invalidate_one(router, row, args, &mut key).err().map(|error| one_line(&error));
        key
    };
    Ok(Invalidated { dry_run: args.dry_run, keys: rows.iter().map(one).collect() })
}

fn invalidate_one(router: &mut Router, row: &Row, args: &Args, outcome: &mut Key) -> Result<()> {
    let kind = kind_of(router, &row.key)?;
    outcome.spared = spared_as(kind);
    if outcome.spared.is_some() {
        return Ok(());
    }
    // Apart from the invalidation, since the filter may be in another slot; and before it, so that
    // the next reader passes the gate.
    if let Some(filter) = &row.filter {
        // BFADD would make a filter of a misspelt name.
        ensure!(
            kind_of(router, filter.as_bytes())? == Kind::Filter,
            "there is no filter {}: check --filter and --shards",
            printable(filter)
        );
        if !args.dry_run {
            accepted::<u64>(router.ask(cmd("GUARD.BFADD").arg(filter).arg(&row.id))?.0)?;
        }
        outcome.added = Some(Added { filter: printable(filter), id: printable(&row.id) });
    }
    outcome.held = match args.dry_run {
        true => kind != Kind::Nothing,
        false => accepted(router.ask(&args.command("GUARD.INVALIDATE", &row.key).1)?.0)?,
    };
    Ok(())
}

fn kind_of(router: &mut Router, key: &[u8]) -> Result<Kind> {
    let home = router.home.clone();
    let kinds = clear::kinds(&[key.to_vec()], |commands| router.send(&home, commands))?;
    Ok(kinds.first().copied().unwrap_or(Kind::Nothing))
}

impl Report for Invalidated {
    fn failure(&self) -> Option<String> {
        let left = self.keys.iter().filter(|key| key.spared.is_some() || key.error.is_some());
        let left = Some(left.count()).filter(|left| *left > 0)?;
        Some(format!("{left} of {} cannot be invalidated", counted(self.keys.len(), "key")))
    }
}

impl fmt::Display for Invalidated {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Key { key, held, spared, added, error } in &self.keys {
            match (error, spared) {
                (Some(error), _) => write!(out, "{key}: failed: {error}")?,
                (_, Some(kind)) => write!(out, "{key}: spared, since it is a {kind}")?,
                _ if *held => write!(out, "{key}: {}", verb(self.dry_run))?,
                _ => write!(out, "{key}: nothing is cached")?,
            }
            if let Some(Added { filter, id }) = added {
                let verb = if self.dry_run { "would add" } else { "added" };
                write!(out, "; {verb} the id \"{id}\" to {filter}")?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
