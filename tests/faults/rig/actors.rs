//! The application's threads. Each follows the documented recipes, and is at times slow or rude.

use super::client::Client;
use super::history::{Fill, History, Invalidation, Locking, MS, Micros, Outcome, Read, Seen, Span};
use super::run::{Milestone, Run};
use super::table::{self, HOT_ROWS, LOCKS, ROWS, SHARDS};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use testkit::{Reply, sleep_ms};

const LEASE_MS: u64 = 20;
const LOCK_MS: u64 = 40;
/// None, one that often runs out, and one that only a lost wake-up exhausts.
const WAITS_MS: [u64; 4] = [0, 10, 20_000, 20_000];

pub struct Actor<'a> {
    run: &'a Run,
    client: Client,
    rng: StdRng,
    pub history: History,
}

/// How the cache is told of a change.
#[derive(Clone, Copy, Default)]
struct Way {
    is_soft: bool,
    by_tag: bool,
}

fn outcome_of(reply: Option<&Reply>) -> Outcome {
    match reply {
        Some(reply) if reply.is_nil() || *reply == "0" => Outcome::Refused,
        Some(reply) if !reply.is_error() => Outcome::Done,
        _ => Outcome::Unknown,
    }
}

fn gated(row: usize) -> String {
    format!("{} FILTER {} {row}", table::key(row), table::filter(row % SHARDS))
}

impl<'a> Actor<'a> {
    pub fn new(run: &'a Run, seed: u64) -> Self {
        let client = Client::new(&run.setup.topology, run.setup.settings);
        Self { run, client, rng: StdRng::seed_from_u64(seed), history: History::default() }
    }

    fn timed<R>(&mut self, call: impl FnOnce(&mut Self) -> R) -> (Span, R) {
        let start = self.run.now();
        let result = call(self);
        self.run.reach(Milestone::Call);
        (Span { start, end: self.run.now() }, result)
    }

    fn call(&mut self, shard: usize, line: String) -> (Span, Option<Reply>) {
        self.timed(|actor| actor.client.call(shard % SHARDS, &line))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }

    /// The option for a row's fills: nothing, or its own tag and one that never changes.
    fn tags(&self, row: usize) -> String {
        let is_tagged = table::may_be_tagged(row);
        if is_tagged { format!("TAGS 2 shared tag:{row}") } else { String::new() }
    }

    fn is_confirmed(&mut self) -> bool {
        !self.run.setup.waits_for_replica || self.client.is_replicated()
    }

    /// A hot row, one that has just been created or is about to be, or one that never will be.
    fn pick_row(&mut self) -> usize {
        match self.rng.random_range(0..10) {
            0..6 => self.rng.random_range(0..HOT_ROWS),
            6..9 => self.run.table.length() - HOT_ROWS + self.rng.random_range(0..HOT_ROWS + 2),
            _ => self.rng.random_range(ROWS / 2..ROWS),
        }
    }

    pub fn read(&mut self) {
        let (row, wait, fresh) = (self.pick_row(), self.pick(&WAITS_MS), self.pick(&["", "FRESH"]));
        let options = format!("WAIT {wait}ms LEASE {LEASE_MS}ms {fresh}");
        let (mut span, mut reply) = self.call(row, format!("GUARD.GET {} {options}", gated(row)));
        // The slot is migrating, and the key and its filter are on different nodes.
        if reply.as_ref().is_some_and(Reply::is_error) {
            (span, reply) = self.call(row, format!("GUARD.GET {} {options}", table::key(row)));
        }
        if let Some(token) = self.note_read(row, span, wait * MS, reply) {
            self.load(row, span, &token);
        }
    }

    /// Pipelined reads in one shard, for volume.
    pub fn read_batch(&mut self) {
        self.read();
        let (shard, count) = (self.rng.random_range(0..SHARDS), self.run.setup.batch);
        let in_shard = |_| self.pick_row() / SHARDS * SHARDS + shard;
        let rows: Vec<usize> = (0..count).map(in_shard).collect();
        let line = |row: &usize| format!("GUARD.GET {} LEASE {LEASE_MS}ms", gated(*row));
        let lines: Vec<String> = rows.iter().map(line).collect();
        let (span, replies) = self.timed(|actor| actor.client.pipeline(shard, &lines));
        for (row, reply) in rows.into_iter().zip(replies) {
            if let Some(token) = self.note_read(row, span, 0, reply) {
                self.fill(row, span, &token, self.run.table.version(row));
            }
        }
    }

