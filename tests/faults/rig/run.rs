//! One run of the application, during which a test injects faults.
//!
//! Tests wait for progress, never for time, so a slow machine sees as much as a fast one.

use super::actors::Actor;
use super::checker::check;
use super::client::Topology;
use super::history::{Effect, History, Micros, Span};
use super::table::{SHARDS, Table};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Instant;
use testkit::{Server, Settings, eventually, fill_memory};

/// It fixes what each thread asks and which faults are drawn, but not how threads interleave.
pub fn seed() -> u64 {
    std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"))
}

/// What must keep happening, or the checker would have nothing to judge.
#[derive(Clone, Copy)]
pub enum Milestone {
    Call,
    Hit,
    Absent,
    LateFill,
    RefusedFill,
    Invalidation,
    Rebuild,
    Release,
}

/// One step of a thread's work, which it repeats.
type Part = fn(&mut Actor);

const MILESTONES: usize = Milestone::Release as usize + 1;

#[derive(Clone)]
pub struct Setup {
    pub topology: Topology,
    pub settings: Settings,
    /// Writers and lockers count on nothing until Redis's WAIT says that a replica has it.
    pub waits_for_replica: bool,
    /// Reads in a pipeline.
    pub batch: usize,
    pub seed: u64,
}

impl Setup {
    pub fn on<'a>(servers: impl IntoIterator<Item = &'a Server>) -> Self {
        let servers = Vec::from_iter(servers);
        let settings = servers[0].settings();
        if settings.evicts_any_key() {
            servers.iter().copied().for_each(fill_memory);
        }
        let topology = Topology::Nodes(servers.iter().map(|server| server.port).collect());
        Self { topology, settings, waits_for_replica: false, batch: 4, seed: seed() }
    }

    /// Runs `faults` under load. Panics if a promise broke, or the application did not recover.
    #[track_caller]
    pub fn check(self, faults: impl FnOnce(&Run)) -> History {
        let seed = self.seed;
        let history = self.record(|run| {
            run.exercise();
            faults(run);
            run.exercise();
        });
        let breaches = check(&history);
        let (count, first) = (breaches.len(), &breaches[..breaches.len().min(5)]);
        assert!(count == 0, "{count} breaches, seed {seed}: {first:#?}\n{:?}", history.faults);
        history
    }

    pub fn record(self, faults: impl FnOnce(&Run)) -> History {
        let run = &Run {
            setup: self,
            table: Table::new(),
            building: Mutex::new(()),
            origin: Instant::now(),
            is_over: AtomicBool::new(false),
            milestones: Default::default(),
            history: Mutex::default(),
        };
        let cast: [(usize, Part); 6] = [
            (5, |actor| actor.read()),
            (run.setup.batch.div_ceil(32), |actor| actor.read_batch()),
            (1, |actor| actor.update()),
            (1, |actor| actor.create()),
            (1, |actor| actor.rebuild_filters()),
            (4, |actor| actor.lock()),
        ];
        thread::scope(|scope| {
            let _ending = Ending(run);
            let parts = cast.into_iter().flat_map(|(count, part)| vec![part; count]);
            for (part, number) in parts.zip(0..) {
                scope.spawn(move || run.play(part, number));
            }
            faults(run);
        });
        let mut history = std::mem::take(&mut *run.history.lock().expect("no thread panicked"));
        if run.setup.settings.evicts_any_key() {
            history.faults.push((Effect::Evicts, Span { start: 0, end: run.now() }));
        }
        history
    }
}

pub struct Run {
    pub setup: Setup,
    pub table: Table,
    pub(super) building: Mutex<()>,
    origin: Instant,
    is_over: AtomicBool,
    milestones: [AtomicU64; MILESTONES],
    history: Mutex<History>,
}

/// Ends the run when any of its threads ends, by a panic too.
struct Ending<'a>(&'a Run);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

impl Run {
    fn play(&self, part: Part, number: u64) {
        let _ending = Ending(self);
        let mut actor = Actor::new(self, self.setup.seed << 8 | number);
        while !self.is_over() {
            part(&mut actor);
        }
        self.history.lock().expect("no thread panicked").absorb(actor.history);
    }

    pub(super) fn now(&self) -> Micros {
        self.origin.elapsed().as_micros() as Micros
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over.load(SeqCst)
    }

    pub(super) fn reach(&self, milestone: Milestone) {
        self.milestones[milestone as usize].fetch_add(1, SeqCst);
    }

    fn await_milestones(&self, wanted: [u64; MILESTONES]) {
        let before = self.milestones.each_ref().map(|count| count.load(SeqCst));
        for (index, count) in self.milestones.iter().enumerate() {
            eventually(&format!("the application reaches milestone {index}"), || {
                assert!(!self.is_over(), "one of the application's threads panicked");
                count.load(SeqCst) >= before[index] + wanted[index]
            });
        }
    }

    /// Returns after so many more calls, whatever their outcome.
    pub fn work(&self, calls: u64) {
        self.await_milestones(std::array::from_fn(|index| if index == 0 { calls } else { 0 }));
    }

    /// Returns once every milestone has been reached again.
    pub fn exercise(&self) {
        self.await_milestones([1; MILESTONES]);
    }

    /// Tells the checker what `inject` may do while it runs.
    pub fn fault<R>(&self, effect: Effect, inject: impl FnOnce() -> R) -> R {
        let start = self.now();
        let result = inject();
        let span = Span { start, end: self.now() };
        self.history.lock().expect("no thread panicked").faults.push((effect, span));
        result
    }

    /// The documented remedy for lost writes: invalidate what has changed, and rebuild the filters.
    pub fn repair(&self) {
        let mut operator = Actor::new(self, 0);
        for row in 0..self.table.length() {
            eventually("the row is invalidated", || operator.invalidate(row));
        }
        for shard in 0..SHARDS {
            eventually("the filter is rebuilt", || operator.rebuild(shard).is_some());
        }
    }
}
