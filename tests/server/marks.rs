//! GUARD.BFMARK. Marks are set hours back, so that no test depends on how fast it runs.

use crate::script::{Script, run};
use crate::support::{build_filter, mark, rewrite_aof, set_policies};
use std::net::TcpListener;
use testkit::{Cluster, Connection, Server, Setting, eventually, without};

const HOUR: i64 = 3_600_000;
/// The age of a mark that was set an hour back.
const AN_HOUR: &str = "3600000..3900000";

fn with_filter(server: &Server) -> Script {
    let mut script = Script::on(server);
    build_filter(&mut script, "f", "1e-9 100", 0..3);
    script
}

fn state(redis: &mut Connection) -> String {
    redis.call("GUARD.BFINFO f").field("state").to_string()
}

fn age_in_hours(redis: &mut Connection) -> i64 {
    redis.call("GUARD.BFINFO f").field("mark_age").int() / HOUR
}

/// For a filter that was marked an hour back, somewhere else or at another time.
#[track_caller]
fn assert_lapsed_until_any_mark(script: &mut Script) {
    assert_eq!((state(script).as_str(), age_in_hours(script)), ("lapsed", 1));
    script.run("GUARD.BFCHECK f x AGE => [OPEN 0]\nGUARD.GET {f}x FILTER f x => [MISS nil * *]");
    script.run("GUARD.BFRESERVE f 1e-9 100 TOKEN t\nGUARD.BFLOAD f t 1\nGUARD.BFCOMMIT f t");
    assert_eq!(state(script), "lapsed");
    mark(script, "f", 2 * HOUR, "1d");
    assert_eq!((state(script).as_str(), age_in_hours(script)), ("gating", 2));
    script.run("GUARD.BFCHECK f 1 => 1\nGUARD.BFCHECK f x => 0");
}

