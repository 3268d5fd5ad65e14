//! GUARD.BFCLAIM, which says who builds a filter and when.

use crate::script::{Script, run};
use crate::support::{build_filter, mark};
use testkit::{Server, Setting, eventually, without};

#[test]
fn one_caller_builds_a_missing_filter_and_the_rest_are_told_when_to_ask() {
    run("GUARD.BFCLAIM f 0.01 100 EVERY 1d               => [BUILD $token 60000]
        GUARD.BFCLAIM f 0.01 100 EVERY 1d TOKEN $token   => [BUILD $token 60000]
        GUARD.BFCLAIM f 0.01 100 EVERY 1d                => [BUSY nil 1000]
        GUARD.BFCLAIM f 0.01 100 EVERY 1d FORCE          => [BUSY nil 1000]
        GUARD.BFRESERVE f 0.01 100                       => nil
        GUARD.BFLOAD f $token                            => 0
        GUARD.BFLOAD f $token 1                          => 1
        GUARD.BFCOMMIT f $token                          => OK
        GUARD.BFLOAD f $token                            => -ERR build is gone
        GUARD.BFCLAIM f 0.01 100 EVERY 1d                => [CURRENT nil 5000]
        GUARD.BFCLAIM f 0.01 100 EVERY 1d FORCE TOKEN t  => [BUILD t 60000]
        GUARD.BFCLAIM f 0.01 100 TOKEN t                 => -ERR needs EVERY");
}

#[test]
fn a_build_is_due_by_the_schedule_after_a_lapse_and_after_lost_adds_but_not_for_a_suspension() {
    run("GUARD.BFCLAIM f 0.01 100 EVERY 1d TOKEN t
        GUARD.BFCOMMIT f t
        GUARD.BFSUSPEND f                          => 1
        GUARD.BFCLAIM f 0.01 100 EVERY 1d          => [CURRENT nil 5000]
        sleep 5
        GUARD.BFCLAIM f 0.01 100 EVERY 2ms TOKEN t => [BUILD t *]
        GUARD.BFCOMMIT f t TRUST 1ms
        sleep 5
        GUARD.BFCLAIM f 0.01 100 EVERY 1d TOKEN t  => [BUILD t *]
        GUARD.BFCOMMIT f t
        GUARD.BFRESERVE f 0.01 100 TOKEN earlier
        GUARD.BFSUSPEND f LOST                     => 1
        GUARD.BFCHECK f 1                          => 1
        GUARD.BFCOMMIT f earlier                   => -ERR build is gone
        GUARD.BFCLAIM f 0.01 100 EVERY 1d TOKEN t  => [BUILD t *]");
}

#[test]
fn a_nearly_full_filter_is_built_with_room_for_twice_its_ids() {
    let server = Server::start();
    let mut script = Script::on(&server);
    build_filter(&mut script, "f", "1e-9 100", 0..70);
    script.run(
        "GUARD.BFCLAIM f 1e-9 100 EVERY 1d        => [CURRENT nil *]
        GUARD.BFADD f 70
        GUARD.BFCLAIM f 1e-9 100 EVERY 1d TOKEN t => [BUILD t *]
        GUARD.BFCOMMIT f t",
    );
    assert_eq!(script.call("GUARD.BFINFO f").field("capacity"), "142");
}

#[test]
fn an_inherited_filter_is_due_and_a_marked_one_is_left_to_its_follower() {
    let mut server = Server::start();
    let mut script = Script::on(&server);
    build_filter(&mut script, "plain", "1e-9 100", 0..3);
    build_filter(&mut script, "marked", "1e-9 100", 0..3);
    mark(&mut script, "marked", 0, "1h");
    script.run("GUARD.BFSUSPEND marked LOST => 0\nGUARD.BFCHECK marked x => 0");
    eventually("it is saved", || script.call("SAVE") == "OK");
    server.restart();
    script.move_to(&server).run(
        "GUARD.BFCLAIM plain 0.01 100 EVERY 1d        => [BUILD * 60000]
        GUARD.BFCLAIM marked 0.01 100 EVERY 1d FORCE  => [MARKED nil 5000]",
    );
}

#[test]
fn no_build_starts_while_the_old_primary_may_still_take_adds() {
    without(&[Setting::Cluster, Setting::Replica, Setting::MinReplicas], "it changes its role");
    let server = Server::start();
    let mut script = Script::on(&server);
    build_filter(&mut script, "f", "1e-9 100", 0..3);
    // Nothing listens on port 0.
    script.run("CONFIG SET guard.promotion-wait 3600\nREPLICAOF 127.0.0.1 0\nREPLICAOF NO ONE");
    assert!(script.call("GUARD.BFINFO f").field("promotion_wait").int() > 3_500_000);
    script.run(
        "GUARD.BFCLAIM f 0.01 100 EVERY 1d       => [BUSY nil 1000]
        GUARD.BFCLAIM missing 0.01 100 EVERY 1d  => [BUSY nil 1000]
        CONFIG SET guard.promotion-wait 0
        GUARD.BFCLAIM f 0.01 100 EVERY 1d        => [BUILD * *]",
    );
}
