//! `load`: reserve, stream, commit. Only an input that was read to a clean end is committed.

mod build;
mod frame;
mod ids;
mod likeness;
mod loss;
mod rows;
mod source;
mod spelling;
mod table;

use crate::filter_info::{DEFAULT_ERROR_RATE, FilterInfo, LEAST_DEFAULT_CAPACITY, Open};
use crate::interrupts;
use crate::shards::{Batch, Batcher, Shards};
use crate::target::Target;
use crate::text::{grouped, positive_duration, printable};
use anyhow::{Context, Result, anyhow, bail, ensure};
use build::{Build, Recipe};
use clap::value_parser;
use ids::{Format, Ids, Tally};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use loss::{Loss, Sample};
use source::Source;
use spelling::excerpt;
use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};
use table::{TableArgs, TableScan};

const TICK: Duration = Duration::from_millis(100);
const CAPACITY_WHEN_UNKNOWN: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// The filter's key
    filter: String,
    /// One id a line, or a table with --column [default: standard input]
    #[arg(conflicts_with = "command")]
    file: Option<PathBuf>,
    /// Take the ids from this column of a CSV table with a header
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// Take each line, or each cell of --column, exactly as it is: no trimming or checks
    #[arg(long)]
    raw: bool,
    /// Spread the ids over the filters FILTER:N:{0}, FILTER:N:{1} and so on, for a cluster
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=16_384))]
    shards: Option<u16>,
    /// Ids to make room for, over all shards [default: twice those in FILE or the old filter]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    capacity: Option<u64>,
    /// The share of unknown ids that may pass [default: the old filter's, or 0.01]
    #[arg(long, value_name = "R", value_parser = error_rate)]
    error_rate: Option<f64>,
    /// Use the smaller, slower layout [default: as the old filter]
    #[arg(long)]
    compact: bool,
    /// Open the gate again after this long, unless a newer load has been committed
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    trust: Option<Duration>,
    /// Commit nothing if there are fewer ids than this
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    min_ids: u64,
    /// Commit nothing if the input lacks more than this share of the old filter's ids
    #[arg(long, value_name = "PERCENT", default_value = "20%", value_parser = loss::percentage)]
    max_loss: f64,
    /// Run this once the build has begun and read its output; commit only if it succeeds
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    table: TableArgs,
}

impl Args {
    fn format(&self) -> Format {
        Format { column: self.column.clone(), is_raw: self.raw }
    }

    fn check_count(&self, ids: u64) -> Result<()> {
        ensure!(ids > 0, "the input has no ids");
        ensure!(ids >= self.min_ids, "the input has {ids} ids, but --min-ids is {}", self.min_ids);
        Ok(())
    }

    fn recipe(&self, ids_in_file: Option<u64>, old: &[FilterInfo]) -> Recipe {
        let in_old_filter = (!old.is_empty()).then(|| old.iter().map(|shard| shard.items).sum());
        let with_room = |ids: u64| ids.saturating_mul(2).max(LEAST_DEFAULT_CAPACITY);
        let capacity = self.capacity.or(ids_in_file.or(in_old_filter).map(with_room));
        Recipe {
            capacity: capacity.unwrap_or(CAPACITY_WHEN_UNKNOWN),
            error_rate: self
                .error_rate
                .or(old.first().map(|old| old.error_rate))
                .unwrap_or(DEFAULT_ERROR_RATE),
            is_compact: self.compact || old.iter().any(|old| old.is_compact),
        }
    }
}

fn error_rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| *rate > 0.0 && *rate < 1.0);
    rate.ok_or("expected a number between 0 and 1, such as 0.01 for 1%")
}

enum Input<'a> {
    Text(Source<'a>),
    Table(TableScan),
}

pub fn run(target: &Target, args: &Args) -> Result<()> {
    let started = Instant::now();
    let shards = Shards::new(&args.filter, args.shards)?;
    let input = match TableScan::open(&args.table, target.timeout())? {
        Some(scan) => Input::Table(scan),
        None => Input::Text(Source::new(args.file.as_deref(), &args.command)?),
    };
    let mut build = Build::new(target, shards.keys())?;

    let (tally, sample) = fill(&mut build, input, shards, args).map_err(|error| {
        build.abort();
        anyhow!("{error:#}. Nothing was committed.")
    })?;
    // Signals go to the main thread, where one would break off the commit between two shards.
    let committed = thread::scope(|scope| scope.spawn(|| build.commit(args.trust)).join());
    committed.map_err(|_| anyhow!("the commit failed"))??;

    let (name, seconds) = (printable(&args.filter), started.elapsed().as_secs_f64());
    let (ids, first) = (grouped(tally.ids), printable(&tally.first));
    // The commit stands, so no failure from here on may change the exit status.
    let loaded = build.describe().unwrap_or_default();
    let size = HumanBytes(loaded.iter().map(|shard| shard.bytes).sum());
    let state = if loaded.iter().any(awaits_a_mark) { "loaded" } else { "gating" };
    writeln!(
        stdout(),
        "{name} is {state}: {ids} ids (the first is \"{first}\"), {size}, {seconds:.1} s"
    )
    .ok();
    let examples = Vec::from_iter(sample.examples().map(|id| excerpt(id)));
    writeln!(stdout(), "readers must spell ids like these: {}", examples.join(", ")).ok();
    warn(&tally, &loaded);
    Ok(())
}

