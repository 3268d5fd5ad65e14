//! What goes wrong. Each step has one fault of Redis, and one of another part at the same time.

use crate::checker::Row;
use crate::process::Paused;
use crate::redis::{SHARDS, primaries, roles};
use crate::system::System;
use crate::tally::LANGUAGES;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use std::sync::atomic::Ordering::SeqCst;
use std::{fmt, iter, thread};
use testkit::{Server, eventually, move_slot, sleep_ms};

/// Longer than the follower's `trust`, a lease, a quick lock and the clients' time-out.
const OUTAGE_MS: u64 = 6000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Kill,
    Pause,
    CutOff,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RedisFault {
    /// To cut it off, its replica's link is cut, and then it is killed.
    Primary(Harm),
    Replica(Harm),
    PlannedFailover,
    SlotMoves,
    FullMemory(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OtherFault {
    Client(Harm),
    Follower(Harm),
    /// It is cut off from the follower.
    Database(Harm),
    Maintenance,
    /// Every value changes, with nothing in the log.
    Rewrite,
    Truncate,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Redis(RedisFault),
    Other(OtherFault),
}

impl Fault {
    pub fn all() -> Vec<Self> {
        use {OtherFault::*, RedisFault::*};
        let harms = [Harm::Kill, Harm::Pause, Harm::CutOff].into_iter();
        let redis = harms.clone().flat_map(|harm| [Primary(harm), Replica(harm)]);
        let memory = ["allkeys-lru", "noeviction"].map(FullMemory);
        let redis = redis.chain([PlannedFailover, SlotMoves]).chain(memory);
        let others = harms.flat_map(|harm| [Client(harm), Follower(harm), Database(harm)]);
        let others = others.chain([Maintenance, Rewrite, Truncate]);
        redis.map(Self::Redis).chain(others.map(Self::Other)).collect()
    }

    /// The database is not ours, so its memory is not measured.
    pub fn without_kills() -> Vec<Self> {
        use {Harm::*, OtherFault::*, RedisFault::*};
        let kills = |fault: &Self| match fault {
            Self::Redis(fault) => matches!(fault, Primary(Kill | CutOff) | Replica(Kill)),
            Self::Other(fault) => matches!(fault, Client(Kill) | Follower(Kill)),
        };
        Self::all().into_iter().filter(|fault| !kills(fault)).collect()
    }
}

pub struct Step {
    redis: RedisFault,
    shard: usize,
    other: OtherFault,
    client: usize,
    /// How much later the other fault strikes.
    delay_ms: u64,
}

fn decks(faults: &[Fault]) -> (Vec<RedisFault>, Vec<OtherFault>) {
    let mut decks = (Vec::new(), Vec::new());
    for fault in faults {
        match *fault {
            Fault::Redis(fault) => decks.0.push(fault),
            Fault::Other(fault) => decks.1.push(fault),
        }
    }
    decks
}

/// Within so many steps, each of the faults has struck.
pub fn steps_for_all(faults: &[Fault]) -> usize {
    let (redis, others) = decks(faults);
    redis.len().max(others.len())
}

pub fn steps(faults: &[Fault], random: &mut StdRng) -> impl Iterator<Item = Step> {
    fn draw<T: Copy>(left: &mut Vec<T>, deck: &[T], random: &mut StdRng) -> Option<T> {
        if left.is_empty() {
            left.extend(deck);
            left.shuffle(random);
        }
        left.pop()
    }
    let (decks, mut left) = (decks(faults), (Vec::new(), Vec::new()));
    iter::from_fn(move || {
        Some(Step {
            redis: draw(&mut left.0, &decks.0, random)?,
            shard: random.random_range(0..SHARDS),
            other: draw(&mut left.1, &decks.1, random)?,
            client: random.random_range(0..LANGUAGES.len()),
            delay_ms: random.random_range(0..3000),
        })
    })
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?} in shard {}, and {:?}", self.redis, self.shard, self.other)?;
        let is_client = matches!(self.other, OtherFault::Client(_));
        if is_client { write!(out, " of {}", LANGUAGES[self.client]) } else { Ok(()) }
    }
}

impl Step {
    /// Returns once both faults are undone.
    pub fn strike(&self, system: &System) {
        system.holds_locks.store(true, SeqCst);
        sleep_ms(300);
        thread::scope(|scope| {
            scope.spawn(|| self.strike_redis(system, &mut system.redis.nodes.lock()));
            sleep_ms(self.delay_ms);
            self.strike_other(system);
        });
        system.holds_locks.store(false, SeqCst);
    }

