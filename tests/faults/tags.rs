//! Promise 6 where a node's history of tags ends, forks or is another's.

use crate::atomic_migration::{can_move_slots, move_slot, two_primaries};
use crate::rig::replicas::{await_online, follow};
use crate::rig::{Effect, Setup, faults};
use testkit::{Connection, Server, Setting, eventually, skip, without};

/// `gone` is invalidated, `kept` is not, and the token's load began before the invalidation.
fn prepare(redis: &mut Connection) -> String {
    redis.call("GUARD.SETJITTER {t}gone old 1h TAGS 1 changed");
    redis.call("GUARD.SETJITTER {t}kept v 1h TAGS 1 unchanged");
    let token = redis.call("GUARD.GET {t}loading LEASE 1h").at(2).to_string();
    assert_eq!(redis.call("GUARD.INVALIDATETAG changed"), "OK");
    token
}

fn state(redis: &mut Connection, key: &str) -> String {
    redis.call(format!("GUARD.EXPLAIN {{t}}{key}")).field("tag_state").to_string()
}

#[track_caller]
fn assert_nothing_old(server: &Server, token: &str, kept: &str) {
    let mut redis = server.connect();
    assert_eq!(redis.call("GUARD.GET_RO {t}gone").at(0), "MISS");
    assert_eq!(state(&mut redis, "kept"), kept);
    let fill = format!("GUARD.SETJITTER {{t}}loading old TOKEN {token} TAGS 1 changed");
    assert_eq!(redis.call(fill), "nil");
    let token = redis.call("GUARD.GET {t}loading").at(2);
    assert_eq!(
        redis.call(format!("GUARD.SETJITTER {{t}}loading new TOKEN {token} TAGS 1 changed")),
        "OK"
    );
    assert_eq!(redis.call("GUARD.GET {t}loading").at(1), "new");
}

fn alone() {
    without(
        &[Setting::Cluster, Setting::MinReplicas, Setting::Replica],
        "it promotes a lone replica",
    );
}

fn promote(replica: &Server, primary: &Server) {
    replica.catch_up_with(primary);
    assert_eq!(replica.connect().call("REPLICAOF NO ONE"), "OK");
}

#[test]
fn after_a_restart_a_tagged_value_misses() {
    for (args, save) in [
        (&["--appendonly", "no"][..], "SAVE"),
        (&["--appendonly", "yes"], "PING"),
        (&["--appendonly", "yes", "--aof-use-rdb-preamble", "no"], "BGREWRITEAOF"),
    ] {
        // With `everysec`, a slow disk makes the server put off writes that the kill would lose.
        let mut server = Server::with_config("appendfsync always", args);
        let mut redis = server.connect();
        let token = prepare(&mut redis);
        eventually("it saves", || !redis.call(save).is_error());
        eventually("it has saved", || redis.info_int("aof_rewrite_in_progress") == 0);
        server.restart();
        assert_nothing_old(&server, &token, "unknown");
    }
}

#[test]
fn replicas_that_followed_stay_warm_through_two_promotions() {
    alone();
    let first = Server::start();
    let second = first.replica(&[]);
    let third = second.replica(&[]);
    let token = prepare(&mut first.connect());
    promote(&second, &first);
    assert_nothing_old(&second, &token, "valid");
    await_online(&third, &second);
    promote(&third, &second);
    let mut redis = third.connect();
    assert_eq!(["gone", "kept"].map(|key| state(&mut redis, key)), ["invalidated", "valid"]);
    redis.call("GUARD.INVALIDATETAG unchanged");
    assert_eq!(state(&mut redis, "kept"), "invalidated");
}

#[test]
fn a_full_sync_knows_only_what_came_after_the_last_invalidation() {
    alone();
    let primary = Server::start();
    let token = prepare(&mut primary.connect());
    primary.connect().call("GUARD.SETJITTER {t}later v 1h TAGS 1 changed");
    let replica = primary.replica(&[]);
    eventually("the idle primary tells it", || state(&mut replica.connect(), "later") == "valid");
    promote(&replica, &primary);
    assert_nothing_old(&replica, &token, "unknown");
}