    /// Returns the token, if the reply has one.
    fn note_read(
        &mut self,
        row: usize,
        span: Span,
        wait: Micros,
        reply: Option<Reply>,
    ) -> Option<Reply> {
        let items = reply.filter(|reply| !reply.is_error())?.items();
        let version = || {
            let value = items[1].to_string();
            let version = value.strip_prefix(&format!("{row}@")).and_then(|it| it.parse().ok());
            version.unwrap_or_else(|| panic!("row {row} was served {value}"))
        };
        let seen = match items[0].to_string().as_str() {
            "HIT" => Seen::Fresh(version()),
            "STALE" => Seen::Stale(version()),
            "NULL" => Seen::Fresh(0),
            "ABSENT" => Seen::Absent,
            "BUSY" => Seen::Busy,
            "MISS" | "FAILED" | "LIMITED" => Seen::Other,
            other => panic!("unexpected status {other}"),
        };
        match seen {
            Seen::Fresh(_) => self.run.reach(Milestone::Hit),
            Seen::Absent => self.run.reach(Milestone::Absent),
            _ => {}
        }
        self.history.reads.push(Read { row, span, wait, seen });
        items.into_iter().nth(2).filter(|token| !token.is_nil())
    }

    fn load(&mut self, row: usize, granted: Span, token: &Reply) {
        let (key, version) = (table::key(row), self.run.table.version(row));
        match self.rng.random_range(0..20) {
            // The loader dies.
            0 => {}
            1 => drop(self.call(row, format!("GUARD.UNLOCK {key} {token}"))),
            2 => drop(self.call(row, format!("GUARD.UNLOCK {key} {token} BACKOFF 5ms"))),
            delay => {
                sleep_ms(if delay < 6 { LEASE_MS + 5 } else { delay % 3 });
                self.fill(row, granted, token, version);
            }
        }
    }

    fn fill(&mut self, row: usize, granted: Span, token: &Reply, version: u64) {
        let (lifetime, lasts) = self.pick(&[
            ("1h", true),
            ("1h STALE 1h", true),
            ("10ms STALE FOREVER", false),
            ("1h 0 EARLY 1h", false),
        ]);
        let line = match version {
            0 => format!("GUARD.SETNULL {} 5m", table::key(row)),
            _ => format!("GUARD.SETJITTER {} {row}@{version} {lifetime}", table::key(row)),
        };
        let tags = self.tags(row);
        let (span, reply) = self.call(row, format!("{line} TOKEN {token} {tags}"));
        let outcome = outcome_of(reply.as_ref());
        match outcome {
            Outcome::Done if span.start > granted.end + LEASE_MS * MS => {
                self.run.reach(Milestone::LateFill)
            }
            Outcome::Refused => self.run.reach(Milestone::RefusedFill),
            _ => {}
        }
        // A tagged one may have landed as stale.
        let is_tagged = !tags.is_empty();
        self.history.fills.push(Fill {
            row,
            granted,
            span,
            outcome,
            lasts: lasts && !is_tagged,
            is_tagged,
        });
    }

    /// Changes a hot row, and tells the cache in one of the ways that promises 1 and 6 cover.
    pub fn update(&mut self) {
        let row = self.rng.random_range(0..HOT_ROWS);
        let (key, version) = (table::key(row), self.run.table.commit(row));
        let tags = self.tags(row);
        let line = match self.rng.random_range(0..10) {
            3 | 4 if !tags.is_empty() => format!("GUARD.INVALIDATETAG tag:{row} SOFT 1m"),
            5..9 if !tags.is_empty() => format!("GUARD.INVALIDATETAG tag:{row}"),
            0 | 1 => format!("GUARD.INVALIDATE {key} SOFT 1m"),
            2 => format!("GUARD.SETJITTER {key} {row}@{version} {tags}"),
            3 => format!("SET {key} {row}@{version}"),
            // WAIT does not cover a DEL that found nothing to delete.
            4 if !self.run.setup.waits_for_replica => format!("DEL {key}"),
            5 if !self.run.setup.waits_for_replica => format!("UNLINK {key}"),
            _ => format!("GUARD.INVALIDATE {key}"),
        };
        let way = Way { is_soft: line.contains("SOFT"), by_tag: line.contains("INVALIDATETAG") };
        let send = |actor: &mut Self| match way.by_tag {
            true => actor.client.broadcast(&line, actor.run.setup.waits_for_replica),
            false => actor.client.call(row % SHARDS, &line).is_some() && actor.is_confirmed(),
        };
        if !self.announce(row, version, way, send) {
            self.insist(row, version);
        }
        sleep_ms(self.rng.random_range(0..3));
    }