fn fill(
    build: &mut Build,
    mut input: Input,
    shards: Shards,
    args: &Args,
) -> Result<(Tally, Sample)> {
    let ids_in_file = match &mut input {
        Input::Table(scan) => Some(scan.count()?),
        Input::Text(source) => match source.preview()? {
            Some(file) => Some(Ids::new(file, args.format())?.for_each(|_| Ok(()))?.ids),
            None => None,
        },
    };
    ids_in_file.map_or(Ok(()), |ids| args.check_count(ids))?;
    let old = build.describe()?;
    let recipe = args.recipe(ids_in_file, &old);

    let interrupted = interrupts::catch()?;
    let check_interrupt = || match interrupted.load(Ordering::SeqCst) {
        true => bail!("interrupted"),
        false => Ok(()),
    };
    let wait = old.iter().map(|shard| shard.promotion_wait).max().unwrap_or_default();
    if !wait.is_zero() {
        let seconds = wait.as_secs() + 1;
        eprintln!(
            "waiting {seconds} s: after a promotion, writers may still reach the old primary"
        );
    }
    for _ in 0..wait.as_millis().div_ceil(TICK.as_millis()) {
        check_interrupt()?;
        thread::sleep(TICK);
    }
    build.reserve(&recipe)?;
    // Only now, so that every row is either in the producer's snapshot or added to this build.
    let (sender, batches) = sync_channel(4);
    let (format, batcher) = (args.format(), Batcher::new(shards, build.token()));
    let (reader, producer) = match input {
        Input::Table(scan) => (
            thread::spawn(move || read_batches(batcher, &sender, |take| scan.for_each(take))),
            None,
        ),
        Input::Text(source) => {
            let (text, producer) = source.open()?;
            let read = move |take: Take| Ids::new(text, format)?.for_each(take);
            (thread::spawn(move || read_batches(batcher, &sender, read)), producer)
        }
    };

    let progress = progress_bar(ids_in_file)?;
    loop {
        match batches.recv_timeout(TICK) {
            Ok(batch) => {
                progress.inc(batch.ids);
                build.load(batch)?;
            }
            Err(RecvTimeoutError::Timeout) => progress.tick(),
            Err(RecvTimeoutError::Disconnected) => break,
        }
        check_interrupt()?;
    }
    let (tally, sample) = reader.join().map_err(|_| anyhow!("reading the input failed"))??;
    if let Some(mut producer) = producer {
        while !producer.has_succeeded()? {
            check_interrupt()?;
            thread::sleep(TICK / 10);
        }
    }
    // Ctrl-C also ends the other side of a pipe, which looks like the end of the input.
    check_interrupt()?;
    args.check_count(tally.ids)?;
    let loss = Loss::measure(build, &old, &sample, recipe.error_rate);
    loss.ensure_at_most(args.max_loss)?;
    check_interrupt()?;
    Ok((tally, sample))
}

type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

fn read_batches(
    mut batcher: Batcher,
    sender: &SyncSender<Batch>,
    read: impl FnOnce(Take) -> Result<Tally>,
) -> Result<(Tally, Sample)> {
    let mut sample = Sample::default();
    let send = |batch| sender.send(batch).ok().context("the load has stopped");
    let tally = read(&mut |id| {
        sample.offer(id);
        batcher.push(id).map_or(Ok(()), send)
    })?;
    batcher.finish().try_for_each(send)?;
    Ok((tally, sample))
}

/// Drawn only on a terminal.
fn progress_bar(total: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match total {
        Some(total) => {
            (ProgressBar::new(total), "{wide_bar} {human_pos} of {human_len} ids, {eta}")
        }
        None => (ProgressBar::no_length(), "{spinner} {human_pos} ids, {elapsed}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}

/// A commit keeps the mark, even one that has lapsed.
fn awaits_a_mark(shard: &FilterInfo) -> bool {
    matches!(shard.why_open(), Some(Open::FeedStopped | Open::AwaitingMark))
}

fn warn(tally: &Tally, loaded: &[FilterInfo]) {
    if loaded.iter().any(awaits_a_mark) {
        eprintln!(
            "warning: the filter has a follower's mark, so its gate stays open until the next: start \
             the follower or, if it has none any more, delete the filter and load again"
        );
    }
    if tally.rows_without_id > 0 {
        eprintln!("warning: rows skipped for an empty id: {}", grouped(tally.rows_without_id));
    }
    let fill = loaded.iter().map(|shard| shard.fill_ratio).fold(0.0, f64::max);
    if loaded.iter().any(|shard| shard.saturated) {
        eprintln!(
            "warning: the filter could not grow, so more unknown ids will pass: \
             check guard.filter-max-bytes and maxmemory"
        );
    } else if loaded.iter().any(FilterInfo::is_nearly_full) {
        eprintln!(
            "warning: the filter holds {:.0}% of its reserved capacity: next time, pass --capacity {}",
            fill * 100.0,
            tally.ids.saturating_mul(2)
        );
    }
}
