//! GUARD.LOCK, and UNLOCK and RENEW on locks.

use crate::script::{Script, run};
use crate::support::{blocked, crowd, total};
use testkit::Server;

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
