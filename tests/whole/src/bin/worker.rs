//! The Rust worker. ../../README.md describes its input and output.

use redis_guard_client::{BoxError, Cache, Guard, Lock, Outcome, Tagged};
use std::env;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

#[derive(Clone)]
struct Lane(Arc<Mutex<BufReader<TcpStream>>>);

impl Lane {
    async fn ask(&self, line: Option<String>) -> Result<String, BoxError> {
        let (mut stream, mut reply) = (self.0.lock().await, String::new());
        if let Some(line) = line {
            stream.write_all((line + "\n").as_bytes()).await?;
        }
        stream.read_line(&mut reply).await?;
        reply.pop().ok_or("the run is over")?;
        Ok(reply)
    }

    async fn load(self, ids: Vec<String>) -> Result<Vec<(String, String)>, BoxError> {
        let reply = self.ask(Some(format!("LOAD {}", ids.join(" ")))).await?;
        if reply == "FAILED" {
            return Err("the database has failed".into());
        }
        let rows = ids.into_iter().zip(reply.split(' ').map(String::from));
        Ok(rows.filter(|(_, row)| row != "-").collect())
    }

    async fn load_one(self, id: String) -> Result<Option<String>, BoxError> {
        Ok(self.load(vec![id]).await?.pop().map(|(_, row)| row))
    }
}

struct Worker {
    guard: Guard,
    caches: [(&'static str, Cache); 3],
    lane: Lane,
    lock: Option<Lock>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [port, lanes, nodes @ ..] = &arguments[..] else {
        return Err("usage: worker PORT LANES NODE_PORT...".into());
    };
    let urls = nodes.iter().map(|port| format!("redis://rust:secret@127.0.0.1:{port}"));
    let guard = Guard::cluster(urls).local_cache(5000).connect().await?;
    let cache = |prefix| guard.cache(prefix).refresh_inline(true);
    let caches = [
        ("order:", cache("order:").filter("orders").shards(8).local_filter().build()?),
        ("orders-of:", cache("orders-of:").build()?),
        ("coupon:", cache("coupon:").build()?),
    ];
    let mut tasks = JoinSet::new();
    for _ in 0..lanes.parse()? {
        let stream = TcpStream::connect(format!("127.0.0.1:{port}")).await?;
        let lane = Lane(Arc::new(BufReader::new(stream).into()));
        let worker = Worker { guard: guard.clone(), caches: caches.clone(), lane, lock: None };
        tasks.spawn(worker.serve());
    }
    tasks.join_next().await.ok_or("no lanes")??
}

impl Worker {
    async fn serve(mut self) -> Result<(), BoxError> {
        let mut reply = None;
        loop {
            let line = self.lane.ask(reply).await?;
            let answer = self.answer(&Vec::from_iter(line.split(' '))).await;
            reply = Some(answer.inspect_err(|it| eprintln!("{it}")).unwrap_or("ERROR".into()));
        }
    }

    fn cache(&self, prefix: &str) -> Result<&Cache, BoxError> {
        Ok(&self.caches.iter().find(|cache| cache.0 == prefix).ok_or("no such cache")?.1)
    }

    async fn answer(&mut self, words: &[&str]) -> Result<String, BoxError> {
        match *words {
            ["heap"] => {}
            ["verify"] => self.lock.as_ref().ok_or("no lock")?.verify().await?,
            ["unlock"] => self.lock.take().ok_or("no lock")?.release().await?,
            ["invalidate", prefix, id] => self.cache(prefix)?.invalidate(id).await?,
            ["invalidate-tag", prefix, id] => {
                self.guard.invalidate_tag(format!("{prefix}{id}")).await?;
            }
            ["lock", key, length] => {
                let [length, wait] = [length.parse()?, 100].map(Duration::from_millis);
                self.lock = self.guard.lock(key, length, wait).await?;
                return Ok(self.lock.as_ref().map_or("TAKEN".into(), |it| it.fence().to_string()));
            }
            [verb, prefix, mode, ref ids @ ..] => return self.read(verb, prefix, mode, ids).await,
            _ => return Err("no such call".into()),
        }
        Ok("OK".into())
    }

    async fn read(
        &self,
        verb: &str,
        prefix: &str,
        mode: &str,
        ids: &[&str],
    ) -> Result<String, BoxError> {
        let cache = match (self.cache(prefix)?, mode) {
            (cache, "consistent") => cache.max_staleness(Duration::ZERO),
            (cache, "fresh") => cache.fresh(),
            (cache, _) => cache.clone(),
        };
        let (ids, lane) = (Vec::from_iter(ids.iter().map(|id| id.to_string())), self.lane.clone());
        let (id, tag) = (ids[0].clone(), format!("{prefix}{}", ids[0]));
        let outcomes = match verb {
            "many" => cache.get_many(&ids, move |ids| lane.clone().load(ids)).await?,
            "get" => vec![cache.get(&ids[0], || lane.load_one(id)).await?],
            _ => {
                let load = async || lane.load_one(id).await.map(|row| Tagged::new(row, [tag]));
                vec![cache.get_tagged(&ids[0], load).await?]
            }
        };
        Ok(Vec::from_iter(outcomes.into_iter().map(spell)).join(" "))
    }
}

fn spell(outcome: Outcome) -> String {
    let mark = if matches!(outcome, Outcome::Stale(_)) { "~" } else { "" };
    match outcome.value() {
        Ok(Some(row)) => format!("{mark}{}", String::from_utf8_lossy(&row)),
        Ok(None) => "-".into(),
        Err(_) => "!".into(),
    }
}
