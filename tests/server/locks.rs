//! GUARD.LOCK, and VERIFY, UNLOCK and RENEW on locks.

use crate::script::{Script, run};
use crate::support::{blocked, crowd, total};
use testkit::{Server, Setting, eventually, without};

#[test]
fn only_the_holder_renews_and_releases() {
    run("
        GUARD.LOCK k 1m                 => $t
        GET k                           => $t
        GUARD.LOCK k 1m                 => nil
        GUARD.UNLOCK k other            => 0
        GUARD.RENEW k other 1h          => 0
        GUARD.RENEW k $t 1d             => 1
        PTTL k                          => ~86400000
        GUARD.UNLOCK k $t BACKOFF 1s    => -ERR BACKOFF is for leases
        GUARD.UNLOCK k $t               => 1
        GUARD.UNLOCK k $t               => 0
        GUARD.RENEW k $t 1s             => 0
        EXISTS k                        => 0
    ");
}

#[test]
fn a_slow_holder_cannot_free_its_successors_lock() {
    run("
        GUARD.LOCK k 20ms            => $a
        GUARD.LOCK k 1m WAIT 60s     => $b
        GUARD.UNLOCK k $a            => 0
        GUARD.RENEW k $a 1h          => 0
        GET k                        => $b
        PTTL k                       => ~60000
    ");
}

#[test]
fn it_excludes_and_is_excluded_by_set_nx() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("SET k theirs NX PX 60000\nGUARD.LOCK k 1m => nil");
    let mut waiter = blocked(&server, "GUARD.LOCK k 1m WAIT 60s");
    script.run("DEL k").expect(&mut waiter, "$t").run("SET k theirs NX PX 60000 => nil");
}

#[test]
fn a_retry_with_its_own_token_succeeds_without_extending() {
    run("
        GUARD.LOCK k 1m TOKEN mine   => mine
        GUARD.LOCK k 1h TOKEN mine   => mine
        PTTL k                       => ~60000
    ");
}

#[test]
fn a_retry_takes_its_earlier_selfs_place_in_line() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.LOCK k 1m => $t");
    let mut earlier = blocked(&server, "GUARD.LOCK k 1m WAIT 60s TOKEN a");
    let (mut other, mut retry) =
        (blocked(&server, "GUARD.LOCK k 1m WAIT 60s TOKEN b"), server.connect());
    retry.send("GUARD.LOCK k 1m WAIT 60s TOKEN a");
    script.expect(&mut earlier, "nil");
    script.run("GUARD.UNLOCK k $t => 1").expect(&mut retry, "a");
    script.run("GUARD.UNLOCK k a => 1").expect(&mut other, "b");
}

#[test]
fn waiters_are_served_oldest_first_and_nobody_jumps_the_queue() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.LOCK k 1m => $0");
    for (place, mut waiter) in
        crowd(&server, "GUARD.LOCK k 1m WAIT 60s", 20).into_iter().enumerate()
    {
        let release = format!("MULTI\nGUARD.UNLOCK k ${place}\nGUARD.LOCK k 1m\nEXEC => [1 nil]");
        script.run(&release).expect(&mut waiter, &format!("${}", place + 1));
    }
    assert_eq!(total(&mut script, "waiters"), 0);
}

#[test]
fn a_wait_for_a_lock_runs_out() {
    run("
        SET k endless
        GUARD.LOCK k 1m WAIT 20ms   => nil
        RPUSH list a
        GUARD.LOCK list 1m          => -WRONGTYPE
    ");
}

#[test]
fn contending_clients_never_hold_it_together() {
    let server = Server::start();
    server.let_threads_sleep();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut redis = server.connect();
                for _ in 0..50 {
                    let token = redis.call("GUARD.LOCK k 1m WAIT 60s");
                    assert_eq!(redis.call("INCR inside"), "1");
                    redis.call("DECR inside");
                    assert_eq!(redis.call(format!("GUARD.UNLOCK k {token}")), "1");
                }
            });
        }
    });
}

#[test]
fn each_holder_has_a_greater_fence_even_after_a_restart_with_no_data() {
    let mut server = Server::start();
    let mut redis = server.connect();
    let turn = ["GUARD.LOCK k 1m FENCE", "DEL k"];
    let replies = redis.pipeline(turn.repeat(500));
    let mut fences = Vec::from_iter(replies.iter().step_by(2).map(|reply| reply.at(1).int()));
    redis.call("GUARD.LOCK k 1m TOKEN first");
    let mut waiter = blocked(&server, "GUARD.LOCK k 1m WAIT 60s TOKEN second FENCE");
    fences.push(redis.call("GUARD.LOCK other 1m FENCE").at(1).int());
    redis.call("GUARD.UNLOCK k first");
    let granted = waiter.receive();
    assert_eq!((granted.items().len(), granted.at(0).to_string().as_str()), (2, "second"));
    fences.push(granted.at(1).int());
    server.restart();
    fences.push(server.connect().call("GUARD.LOCK fresh 1m FENCE").at(1).int());
    assert!(fences.is_sorted_by(|a, b| a < b) && fences[502] < 1 << 53, "{fences:?}");
}

