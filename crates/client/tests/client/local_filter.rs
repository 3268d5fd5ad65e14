//! What the shared scenarios cannot arrange: replies held on their way, and a user without the command.

use crate::support::*;
use redis_guard_client::{Cache, FilterSize, Guard, Outcome};
use std::io;
use testkit::{PATIENCE, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Passes commands on at once, and replies only while the sender says that they are not held.
async fn relay(server: &Server) -> (String, watch::Sender<bool>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    let (port, (hold, is_held)) = (server.port, watch::channel(false));
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
                (client.into_split(), server.into_split());
            tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to_server).await });
            let (mut is_held, mut buffer) = (is_held.clone(), vec![0; 1 << 16]);
            tokio::spawn(async move {
                while let Ok(length @ 1..) = from_server.read(&mut buffer).await {
                    is_held.wait_for(|is_held| !is_held).await.ok();
                    to_client.write_all(&buffer[..length]).await.ok();
                }
            });
        }
    });
    (url, hold)
}

fn copying(guard: &Guard) -> Cache {
    guard.cache("order:").filter("orders").local_filter().max_wait(PATIENCE).build().unwrap()
}

async fn await_copy(database: &Database, orders: &Cache) {
    until("the copy is current", async || {
        database.get(orders, u64::MAX).await == Outcome::Absent
            && orders.counts().local_rejections > 0
    })
    .await;
}

/// A read whose command the server has run, and whose reply is held. Then row 8 is created.
async fn hold_an_early_answer(
    server: &Server,
    hold: &watch::Sender<bool>,
    database: &Database,
    cache: &Cache,
    id: u64,
) -> tokio::task::JoinHandle<redis_guard_client::Result<Outcome>> {
    let commands = || calls(server, "bfsync") + calls(server, "get");
    let before = commands();
    hold.send_replace(true);
    let early = database.spawn_get(cache, id);
    until("the server has answered", async || commands() > before).await;
    database.set(8, "new");
    assert_eq!(server.connect().call("GUARD.BFADD orders 8"), "1");
    early
}

/// On one thread, so that a yield lets a spawned read begin.
#[tokio::test]
async fn an_answer_that_was_on_its_way_turns_away_no_later_read() {
    // The early read: of another id, of the same id, and of that through a cache with no copy.
    for (early_id, has_copy) in [(7, true), (8, true), (8, false)] {
        let server = Server::start();
        let (url, hold) = relay(&server).await;
        let guard = Guard::builder(&url).timeout(PATIENCE).connect().await.unwrap();
        let (orders, database) = (copying(&guard), Database::with_rows([1]));
        build_filter(&orders, [1]).await;
        await_copy(&database, &orders).await;
        let plain = guard.cache("order:").filter("orders").build().unwrap();
        let first = if has_copy { &orders } else { &plain };

        let early = hold_an_early_answer(&server, &hold, &database, first, early_id).await;
        let late = database.spawn_get(&orders, 8);
        tokio::time::sleep(ms(10)).await;
        hold.send_replace(false);
        assert_eq!(late.await.unwrap().unwrap(), loaded("new"), "{early_id} {has_copy}");
        assert_eq!(early.await.unwrap().unwrap(), Outcome::Absent);
    }
}

#[tokio::test]
async fn a_cancelled_read_leaves_the_sync_to_the_others() {
    let server = Server::start();
    let (url, hold) = relay(&server).await;
    let guard = Guard::builder(&url).timeout(PATIENCE).connect().await.unwrap();
    let (orders, database) = (copying(&guard), Database::with_rows([1]));
    build_filter(&orders, [1]).await;
    await_copy(&database, &orders).await;
    let early = hold_an_early_answer(&server, &hold, &database, &orders, 7).await;
    let late = database.spawn_get(&orders, 6);
    early.abort();
    hold.send_replace(false);
    assert_eq!(late.await.unwrap().unwrap(), Outcome::Absent);
    assert_eq!(orders.counts().local_rejections, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_of_many_chunks_and_layers_is_copied_whole() {
    let server = Server::start();
    let (orders, database) = (copying(&connect(&server).await), Database::with_rows([]));
    let size = FilterSize { error_rate: 1e-9, ..FilterSize::for_capacity(10_000) };
    let ids = futures_util::stream::iter((0..50_000u64).map(io::Result::Ok));
    orders.rebuild_filter(size, async || Ok(ids)).await.unwrap();
    await_copy(&database, &orders).await;
    let info = server.connect().call("GUARD.BFINFO orders");
    assert!(
        info.field("layers").int() > 2 && info.field("bytes").int() > 3 * (256 << 10),
        "{info}"
    );
    assert_eq!(orders.counts().copy_bytes as i64, info.field("bytes").int());
    let outcomes = database.get_many(&orders, &Vec::from_iter((0..50_000).step_by(37))).await;
    assert!(outcomes.iter().all(|outcome| *outcome == Outcome::Null));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_without_the_command_reads_as_before_and_does_not_keep_asking() {
    let server = Server::start();
    let mut admin = server.connect();
    admin.call("ACL SETUSER app on >secret ~* +@all -guard.bfsync");
    let url = server.url().replace("//", "//app:secret@");
    let orders = copying(&Guard::builder(&url).timeout(PATIENCE).connect().await.unwrap());
    let database = Database::with_rows([1]);
    build_filter(&orders, [1]).await;
    until("a sync is refused", async || {
        assert_eq!(database.get(&orders, 9).await, Outcome::Absent);
        !admin.call("ACL LOG").items().is_empty()
    })
    .await;
    for id in 10..100 {
        assert_eq!(database.get(&orders, id).await, Outcome::Absent);
    }
    assert_eq!(database.get(&orders, 1).await, loaded("v1"));
    assert_eq!((orders.counts().syncs, orders.counts().local_rejections), (1, 0));
}
