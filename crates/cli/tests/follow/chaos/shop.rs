//! A writer and a reader of the table, and the comparison of the cache with it.

use crate::stage::Redis;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use test_databases::Sql;
use testkit::{Connection, sleep_ms};

/// Every row's id is below it.
pub const IDS: u32 = 400;
/// Nothing else makes this row.
pub const PLANTED: u32 = IDS - 1;
/// The writer keeps to these, so that it does not invalidate what a miss has left.
const WRITTEN_EVERY: usize = 10;
const SELECT: &str = "SELECT id, concat_ws(' ', version, note, state) FROM orders";

pub struct Shop {
    rng: StdRng,
    database: String,
    redis: String,
}

fn write(sql: &mut Sql, rng: &mut StdRng) -> Result<(), String> {
    let (id, version) = (rng.random_range(0..30) * WRITTEN_EVERY, rng.random_range(0..100));
    let [delete, insert, update] = [
        format!("DELETE FROM orders WHERE id = {id}"),
        format!("INSERT INTO orders (id) VALUES ({id})"),
        format!("UPDATE orders SET version = {version} WHERE id = {id}"),
    ];
    let statements = [delete, insert, update];
    statements[..rng.random_range(1..=3)].iter().try_for_each(|it| sql.try_rows(it).map(drop))
}

/// With no filter, so that null markers are cached too.
fn read(sql: &mut Sql, redis: &mut Connection, id: u32) {
    let (key, reply) = (format!("order:{id}"), redis.call(format!("GUARD.GET order:{id}")));
    if reply.at(0) == "MISS" {
        let token = reply.at(2).to_string();
        match sql.try_rows(&format!("{SELECT} WHERE id = {id}")).as_deref() {
            Ok([row, ..]) => {
                redis.call_args(&["GUARD.SETJITTER", &key, &row[1], "1h", "TOKEN", &token])
            }
            Ok([]) => redis.call_args(&["GUARD.SETNULL", &key, "5m", "TOKEN", &token]),
            Err(_) => redis.call_args(&["GUARD.UNLOCK", &key, &token]),
        };
    }
}

impl Shop {
    pub fn open(seed: u64, database: String, redis: String) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), database, redis }
    }

    fn connect(&self) -> (Sql, Connection) {
        (Sql::open(&self.database).unwrap(), Connection::open(&self.redis).unwrap())
    }

    /// With rows put back where earlier changes have left few.
    pub fn cache_everything(&self) {
        let (mut sql, mut redis) = self.connect();
        (1..300)
            .step_by(7)
            .for_each(|id| drop(sql.try_rows(&format!("INSERT INTO orders (id) VALUES ({id})"))));
        sleep_ms(50);
        (0..IDS).for_each(|id| read(&mut sql, &mut redis, id));
    }

    /// A write may fail in the middle of a change.
    pub fn while_at_work<T>(&mut self, change: impl FnOnce() -> T) -> T {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            for writes in [true, false] {
                let ((mut sql, mut redis), is_over) = (self.connect(), &is_over);
                let mut rng = StdRng::seed_from_u64(self.rng.random());
                scope.spawn(move || {
                    while !is_over.load(SeqCst) {
                        if writes {
                            write(&mut sql, &mut rng).ok();
                        }
                        (0..10).for_each(|_| read(&mut sql, &mut redis, rng.random_range(0..IDS)));
                        sleep_ms(1);
                    }
                });
            }
            let outcome = change();
            sleep_ms(30);
            is_over.store(true, SeqCst);
            outcome
        })
    }

    #[track_caller]
    pub fn assert_writes_succeed(&mut self) {
        let mut sql = Sql::open(&self.database).unwrap();
        (0..10).for_each(|_| write(&mut sql, &mut self.rng).unwrap());
    }

    pub fn differences(&self, redis: &mut Redis) -> Vec<String> {
        let rows = Sql::open(&self.database).unwrap().run(SELECT);
        let table: HashMap<_, _> = rows.iter().map(|row| (&row[0], &row[1])).collect();
        let mut differences = Vec::new();
        for id in (0..IDS).map(|id| id.to_string()) {
            let (reply, row) =
                (redis.call(&["GUARD.GET_RO", &format!("order:{id}")]), table.get(&id));
            let is_right = match &*reply.at(0).to_string() {
                "HIT" => row.is_some_and(|value| reply.at(1) == value.as_str()),
                "NULL" => row.is_none(),
                status => status == "MISS",
            };
            differences.extend(
                (!is_right).then(|| format!("row {id} is cached as {reply}, and is {row:?}")),
            );
            let is_lacking = row.is_some() && !redis.passes("orders", &id);
            differences.extend(is_lacking.then(|| format!("the filter lacks row {id}")));
        }
        differences
    }
}