#[test]
fn nothing_from_the_lost_part_of_a_history_passes() {
    alone();
    let old = Server::start();
    let new = old.replica(&[]);
    let (mut before, mut after) = (old.connect(), new.connect());
    prepare(&mut before);
    promote(&new, &old);
    before.pipeline([
        "GUARD.INVALIDATETAG a",
        "GUARD.INVALIDATETAG b",
        "GUARD.SETJITTER {t}lost old 1h TAGS 1 user",
    ]);
    let token = before.call("GUARD.GET {t}leased LEASE 1h").at(2);
    // Its number is lower than those of the lost value and token.
    after.pipeline(["GUARD.INVALIDATETAG user", "GUARD.INVALIDATETAG c", "GUARD.INVALIDATETAG d"]);
    for key in ["{t}lost", "{t}leased"] {
        let dump = before.call(format!("DUMP {key}")).bytes();
        assert_eq!(after.call_args(&[b"RESTORE", key.as_bytes(), b"0", &dump]), "OK");
    }
    assert_eq!(state(&mut after, "lost"), "unknown");
    assert_eq!(
        after.call(format!("GUARD.SETJITTER {{t}}leased old TOKEN {token} TAGS 1 user")),
        "nil"
    );
    follow(&old, &new);
    assert_eq!(state(&mut old.connect(), "lost"), "unknown");
}

#[test]
fn a_settle_window_ends_on_the_promoted_replica_and_waits_out_a_pause() {
    alone();
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let mut redis = primary.connect();
    let open = |ms: u64| {
        format!(
            "MULTI;GUARD.INVALIDATETAG user SETTLE {ms}ms;GUARD.SETJITTER {{t}}k lagging 1h TAGS 1 user;EXEC"
        )
    };
    redis.pipeline(open(50).split(';').chain(["CLIENT PAUSE 400 WRITE"]));
    eventually("the window ends", || state(&mut redis, "k") == "invalidated");
    redis.pipeline(open(1000).split(';'));
    promote(&replica, &primary);
    eventually("the window ends there", || state(&mut replica.connect(), "k") == "invalidated");
}

#[test]
fn an_old_dump_comes_back_invalidated() {
    let server = Server::start();
    let mut redis = server.connect();
    redis.call("GUARD.SETJITTER {t}k old 1h TAGS 1 user");
    let dump = redis.call("DUMP {t}k").bytes();
    redis.pipeline(["GUARD.INVALIDATETAG user", "GUARD.SETJITTER {t}k new 1h TAGS 1 user"]);
    assert_eq!(redis.call_args(&[&b"RESTORE"[..], b"{t}k", b"0", &dump, b"REPLACE"]), "OK");
    assert_eq!(state(&mut redis, "k"), "invalidated");
}

/// The target never hears of the invalidation, as if it had joined the cluster later.
#[test]
fn a_value_that_moves_with_its_slot_misses() {
    let cluster = two_primaries();
    if !can_move_slots(&cluster.nodes[0]) {
        return skip("all", "this server moves slots only key by key, which `cluster` covers");
    }
    let serves = |node: &&Server| !node.connect().call("EXISTS {t}").is_error();
    let token = prepare(&mut cluster.nodes.iter().find(serves).unwrap().connect());
    assert_nothing_old(move_slot(&cluster.nodes, "{t}"), &token, "unknown");
}

#[test]
fn promises_hold_while_the_history_overflows() {
    let primary = Server::with(&["--guard.tags-max", "1000"]);
    let replica = primary.replica(&["--guard.tags-max", "1000"]);
    Setup::on([&primary, &replica]).check(|run| {
        let mut admin = primary.connect();
        for round in 0..10 {
            let flood = (0..1500).map(|n| format!("GUARD.INVALIDATETAG noise:{round}:{n}"));
            run.fault(Effect::Interrupts, || admin.pipeline(flood));
            run.work(200);
        }
        faults::resync_fully(run, &primary, &replica);
    });
    assert_eq!(primary.connect().info_int("guard_tags_remembered"), 1000);
}
