//! GUARD.BFSYNC and its journals. The clients' scenarios check the copies that it makes.

use crate::script::Script;
use crate::support::{build_filter, ids, mark, set_policies, snapshot, total};
use testkit::{Connection, Reply, Server, Setting, eventually, without};

/// Syncs from that cursor until the copy is current, and returns the last reply.
fn catch_up(redis: &mut Connection, filter: &str, cursor: &str) -> Reply {
    let mut cursor = cursor.to_owned();
    for _ in 0..1000 {
        let reply = redis.call(format!("GUARD.BFSYNC {filter} {cursor}"));
        if reply.field("state") == "current" {
            return reply;
        }
        cursor = reply.field("cursor").to_string();
    }
    panic!("the copy never ends")
}

fn copied(server: &Server) -> (Script, String) {
    let mut script = Script::on(server);
    build_filter(&mut script, "f", "0.000001 1000", 0..10);
    let cursor = catch_up(&mut script, "f", "0").field("cursor").to_string();
    (script, cursor)
}

fn state(redis: &mut Connection, filter: &str, cursor: &str) -> String {
    redis.call(format!("GUARD.BFSYNC {filter} {cursor}")).field("state").to_string()
}

#[test]
fn it_says_why_there_is_no_copy_and_refuses_what_is_no_cursor() {
    let server = Server::start();
    let (mut script, _) = copied(&server);
    build_filter(&mut script, "compact", "0.01 1000 COMPACT", 0..10);
    build_filter(&mut script, "suspended", "0.01 1000", 0..10);
    script.run(
        "GUARD.BFSUSPEND suspended
        GUARD.BFADD uncommitted 1
        GUARD.BFRESERVE building 0.01 100
        SET text v
        GUARD.BFSYNC text 0             => -WRONGTYPE
        GUARD.BFSYNC f 1                => -ERR cursor must be 0, or the cursor of an earlier reply
        GUARD.BFSYNC f 1-2-3-4          => -ERR cursor must be
        GUARD.BFSYNC f 0 MAXBYTES -1    => -ERR MAXBYTES must be a whole number
        GUARD.BFSYNC f 0 COUNT 1        => -ERR unknown option",
    );
    assert_eq!(state(&mut script, "f", "1-2-3"), "new");
    script.run("CONFIG SET guard.journal-max-bytes 0");
    for (call, reason) in [
        ("missing 0", "not gating"),
        ("suspended 0", "not gating"),
        ("uncommitted 0", "not gating"),
        ("building 0", "not gating"),
        ("compact 0", "compact"),
        ("f 0 MAXBYTES 1000", "too large"),
        ("f 0", "no journal"),
    ] {
        let reply = script.call(format!("GUARD.BFSYNC {call}"));
        assert!(
            reply.field("state") == "none" && reply.field("reason") == reason,
            "{call}: {reply}"
        );
    }
    assert_eq!(total(&mut script, "journal_bytes"), 0);
}