    fn strike_redis(&self, system: &System, nodes: &mut [Server]) {
        let (primary, replica) = roles(nodes, self.shard);
        let await_promotion = |node: &Server| eventually("it is promoted", || node.is_primary());
        match self.redis {
            RedisFault::Primary(Harm::Pause) => {
                system.checker.begin_failover();
                let _paused = Paused::new(nodes[primary].pid());
                await_promotion(&nodes[replica]);
                sleep_ms(1000);
            }
            RedisFault::Primary(harm) => {
                system.checker.begin_failover();
                if harm == Harm::CutOff {
                    nodes[replica].cut_link();
                    sleep_ms(1500);
                }
                nodes[primary].kill();
                await_promotion(&nodes[replica]);
                nodes[replica].mend_link();
                nodes[primary].restart();
            }
            RedisFault::Replica(Harm::Kill) => {
                nodes[replica].kill();
                sleep_ms(OUTAGE_MS);
                nodes[replica].restart();
            }
            RedisFault::Replica(Harm::Pause) => pause(nodes[replica].pid()),
            RedisFault::Replica(Harm::CutOff) => {
                nodes[replica].cut_link();
                sleep_ms(OUTAGE_MS);
                nodes[replica].mend_link();
            }
            RedisFault::PlannedFailover => {
                assert_eq!(nodes[replica].connect().call("CLUSTER FAILOVER"), "OK");
                await_promotion(&nodes[replica]);
            }
            RedisFault::SlotMoves => move_slots(&primaries(nodes), self.shard),
            RedisFault::FullMemory(policy) => fill_memory(&nodes[primary], policy),
        }
    }

    fn strike_other(&self, system: &System) {
        let client = &system.clients[self.client];
        let run = |sql: &str| drop(system.database.lock().connect().run(sql));
        match self.other {
            OtherFault::Client(Harm::Kill) => {
                client.process.lock().kill();
                sleep_ms(1000);
                client.restart();
            }
            OtherFault::Client(Harm::Pause) => pause(client.process.lock().pid()),
            OtherFault::Client(Harm::CutOff) => cut_from_redis(system, LANGUAGES[self.client]),
            OtherFault::Follower(Harm::Kill) => {
                let mut follower = system.follower.lock();
                follower.kill();
                sleep_ms(OUTAGE_MS);
                follower.restart_until(|| system.follower_has("active", |active| active == 1.0));
            }
            OtherFault::Follower(Harm::Pause) => pause(system.follower.lock().pid()),
            OtherFault::Follower(Harm::CutOff) => cut_from_redis(system, "follower"),
            OtherFault::Database(Harm::Kill) => {
                let mut database = system.database.lock();
                database.crash();
                sleep_ms(2000);
                database.restart(&[]);
            }
            OtherFault::Database(Harm::Pause) => pause(system.database.lock().pid()),
            OtherFault::Database(Harm::CutOff) => {
                run("ALTER ROLE follower NOLOGIN");
                run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                     WHERE usename = 'follower'");
                sleep_ms(OUTAGE_MS);
                run("ALTER ROLE follower LOGIN");
            }
            OtherFault::Maintenance => {
                run("ALTER TABLE orders ADD note text; CREATE INDEX ON orders (note)");
                run("VACUUM FULL orders");
                run("ALTER TABLE orders DROP note");
            }
            OtherFault::Rewrite => change_all(system, || {
                run("ALTER TABLE orders ALTER version TYPE int8 USING version + 8");
            }),
            OtherFault::Truncate => change_all(system, || {
                run("LOCK orders; CREATE TEMP TABLE saved AS TABLE orders; TRUNCATE orders;
                     INSERT INTO orders SELECT id, user_id, version + 8 FROM saved");
            }),
        }
    }
}

fn pause(pid: u32) {
    let _paused = Paused::new(pid);
    sleep_ms(OUTAGE_MS);
}

fn cut_from_redis(system: &System, user: &str) {
    system.redis.tell_all(&format!("ACL SETUSER {user} off"));
    system.redis.tell_all(&format!("CLIENT KILL USER {user}"));
    sleep_ms(OUTAGE_MS);
    system.redis.tell_all(&format!("ACL SETUSER {user} on"));
}

/// Eight versions on, the same rows exist.
fn change_all(system: &System, change: impl FnOnce()) {
    let _writing = system.orders_writer.lock();
    for row in &system.checker.orders {
        row.begin(8);
    }
    change();
    system.checker.orders.iter().for_each(Row::commit);
}

/// Those of a filter's shard with its rows, of a slow lock, a list and a coupon.
fn move_slots(primaries: &[&Server], number: usize) {
    for name in ["order:{N}:", "lock:account:N", "orders-of:N", "coupon:N"] {
        let key = name.replace('N', &number.to_string());
        let has_key = |node: &&Server| !node.connect().call(format!("EXISTS {key}")).is_error();
        let from = primaries.iter().position(has_key).expect("the slot has an owner");
        move_slot(&key, primaries[from], primaries[(from + 1) % SHARDS]);
        sleep_ms(1000);
    }
}

fn fill_memory(primary: &Server, policy: &str) {
    let mut admin = primary.connect();
    let used = admin.info_int("used_memory") - admin.info_int("mem_not_counted_for_evict");
    let limit = used - admin.info_int("used_memory_dataset") / 4;
    assert_eq!(admin.call(format!("CONFIG SET maxmemory-policy {policy} maxmemory {limit}")), "OK");
    sleep_ms(OUTAGE_MS);
    assert_eq!(admin.call("CONFIG SET maxmemory 0"), "OK");
}
