//! kill -9, and a new process on the same files.

use crate::rig::{Effect, Setup, faults};
use testkit::{Server, Setting, eventually, without};

fn survives_kills_with_aof(preamble: &str) {
    let config = format!("appendonly yes\naof-use-rdb-preamble {preamble}");
    let mut server = Server::with_config(&config, &[]);
    Setup::on([&server]).check(|run| {
        for rewrites_first in [false, true] {
            let mut admin = server.connect();
            if rewrites_first {
                assert!(!admin.call("BGREWRITEAOF").is_error());
                eventually("the AOF is rewritten", || {
                    admin.info_int("aof_rewrites") > 0
                        && admin.info_int("aof_rewrite_in_progress") == 0
                });
                assert_eq!(admin.info("aof_last_bgrewrite_status"), "ok");
            }
            run.work(500);
            faults::await_waiter(&mut admin);
            run.fault(Effect::HandsOver, || server.restart());
            run.exercise();
        }
    });
}

#[test]
fn promises_hold_across_kills_with_an_aof() {
    survives_kills_with_aof("yes");
}

#[test]
fn promises_hold_across_kills_with_an_aof_of_commands_alone() {
    survives_kills_with_aof("no");
}

#[test]
fn promises_hold_again_once_an_old_snapshot_is_repaired() {
    without(&[Setting::Aof], "the server would load that instead");
    let mut server = Server::start();
    Setup::on([&server]).check(|run| {
        assert_eq!(run.fault(Effect::Interrupts, || server.connect().call("SAVE")), "OK");
        run.exercise();
        run.fault(Effect::LosesWrites, || {
            server.restart();
            assert!(server.connect().info_int("rdb_last_load_keys_loaded") > 0);
            run.repair();
        });
        run.work(1000);
    });
}
