//! Invalidates what is cached under a prefix, one primary after another, at a steady pace.

use super::{Args, spared_as, verb};
use crate::clear::{self, Kind};
use crate::interrupts;
use crate::nodes::Router;
use crate::primaries::{Layout, accepted, is_refusal};
use crate::report::{Report, counted};
use crate::target::Target;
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
    // It cannot be read while a slot has no primary, and the report then names that node.
    let layout = |router: &Router| router.in_cluster.then(|| Layout::read(&router.home).ok())?;
    let (primaries, before) = (router.primaries()?, layout(router));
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
        let error = sweep.node(primary).err().map(|error| one_line(&error));
        let keys = sweep.done.keys - earlier;
        sweep.done.nodes.push(Node { node: printable(primary.address()), keys, error });
    }
    sweep.progress.finish_and_clear();
    let after = layout(sweep.router);
    sweep.done.slots_moved =
        before.is_some_and(|before| !after.is_some_and(|after| before.has_same_slots(&after)));
    Ok(sweep.done)
}

impl Sweep<'_> {
    fn node(&mut self, primary: &Target) -> Result<()> {
        let batch = self.args.rate.div_ceil(BATCHES_A_SECOND) as usize;
        let mut cursor = 0_u64;
        loop {
            self.ensure_wanted()?;
            let keys: Vec<Vec<u8>>;
            (cursor, keys) = self.router.link(primary)?.call(&clear::scan(self.prefix, cursor))?;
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

    fn batch(&mut self, primary: &Target, keys: &[Vec<u8>]) -> Result<()> {
        let started = Instant::now();
        let kinds = clear::kinds(keys, |commands| self.router.send(primary, commands))?;
        let mut cached = Vec::new();
        for (key, kind) in keys.iter().zip(kinds).filter(|(_, kind)| *kind != Kind::Nothing) {
            match spared_as(kind) {
                Some(name) => *self.done.spared.entry(name).or_default() += 1,
                None => cached.push(key),
            }
        }
        let room = EXAMPLES - self.done.examples.len();
        self.done.examples.extend(cached.iter().take(room).map(printable));
        if self.args.dry_run {
            self.done.keys += cached.len() as u64;
            return Ok(());
        }
        let command = |key: &&Vec<u8>| self.args.command("GUARD.INVALIDATE", key);
        let commands = Vec::from_iter(cached.iter().map(command));
        for reply in self.router.send(primary, &commands)? {
            // WRONGTYPE: other code has just taken the key.
            if !is_refusal(&reply, "WRONGTYPE") {
                self.done.keys += accepted::<u64>(reply)?;
            }
        }
        self.progress.set_position(self.done.keys);
        let due = Duration::from_secs(cached.len() as u64) / self.args.rate;
        thread::sleep(due.saturating_sub(started.elapsed()));
        Ok(())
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
