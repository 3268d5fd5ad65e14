//! What each verb does.

use super::database::{Database, Loader};
use super::script::Step;
use super::servers::Servers;
use super::settings;
use crate::support::ms;
use parking_lot::Mutex;
use redis_guard_client::{
    Cache, Error, FilterSize, Guard, Lock, Outcome, Refusal, Result, TagOptions,
};
use std::collections::HashMap;
use std::sync::Arc;
use tokio::task::JoinSet;

pub struct World {
    servers: Arc<Servers>,
    database: Arc<Database>,
    caches: Mutex<HashMap<String, (Guard, Cache)>>,
    locks: Mutex<HashMap<(String, String), Lock>>,
}

fn one(result: impl ToString) -> Result<Vec<String>> {
    Ok(vec![result.to_string()])
}

fn number(word: &str) -> u64 {
    word.parse().expect("a number")
}

impl World {
    pub fn new(servers: Arc<Servers>, ids: Vec<String>) -> Self {
        let rows = Mutex::new(ids.into_iter().map(|id| (id.clone(), format!("v{id}"))).collect());
        let database = Arc::new(Database { rows, ..Database::default() });
        Self { servers, database, caches: Mutex::default(), locks: Mutex::default() }
    }

    pub async fn call(self: Arc<Self>, step: Step, words: Vec<String>) -> Vec<String> {
        self.try_call(&step, &words).await.unwrap_or_else(|error| {
            let kind = match error {
                Error::Unavailable { .. } => "unavailable",
                Error::Load(_) => "load",
                Error::Config(_) => "config",
                Error::LockLost(_) => "lock",
                _ => "rejected",
            };
            vec![format!("ERROR {kind}: {error}")]
        })
    }

    async fn try_call(&self, step: &Step, words: &[String]) -> Result<Vec<String>> {
        let (servers, database) = (&self.servers, &self.database);
        match (words[0].as_str(), &words[1..]) {
            ("open", [name, other @ ..]) => {
                let guard = match other {
                    [other] => self.caches.lock()[other].0.clone(),
                    _ => settings::client(servers.builder(), &step.client).await?,
                };
                let cache = settings::cache(&guard, &step.cache, database)?;
                self.caches.lock().insert(name.clone(), (guard, cache));
            }
            ("sleep", [time]) => tokio::time::sleep(ms(number(time))).await,
            ("put", [id, value]) => drop(database.rows.lock().insert(id.clone(), value.clone())),
            ("remove", [id]) => drop(database.rows.lock().remove(id)),
            (verb @ ("hold" | "resume"), []) => drop(database.is_held.send_replace(verb == "hold")),
            ("break" | "mend", kind) => *database.broken.lock() = kind.concat(),
            ("count", [name]) => return one(database.counts.lock().get(name).unwrap_or(&0)),
            ("redis", command) => return one(servers.routed(&command.join(" "))),
            ("replica", command) => return one(servers.on_replica(&command.join(" "))),
            ("down_after", [time]) => servers.down_after(time),
            ("each", command) => return Ok(servers.each(&command.join(" "))),
            ("info", [field]) => return one(servers.info(field)),
            ("sent", [command]) => return one(servers.sent(command)),
            ("time", []) => return one(servers.time()),
            ("kill", []) => servers.kill(),
            ("kill_second", []) => servers.kill_second(),
            ("restart", []) => servers.restart(),
            ("failover", []) => servers.failover(),
            ("start_moving", [key]) => servers.start_moving(key),
            ("finish_moving", [key]) => servers.finish_moving(key),
            (verb, words) => return self.call_client(step, verb, words).await,
        }
        one("OK")
    }