#[test]
fn a_waiter_is_told_how_long_its_lock_lasts_from_when_it_asked() {
    run("
        GUARD.LOCK k 300ms DETAILS          => [* * 300 *]
        GUARD.LOCK k 1m WAIT 60s DETAILS    => [$t * 60000..75000 *]
        GUARD.VERIFY k $t                  => [~60000 *]
        GUARD.VERIFY k $t RENEW 1h         => [3600000 *]
        PTTL k                              => ~3600000
        GUARD.VERIFY k other RENEW 1d      => [0 0]
        DEL k
        GUARD.VERIFY k $t RENEW 1h         => [0 0]
        HSET k a b
        GUARD.VERIFY k $t                  => [0 0]
    ");
}

/// The server then has no room to put any back.
fn evict_all(script: &mut Script) {
    script.run("CONFIG SET maxmemory-policy allkeys-lru maxmemory 1");
    eventually("all is evicted", || script.call("DBSIZE") == "0");
}

#[test]
fn an_evicted_lock_is_not_granted_again_and_its_key_comes_back() {
    without(&[Setting::Eviction, Setting::MinReplicas], "it sets its own limit");
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.LOCK k 1h TOKEN mine\nGUARD.LOCK brief 1h TOKEN mine");
    evict_all(&mut script);
    script.run("GUARD.RENEW brief mine 50ms => 1");
    evict_all(&mut script);
    let attempts =
        ["CONFIG SET maxmemory 0", "GUARD.LOCK k 1m", "GUARD.INVALIDATE k", "GUARD.SETNULL k"];
    assert_eq!(script.pipeline(attempts), ["OK", "nil", "0", "nil"]);
    script.run("GUARD.LOCK brief 1m WAIT 60s => $t");
    eventually("the key is back", || script.call("GET k") == "mine");
    script.run("PTTL k => ~3600000");
    evict_all(&mut script);
    script.run("GUARD.UNLOCK k mine => 1\nCONFIG SET maxmemory 0\nGUARD.LOCK k 1m => $next");
}

#[test]
fn a_promoted_replica_knows_of_a_lock_that_was_evicted_or_is_older_than_its_snapshot() {
    without(&[Setting::Eviction, Setting::MinReplicas], "it sets its own limit");
    let primary = Server::start();
    let mut script = Script::on(&primary);
    script.run("GUARD.LOCK k 1h TOKEN mine\nGUARD.LOCK {k}freed 1h\nDEL {k}freed");
    let replica = primary.replica(&[]);
    eventually("it is told", || total(&mut replica.connect(), "locks") == 1);
    evict_all(&mut script);
    replica.catch_up_with(&primary);
    script.move_to(&replica).run(
        "REPLICAOF NO ONE
        GUARD.LOCK k 1m          => nil
        GUARD.VERIFY k mine     => [~3600000 *]
        GET k                    => mine
        GUARD.LOCK {k}freed 1m   => $t",
    );
}

#[test]
fn a_del_just_after_a_promotion_is_not_taken_for_an_eviction() {
    without(&[Setting::MinReplicas], "the new primary has no replica");
    let primary = Server::start();
    let replica = primary.replica(&["--hz", "1"]);
    primary.connect().call("GUARD.LOCK k 1h TOKEN mine");
    replica.catch_up_with(&primary);
    Script::on(&replica)
        .run("REPLICAOF NO ONE\nsleep 20\nPING\nDEL k => 1\nGUARD.VERIFY k mine => [0 0]");
}

#[test]
fn the_table_of_locks_is_bounded_and_empties_however_they_end() {
    without(&[Setting::Eviction], "it sets its own limit");
    let server = Server::with(&["--maxmemory", "25mb", "--maxmemory-policy", "allkeys-lru"]);
    let mut script = Script::on(&server);
    script.run("CONFIG SET guard.memory-percent 1\nGUARD.STATS");
    let take = |it| format!("GUARD.LOCK {{k}}{it} 1h TOKEN t");
    let replies = script.pipeline((0..3000).map(take));
    let taken = replies.iter().filter(|reply| **reply == "t").count();
    assert!(taken > 1000 && replies[taken].to_string().contains("guard.memory-percent"));
    assert!(total(&mut script, "lock_bytes") <= (25 << 20) / 100);
    script.run("GUARD.RENEW {k}0 t 1h => 1\nCONFIG SET maxmemory-policy noeviction");
    assert_eq!(script.call(take(taken)), "t");
    let endings = ["GUARD.UNLOCK @ t", "DEL @", "SET @ value", "GUARD.RENEW @ t 1ms"];
    script.pipeline((0..=taken).map(|it| endings[it % 4].replace('@', &format!("{{k}}{it}"))));
    eventually("the table is empty", || total(&mut script, "lock_bytes") == 0);
}

#[test]
fn a_lock_goes_with_its_database_and_listening_for_evictions_leaves_move_alone() {
    without(&[Setting::Cluster], "a cluster has one database");
    run("
        GUARD.LOCK k 1h TOKEN mine
        SET here 0
        COPY here there DB 2
        MOVE here 3
        EXISTS k here there          => 1
        SWAPDB 0 1
        GUARD.LOCK k 1h TOKEN yours  => yours
        SELECT 1
        GUARD.INVALIDATE k           => 0
        FLUSHDB
        GUARD.LOCK k 1h TOKEN next   => next
    ");
}
