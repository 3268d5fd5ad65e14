//! The clients' part: readers that share barriers, and the check of what each is given.

use super::{FILTER, Plant, ROWS, World, key};
use crate::Millis;
use crate::answer::Status;
use crate::cache::{Fill, Finding, GateSource, Read, Reading};
use crate::feeds::{Awaiting, Passage, Unblocked};
use crate::queue::Ticket;
use crate::token::Token;
use crate::ttl::Lifetime;
use rand::RngExt;
use rand::seq::IndexedRandom;

const READERS: usize = 6;
const TIMEOUT: Millis = 40;

pub struct Reader {
    row: usize,
    max_staleness: Option<Millis>,
    began: (u64, Millis),
    proof: Option<String>,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    Asking,
    /// For the barrier of that number.
    Awaiting(usize),
    Loading(Option<Token>),
    Filling(Option<Token>, Option<u64>),
}

#[derive(Default)]
pub struct Barriers {
    /// The proof of each that has ended.
    ended: Vec<String>,
    in_flight: Option<(Ticket, Millis)>,
}

impl World {
    pub(super) fn serve_a_reader(&mut self) {
        if self.readers.len() < READERS {
            let max_staleness = *[None, None, Some(0), Some(20)].choose(&mut self.rng).unwrap();
            let stage = if max_staleness == Some(0) { self.join() } else { Stage::Asking };
            let (row, began) = (self.rng.random_range(0..ROWS), (self.step, self.server.now));
            return self.readers.push(Reader { row, max_staleness, began, proof: None, stage });
        }
        let mut reader = self.readers.swap_remove(self.rng.random_range(0..READERS));
        let next = match reader.stage {
            Stage::Asking => self.ask(&reader),
            Stage::Awaiting(number) => Some(self.await_barrier(&mut reader, number)),
            Stage::Loading(token) => Some(Stage::Filling(token, self.present(reader.row))),
            Stage::Filling(token, row) => {
                token.inspect(|token| self.fill(reader.row, *token, row));
                self.check(&reader, row)
            }
        };
        self.readers.extend(next.map(|stage| Reader { stage, ..reader }));
    }

    fn join(&self) -> Stage {
        let must_skip =
            self.barriers.in_flight.is_some() && self.plant != Plant::JoinsABarrierInFlight;
        Stage::Awaiting(self.barriers.ended.len() + usize::from(must_skip))
    }

    fn await_barrier(&mut self, reader: &mut Reader, number: usize) -> Stage {
        if let Some(proof) = self.barriers.ended.get(number) {
            reader.proof = Some(proof.clone());
            return Stage::Asking;
        }
        match self.barriers.in_flight {
            Some((ticket, sent_at)) if self.server.now >= sent_at + TIMEOUT => {
                self.end_wait(ticket)
            }
            Some(_) => {}
            None => match self.cache.with_feeds(0, |feeds, present| {
                feeds.begin_barrier((0, b"row:"), None, TIMEOUT, present)
            }) {
                Awaiting::Over(reply) => self.end_barrier(reply),
                Awaiting::Blocked(ticket) => {
                    self.barriers.in_flight = Some((ticket, self.server.now))
                }
            },
        }
        reader.stage
    }

    pub(super) fn take_replies(&mut self) {
        for ticket in self.cache.take_deferred().unwrap_or_default().unblock {
            self.end_wait(ticket);
        }
    }

    fn end_wait(&mut self, ticket: Ticket) {
        let reply = self.cache.feeds.end_wait(ticket).expect("a blocked client gets one reply");
        self.end_barrier(reply);
    }

    fn end_barrier(&mut self, reply: Unblocked) {
        let Unblocked::Barrier(Passage { proof, .. }) = reply else { panic!("{reply:?}") };
        if proof.is_none() {
            self.note("no proof");
        }
        self.barriers.ended.push(proof.unwrap_or_else(|| "none".to_owned()));
        self.barriers.in_flight = None;
    }

    /// `None` once the read is over.
    fn ask(&mut self, reader: &Reader) -> Option<Stage> {
        let (name, id) = (key(reader.row), reader.row.to_string());
        let read = Read {
            gate: Some(GateSource::Filter { name: FILTER, id: id.as_bytes() }),
            after: reader.proof.as_deref().map(str::as_bytes),
            max_staleness: reader.max_staleness,
            lease: Some(30),
            ..Read::default()
        };
        let Reading::Answered(answer) =
            self.cache.read(&mut self.server.key(&name), &read).unwrap()
        else {
            assert!(reader.proof.is_none(), "a read needs two barriers");
            return Some(self.join());
        };
        let is_doubted =
            reader.proof.is_none() && self.cache.feeds.barrier_after_miss(|| 0, &name).is_some();
        let (sight, next) = match answer.status() {
            Status::Hit | Status::Stale => {
                let value =
                    self.server.key(&name).value().unwrap().try_into().map(u64::from_le_bytes).ok();
                let sight = match (reader.max_staleness, &reader.proof) {
                    (None, _) => "hit",
                    (_, None) => "hit by age",
                    _ => "consistent hit",
                };
                (sight, self.check(reader, value))
            }
            Status::Null | Status::Absent if is_doubted => ("doubt", Some(self.join())),
            Status::Null => ("confirmed NULL", self.check(reader, None)),
            Status::Absent => ("confirmed ABSENT", self.check(reader, None)),
            Status::Miss => ("miss", Some(Stage::Loading(answer.token))),
            Status::Bypass => ("bypass", Some(Stage::Loading(None))),
            Status::Busy => ("busy", Some(Stage::Asking)),
            other => panic!("{other:?}"),
        };
        self.note(sight);
        next
    }

    fn fill(&mut self, row: usize, token: Token, found: Option<u64>) {
        let (value, token) = (found.map(u64::to_le_bytes), token.text());
        let nothing = Finding::Nothing { ttl: None, deleted: false };
        let finding =
            value.as_ref().map_or(nothing, |it| Finding::Value(&it[..], Lifetime::default()));
        let fill = Fill { finding, token: Some(&token[..]), since: None, tag_hashes: Vec::new() };
        self.cache.fill(&mut self.server.key(&key(row)), &fill).unwrap();
    }

    /// The row must have been so at some moment that the read's promise allows.
    fn check(&self, reader: &Reader, got: Option<u64>) -> Option<Stage> {
        let (commits, (step, time)) = (&self.rows[reader.row], reader.began);
        let must_see = match (reader.max_staleness, got) {
            (None, Some(_)) => return None,
            (Some(most @ 1..), Some(_)) => commits.partition_point(|it| it.time + most <= time),
            _ => commits.partition_point(|it| it.step < step),
        };
        let allowed = &commits[must_see.saturating_sub(1)..];
        assert!(
            allowed.iter().any(|it| it.row == got),
            "{got:?} is too old for row {}",
            reader.row
        );
        None
    }
}
