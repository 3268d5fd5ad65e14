//! Invalidates what is cached under a prefix, one primary after another, at a steady pace.

use super::args::{Args, verb};
use super::contents::{self, Contents};
use crate::interrupts;
use crate::keyspace::{is_position, scan};
use crate::nodes::{Placement, Router, accepted};
use crate::report::{Report, counted};
use crate::text::{one_line, printable};
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, thread};

const EXAMPLES: usize = 5;
const BATCHES_A_SECOND: u32 = 20;

#[derive(Default, Serialize)]
pub struct Invalidated {
    dry_run: bool,
    prefix: String,
    keys: u64,
    examples: Vec<String>,
    /// By what they are.
    spared: BTreeMap<&'static str, u64>,
    nodes: Vec<Node>,
    /// Keys that moved may have been missed.
    slots_moved: bool,
}

#[derive(Serialize)]
struct Node {
    node: String,
    keys: u64,
    error: Option<String>,
}

struct Sweep<'a> {
    router: &'a mut Router,
    prefix: &'a [u8],
    args: &'a Args,
    done: Invalidated,
    /// Drawn only on a terminal.
    progress: ProgressBar,
    interrupted: Arc<AtomicBool>,
}

pub fn invalidate(router: &mut Router, prefix: &[u8], args: &Args) -> Result<Invalidated> {
    ensure!(!prefix.is_empty(), "--prefix is empty, and would take every string on the server");
    let style = ProgressStyle::with_template("{spinner} {human_pos} keys, {elapsed}, {msg}")?;
    // It cannot be read while a primary is down, and the others are swept all the same.
    let (primaries, before) = (router.find_primaries()?, Placement::read(router));
    let mut sweep = Sweep {
        router,
        prefix,
        args,
        done: Invalidated {
            dry_run: args.dry_run,
            prefix: printable(prefix),
            ..Default::default()
        },
        progress: ProgressBar::no_length().with_style(style),
        interrupted: interrupts::catch()?,
    };
    for (index, primary) in primaries.iter().enumerate() {
        sweep.progress.set_message(format!("node {} of {}", index + 1, primaries.len()));
        let earlier = sweep.done.keys;
        let error = sweep.node(*primary).err().map(|error| one_line(&error));
        let keys = sweep.done.keys - earlier;
        sweep.done.nodes.push(Node { node: sweep.router.address(*primary), keys, error });
    }
    sweep.progress.finish_and_clear();
    if sweep.done.nodes.iter().all(|node| node.error.is_none()) {
        sweep.done.slots_moved = !before?.still_holds(sweep.router)?;
    }
    Ok(sweep.done)
}

impl Sweep<'_> {
    fn node(&mut self, primary: usize) -> Result<()> {
        let batch = self.args.rate.div_ceil(BATCHES_A_SECOND) as usize;
        let mut cursor = 0_u64;
        loop {
            self.ensure_wanted()?;
            let keys: Vec<Vec<u8>>;
            (cursor, keys) = self.router.call(primary, &scan(self.prefix, cursor))?;
            for keys in keys.chunks(batch) {
                self.ensure_wanted()?;
                self.batch(primary, keys)?;
            }
            self.progress.set_position(self.done.keys);
            if cursor == 0 {
                return Ok(());
            }
        }
    }

    fn batch(&mut self, primary: usize, keys: &[Vec<u8>]) -> Result<()> {
        let started = Instant::now();
        let before = self.done.keys;
        let mut left = Vec::from_iter(keys.iter().map(Vec::as_slice));
        if !self.args.dry_run {
            left = self.invalidate(primary, left)?;
        }
        let contents = contents::of(&left, |commands| self.router.route_from(primary, commands))?;
        for (key, contents) in left.into_iter().zip(contents) {
            match contents {
                Contents::Spared(name) => *self.done.spared.entry(name).or_default() += 1,
                Contents::Cached if self.args.dry_run => self.count(key),
                _ => {}
            }
        }
        self.progress.set_position(self.done.keys);
        let reloads = if self.args.dry_run { 0 } else { self.done.keys - before };
        let due = Duration::from_secs(reloads) / self.args.rate;
        thread::sleep(due.saturating_sub(started.elapsed()));
        Ok(())
    }

    /// Returns the keys that were left alone, or held nothing.
    fn invalidate<'k>(&mut self, primary: usize, keys: Vec<&'k [u8]>) -> Result<Vec<&'k [u8]>> {
        let (mut left, sent): (Vec<_>, Vec<_>) = keys.into_iter().partition(|it| is_position(it));
        let commands = Vec::from_iter(sent.iter().map(|key| self.args.invalidation(key)));
        for (key, reply) in sent.into_iter().zip(self.router.route_from(primary, &commands)?) {
            if accepted(reply)? { self.count(key) } else { left.push(key) }
        }
        Ok(left)
    }

    fn count(&mut self, key: &[u8]) {
        self.done.keys += 1;
        if self.done.examples.len() < EXAMPLES {
            self.done.examples.push(printable(key));
        }
    }

    fn ensure_wanted(&self) -> Result<()> {
        ensure!(!self.interrupted.load(Ordering::SeqCst), "interrupted");
        Ok(())
    }
}

impl Report for Invalidated {
    fn failure(&self) -> Option<String> {
        let failed = self.nodes.iter().filter(|node| node.error.is_some()).count();
        if failed > 0 {
            return Some(format!(
                "keys may be left on {}: run this again",
                counted(failed, "node")
            ));
        }
        let moved = "slots moved meanwhile, so keys may be left: run this again";
        self.slots_moved.then(|| moved.to_owned())
    }
}

impl fmt::Display for Invalidated {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (verb, keys) = (verb(self.dry_run), counted(self.keys, "key"));
        writeln!(out, "{verb} {keys} under \"{}\"", self.prefix)?;
        if !self.examples.is_empty() {
            writeln!(out, "  such as {}", self.examples.join(", "))?;
        } else if self.prefix.ends_with('*') {
            writeln!(out, "  a prefix is no pattern: leave out the *")?;
        }
        for (kind, count) in &self.spared {
            writeln!(out, "  spared {}", counted(*count, kind))?;
        }
        for Node { node, keys, error } in &self.nodes {
            match error {
                Some(error) => {
                    writeln!(out, "{node}: failed after {}: {error}", counted(*keys, "key"))?
                }
                None => writeln!(out, "{node}: {}", counted(*keys, "key"))?,
            }
        }
        Ok(())
    }
}
