//! One caller at a time: every outcome, and what writes do to it.

use crate::support::*;
use futures_util::FutureExt;
use redis_guard_client::{Error, Guard, Outcome, Refusal};
use std::io;
use testkit::{PATIENCE, Server};

#[tokio::test(flavor = "multi_thread")]
async fn a_row_and_its_absence_are_each_loaded_once() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let orders = orders(&server).await;
    assert_eq!(database.get(&orders, 1).await, loaded("v1"));
    assert_eq!(database.get(&orders, 1).await, hit("v1"));
    assert_eq!(database.get(&orders, 2).await, Outcome::Null);
    assert_eq!(database.get(&orders, 2).await, Outcome::Null);
    assert_eq!(database.queries(), [[1], [2]]);
    assert_eq!(server.connect().call("GET order:1"), "v1");
}

#[tokio::test(flavor = "multi_thread")]
async fn any_bytes_are_a_value() {
    let server = Server::start();
    let orders = orders(&server).await;
    for (id, value) in [("", &b""[..]), ("a b\r\n", b"NULL"), ("订单", b"\0\xff")] {
        let read = || orders.get(id, async move || io::Result::Ok(Some(value)));
        assert_eq!(read().await.unwrap(), Outcome::Loaded(value.into()));
        assert_eq!(read().await.unwrap(), Outcome::Hit(value.into()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cache_s_times_reach_the_server() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let cache = connect(&server).await.cache("order:").ttl(ms(9_000_000)).jitter(ms(0));
    let orders = cache.null_ttl(ms(200_000)).build().unwrap();
    assert_eq!(database.get_many(&orders, &[1, 2]).await, [loaded("v1"), Outcome::Null]);
    let mut admin = server.connect();
    assert!((8_900_000..=9_000_000).contains(&admin.call("PTTL order:1").int()));
    assert!((100_000..=200_000).contains(&admin.call("GUARD.GET order:2").at(3).int()));
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_creations_and_deletions_are_seen_by_the_next_read() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let orders = orders(&server).await;
    assert_eq!(database.get_many(&orders, &[1, 2]).await, [loaded("v1"), Outcome::Null]);
    database.set(1, "changed");
    orders.invalidate(1).await.unwrap();
    database.set(2, "new");
    orders.created(2).await.unwrap();
    assert_eq!(database.get_many(&orders, &[1, 2]).await, [loaded("changed"), loaded("new")]);
    orders.deleted(1).await.unwrap();
    assert_eq!(database.get(&orders, 1).await, Outcome::Null);
    assert_eq!(database.count(), 2);
}

#[tokio::test]
async fn a_cancelled_invalidation_still_arrives() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let orders = orders(&server).await;
    assert_eq!(database.get(&orders, 1).await, loaded("v1"));
    assert!(orders.invalidate(1).now_or_never().is_none());
    until("the key is gone", async || server.connect().call("EXISTS order:1") == "0").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_keeps_its_order_and_loads_only_what_is_missing_in_one_query() {
    let (server, database) = (Server::start(), Database::with_rows(1..=3));
    let orders = orders(&server).await;
    assert_eq!(database.get(&orders, 2).await, loaded("v2"));
    assert_eq!(
        database.get_many(&orders, &[3, 2, 9, 3, 1]).await,
        [loaded("v3"), hit("v2"), Outcome::Null, loaded("v3"), loaded("v1")]
    );
    assert_eq!(database.queries()[1..], [[3, 9, 1]]);
    assert_eq!(database.get_many(&orders, &[]).await, []);
}

/// On one thread, so that the connection's task cannot send a read before the next is queued.
#[tokio::test]
async fn a_batch_is_pipelined() {
    let (server, database) = (Server::start(), Database::with_rows(0..1000));
    let (orders, ids) = (orders(&server).await, Vec::from_iter(0..1000));
    database.get_many(&orders, &ids).await;
    let mut admin = server.connect();
    let before = admin.info_int("total_reads_processed");
    assert_eq!(database.get_many(&orders, &ids).await[999], hit("v999"));
    let packets = admin.info_int("total_reads_processed") - before;
    assert!(packets < 200, "{packets} socket reads for 1000 keys");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_pattern_is_not_found_but_a_spent_budget_is_a_refusal() {
    let server = with_policy(r#"{"id_pattern": "^[1-9]\\d*$", "node_loads_per_second": 1}"#);
    let (orders, database) = (orders(&server).await, Database::with_rows(0..50));
    assert_eq!(database.get(&orders, 0).await, Outcome::Invalid);
    assert_eq!(Outcome::Invalid.value(), Ok(None));
    let last = database.get_many(&orders, &Vec::from_iter(1..50)).await.pop().unwrap();
    assert!(matches!(last.value(), Err(Refusal::Limited { retry_after }) if retry_after > ms(0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_who_asks_for_what_does_not_exist_is_challenged_and_others_are_not() {
    let server = with_policy(r#"{"defence": {"level": 3, "caller_per_second": 100000}}"#);
    let (orders, database) = (orders(&server).await, Database::with_rows([0]));
    let (scraper, mut id) = (orders.caller("10.0.0.1"), 0);
    until("the caller is challenged", async || {
        id += 1;
        database.get(&scraper, id).await.value() == Err(Refusal::Challenge)
    })
    .await;
    assert_eq!(database.get(&orders, 0).await, loaded("v0"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_load_is_reported_backs_off_and_leaves_no_marker() {
    let (server, database) = (Server::start(), Database::with_rows([1, 2]));
    let guard = connect(&server).await;
    let [patient, eager] =
        [PATIENCE, ms(0)].map(|time| guard.cache("order:").backoff(time).build().unwrap());
    database.fail(true);
    for (cache, id) in [(&patient, 1), (&eager, 2)] {
        let Err(Error::Load(cause)) = database.try_get(cache, id).await else { panic!() };
        assert_eq!(cause.downcast_ref::<io::Error>().unwrap().to_string(), "disk on fire");
    }
    database.fail(false);
    assert!(matches!(database.get(&patient, 1).await.value(), Err(Refusal::Failed { .. })));
    assert_eq!(database.get(&eager, 2).await, loaded("v2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wait_that_runs_out_is_busy() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    server.connect().call("GUARD.GET order:1 LEASE 1h");
    let guard = connect(&server).await;
    for wait in [ms(0), ms(100)] {
        let orders = guard.cache("order:").max_wait(wait).build().unwrap();
        assert_eq!(database.get(&orders, 1).await.value(), Err(Refusal::Busy));
    }
    assert_eq!(database.count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_of_another_type_is_an_error_and_not_an_outage() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    server.connect().call("LPUSH order:1 x");
    let error = database.try_get(&orders(&server).await, 1).await.unwrap_err().to_string();
    assert!(error.starts_with("GUARD.GET order:1") && error.contains("WRONGTYPE"), "{error}");
    assert_eq!(database.count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_batch_is_one_failure_to_the_breaker() {
    let server = with_policy(r#"{"breaker": {"window": "1h", "open": "1h"}}"#);
    let (orders, database) = (orders(&server).await, Database::with_rows([]));
    database.fail(true);
    for batch in 0..20 {
        assert_eq!(total(std::slice::from_ref(&server), "breakers_open"), 0, "batch {batch}");
        let ids = Vec::from_iter(batch * 50..batch * 50 + 50);
        database.try_get_many(&orders, &ids).await.unwrap_err();
    }
    assert_eq!(total(std::slice::from_ref(&server), "breakers_open"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_named_filter_reads_and_waits_under_a_narrow_acl() {
    let server = Server::with_config("user app on >pw ~order:* ~orders +@all", &[]);
    let url = server.url().replace("//", "//app:pw@");
    let guard = Guard::builder(&url).timeout(PATIENCE).connect().await.unwrap();
    let (database, mut holder) = (Database::with_rows([]), server.connect());
    for (id, cache) in [(1, guard.cache("order:")), (2, guard.cache("order:").filter("orders"))] {
        let orders = cache.max_wait(PATIENCE).build().unwrap().fresh().caller("filter");
        let token = holder.call(format!("GUARD.GET order:{id} LEASE 1h")).at(2);
        let waiter = database.spawn_get(&orders, id);
        until("it waits", async || waiter.is_finished() || holder.info_int("blocked_clients") == 1)
            .await;
        holder.call(format!("GUARD.SETJITTER order:{id} theirs TOKEN {token}"));
        assert_eq!(waiter.await.unwrap().unwrap(), hit("theirs"));
    }
}
