//! Writers that never call the cache and readers that read through it, under faults drawn from `SEED`.
//!
//! | Promise | Broken if |
//! |---|---|
//! | nothing is missed, never early | after a fault, once the follower has caught up, the cache differs from the table |
//! | no silent rejection | a read says "not found" for a row whose commit had returned |
//! | consistent reads | one returns a version that a commit had replaced |
//! | no harm | a write fails while the database is up |

mod application;
mod history;

use crate::proxy::Proxy;
use crate::stage::{Follower, Redis, Stage, runs_on};
use application::Application;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use std::env;
use test_databases::Brand;
use testkit::{Server, eventually};

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillFollower,
    RestartDatabase,
    FailOver,
    RestoreDump,
    LoseLog,
    HoldCommits,
}

use Fault::*;

struct Run {
    application: Application,
    follower: Option<Follower>,
    stage: Stage,
    /// The address of whichever is the primary.
    proxy: Proxy,
    primary: Server,
    replica: Server,
}

impl Run {
    fn start(seed: u64, plant: impl FnOnce(&mut Stage, &Proxy)) -> Self {
        let primary = Server::start();
        let (replica, proxy) = (primary.replica(&[]), Proxy::to(primary.port));
        let mut stage = Stage::new(&primary, &[], application::SCHEMA);
        stage.url = proxy.url();
        // It would mend what a fault has broken.
        stage.use_file(
            "inspect_rate = 0\n[[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'",
        );
        plant(&mut stage, &proxy);
        let follower = Some(stage.set_up_and_follow());
        let application = Application::start(seed, stage.database.admin_url(), &proxy.url());
        Self { application, follower, stage, proxy, primary, replica }
    }

    /// Returns the breaches so far.
    fn suffer(&mut self, fault: Fault) -> Vec<String> {
        self.application.resume();
        self.application.work();
        self.inject(fault);
        self.application.pause();
        self.follower.get_or_insert_with(|| self.stage.follow()).catch_up();
        self.application.compare(&mut self.stage.sql, &mut Redis::at(self.primary.port))
    }

    fn inject(&mut self, fault: Fault) {
        let Self { application, stage, .. } = self;
        match fault {
            KillFollower => {
                self.follower = None;
                application.work();
                self.follower = Some(stage.follow());
            }
            RestartDatabase => {
                application.excuse_failures(|| stage.database.restart(&[]));
                stage.sql = stage.database.connect();
            }
            FailOver => {
                self.replica.catch_up_with(&self.primary);
                self.replica.connect().call("REPLICAOF NO ONE");
                application.work();
                self.proxy.switch_to(self.replica.port);
                std::mem::swap(&mut self.primary, &mut self.replica);
                self.replica.connect().call(format!("REPLICAOF 127.0.0.1 {}", self.primary.port));
            }
            RestoreDump => {
                self.replica.catch_up_with(&self.primary);
                // Its configuration may still say that it is a replica.
                assert_eq!(self.primary.connect().call("SAVE"), "OK");
                application.work();
                let reloaded = self.primary.connect().call("DEBUG RELOAD NOSAVE");
                assert_eq!(reloaded, "OK");
                self.replica = self.primary.replica(&[]);
            }
            LoseLog => {
                self.follower = None;
                application.work();
                stage.lose_the_log();
                self.follower = Some(stage.follow());
            }
            HoldCommits => {
                stage.hold_commits(true);
                eventually("every writer waits", || stage.held_commits() == application::WRITERS);
                application.start_no_write();
                testkit::sleep_ms(300);
                application.read_every_hot_row();
                return stage.hold_commits(false);
            }
        }
        application.work();
    }
}

#[test]
fn the_promises_hold_through_every_fault() {
    let number = |name| env::var(name).map_or(1, |text| text.parse().expect(name));
    let (seed, rounds) = (number("SEED"), number("ROUNDS"));
    let (mut run, mut rng) = (Run::start(seed, |_, _| {}), StdRng::seed_from_u64(seed));
    for _ in 0..rounds {
        let mut faults =
            [KillFollower, RestartDatabase, FailOver, RestoreDump, LoseLog, HoldCommits];
        faults.shuffle(&mut rng);
        for fault in faults {
            let breaches = run.suffer(fault);
            assert!(
                breaches.is_empty(),
                "seed {seed}, {fault:?}: {breaches:#?}\n{}",
                run.follower.unwrap().log()
            );
        }
    }
    run.application.assert_it_saw_every_outcome();
}

fn is_caught(mut run: Run, fault: Fault, breach: &str) -> bool {
    (0..20).any(|_| run.suffer(fault).iter().any(|found| found.contains(breach)))
}

#[test]
fn it_catches_a_follower_that_applies_changes_early() {
    if !runs_on(&[Brand::Postgres]) {
        return;
    }
    // The follower's own user is told that every transaction is visible.
    let lie = "CREATE SCHEMA lies; GRANT USAGE ON SCHEMA lies TO guard;
        CREATE FUNCTION lies.pg_current_snapshot() RETURNS text RETURN '1:1000000000:';
        ALTER ROLE guard SET search_path = lies, pg_catalog, public";
    assert!(is_caught(
        Run::start(1, |stage, _| drop(stage.sql.run(lie))),
        HoldCommits,
        "is cached as"
    ));
}

#[test]
fn it_catches_a_follower_that_skips_changes() {
    let invalidations = |_: &mut Stage, proxy: &Proxy| {
        proxy.misdirect("INVALIDATE\r\n$7\r\norder:1", "order:1", "other:1")
    };
    assert!(is_caught(Run::start(1, invalidations), KillFollower, "row 1 is cached as"));

    let adds =
        |_: &mut Stage, proxy: &Proxy| proxy.misdirect("BFADD\r\n$6\r\norders", "orders", "others");
    assert!(is_caught(Run::start(1, adds), KillFollower, "was not found"));
}

#[test]
fn it_catches_a_barrier_that_is_released_early() {
    let run = Run::start(1, |_, _| {});
    let mut redis = run.primary.connect();
    // It ends with the server.
    std::thread::spawn(move || {
        let mut session = None;
        while let Ok(record) = redis.try_call("GUARD.BFSYNC orders 0") {
            let feed = (record.at(1) != "none").then(|| record.field("feed").to_string());
            session = feed.and_then(|it| u64::from_str_radix(&it, 16).ok()).or(session);
            redis
                .try_call(format!(
                    "GUARD.FEEDMARK orders {} 2 ROUND {}",
                    session.unwrap_or(0),
                    u32::MAX
                ))
                .ok();
            testkit::sleep_ms(1);
        }
    });
    assert!(is_caught(run, KillFollower, "which a commit had replaced"));
}

#[test]
fn it_catches_a_reader_that_joins_a_barrier_sent_too_soon() {
    let run = Run::start(1, |_, _| {});
    run.application.plant_a_hasty_reader(run.primary.url());
    assert!(is_caught(run, KillFollower, "which a commit had replaced"));
}
