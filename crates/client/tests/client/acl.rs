//! The application's user of docs/operations.md may do all that the client does.

use crate::connecting::exercise;
use crate::support::*;
use redis_guard_client::{Guard, GuardBuilder, Outcome};
use std::slice::from_ref;
use testkit::{Cluster, PATIENCE, Sentinel, Server};

fn grant(server: &Server) -> String {
    let manual = include_str!("../../../../docs/operations.md");
    let rules = manual.lines().filter(|line| line.starts_with("ACL SETUSER app "));
    assert_eq!(server.connect().pipeline(rules), ["OK"; 3]);
    server.url().replace("//", "//app:PASSWORD@")
}

async fn use_everything(builder: GuardBuilder, servers: &[Server]) {
    let guard = builder.timeout(PATIENCE).local_cache(10).connect().await.unwrap();
    exercise(&guard).await;
    assert!(guard.throttle("rate:a", 1, PATIENCE).await.unwrap().allowed);
    let orders = guard.cache("order:").filter("orders").local_filter().build().unwrap();
    let database = Database::with_rows([1]);
    build_filter(&orders, [1]).await;
    until("the filter is copied", async || {
        assert_eq!(database.get(&orders, 7).await, Outcome::Absent);
        orders.counts().local_rejections > 0
    })
    .await;
    orders.created(2).await.unwrap();
    orders.deleted(2).await.unwrap();
    orders.clear().await.unwrap();
    assert_eq!(database.get(&orders, 1).await, loaded("v1"));

    for server in servers {
        let denials = server.connect().call("ACL LOG").items();
        // The driver tries to give its name, and does without.
        assert!(denials.iter().all(|it| it.field("object") == "client|setinfo"), "{denials:?}");
        assert!(server.connect().call("CLIENT LIST").to_string().contains("user=app"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_is_enough_under_sentinel() {
    let primary = Server::start();
    grant(&primary);
    let _replica = primary.replica(&[]);
    let sentinel = Sentinel::watching(&primary);
    let service = format!("redis://app:PASSWORD@{}", Sentinel::SERVICE);
    use_everything(Guard::sentinel([sentinel.server.url()], &service), from_ref(&primary)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_is_enough_in_a_cluster() {
    let cluster = Cluster::start(2, false, &[]);
    let urls = Vec::from_iter(cluster.nodes.iter().map(grant));
    use_everything(Guard::cluster(urls), &cluster.nodes).await;
}