#[test]
fn a_reply_has_the_new_adds_and_the_gate() {
    let server = Server::start();
    let (mut script, cursor) = copied(&server);
    let gate = |reply: &Reply| ["gating_ms", "mark_age", "dry_run"].map(|it| reply.field(it).int());
    script.run("GUARD.BFADD f 1 a b\nGUARD.INVALIDATE {f}c FILTER f c");
    let reply = server.connect_resp3().call(format!("GUARD.BFSYNC f {cursor}"));
    assert_eq!((reply.field("adds").bytes().len(), gate(&reply)), (3 * 9, [-1, 0, 0]));

    mark(&mut script, "f", 60_000, "1h");
    set_policies(&mut script, r#"{"order:": {"gate_audit": 1}}"#);
    let reply = script.call(format!("GUARD.BFSYNC f {} PREFIX order:", reply.field("cursor")));
    let [gating_ms, mark_age, dry_run] = gate(&reply);
    assert_eq!((gating_ms + mark_age, dry_run), (3_600_000, 1));
    assert!(mark_age >= 60_000 && reply.field("adds").bytes().is_empty());
}

#[test]
fn no_reply_is_over_256_kib() {
    let server = Server::start();
    let mut redis = server.connect();
    build_filter(&mut redis, "f", "0.01 500000", 0..10);
    let (mut cursor, mut longest, mut bits) = ("0".to_owned(), 0, 0);
    for round in 0..7 {
        let reply = redis.call(format!("GUARD.BFSYNC f {cursor}"));
        let strings = ["state", "cursor", "layers", "adds", "bits"];
        let payload: usize = strings.iter().map(|name| reply.field(name).bytes().len()).sum();
        // More than a name, a number and their framing take.
        longest = longest.max(payload + 20 * reply.items().len());
        bits += reply.field("bits").bytes().len() as i64;
        cursor = reply.field("cursor").to_string();
        if round == 1 {
            redis.call(format!("GUARD.BFADD f {}", ids(10..40_000))).int();
        }
    }
    assert!((250 << 10..=256 << 10).contains(&longest), "{longest}");
    assert_eq!(bits, redis.call("GUARD.BFINFO f").field("bytes").int());
}

#[test]
fn it_changes_nothing_that_is_stored_replicated_or_watched() {
    without(&[Setting::Eviction], "evictions are changes too");
    let server = Server::start();
    let replica = server.replica(&["--replica-read-only", "no"]);
    let (mut script, mut watcher) = (Script::on(&server), server.connect());
    script.run("CONFIG SET repl-ping-replica-period 3600");
    build_filter(&mut script, "f", "0.01 1000", 0..10);
    replica.catch_up_with(&server);
    let facts = |redis: &mut Connection| {
        let changes = redis.info("rdb_changes_since_last_save");
        (snapshot(redis), redis.call("DUMP f").bytes(), changes, redis.info("master_repl_offset"))
    };
    watcher.call("WATCH f");
    let before = facts(&mut script);
    catch_up(&mut script, "f", "0");
    assert_eq!(facts(&mut script), before);
    assert_eq!(watcher.pipeline(["MULTI", "PING", "EXEC"])[2], "[PONG]");
    assert!(replica.connect().call("GUARD.BFSYNC f 0").is_error());
    assert_eq!(total(&mut replica.connect(), "journals"), 0);
}

#[test]
fn a_journal_follows_its_value_and_ends_with_it() {
    without(&[Setting::Cluster], "it needs a second database");
    let server = Server::start();
    let (mut script, cursor) = copied(&server);
    script.run("COPY f twin\nRENAME f g\nMOVE g 1\nSWAPDB 0 1\nGUARD.BFADD g new\nGUARD.BFTRUST g");
    let reply = script.call(format!("GUARD.BFSYNC g {cursor}"));
    assert!(reply.field("state") == "current" && reply.field("adds").bytes().len() == 9, "{reply}");
    assert_eq!(state(script.run("SELECT 1\nGUARD.BFTRUST twin"), "twin", &cursor), "new");
    assert_eq!(total(&mut script, "journals"), 2);
    script.run("GUARD.BFSUSPEND twin\nSELECT 0\nUNLINK g");
    eventually("the journals are freed", || total(&mut script, "journal_bytes") == 0);
}

#[test]
fn a_commit_a_reload_and_a_change_of_role_each_start_a_new_copy() {
    without(&[Setting::Cluster, Setting::Replica, Setting::MinReplicas], "it changes its role");
    let server = Server::start();
    let (mut script, mut cursor) = copied(&server);
    // Nothing listens on port 0.
    for event in [
        "GUARD.BFRESERVE f 0.01 100 TOKEN t\nGUARD.BFCOMMIT f t",
        "DEBUG RELOAD",
        "REPLICAOF 127.0.0.1 0\nREPLICAOF NO ONE",
    ] {
        assert_eq!(state(&mut script, "f", &cursor), "current");
        assert_eq!(state(script.run(event).run("GUARD.BFTRUST f"), "f", &cursor), "new", "{event}");
        cursor = catch_up(&mut script, "f", &cursor).field("cursor").to_string();
    }
}

/// In a failover's pause, the next primary may already have taken an add.
#[test]
fn it_waits_in_a_write_pause_and_is_refused_on_a_primary_that_is_cut_off() {
    let server = Server::start();
    let (mut script, cursor) = copied(&server);
    let mut client = server.connect();
    script.run("CLIENT PAUSE 600000 WRITE");
    client.send(format!("GUARD.BFSYNC f {cursor}"));
    eventually("it waits", || script.info_int("blocked_clients") == 1);
    script.run("CLIENT UNPAUSE");
    assert_eq!(client.receive().field("state"), "current");
    let usual = script.call("CONFIG GET min-replicas-to-write").at(1);
    script.run("CONFIG SET min-replicas-to-write 9\nGUARD.BFSYNC f 0 => -NOREPLICAS");
    script.run(&format!("CONFIG SET min-replicas-to-write {usual}"));
}

#[test]
fn it_needs_only_read_access_to_the_filter() {
    let server = Server::start();
    let (mut script, cursor) = copied(&server);
    script.run("ACL SETUSER reader on nopass +guard.bfsync %R~f\nAUTH reader any");
    assert_eq!(state(&mut script, "f", &cursor), "current");
    script.run("GUARD.BFSYNC other 0 => -NOPERM");
}

#[test]
fn the_journal_takes_no_more_memory_than_its_limit_and_its_gauge_say() {
    without(&[Setting::Eviction], "other keys come and go");
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("CONFIG SET guard.journal-max-bytes 2mb");
    build_filter(&mut script, "f", "0.01 500000", 0..10);
    catch_up(&mut script, "f", "0");
    for start in (0..400_000).step_by(1000) {
        script.call(format!("GUARD.BFADD f {}", ids(start..start + 1000))).int();
    }
    let reported = total(&mut script, "journal_bytes");
    assert!((2_000_000..=2 << 20).contains(&reported), "{reported}");
    // In one transaction, so that no buffer of the server's grows or shrinks in between.
    let free = ["CONFIG SET guard.journal-max-bytes 0", "GUARD.STATS"];
    let replies =
        script.pipeline([&["MULTI", "INFO memory"], &free[..], &["INFO memory", "EXEC"]].concat());
    let used = |index| -> i64 {
        let info = replies[5].at(index).to_string();
        info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap().parse().unwrap()
    };
    let freed = used(0) - used(3);
    assert!((reported * 8 / 10..=reported).contains(&freed), "{freed} of {reported}");
}
