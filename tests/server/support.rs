//! Set-ups that several files share.

use crate::script::Script;
use std::ops::Range;
use testkit::{Connection, Server, eventually};

/// A key in each state that the module can store. The tokens are `$lease`, `$lock` and `$build`.
pub const EVERY_STATE: &str = "
    GUARD.SETJITTER plain v 1000
    GUARD.SETJITTER entry v 1000 STALE 1h EARLY 1s
    GUARD.SETJITTER endless v 1000 STALE FOREVER
    GUARD.SETJITTER soft v 1000
    GUARD.INVALIDATE soft SOFT 10m
    GUARD.GET soft LEASE 10m                  => [STALE v $refresh * 0 600000]
    GUARD.SETNULL null 5m
    GUARD.GET leased LEASE 10m                => [MISS nil $lease 600000]
    GUARD.GET failed LEASE 10m                => [MISS nil $failed 600000]
    GUARD.UNLOCK failed $failed BACKOFF 5m    => 1
    GUARD.INVALIDATE settling SETTLE 10m
    GUARD.LOCK lock 10m                       => $lock
    GUARD.THROTTLE window 5 1h COST 4         => [1 1 0]
    GUARD.BFADD ungated a
    GUARD.BFRESERVE grown 0.000001 2          => $grown
    GUARD.BFLOAD grown $grown a b c d e f g h => 8
    GUARD.BFCOMMIT grown $grown TRUST 1h
    GUARD.BFRESERVE grown 0.01 100 COMPACT    => $build
    GUARD.BFLOAD grown $build a
    GUARD.BFRESERVE compact 0.0001 2 COMPACT => $compact
    GUARD.BFLOAD compact $compact a b c d e   => 5
    GUARD.BFCOMMIT compact $compact
";

pub const EVERY_KEY: [&str; 13] = [
    "plain", "entry", "endless", "soft", "null", "leased", "failed", "settling", "lock", "window",
    "ungated", "grown", "compact",
];

/// What `EVERY_STATE` must still do wherever it has been carried.
pub const EVERY_STATE_WORKS: &str = "
    GUARD.GET plain                           => [HIT v nil 900000..1200000]
    GUARD.GET entry                           => [HIT v nil 900000..1200000]
    PTTL endless                              => -1
    GUARD.GET soft                            => [STALE v nil *]
    GUARD.GET null                            => [NULL nil nil 200000..300000]
    GUARD.GET leased                          => [BUSY nil nil 500000..600000]
    GUARD.SETJITTER leased v TOKEN $lease     => OK
    GUARD.GET failed                          => [FAILED nil nil 200000..300000]
    GUARD.SETJITTER settling v 1d
    PTTL settling                             => 500000..600000
    GUARD.UNLOCK lock $lock                   => 1
    GUARD.THROTTLE window 5 1h COST 2         => [0 1 *]
    GUARD.BFEXISTS ungated a                  => 1
    GUARD.BFMEXISTS grown a b c d e f g h z   => [1 1 1 1 1 1 1 1 0]
    GUARD.BFTRUST grown                       => OK
    GUARD.GET {grown}k FILTER grown z         => [ABSENT nil nil 0]
    GUARD.BFMEXISTS compact a b c d e z       => [1 1 1 1 1 0]
";

/// Every key's content and exact expiry.
pub fn snapshot(connection: &mut Connection) -> Vec<String> {
    let mut keys: Vec<String> =
        connection.call("KEYS *").items().iter().map(ToString::to_string).collect();
    keys.sort();
    let [digests, expiries] = ["DEBUG DIGEST-VALUE", "PEXPIRETIME"]
        .map(|command| connection.pipeline(keys.iter().map(|key| format!("{command} {key}"))));
    let describe = |(index, key)| format!("{key} {} {}", digests[index], expiries[index]);
    keys.iter().enumerate().map(describe).collect()
}

pub fn with_policies(document: &str) -> (Server, Script) {
    let server = Server::start();
    let mut script = Script::on(&server);
    set_policies(&mut script, document);
    (server, script)
}

#[track_caller]
pub fn set_policies(connection: &mut Connection, document: &str) {
    assert_eq!(connection.call_args(&["CONFIG", "SET", "guard.policies", document]), "OK");
}

/// Sends `command` on a new connection, and returns once the server has blocked it.
pub fn blocked(server: &Server, command: &str) -> Connection {
    crowd(server, command, 1).remove(0)
}

/// So many blocked connections, oldest first.
pub fn crowd(server: &Server, command: &str, size: usize) -> Vec<Connection> {
    let mut watcher = server.connect();
    let mut waiting = || total(&mut watcher, "waiters") + total(&mut watcher, "barrier_waiters");
    // Connecting can be slow, with TLS, and the first must not have waited all that time.
    let mut waiters: Vec<Connection> = (0..size).map(|_| server.connect()).collect();
    for waiter in &mut waiters {
        let before = waiting();
        waiter.send(command);
        eventually("the client waits", || waiting() > before);
    }
    waiters
}

/// One of the totals of GUARD.STATS.
pub fn total(connection: &mut Connection, name: &str) -> i64 {
    connection.call("GUARD.STATS").json()["total"][name].as_i64().unwrap()
}

pub fn level(connection: &mut Connection, prefix: &str) -> i64 {
    connection.call("GUARD.STATS").json()["policies"][prefix]["level"].as_i64().unwrap()
}

pub fn ids(range: Range<u64>) -> String {
    range.map(|id| id.to_string()).collect::<Vec<_>>().join(" ")
}

/// Builds and commits a filter of these ids. `recipe` is what follows its name in BFRESERVE.
pub fn build_filter(connection: &mut Connection, name: &str, recipe: &str, range: Range<u64>) {
    let token = connection.call(format!("GUARD.BFRESERVE {name} {recipe}"));
    connection.call(format!("GUARD.BFLOAD {name} {token} {}", ids(range))).int();
    assert_eq!(connection.call(format!("GUARD.BFCOMMIT {name} {token}")), "OK");
}

/// Marks a committed filter with a time so many ms ago, which it returns.
#[track_caller]
pub fn mark(connection: &mut Connection, name: &str, age: i64, trust: &str) -> i64 {
    let now = connection.call("TIME");
    let time = now.at(0).int() * 1000 + now.at(1).int() / 1000 - age;
    assert_eq!(connection.call(format!("GUARD.BFMARK {name} {time} TRUST {trust}")), "1");
    time
}

/// How many of these ids the filter may hold.
pub fn members(connection: &mut Connection, name: &str, range: Range<u64>) -> i64 {
    let answers = connection.call(format!("GUARD.BFMEXISTS {name} {}", ids(range)));
    answers.items().iter().map(|answer| answer.int()).sum()
}

/// The statuses that these reads get.
pub fn statuses(connection: &mut Connection, reads: impl Iterator<Item = String>) -> Vec<String> {
    connection.pipeline(reads).iter().map(|reply| reply.at(0).to_string()).collect()
}

pub fn count(statuses: &[String], wanted: &str) -> usize {
    statuses.iter().filter(|status| *status == wanted).count()
}

pub fn rewrite_aof(redis: &mut Connection) {
    redis.call("BGREWRITEAOF");
    eventually("the rewrite ends", || {
        redis.info_int("aof_rewrite_in_progress") + redis.info_int("aof_rewrite_scheduled") == 0
    });
    assert_eq!(redis.info("aof_last_bgrewrite_status"), "ok");
}
