//! Which replicas GUARD.VERIFY waits for.

use crate::script::Script;
use crate::support::total;
use testkit::{Cluster, Connection, Sentinel, Server, Setting, eventually, sleep_ms, without};

const VERIFY: [&str; 3] = ["GUARD.VERIFY", "k", "mine"];

/// The harness's own follower would be awaited too, and a cluster gives up on one from outside it.
fn with_one_replica() -> (Server, Server) {
    without(&[Setting::Replica, Setting::MinReplicas, Setting::Cluster], "it counts replicas");
    let primary = Server::start();
    let replica = primary.replica(&[]);
    primary.await_replica();
    (primary, replica)
}

fn missing(redis: &mut Connection, options: &[&str]) -> i64 {
    let reply = redis.call_args(&[&VERIFY[..], options].concat());
    assert!(reply.at(0).int() > 0, "the lock is lost");
    reply.at(1).int()
}

fn view(sentinel: &Sentinel) -> String {
    let ask =
        |what| sentinel.server.connect().call(format!("SENTINEL {what} {}", Sentinel::SERVICE));
    let servers = [vec![ask("MASTER")], ask("REPLICAS").items(), ask("SENTINELS").items()].concat();
    let line = |server: &testkit::Reply| {
        let words = server.items();
        Vec::from_iter(words.chunks(2).map(|pair| format!("{}={}", pair[0], pair[1]))).join(" ")
    };
    Vec::from_iter(servers.iter().map(line)).join("\n")
}

#[test]
fn a_lock_is_confirmed_when_the_replica_has_it_and_a_renewal_likewise() {
    let (primary, replica) = with_one_replica();
    let (mut redis, mut copy) = (Script::on(&primary), Script::on(&replica));
    for _ in 0..20 {
        redis.run("GUARD.LOCK k 1m TOKEN mine DETAILS => [mine * 60000 1]");
        eventually("it is confirmed", || missing(&mut redis, &[]) == 0);
        copy.run("GET k => mine");
        assert_eq!(missing(&mut redis, &["RENEW", "1h"]), 1);
        eventually("it is confirmed", || missing(&mut redis, &[]) == 0);
        copy.run("PTTL k => ~3600000");
        redis.run("GUARD.UNLOCK k mine => 1");
    }
    // It did not wait for the report that comes unasked once a second.
    assert!(copy.calls("replconf") >= 40);
    replica.assert_same_as(&primary);
}

#[test]
fn a_renewal_is_confirmed_though_the_key_is_evicted_before_each_poll() {
    without(&[Setting::Eviction], "it sets its own limit");
    let (primary, _replica) = with_one_replica();
    let mut redis = Script::on(&primary);
    redis.run("GUARD.LOCK k 1m TOKEN mine\nCONFIG SET maxmemory-policy volatile-lru maxmemory 1");
    missing(&mut redis, &["RENEW", "1h"]);
    eventually("it is confirmed", || missing(&mut redis, &[]) == 0);
    assert!(redis.info_int("evicted_keys") > 1);
}

#[test]
fn with_no_replica_there_is_nothing_to_wait_for() {
    without(&[Setting::Replica, Setting::MinReplicas], "it needs a server with none");
    let server = Server::start();
    let mut redis = server.connect();
    redis.call("GUARD.LOCK k 1m TOKEN mine");
    assert_eq!(missing(&mut redis, &[]), 0);
    assert_eq!(redis.call("GUARD.LOCK other 1m DETAILS").at(3), "0");
}

#[test]
fn a_replica_that_is_cut_off_is_awaited_until_it_returns_or_times_out() {
    let (primary, replica) = with_one_replica();
    let mut redis = Script::on(&primary);
    replica.cut_link();
    redis.run("GUARD.LOCK k 1h TOKEN mine");
    sleep_ms(200);
    assert_eq!((missing(&mut redis, &[]), total(&mut redis, "replicas_silent")), (1, 1));
    replica.mend_link();
    eventually("it has the lock", || missing(&mut redis, &[]) == 0);
    assert_eq!(replica.connect().call("GET k"), "mine");

    replica.cut_link();
    redis.run("GUARD.RENEW k mine 1h\nCONFIG SET guard.replica-timeout 3");
    eventually("it is given up", || missing(&mut redis, &[]) == 0);
    assert_eq!(missing(&mut redis, &["SENTINEL", ""]), 1, "Sentinel could still promote it");
}

#[test]
fn sentinel_tells_a_replica_that_is_cut_off_from_one_that_is_down() {
    let (primary, mut replica) = with_one_replica();
    let (sentinel, mut redis) = (Sentinel::watching(&primary), primary.connect());
    replica.cut_link();
    redis.call("GUARD.LOCK k 1h TOKEN mine");
    sleep_ms(2000);
    assert_eq!(missing(&mut redis, &["SENTINEL", &view(&sentinel)]), 1);
    assert_eq!(missing(&mut redis, &["SENTINEL", "nonsense"]), 1);
    replica.kill();
    eventually("it is given up", || missing(&mut redis, &["SENTINEL", &view(&sentinel)]) == 0);
    assert_eq!(redis.call("GUARD.LOCK other 1m DETAILS").at(3), "0");
}

#[test]
fn a_cluster_tells_a_replica_that_is_cut_off_from_one_that_is_down() {
    without(&[Setting::MinReplicas], "the primary would refuse the lock");
    let mut cluster = Cluster::start(2, true, &[]);
    let mut redis = cluster.nodes[0].connect();
    cluster.nodes[0].await_replica();
    cluster.nodes[2].cut_link();
    redis.pipeline(["CONFIG SET guard.replica-timeout 3", "GUARD.LOCK k 1h TOKEN mine"]);
    sleep_ms(4000);
    assert_eq!(missing(&mut redis, &[]), 1);
    cluster.nodes[2].kill();
    eventually("it is given up", || missing(&mut redis, &[]) == 0);
    assert!(redis.call("CLUSTER NODES").to_string().contains("slave,fail "));
}

#[test]
fn a_pause_puts_a_round_off() {
    let (primary, _replica) = with_one_replica();
    let mut redis = primary.connect();
    redis.pipeline([
        "MULTI",
        "GUARD.LOCK k 1m TOKEN mine DETAILS",
        "CLIENT PAUSE 300 WRITE",
        "EXEC",
    ]);
    eventually("it is confirmed", || missing(&mut redis, &[]) == 0);
}
