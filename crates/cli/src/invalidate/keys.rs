//! Invalidates the keys that were named, and adds their ids to a filter.

use super::args::{Args, verb};
use super::contents::{self, Contents};
use crate::keyspace::FILTER_TYPE;
use crate::nodes::{Router, accepted, keyed};
use crate::report::{Report, counted};
use crate::row::Row;
use crate::text::{one_line, printable};
use anyhow::{Result, ensure};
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
    let contents = contents::of(&[&row.key], |commands| router.route(commands))?;
    if let [Contents::Spared(name)] = contents[..] {
        outcome.spared = Some(name);
        return Ok(());
    }
    // Apart from the invalidation, since the filter may be in another slot; and before it, so that
    // the next reader passes the gate.
    if let Some(filter) = &row.filter {
        // BFADD would make a filter of a misspelt name.
        ensure!(
            router.route_all::<String>(&[keyed("TYPE", filter.as_bytes())])? == [FILTER_TYPE],
            "there is no filter {}: check --filter and --shards",
            printable(filter)
        );
        if !args.dry_run {
            let mut add = keyed("GUARD.BFADD", filter.as_bytes());
            add.1.arg(&row.id);
            router.route_all::<u64>(&[add])?;
        }
        outcome.added = Some(Added { filter: printable(filter), id: printable(&row.id) });
    }
    outcome.held = match args.dry_run {
        true => contents == [Contents::Cached],
        false => accepted(router.ask(&args.invalidation(&row.key))?.0)?,
    };
    Ok(())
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