#[test]
fn only_a_committed_filter_takes_a_mark() {
    run("
        GUARD.BFMARK f 1 TRUST 1s       => 0
        EXISTS f                        => 0
        GUARD.BFADD f a
        GUARD.BFMARK f 1 TRUST 36500d   => 0
        GUARD.BFRESERVE f 1e-9 100 TOKEN t
        GUARD.BFMARK f 1 TRUST 36500d   => 0
        GUARD.BFCOMMIT f t
        GUARD.BFCHECK f x AGE           => [ABSENT 0]
        guard.bfmark f 1 trust 36500d   => 1
        SET s v
        GUARD.BFMARK s 1 TRUST 1s       => -WRONGTYPE
    ");
}

#[test]
fn a_bad_mark_is_named_and_changes_nothing() {
    let server = Server::start();
    let mut script = with_filter(&server);
    script.run(
        "
        GUARD.BFMARK f 99999999999999 TRUST 1s     => -ERR time must not be in the future
        GUARD.BFMARK f 1700000000000000 TRUST 1s   => -ERR time must be a whole number
        GUARD.BFMARK f -1 TRUST 1s                 => -ERR time must be a whole number
        GUARD.BFMARK f 1 TRUST 0                   => -ERR TRUST must be from
        GUARD.BFMARK f 1 TRUST 5                   => -ERR TRUST needs a unit
        GUARD.BFMARK f 1 FOR 5s                    => -ERR unknown option
        GUARD.BFMARK f 1                           => -ERR wrong number
    ",
    );
    assert_eq!(script.call("GUARD.BFINFO f").field("mark_age"), "-1");
}

#[test]
fn every_way_of_asking_gives_the_age() {
    let server = Server::start();
    let mut script = with_filter(&server);
    script.run("GUARD.GET {f}x FILTER f x => [ABSENT nil nil 0]");
    mark(&mut script, "f", HOUR, "1d");
    script.run(&format!(
        "GUARD.GET {{f}}x FILTER f x          => [ABSENT nil nil {AN_HOUR}]
        GUARD.GET {{f}}x FILTER f x BRIEF     => [ABSENT nil nil {AN_HOUR}]
        GUARD.BFCHECK f x AGE                 => [ABSENT {AN_HOUR}]
        GUARD.BFCHECK f 1 AGE                 => [MAYBE 0]
        GUARD.BFCHECK missing x AGE           => [OPEN 0]
        GUARD.BFCHECK f x GATE                => ABSENT
        GUARD.BFCHECK f x                     => 0
        GUARD.GET x GATE ABSENT               => [ABSENT nil nil 0]"
    ));
    let explained = script.call("GUARD.EXPLAIN {f}x FILTER f x");
    assert_eq!(explained.field("mark_age_ms").int() / HOUR, 1);
    assert!(explained.field("reason").to_string().contains("its mark"), "{explained}");
}

/// The form in which a feed sends it. From Redis 7.2 the clock stands still in a script.
#[test]
fn a_mark_of_this_very_moment_has_an_age() {
    let server = Server::start();
    let lua = "local now = redis.call('TIME')
        local time = now[1] .. string.format('%03d', math.floor(now[2] / 1000))
        redis.call('GUARD.BFMARK', KEYS[1], time, 'TRUST', '1h')
        return redis.call('GUARD.BFCHECK', KEYS[1], 'x', 'AGE')";
    let reply = with_filter(&server).call_args(&["EVAL", lua, "1", "f"]);
    assert!(reply.at(0) == "ABSENT" && reply.at(1).int() >= 1, "{reply}");
}

#[test]
fn the_gate_follows_the_latest_mark() {
    let server = Server::start();
    let mut script = with_filter(&server);
    for (hours, trust, expected) in [
        (5, "1h", ("lapsed", 5)),
        (6, "1d", ("lapsed", 5)),
        (4, "5h", ("gating", 4)),
        (5, "1ms", ("gating", 4)),
        (3, "2h", ("lapsed", 3)),
        (1, "2h", ("gating", 1)),
    ] {
        mark(&mut script, "f", hours * HOUR, trust);
        assert_eq!((state(&mut script).as_str(), age_in_hours(&mut script)), expected);
        assert_eq!(script.call("GUARD.BFCHECK f x") == "0", expected.0 == "gating");
    }
    mark(&mut script, "f", 0, "50ms");
    eventually("it lapses by itself", || state(&mut script) == "lapsed");
}

#[test]
fn only_a_commit_ends_a_suspension() {
    for (trust, was_gating) in [("1d", "1"), ("1ms", "0")] {
        let server = Server::start();
        let mut script = with_filter(&server);
        mark(&mut script, "f", 2 * HOUR, trust);
        assert_eq!(script.call("GUARD.BFSUSPEND f"), was_gating);
        mark(&mut script, "f", HOUR, "1d");
        assert_eq!(state(&mut script), "suspended");
        build_filter(&mut script, "f", "1e-9 100", 0..3);
        script.run(&format!("GUARD.BFCHECK f x AGE => [ABSENT {AN_HOUR}]"));
    }
}

#[test]
fn after_a_commit_the_earlier_trust_ends_the_gate() {
    let server = Server::start();
    let mut script = with_filter(&server);
    for (of_mark, of_commit) in [("1h", ""), ("1h", "TRUST 1d"), ("1d", "TRUST 1ms")] {
        mark(&mut script, "f", 2 * HOUR, of_mark);
        script.run(&format!("GUARD.BFRESERVE f 1e-9 100 TOKEN t\nGUARD.BFCOMMIT f t {of_commit}"));
        eventually("it lapses", || state(&mut script) == "lapsed");
        assert_eq!(age_in_hours(&mut script), 2);
    }
    mark(&mut script, "f", HOUR, "1d");
    assert_eq!(state(&mut script), "gating");
}

#[test]
fn a_mark_outlasts_growth_and_leaves_a_build_alone() {
    let server = Server::start();
    let mut script = Script::on(&server);
    build_filter(&mut script, "f", "1e-9 2", 0..1);
    script.run("GUARD.BFRESERVE f 1e-9 100 TOKEN t");
    mark(&mut script, "f", HOUR, "1d");
    script.run(&format!(
        "GUARD.BFADD f a b c d e f g   => 7
        GUARD.BFCHECK f x AGE          => [ABSENT {AN_HOUR}]
        GUARD.BFABORT f t              => 1
        GUARD.BFCHECK f x AGE          => [ABSENT {AN_HOUR}]"
    ));
}

#[test]
fn asking_the_filter_again_counts_for_nothing() {
    let server = Server::start();
    let mut script = with_filter(&server);
    set_policies(&mut script, r#"{"{f}": {"gate_audit": 1, "defence": {"level": 2}}}"#);
    mark(&mut script, "f", HOUR, "1d");
    let before = script.call("GUARD.STATS").json();
    let replies = script.pipeline((0..100).map(|_| "GUARD.BFCHECK f x AGE"));
    assert!(replies.iter().all(|reply| reply.at(0) == "ABSENT"));
    assert_eq!(script.call("GUARD.STATS").json()["policies"], before["policies"]);
}

#[test]
fn a_restart_lapses_a_mark_from_a_snapshot_or_an_aof() {
    without(&[Setting::Aof, Setting::Eviction], "it chooses what is saved");
    type Save = fn(&mut Connection);
    let ways: [(&[&str], Save); 4] = [
        (&[], |redis| assert_eq!(redis.call("SAVE"), "OK")),
        (&["--appendonly", "yes", "--appendfsync", "always"], |_| {}),
        (&["--appendonly", "yes"], rewrite_aof),
        (&["--appendonly", "yes", "--aof-use-rdb-preamble", "no"], rewrite_aof),
    ];
    for (args, save) in ways {
        let mut server = Server::with(args);
        let mut script = with_filter(&server);
        mark(&mut script, "f", HOUR, "1d");
        save(&mut script);
        // With I/O threads, a reply can come before its write is in the AOF.
        let digest = script.call("DEBUG DIGEST");
        server.restart();
        assert_eq!(script.move_to(&server).call("DEBUG DIGEST"), digest, "{args:?}");
        assert_lapsed_until_any_mark(&mut script);
    }
}

#[test]
fn restore_lapses_a_mark_even_on_the_node_that_made_it() {
    let server = Server::start();
    let mut script = with_filter(&server);
    mark(&mut script, "f", HOUR, "1d");
    let dump = script.call("DUMP f").bytes();
    assert_eq!(script.call_args(&[&b"RESTORE"[..], b"f", b"0", &dump, b"REPLACE"]), "OK");
    assert_lapsed_until_any_mark(&mut script);
}

#[test]
fn a_replica_follows_marks_until_it_is_promoted() {
    let primary = Server::start();
    let mut script = with_filter(&primary);
    mark(&mut script, "f", 2 * HOUR, "1d");
    let replica = primary.replica(&[]);
    assert_eq!(state(&mut replica.connect()), "replica");
    mark(&mut script, "f", HOUR, "1d");
    replica.assert_same_as(&primary);

    let age = replica.connect().call("GUARD.BFINFO f").field("mark_age").int();
    assert!((HOUR..2 * HOUR).contains(&age), "{age}");
    script.move_to(&replica).run(
        "GUARD.BFCHECK f x AGE      => [OPEN 0]
        GUARD.BFMARK f 1 TRUST 1s   => -READONLY
        REPLICAOF NO ONE
        CONFIG SET min-replicas-to-write 0",
    );
    assert_lapsed_until_any_mark(&mut script);
}

#[test]
fn a_primary_that_was_a_replica_meanwhile_forgets_its_own_mark() {
    without(&[Setting::Cluster, Setting::Replica, Setting::MinReplicas], "it changes its role");
    let server = Server::start();
    // It never answers, so no sync replaces the filter.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut script = with_filter(&server);
    mark(&mut script, "f", HOUR, "1d");
    script.run(&format!(
        "REPLICAOF 127.0.0.1 {}\nREPLICAOF NO ONE",
        silent.local_addr().unwrap().port()
    ));
    assert_lapsed_until_any_mark(&mut script);
}

#[test]
fn a_mark_lapses_when_its_slot_moves() {
    without(&[Setting::Replica, Setting::MinReplicas], "their replica cannot follow a move");
    let cluster = Cluster::start(2, false, &[]);
    let from = usize::from(cluster.nodes[0].connect().call("EXISTS f").is_error());
    let (source, target) = (&cluster.nodes[from], &cluster.nodes[1 - from]);
    let (mut old, mut new) = (with_filter(source), Script::on(target));
    mark(&mut old, "f", HOUR, "1d");
    let slot = old.call("CLUSTER KEYSLOT f");
    let (old_id, new_id) = (old.call("CLUSTER MYID"), new.call("CLUSTER MYID"));

    new.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {old_id}"));
    old.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {new_id}"));
    old.run(&format!("MIGRATE 127.0.0.1 {} f 0 60000", target.port));
    new.run(&format!("CLUSTER SETSLOT {slot} NODE {new_id}"));

    assert_lapsed_until_any_mark(&mut new);
}

#[test]
fn a_mark_of_a_large_filter_is_a_small_record() {
    without(&[Setting::Eviction], "the filter would not fit, and evictions would be replicated");
    let primary = Server::start();
    let _replica = primary.replica(&[]);
    let mut script = Script::on(&primary);
    build_filter(&mut script, "f", "0.01 10000000", 0..1000);
    let before = script.info_int("master_repl_offset");
    mark(&mut script, "f", 0, "5s");
    assert!((1..300).contains(&(script.info_int("master_repl_offset") - before)));
}

#[test]
fn a_full_server_takes_marks() {
    let server = Server::start();
    let mut script = with_filter(&server);
    script.run("CONFIG SET maxmemory-policy noeviction maxmemory 1\nSET k v => -OOM");
    mark(&mut script, "f", HOUR, "1d");
    assert_eq!(age_in_hours(&mut script), 1);
    let lua = "return redis.call('GUARD.BFMARK', KEYS[1], 1, 'TRUST', '1s')";
    assert_eq!(script.call_args(&["EVAL", lua, "1", "f"]), "1");
    script.run("CONFIG SET maxmemory 0");
}

#[test]
fn a_mark_that_moves_is_announced() {
    let server = Server::with(&["--notify-keyspace-events", "Kd"]);
    let (mut script, mut listener) = (with_filter(&server), Script::on(&server));
    listener.run("SUBSCRIBE __keyspace@0__:f");
    mark(&mut script, "f", HOUR, "1d");
    mark(&mut script, "f", 2 * HOUR, "1d");
    script.run("GUARD.BFSUSPEND f");
    script.expect(&mut listener, "[message * guard.bfmark]");
    script.expect(&mut listener, "[message * guard.bfsuspend]");
}

#[test]
fn marking_needs_write_access_and_has_hints() {
    let server = Server::start();
    let mut script = Script::on(&server);
    let arguments = script.call("COMMAND DOCS guard.bfmark").at(1).field("arguments").items();
    assert_eq!((arguments.len(), arguments[2].field("token").to_string().as_str()), (5, "TRUST"));
    script.run(
        "
        ACL SETUSER feed on nopass +guard.bfmark ~f %R~readable
        AUTH feed any
        GUARD.BFMARK f 1 TRUST 1s          => 0
        GUARD.BFMARK readable 1 TRUST 1s   => -NOPERM
    ",
    );
}