    pub fn create(&mut self) {
        let row = self.run.table.length();
        if row < ROWS / 2 {
            self.insist(row, self.run.table.commit(row));
        }
        sleep_ms(3);
    }

    /// Repeats the invalidation until it is acknowledged, as an outbox would.
    fn insist(&mut self, row: usize, version: u64) {
        while !self.announce(row, version, Way::default(), |actor| {
            actor.invalidate(row) && actor.is_confirmed()
        }) && !self.run.is_over()
        {}
    }

    fn announce(
        &mut self,
        row: usize,
        version: u64,
        Way { is_soft, by_tag }: Way,
        send: impl FnOnce(&mut Self) -> bool,
    ) -> bool {
        let (span, is_done) = self.timed(send);
        let outcome = if is_done { Outcome::Done } else { Outcome::Unknown };
        self.history.invalidations.push(Invalidation {
            row,
            span,
            version,
            is_soft,
            by_tag,
            outcome,
        });
        if is_done {
            self.run.reach(Milestone::Invalidation);
        }
        is_done
    }

    pub fn invalidate(&mut self, row: usize) -> bool {
        let shard = row % SHARDS;
        let mut send = |line: String| self.client.call(shard, &line).map(|it| !it.is_error());
        match send(format!("GUARD.INVALIDATE {}", gated(row))) {
            Some(false) => {
                send(format!("GUARD.BFADD {} {row}", table::filter(shard))) == Some(true)
                    && send(format!("GUARD.INVALIDATE {}", table::key(row))) == Some(true)
            }
            sent => sent.is_some(),
        }
    }

    pub fn rebuild_filters(&mut self) {
        if (0..SHARDS).filter(|shard| self.rebuild(*shard).is_some()).count() == SHARDS {
            self.run.reach(Milestone::Rebuild);
        }
        sleep_ms(100);
    }

    /// The capacity is tiny, so that filters grow while they load and while they gate.
    pub fn rebuild(&mut self, shard: usize) -> Option<()> {
        let _only_builder = self.run.building.lock();
        let (filter, layout) = (table::filter(shard), self.pick(&["", "COMPACT"]));
        let mut send = |line: String| {
            (outcome_of(self.client.call(shard, &line).as_ref()) != Outcome::Unknown).then_some(())
        };
        send(format!("GUARD.BFRESERVE {filter} 0.01 8 {layout} TOKEN builder"))?;
        let rows = (shard..self.run.table.length()).step_by(SHARDS);
        for ids in rows.map(|row| row.to_string()).collect::<Vec<_>>().chunks(100) {
            send(format!("GUARD.BFLOAD {filter} builder {}", ids.join(" ")))?;
            sleep_ms(1);
        }
        send(format!("GUARD.BFCOMMIT {filter} builder"))
    }

    pub fn lock(&mut self) {
        let (lock, wait) = (self.rng.random_range(0..LOCKS), self.pick(&WAITS_MS));
        let key = table::lock(lock);
        let (span, reply) = self.call(lock, format!("GUARD.LOCK {key} {LOCK_MS}ms WAIT {wait}ms"));
        let (wait, length, outcome) = (wait * MS, LOCK_MS * MS, outcome_of(reply.as_ref()));
        let mut locking =
            Locking { lock, span, wait, length, outcome, release: None, was_stolen: false };
        match reply.filter(|_| outcome == Outcome::Done) {
            Some(token) => self.hold(&mut locking, &token),
            None => sleep_ms(1),
        }
        self.history.lockings.push(locking);
    }

    fn hold(&mut self, locking: &mut Locking, token: &Reply) {
        let (lock, key) = (locking.lock, table::lock(locking.lock));
        if !self.is_confirmed() {
            locking.outcome = Outcome::Unknown;
        }
        match self.rng.random_range(0..30) {
            0 => sleep_ms(LOCK_MS + 5),
            1 => {
                let (_, stolen) = self.call(lock, format!("GUARD.UNLOCK {key} not-{token}"));
                locking.was_stolen = outcome_of(stolen.as_ref()) == Outcome::Done;
            }
            pause => sleep_ms(pause % 3),
        }
        let (span, reply) = self.call(lock, format!("GUARD.UNLOCK {key} {token}"));
        let outcome = outcome_of(reply.as_ref());
        if (locking.outcome, outcome) == (Outcome::Done, Outcome::Done) {
            self.run.reach(Milestone::Release);
        }
        locking.release = Some((span, outcome));
    }
}
