//! What a read does with Rust's own types, and how it uses the connection.

use crate::support::*;
use redis_guard_client::{Error, Guard, Outcome, Refusal};
use std::io;
use testkit::{PATIENCE, Server};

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

#[tokio::test(flavor = "multi_thread")]
async fn a_loader_s_error_keeps_its_type_and_a_refusal_is_not_none() {
    let (server, database) = (Server::start(), Database::with_rows([1]));
    let is_own = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
    let orders = connect(&server).await.cache("order:").backoff(PATIENCE);
    let orders =
        orders.own_errors(move |it| it.downcast_ref().is_some_and(is_own)).build().unwrap();
    for kind in [io::ErrorKind::NotFound, io::ErrorKind::TimedOut] {
        let read =
            orders.get(1, async move || Err::<Option<String>, _>(io::Error::from(kind))).await;
        let Err(Error::Load(cause)) = read else { panic!("{read:?}") };
        assert_eq!(cause.downcast_ref::<io::Error>().unwrap().kind(), kind);
    }
    let refused = database.get(&orders, 1).await.value();
    assert!(matches!(refused, Err(Refusal::Failed { retry_after }) if retry_after > ms(0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_inline_refresh_sees_its_caller_s_task_locals() {
    tokio::task_local!(static TENANT: &'static str);
    let server = Server::start();
    let orders = connect(&server).await.cache("order:").refresh_inline(true).build().unwrap();
    server.connect().call("GUARD.SETJITTER order:1 old 1h 0 EARLY 2h");
    let read = orders.get(1, async || TENANT.try_with(|tenant| Some(*tenant)));
    assert_eq!(TENANT.scope("acme", read).await.unwrap(), loaded("acme"));
}
