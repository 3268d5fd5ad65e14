//! GUARD.THROTTLE.

use crate::script::{Script, run};
use testkit::{Server, sleep_ms};

#[test]
fn it_counts_down_and_a_refusal_costs_nothing() {
    run("
        GUARD.THROTTLE k 5 1h           => [1 4 0]
        GUARD.THROTTLE k 5 1h cost 3    => [1 1 0]
        GUARD.THROTTLE k 5 1h COST 2    => [0 1 3500000..3900000]
        GUARD.THROTTLE k 5 1h COST 0    => [1 1 0]
        GUARD.THROTTLE k 5 1h           => [1 0 0]
        GUARD.THROTTLE k 5 1h           => [0 0 3500000..3900000]
        GUARD.THROTTLE k 7 1h           => [1 1 0]
        PTTL k                          => 3500000..3900000
    ");
}

#[test]
fn a_limit_of_zero_allows_nothing_and_stores_nothing() {
    run("
        GUARD.THROTTLE k 0 1s          => [0 0 1..2000]
        GUARD.THROTTLE k 5 1s COST 6   => [0 5 1..2000]
        EXISTS k                       => 0
    ");
}

#[test]
fn waiting_as_told_is_enough() {
    let server = Server::start();
    let mut redis = server.connect();
    let replies =
        redis.pipeline(["MULTI", "GUARD.THROTTLE k 1 200ms", "GUARD.THROTTLE k 1 200ms", "EXEC"]);
    let refusal = replies[3].at(1);
    assert_eq!(refusal.at(0), "0");
    sleep_ms(refusal.at(2).int() as u64);
    assert_eq!(redis.call("GUARD.THROTTLE k 1 200ms"), "[1 0 0]");
}

#[test]
fn millions_take_no_more_memory_than_one() {
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.THROTTLE k 5000000 1h\nMEMORY USAGE k => $bytes");
    script.pipeline(["GUARD.THROTTLE k 5000000 1h COST 1000"; 4999]);
    script.run("GUARD.THROTTLE k 5000000 1h COST 1000 => [0 999 *]\nMEMORY USAGE k => $bytes");
}
