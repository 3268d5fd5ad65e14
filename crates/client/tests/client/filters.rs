//! Rebuilding filters, and the shard rule.

use crate::support::*;
use futures_util::{StreamExt, stream};
use redis_guard_client::{Cache, Error, FilterSize, Outcome, Rebuild, shard_of};
use std::io;
use testkit::{Server, eventually};

async fn sharded(server: &Server) -> Cache {
    connect(server).await.cache("order:").filter("orders").shards(4).build().unwrap()
}

fn info(server: &Server, field: &str) -> Vec<i64> {
    let mut admin = server.connect();
    (0..4)
        .map(|n| admin.call(format!("GUARD.BFINFO orders:4:{{{n}}}")).field(field).int())
        .collect()
}

#[test]
fn the_shard_rule_matches_the_shared_vectors() {
    let vectors = include_str!("../../../../tests/fixtures/shard-vectors.tsv");
    assert!(vectors.lines().count() > 50);
    for line in vectors.lines() {
        let [id, shards, shard] = line.split('\t').collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!(shard_of(id.as_bytes(), shards.parse().unwrap()).to_string(), shard, "{line}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_empty_or_cancelled_rebuild_leaves_the_old_filter() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let (orders, size) = (sharded(&server).await, FilterSize::for_capacity(1000));
    build_filter(&orders, [1]).await;

    let broken = stream::iter([Ok(7), Err(io::Error::other("cursor lost"))]);
    let end = orders.rebuild_filter(size, async || Ok(broken)).await;
    assert!(matches!(end, Err(Error::Load(cause)) if cause.to_string() == "cursor lost"));
    assert_eq!(build_filter(&orders, []).await, Rebuild::Empty);

    let endless = stream::iter([io::Result::Ok(7)]).chain(stream::pending());
    let builder = orders.clone();
    let task =
        tokio::spawn(async move { builder.rebuild_filter(size, async || Ok(endless)).await });
    eventually("it is building", || info(&server, "building") == [1; 4]);
    task.abort();
    eventually("the build is dropped", || info(&server, "building") == [0; 4]);

    assert_eq!(database.get_many(&orders, &[1, 7]).await, [loaded("v1"), Outcome::Absent]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_size_or_a_missing_filter_is_named() {
    let server = Server::start();
    let size = FilterSize::for_capacity(10);
    for (cache, size, cause) in [
        (orders(&server).await, size, "no filter"),
        (sharded(&server).await, FilterSize::for_capacity(0), "capacity"),
        (sharded(&server).await, FilterSize { error_rate: f64::NAN, ..size }, "rate"),
    ] {
        let scan = async || Ok(stream::iter([io::Result::Ok(1)]));
        let error = cache.rebuild_filter(size, scan).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_keeper_stops_with_its_cache() {
    let server = Server::start();
    let (size, scan) =
        (FilterSize::for_capacity(10), || async { Ok(stream::iter([io::Result::Ok(1)])) });
    let orders = connect(&server).await.cache("order:").filter("orders");
    let view = orders.filter_source(size, ms(20), scan).build().unwrap().fresh();
    eventually("it builds again and again", || calls(&server, "bfcommit") >= 2);
    drop(view);
    let mut admin = server.connect();
    eventually("only this connection is left", || admin.info_int("connected_clients") == 1);
}
