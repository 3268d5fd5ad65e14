//! Schema changes, maintenance and session settings, drawn by `SEED`, with writers and readers at work.
//!
//! After each draw the application's writes must succeed, and the cache must come to equal the table,
//! or the follower must say that it cannot.

mod grammar;
mod shop;

use crate::proxy::Proxy;
use crate::stage::{Follower, Stage};
use grammar::{Change, Shape};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use shop::Shop;
use std::env;
use testkit::Server;

struct Run {
    shop: Shop,
    follower: Follower,
    stage: Stage,
    _redis: (Proxy, Server),
}

/// What the follower does while the changes are made.
#[derive(Clone, Copy, Debug)]
enum Meanwhile {
    Runs,
    IsFrozen,
    IsDead,
}

impl Run {
    fn start(seed: u64, shape: Shape, inspect_rate: u32) -> Self {
        let server = Server::start();
        let (mut stage, proxy) =
            (Stage::new(&server, &[], &shape.schema()), Proxy::to(server.port));
        // A miss that no rule can know of.
        proxy.misdirect(
            &format!("BFADD\r\n$6\r\norders\r\n$3\r\n{}", shop::PLANTED),
            "orders",
            "others",
        );
        stage.url = proxy.url();
        stage.use_file(&format!(
            "inspect_rate = {inspect_rate}\nclear_rate = 5000
             [[cache]]\ntable = 'orders'\nprefix = 'order:'\nfilter = 'orders'\nerror_rate = 1e-6"
        ));
        let shop = Shop::open(seed, stage.database.admin_url(), server.url());
        Self { follower: stage.set_up_and_follow(), shop, stage, _redis: (proxy, server) }
    }

    /// Returns how many of them the database took.
    fn make(&mut self, changes: &[Change], meanwhile: Meanwhile, rng: &mut StdRng) -> usize {
        self.shop.cache_everything();
        match meanwhile {
            Meanwhile::Runs => {}
            Meanwhile::IsFrozen => self.follower.process.signal("STOP"),
            Meanwhile::IsDead => self.follower.process.signal("KILL"),
        }
        let database = &self.stage.database;
        let taken =
            self.shop.while_at_work(|| changes.iter().filter(|it| it.make(database, rng)).count());
        let mend = |run: &mut Self| {
            changes.iter().for_each(|change| change.undo(&run.stage.database));
            run.stage.set_up();
        };
        match meanwhile {
            Meanwhile::Runs => {}
            Meanwhile::IsFrozen => self.follower.process.signal("CONT"),
            Meanwhile::IsDead => {
                if !self.stage.run("--check").text.contains("are ready") {
                    mend(self);
                }
                self.follower = self.stage.follow();
            }
        }
        if !self.follower.catches_up() {
            assert!(self.follower.get("/health").starts_with("HTTP/1.1 503"));
            self.shop.assert_writes_succeed();
            mend(self);
            self.follower.catch_up();
        }
        self.shop.assert_writes_succeed();
        changes.iter().for_each(|change| change.undo(&self.stage.database));
        self.follower.catch_up();
        taken
    }

    fn differences(&mut self) -> Vec<String> {
        self.shop.differences(&mut self.stage.redis)
    }
}

fn draw_and_check(shape: Shape) {
    let number = |name| env::var(name).map_or(1, |text| text.parse().expect(name));
    let seeds = (number("SEED")..).take(number("ROUNDS") as usize);
    // Singly too, since the repair for one change would hide a miss of another.
    for (seed, most) in seeds.flat_map(|seed| [(seed, 1), (seed, 3)]) {
        // The rules must do without the inspector.
        let (mut run, mut rng) = (Run::start(seed, shape, 0), StdRng::seed_from_u64(seed));
        let mut changes = shape.changes();
        changes.shuffle(&mut rng);
        let (mut rest, mut taken) = (&changes[..], 0);
        while let Some(drawn) = rest.split_off(..rng.random_range(1..=most).min(rest.len().max(1)))
        {
            let meanwhile =
                [Meanwhile::Runs, Meanwhile::Runs, Meanwhile::IsFrozen, Meanwhile::IsDead]
                    [rng.random_range(0..4)];
            taken += run.make(drawn, meanwhile, &mut rng);
            let differences = run.differences();
            assert!(
                differences.is_empty(),
                "seed {seed}, {meanwhile:?}: {drawn:#?}\n{differences:#?}\n{}",
                run.follower.log()
            );
        }
        // Some are for other versions, or no longer fit what others have made of the table.
        assert!(taken * 4 >= changes.len() * 3, "seed {seed}: only {taken} of {}", changes.len());
    }
}

#[test]
fn the_cache_comes_to_equal_a_plain_table() {
    draw_and_check(Shape::Plain);
}

#[test]
fn the_cache_comes_to_equal_a_partitioned_table() {
    draw_and_check(Shape::Partitioned);
}

#[test]
fn a_planted_miss_is_seen_by_this_run_and_mended_by_the_inspector_alone() {
    for inspect_rate in [0, 10_000] {
        let mut run = Run::start(1, Shape::Plain, inspect_rate);
        run.shop.cache_everything();
        run.stage.sql.run(format!("INSERT INTO orders (id) VALUES ({})", shop::PLANTED));
        run.follower.catch_up();
        if inspect_rate == 0 {
            assert_eq!(run.differences(), [format!("the filter lacks row {}", shop::PLANTED)]);
        } else {
            run.follower.await_log("the inspector has found");
            run.follower.catch_up();
            assert_eq!(run.differences(), [""; 0]);
        }
    }
}
