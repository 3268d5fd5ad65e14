//! A stand-in database, and other things that the tests share.

use futures_util::stream;
use parking_lot::Mutex;
use redis_guard_client::{
    Bytes, Cache, FilterSize, Guard, GuardBuilder, Outcome, Rebuild, Result, Tagged,
};
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use testkit::{PATIENCE, Server};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn hit(value: &str) -> Outcome {
    Outcome::Hit(Bytes::copy_from_slice(value.as_bytes()))
}

pub fn stale(value: &str) -> Outcome {
    Outcome::Stale(Bytes::copy_from_slice(value.as_bytes()))
}

pub fn loaded(value: &str) -> Outcome {
    Outcome::Loaded(Bytes::copy_from_slice(value.as_bytes()))
}

/// A busy machine must not pass for an outage.
pub fn builder(server: &Server) -> GuardBuilder {
    Guard::builder(&server.url()).timeout(PATIENCE)
}

pub async fn connect(server: &Server) -> Guard {
    builder(server).connect().await.unwrap()
}

pub fn orders_of(guard: &Guard) -> Cache {
    guard.cache("order:").max_wait(PATIENCE).build().unwrap()
}

pub async fn orders(server: &Server) -> Cache {
    orders_of(&connect(server).await)
}

/// How often the server has run a GUARD command.
pub fn calls(server: &Server, verb: &str) -> u64 {
    server.connect().calls(&format!("guard.{verb}"))
}

/// One field of GUARD.STATS's totals, summed over the servers.
pub fn total(servers: &[Server], field: &str) -> u64 {
    let of = |server: &Server| server.connect().call("GUARD.STATS").json()["total"][field].as_u64();
    servers.iter().map(|server| of(server).unwrap()).sum()
}

pub fn wait_for_blocked(server: &Server, count: i64) {
    let mut admin = server.connect();
    testkit::eventually("the waiters are blocked", || admin.info_int("blocked_clients") == count);
}

pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(ms(5)).await;
    }
}

pub async fn build_filter(cache: &Cache, ids: impl IntoIterator<Item = u64>) -> Rebuild {
    let size = FilterSize { error_rate: 1e-9, ..FilterSize::for_capacity(30_000) };
    let ids = stream::iter(ids.into_iter().map(io::Result::Ok));
    cache.rebuild_filter(size, async || Ok(ids)).await.unwrap()
}

struct Tables {
    rows: HashMap<u64, String>,
    queries: usize,
}

#[derive(Clone)]
pub struct Database {
    tables: Arc<Mutex<Tables>>,
}

impl Database {
    /// Row n holds "vn".
    pub fn with_rows(ids: impl IntoIterator<Item = u64>) -> Self {
        let rows = ids.into_iter().map(|id| (id, format!("v{id}"))).collect();
        Self { tables: Arc::new(Mutex::new(Tables { rows, queries: 0 })) }
    }

    pub fn set(&self, id: u64, value: &str) {
        self.tables.lock().rows.insert(id, value.to_owned());
    }

    pub fn count(&self) -> usize {
        self.tables.lock().queries
    }

    async fn query(self, ids: Vec<u64>) -> io::Result<Vec<(u64, String)>> {
        let mut tables = self.tables.lock();
        tables.queries += 1;
        Ok(ids.iter().filter_map(|id| Some((*id, tables.rows.get(id)?.clone()))).collect())
    }

    pub async fn try_get(&self, cache: &Cache, id: u64) -> Result<Outcome> {
        let query = self.clone().query(vec![id]);
        cache.get(id, async || query.await.map(|mut rows| rows.pop().map(|row| row.1))).await
    }

    pub async fn get(&self, cache: &Cache, id: u64) -> Outcome {
        self.try_get(cache, id).await.unwrap()
    }

    pub async fn get_many(&self, cache: &Cache, ids: &[u64]) -> Vec<Outcome> {
        let database = self.clone();
        cache.get_many(ids, move |ids| database.clone().query(ids)).await.unwrap()
    }

    /// Tags row n, found or not, with "row:n" and "all".
    pub async fn get_tagged(&self, cache: &Cache, ids: &[u64]) -> Vec<Outcome> {
        let database = self.clone();
        let load = move |ids: Vec<u64>| {
            let query = database.clone().query(ids.clone());
            async move {
                let mut rows: HashMap<_, _> = query.await?.into_iter().collect();
                let tagged =
                    |id| (id, Tagged::new(rows.remove(&id), [&format!("row:{id}"), "all"]));
                io::Result::Ok(Vec::from_iter(ids.into_iter().map(tagged)))
            }
        };
        cache.get_many_tagged(ids, load).await.unwrap()
    }

    pub fn spawn_get(&self, cache: &Cache, id: u64) -> JoinHandle<Result<Outcome>> {
        let (database, cache) = (self.clone(), cache.clone());
        tokio::spawn(async move { database.try_get(&cache, id).await })
    }

    /// Reads until the local cache holds the row. The fill's own invalidation may come late.
    pub async fn warm(&self, cache: &Cache, id: u64, servers: &[Server]) {
        let reads = || servers.iter().map(|server| calls(server, "get")).sum::<u64>();
        until("the row is kept locally", async || {
            let before = reads();
            self.get(cache, id).await.value().unwrap();
            reads() == before
        })
        .await;
    }
}

/// Stands between a client and a server, and can swallow the traffic without closing anything.
pub struct Proxy {
    pub url: String,
    is_silent: watch::Sender<bool>,
    lingers: Arc<AtomicBool>,
}

impl Proxy {
    pub async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let (port, (is_silent, silence)) = (server.port, watch::channel(false));
        let lingers = Arc::<AtomicBool>::default();
        let proxy = Self { url, is_silent, lingers: lingers.clone() };
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (mut silence, lingers) = (silence.clone(), lingers.clone());
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                    let (mut from_client, mut to_client) = client.split();
                    let (mut from_server, mut to_server) = server.split();
                    tokio::select! {
                        biased;
                        _ = silence.wait_for(|is_silent| *is_silent) => {}
                        _ = tokio::io::copy(&mut from_server, &mut to_client) => return,
                        _ = tokio::io::copy(&mut from_client, &mut to_server) => {
                            if !lingers.load(SeqCst) {
                                return;
                            }
                        }
                    }
                    std::future::pending::<()>().await;
                });
            }
        });
        proxy
    }

    /// From now on the server is not told when a client closes its connection.
    pub fn linger(&self) {
        self.lingers.store(true, SeqCst);
    }

    /// Connections that met the silence stay silent.
    pub fn silence(&self, is_silent: bool) {
        self.is_silent.send_replace(is_silent);
    }
}