    async fn call_client(&self, step: &Step, verb: &str, words: &[String]) -> Result<Vec<String>> {
        let name = step.with.as_deref().unwrap_or("a");
        let (guard, cache) = self.caches.lock()[name].clone();
        let cache = if step.fresh { cache.fresh() } else { cache };
        let cache = step.max_staleness.map_or(cache.clone(), |most| cache.max_staleness(ms(most)));
        let cache = step.caller.as_ref().map_or(cache.clone(), |caller| cache.caller(caller));
        let database = self.database.clone();
        let loader = Loader { database, cache: cache.clone(), load: step.load.clone() };
        let lock_name = |key: &str| (name.to_owned(), key.to_owned());
        match (verb, words) {
            ("get", [id]) => return one(describe(loader.get(id.clone()).await?)),
            ("get_many", ids) => {
                return Ok(loader.get_many(ids).await?.into_iter().map(describe).collect());
            }
            ("warm", ids) => self.warm(loader, ids).await?,
            ("await_copy", [id]) => await_copy(loader, id).await?,
            ("race", ids) => {
                let writer = self.caches.lock()[step.by.as_ref().unwrap()].1.clone();
                return race(loader, writer, ids).await;
            }
            ("invalidate", [id]) => cache.invalidate(id).await?,
            ("invalidate_softly", [id, time]) => {
                cache.invalidate_softly(id, ms(number(time))).await?
            }
            ("invalidate_many", ids) => cache.invalidate_many(ids).await?,
            ("created", [id]) => cache.created(id).await?,
            ("deleted", [id]) => cache.deleted(id).await?,
            ("clear", []) => cache.clear().await?,
            ("invalidate_tag", [tag]) => {
                let options =
                    step.soft.map(ms).into_iter().fold(TagOptions::default(), TagOptions::soft);
                let options = step.settle.map(ms).into_iter().fold(options, TagOptions::settle);
                guard.invalidate_tag_with(tag, options).await?;
            }
            ("rebuild", [capacity]) => {
                let size = FilterSize {
                    trust: step.trust.map(ms),
                    ..settings::filter_size(number(capacity))
                };
                let end = cache.rebuild_filter(size, || loader.database.scan()).await?;
                return one(format!("{end:?}").to_uppercase());
            }
            ("lock", [key, length, wait]) => {
                let lock = guard.lock(key, ms(number(length)), ms(number(wait))).await?;
                let Some(lock) = lock else { return one("TAKEN") };
                self.locks.lock().insert(lock_name(key), lock);
                return one("HELD");
            }
            ("held", [key]) => return one(self.locks.lock()[&lock_name(key)].is_held()),
            ("fence", [key]) => return one(self.locks.lock()[&lock_name(key)].fence()),
            (verb @ ("verify" | "await_loss"), [key]) => {
                let lock = self.locks.lock().remove(&lock_name(key)).unwrap();
                if verb == "await_loss" {
                    lock.lost().await;
                }
                let verdict = if verb == "verify" { lock.verify().await } else { Ok(()) };
                self.locks.lock().insert(lock_name(key), lock);
                verdict?;
            }
            ("unlock", [key]) => {
                let Some(lock) = self.locks.lock().remove(&lock_name(key)) else {
                    return one("NONE");
                };
                lock.release().await?;
            }
            ("throttle", [key, limit, window, cost]) => {
                let it = guard
                    .throttle_cost(key, number(limit), ms(number(window)), number(cost))
                    .await?;
                return one(format!(
                    "{} {} {}",
                    it.allowed,
                    it.remaining,
                    it.retry_after.as_millis()
                ));
            }
            ("stat", [name]) if name == "copy_age_ms" => {
                return one(cache.counts().copy_age.map_or(-1, |age| age.as_millis() as i64));
            }
            ("stat", [name]) => return one(stat(&guard, &cache, name)),
            _ => panic!("unknown step {}", step.line),
        }
        one("OK")
    }

    async fn warm(&self, loader: Loader, ids: &[String]) -> Result<()> {
        for _ in 0..1000 {
            let before = self.servers.sent("guard.get");
            loader.clone().get_many(ids).await?;
            if self.servers.sent("guard.get") == before {
                return Ok(());
            }
        }
        panic!("{ids:?} are never kept locally")
    }
}

async fn await_copy(loader: Loader, id: &str) -> Result<()> {
    let before = loader.cache.counts().local_rejections;
    while loader.cache.counts().local_rejections == before {
        tokio::time::sleep(ms(2)).await;
        drop(loader.clone().get(id.to_owned()).await?);
    }
    Ok(())
}

async fn race(loader: Loader, writer: Cache, ids: &[String]) -> Result<Vec<String>> {
    // Dropping it ends the flood.
    let mut flood = JoinSet::new();
    for caller in 0..8 {
        let loader = loader.clone();
        flood.spawn(async move {
            for count in 0u64.. {
                loader.clone().get(format!("unknown-{caller}-{count}")).await.ok();
                tokio::task::yield_now().await;
            }
        });
    }
    let mut results = Vec::new();
    for id in ids {
        loader.database.rows.lock().insert(id.clone(), format!("v{id}"));
        writer.created(id).await?;
        results.push(describe(loader.clone().get(id.clone()).await?));
    }
    Ok(results)
}

fn describe(outcome: Outcome) -> String {
    let (status, value) = match outcome {
        Outcome::Hit(value) => ("HIT", value),
        Outcome::Stale(value) => ("STALE", value),
        Outcome::Loaded(value) => ("LOADED", value),
        Outcome::Refused(Refusal::Failed { .. }) => return "FAILED".into(),
        Outcome::Refused(Refusal::Limited { .. }) => return "LIMITED".into(),
        Outcome::Refused(other) => return format!("{other:?}").to_uppercase(),
        other => return format!("{other:?}").to_uppercase(),
    };
    format!("{status} {}", String::from_utf8_lossy(&value))
}

fn stat(guard: &Guard, cache: &Cache, name: &str) -> u64 {
    let counts = cache.counts();
    match name {
        "in_outage" => guard.is_in_outage().into(),
        "pending_writes" => guard.pending_writes() as u64,
        "dropped_writes" => guard.dropped_writes(),
        "local_entries" => guard.local_entries(),
        "hit" => counts.hit,
        "stale" => counts.stale,
        "loaded" => counts.loaded,
        "null" => counts.null,
        "absent" => counts.absent,
        "unconfirmed" => counts.unconfirmed,
        "failed" => counts.failed,
        "loads" => counts.loads,
        "failed_loads" => counts.failed_loads,
        "probes" => counts.probes,
        "local_rejections" => counts.local_rejections,
        "syncs" => counts.syncs,
        "copy_bytes" => counts.copy_bytes,
        "load_ms" => counts.load_time.as_millis() as u64,
        _ => panic!("unknown stat {name}"),
    }
}
