//! The checker is worth something only if it can fail. Each test breaks one promise behind its back.

use crate::rig::table::{self, HOT_ROWS, LOCKS, SHARDS};
use crate::rig::{Promise, Setup, check, faults};
use testkit::{Connection, Server, Setting, eventually, sleep_ms, without};

fn assert_caught(promise: Promise, what: &str, sabotage: impl Fn(&mut Connection)) {
    without(
        &[Setting::Eviction, Setting::Cluster],
        "only the sabotage may take keys, and it crosses slots",
    );
    let server = Server::start();
    let mut admin = server.connect();
    eventually(&format!("the checker reports '{what}'"), || {
        assert_eq!(admin.call("FLUSHALL"), "OK");
        let history = Setup::on([&server]).record(|run| {
            for _ in 0..10 {
                run.work(30);
                sabotage(&mut admin);
            }
        });
        check(&history).iter().any(|breach| breach.0 == promise && breach.1.starts_with(what))
    });
}

#[test]
fn a_lease_that_survives_an_invalidation_is_caught() {
    assert_caught(Promise::Fill, "landed after an invalidation", |admin| {
        let keys = || (0..HOT_ROWS).map(table::key);
        admin.pipeline(keys().map(|key| format!("COPY {key} saved:{key} REPLACE")));
        for _ in 0..30 {
            admin.pipeline(keys().map(|key| format!("COPY saved:{key} {key} REPLACE")));
            sleep_ms(1);
        }
    });
}

#[test]
fn an_old_value_that_comes_back_is_caught() {
    assert_caught(Promise::Fill, "read from before an invalidation", |admin| {
        admin.call(format!("SET {} 0@1", table::key(0)));
    });
}

#[test]
fn a_token_that_is_voided_for_no_reason_is_caught() {
    assert_caught(Promise::SlowLoad, "refused though nothing voided it", |admin| {
        admin.pipeline((0..HOT_ROWS).map(|row| format!("DEL {}", table::key(row))));
    });
}

#[test]
fn a_filter_that_forgets_ids_is_caught() {
    assert_caught(Promise::Gate, "read from before an invalidation", |admin| {
        for filter in (0..SHARDS).map(table::filter) {
            admin.pipeline(["GUARD.BFRESERVE empty 0.01 100 TOKEN t", "GUARD.BFCOMMIT empty t"]);
            admin.pipeline([format!("RENAME empty {filter}"), format!("GUARD.BFTRUST {filter}")]);
        }
    });
}

#[test]
fn a_wait_that_is_cut_short_is_caught() {
    assert_caught(Promise::Wait, "gave up before its WAIT was over", |admin| {
        let blocked = faults::blocked_clients(admin);
        admin.pipeline(blocked.iter().map(|id| format!("CLIENT UNBLOCK {id}")));
    });
}

#[test]
fn a_lock_that_stays_shut_while_free_is_caught() {
    assert_caught(Promise::Wait, "was not served though it could be", |admin| {
        // It queues like any other, and then holds the lock where the checker cannot see it.
        admin.pipeline((0..LOCKS).map(|it| format!("GUARD.LOCK {} 20ms WAIT 1s", table::lock(it))));
    });
}

#[test]
fn a_second_holder_is_caught() {
    assert_caught(Promise::Lock, "two holders", |admin| {
        admin.pipeline((0..LOCKS).map(|lock| format!("DEL {}", table::lock(lock))));
    });
}

#[test]
fn a_value_that_loses_its_tags_is_caught() {
    let untag = "local read = redis.call('GUARD.GET_RO', KEYS[1])
        if read[2] then redis.call('SET', KEYS[1], read[2]) end";
    assert_caught(Promise::Tag, "read from before an invalidation", |admin| {
        for key in (0..HOT_ROWS).filter(|row| table::may_be_tagged(*row)).map(table::key) {
            admin.call_args(&["EVAL", untag, "1", &key]);
        }
    });
}
