//! Rebuilding filters, and the shard rule.

use crate::support::*;
use futures_util::future::join_all;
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
async fn sharded_names_are_the_contract_s() {
    let server = Server::start();
    let orders =
        connect(&server).await.cache("order:").filter("orders").shards(64).build().unwrap();
    assert_eq!(orders.key(123_456_789), "order:{3}:123456789");
    build_filter(&orders, [123_456_789]).await;
    assert_eq!(server.connect().call("GUARD.BFEXISTS orders:64:{3} 123456789"), "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rebuilt_filter_knows_every_row_and_turns_the_rest_away() {
    let (server, database) = (Server::start(), Database::with_rows(0..25_000));
    let orders = sharded(&server).await;
    assert_eq!(database.get(&orders, 99_998).await, Outcome::Null, "no filter, no gate");
    assert_eq!(build_filter(&orders, 0..25_000).await, Rebuild::Committed);
    assert_eq!(info(&server, "items").iter().sum::<i64>(), 25_000);
    assert_eq!(
        database.get_many(&orders, &[0, 24_999, 99_999]).await,
        [loaded("v0"), loaded("v24999"), Outcome::Absent]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn of_many_instances_one_scans_and_rows_created_meanwhile_are_kept() {
    let (server, database) = (Server::start(), Database::with_rows([1, 2]));
    let instances = join_all((0..5).map(|_| sharded(&server))).await;
    let turned_away = tokio::sync::watch::Sender::new(0);
    let rebuilds = instances.iter().map(|orders| async {
        let scan = async || {
            turned_away.subscribe().wait_for(|count| *count == 4).await.unwrap();
            instances[0].created(2).await.unwrap();
            Ok(stream::iter([io::Result::Ok(1)]))
        };
        let end = orders.rebuild_filter(FilterSize::for_capacity(1000), scan).await.unwrap();
        turned_away.send_modify(|count| *count += 1);
        end
    });
    let ends = join_all(rebuilds).await;
    assert_eq!(ends.iter().filter(|end| **end == Rebuild::Busy).count(), 4);
    assert_eq!(info(&server, "gating"), [1; 4]);
    assert_eq!(database.get_many(&instances[1], &[1, 2]).await, [loaded("v1"), loaded("v2")]);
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
