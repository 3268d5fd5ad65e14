//! Every state survives every way in which Redis stores it.

use crate::script::Script;
use crate::support::{
    EVERY_KEY, EVERY_STATE, EVERY_STATE_WORKS, build_filter, members, rewrite_aof, snapshot, total,
};
use testkit::{Connection, Server, Setting, without};

const AOF: [&str; 4] = ["--appendonly", "yes", "--appendfsync", "always"];

fn survives_a_restart(args: &[&str], save: impl Fn(&mut Connection)) {
    let mut server = Server::with(args);
    let mut script = Script::on(&server);
    // Several chunks of bits.
    build_filter(&mut script, "large", "0.01 3000000", 0..1000);
    let before = snapshot(script.run(EVERY_STATE));
    let gauges =
        |redis: &mut Connection| ["null_markers", "filter_bytes"].map(|it| total(redis, it));
    let gauges_before = gauges(&mut script);
    save(&mut script);
    server.restart();
    assert_eq!(snapshot(script.move_to(&server)), before);
    assert_eq!(gauges(&mut script), gauges_before);
    assert_eq!(members(script.run(EVERY_STATE_WORKS), "large", 0..2000), 1000);
}

#[test]
fn in_an_rdb_file() {
    without(&[Setting::Aof], "the server would load that instead");
    survives_a_restart(&[], |redis| assert_eq!(redis.call("SAVE"), "OK"));
}

#[test]
fn in_the_aof() {
    survives_a_restart(&AOF, |_| ());
}

#[test]
fn in_a_rewritten_aof() {
    survives_a_restart(&AOF, rewrite_aof);
}

#[test]
fn in_a_rewritten_aof_without_the_preamble() {
    survives_a_restart(&[&AOF[..], &["--aof-use-rdb-preamble", "no"]].concat(), rewrite_aof);
}

#[test]
fn through_dump_and_restore() {
    let (source, target) = (Server::start(), Server::start());
    let (mut script, mut other) = (Script::on(&source), target.connect());
    let before = snapshot(script.run(EVERY_STATE));
    for key in EVERY_KEY {
        let dump = script.call(format!("DUMP {key}")).bytes();
        let expiry = script.call(format!("PEXPIRETIME {key}")).int().max(0).to_string();
        let restore = [b"RESTORE", key.as_bytes(), expiry.as_bytes(), &dump, b"ABSTTL"];
        assert_eq!(other.call_args(&restore), "OK");
    }
    assert_eq!(snapshot(&mut other), before);
    script.move_to(&target).run(EVERY_STATE_WORKS);
}

#[test]
fn a_restart_voids_builds_and_marks_commits_as_inherited() {
    let mut server = Server::with(&AOF);
    let mut script = Script::on(&server);
    assert_eq!(script.run(EVERY_STATE).call("GUARD.BFINFO grown").field("inherited"), "0");
    server.restart();
    let info = script.move_to(&server).call("GUARD.BFINFO grown");
    assert_eq!(["gating", "building", "inherited"].map(|name| info.field(name).int()), [0, 0, 1]);
    script.run(
        "
        GUARD.BFLOAD grown $build z      => -ERR build is gone
        GUARD.BFCOMMIT grown $build      => -ERR build is gone
        GUARD.BFRESERVE grown 0.01 100   => $again
        GUARD.BFCOMMIT grown $again      => OK
    ",
    );
    assert_eq!(script.call("GUARD.BFINFO grown").field("inherited"), "0");
}

#[test]
fn local_limits_do_not_apply_to_loading() {
    let mut server = Server::with(&[&AOF[..], &["--guard.filter-max-bytes", "1024"]].concat());
    let mut script = Script::on(&server);
    build_filter(script.run("CONFIG SET guard.filter-max-bytes 1mb"), "f", "0.01 100", 0..9000);
    let before = snapshot(&mut script);
    server.restart();
    assert_eq!(snapshot(&mut server.connect()), before);
}
