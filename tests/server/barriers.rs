//! GUARD.AWAIT, the feeds that it waits for, and reads that show its proof.

use crate::script::Script;
use crate::support::{blocked, build_filter, crowd, mark, rewrite_aof, set_policies, total};
use testkit::{Connection, Server, Setting, eventually, sleep_ms, without};

const FEED: &str = r#"{"name":"f","caches":[{"prefixes":["{o}:"],"ids":"[0-9]+","spare":["{o}:7:"],"filter":"{o}"}]}"#;
const PROOF: &str = "0000000000000001-0-2";
const ROUND: &str = "GUARD.FEEDMARK f 1 2 ROUND 999999 => 1";

fn mark_feed(redis: &mut Connection, name: &str) {
    let time = redis.call("TIME");
    let now = time.at(0).int() * 1000 + time.at(1).int() / 1000;
    assert_eq!(redis.call(format!("GUARD.FEEDMARK {name} 1 2 MARK {now} 1h")), "1");
}

fn follow(server: &Server) -> Script {
    let mut script = Script::on(server);
    mark_feed(
        script.run(&format!("GUARD.FEEDSET feed {FEED}\nGUARD.FEEDOPEN {FEED} SESSION 1")),
        "f",
    );
    script
}

#[test]
fn a_round_releases_those_who_had_come_and_replicates_nothing() {
    let server = Server::start();
    let mut script = follow(&server);
    let changes = script.info_int("rdb_changes_since_last_save");
    let (mut follower, mut first) = (server.connect(), server.connect());
    follower.send("GUARD.FEEDWAIT feed f 1 0 1m");
    eventually("the follower listens", || script.info_int("blocked_clients") == 1);
    first.send("GUARD.AWAIT {o}:1 1m");
    let last = follower.receive().int();
    let mut second = blocked(&server, "GUARD.AWAIT {o}: 1m");
    script
        .run(&format!("GUARD.FEEDMARK f 1 2 ROUND {last} => 1"))
        .expect(&mut first, &format!("[OK {PROOF}]"));
    assert_eq!(total(&mut script, "barrier_waiters"), 1);
    script.run(&format!(
        "GUARD.FEEDWAIT feed f 1 {last} 1m => {}\nGUARD.FEEDMARK f 1 1 ROUND 999999",
        last + 1
    ));
    script.expect(&mut second, "[REPAIRING 0000000000000001-0-1]");
    assert_eq!(script.info_int("rdb_changes_since_last_save"), changes);
    assert_eq!(script.call("GUARD.STATS").json()["feeds"][0]["barriers"], 2);
}

#[test]
fn it_says_why_it_cannot_wait() {
    follow(&Server::start()).run(
        "
        GUARD.AWAIT other 1s           => [UNFOLLOWED nil]
        GUARD.AWAIT {o}:7:session 1s   => [UNFOLLOWED nil]
        GUARD.AWAIT {o}:1 0            => -ERR timeout must be from 1ms to 1m
        GUARD.AWAIT {o}:1 20ms         => [TIMEOUT nil]
        EVAL return(redis.pcall('GUARD.AWAIT',KEYS[1],'1s')) 1 {o}:1 => -ERR cannot in MULTI or a script
        GUARD.FEEDMARK f 2 2           => 0
        GUARD.FEEDWAIT feed f 2 0 1m   => nil
        GUARD.FEEDMARK f 1 22          => -ERR a digit for each cache
        GUARD.FEEDMARK f 1 2 MARK 1 1s => 1
        GUARD.AWAIT {o}:1 1m           => [LAPSED nil]
        GUARD.FEEDOPEN {               => -ERR is not a feed's JSON
        GUARD.FEEDDEL f                => 1
        GUARD.AWAIT {o}:1 1s           => [UNFOLLOWED nil]
    ",
    );
}

#[test]
fn a_key_that_two_followers_feed_waits_for_both() {
    let server = Server::start();
    let mut script = follow(&server);
    mark_feed(
        script.run(
            r#"GUARD.FEEDOPEN {"name":"g","caches":[{"tagged_prefixes":["{o}:"]}]} SESSION 1"#,
        ),
        "g",
    );
    let mut waiter = blocked(&server, "GUARD.AWAIT {o}:1 1m");
    assert_eq!(total(script.run(ROUND), "barrier_waiters"), 1);
    script.run("GUARD.FEEDMARK g 1 0 ROUND 999999").expect(&mut waiter, "[REPAIRING *]");
}

#[test]
fn waiters_that_hang_up_or_lose_their_feed_are_gone() {
    let server = Server::start();
    let mut script = follow(&server);
    let mut waiters = crowd(&server, "GUARD.AWAIT {o}:1 1m", 50);
    waiters.truncate(1);
    eventually("they are forgotten", || total(&mut script, "barrier_waiters") == 1);
    script.run("GUARD.SETNULL {o}:1\nFLUSHALL").expect(&mut waiters[0], "[LAPSED nil]");
    script.run("GUARD.FEEDMARK f 1 2 => 0\nGUARD.AWAIT {o}:1 1m => [LAPSED nil]");
}

#[test]
fn a_read_serves_only_what_its_proof_covers() {
    let server = Server::start();
    let mut script = follow(&server);
    build_filter(&mut script, "{o}", "0.000001 100", 1..5);
    build_filter(&mut script, "{o}unfed", "0.000001 100", 1..5);
    mark(&mut script, "{o}", 0, "1h");
    let table = "
        SET {o}:1 v
        SET {o}:abc v
        GUARD.SETNULL {o}:2
        GUARD.SETNULL {o}:3 TAGS 1 t
        GUARD.GET {o}:1                               => [HIT v nil -1]
        GUARD.GET {o}:1 AFTER none                    => [HIT v nil -1]
        GUARD.GET {o}:1 MAXSTALE 1h BRIEF             => v
        GUARD.GET {o}:1 MAXSTALE 0                    => [UNCONFIRMED nil nil 0 0 0 {o}:]
        GUARD.GET {o}:1 MAXSTALE 0 AFTER @2           => [HIT v nil -1]
        GUARD.GET {o}:1 MAXSTALE 0 AFTER @1           => [BYPASS nil nil 0 0 0 {o}:]
        GUARD.GET {o}:1 MAXSTALE 0 AFTER 2-0-2        => [BYPASS nil nil 0 0 0 {o}:]
        GUARD.GET {o}:abc MAXSTALE 1h AFTER @2        => [BYPASS nil nil 0 0 0 {o}:]
        GUARD.GET {o}:2                               => [NULL nil nil ~30000 0 0 {o}:]
        GUARD.GET_RO {o}:2                            => [NULL nil nil ~30000 0 0 {o}:]
        GUARD.GET {o}:2 MAXSTALE 1h                   => [UNCONFIRMED nil nil 0 0 0 {o}:]
        GUARD.GET {o}:2 AFTER @1                      => [NULL nil nil * 0 0 {o}:]
        GUARD.GET {o}:2 AFTER @0                      => [BYPASS nil nil 0 0 0 {o}:]
        GUARD.GET {o}:3 AFTER @1                      => [BYPASS nil nil 0 0 0 {o}:]
        GUARD.GET {o}:3 AFTER @2                      => [NULL nil nil * 1 0 {o}:]
        GUARD.GET {o}:4 MAXSTALE 0 LEASE 1m           => [MISS nil $token 60000 0 60000 {o}:]
        GUARD.GET {o}:4 MAXSTALE 0 AFTER @2           => [BUSY nil nil * 0 0 {o}:]
        GUARD.GET {o}:4 MAXSTALE 0 AFTER none WAIT 1m => [BYPASS nil nil 0 0 0 {o}:]
        GUARD.GET {o}:9 FILTER {o} 9 AFTER @0         => [ABSENT nil nil * 0 0 {o}:]
        GUARD.GET {o}:9 FILTER {o} 9 AFTER none       => [BYPASS nil nil 0 0 0 {o}:]
        GUARD.GET {o}:9 FILTER {o}unfed 9 AFTER @2    => [BYPASS nil nil 0 0 0 {o}:]
        GUARD.SETNULL {o}:1 DELETED                   => OK
        EXISTS {o}:1                                  => 0
        GUARD.BFCHECK {o} 9 GATE AFTER @0             => ABSENT
        GUARD.BFCHECK {o} 9 GATE AFTER none           => OPEN
    ";
    script.run(&table.replace('@', "0000000000000001-0-"));
    let explained = script.call("GUARD.EXPLAIN {o}:2");
    let feed = ["feed", "feed_prefix", "feed_state"].map(|it| explained.field(it).to_string());
    assert_eq!(feed, ["f", "{o}:", "current"]);
}

#[test]
fn a_proof_named_filter_takes_no_filter_past_the_acl() {
    without(&[Setting::Cluster], "Redis 8 finds the word FILTER to be in another slot");
    Script::on(&Server::start()).run(
        "
        ACL SETUSER app on nopass +@all ~k ~FILTER
        AUTH app any
        GUARD.GET k AFTER filter FILTER secret 1 => -NOPERM
    ",
    );
}

#[test]
fn a_feed_belongs_to_its_database_and_a_swap_ends_its_session() {
    without(&[Setting::Cluster], "it needs a second database");
    follow(&Server::start()).run(
        "
        SELECT 1
        GUARD.AWAIT {o}:1 1m => [UNFOLLOWED nil]
        SELECT 0
        SWAPDB 0 1
        GUARD.FEEDMARK f 1 2 => 0
        GUARD.AWAIT {o}:1 1m => [LAPSED nil]
    ",
    );
}

#[test]
fn a_restart_and_a_promotion_leave_a_key_followed_and_not_current() {
    let aof = ["--appendonly", "yes", "--appendfsync", "always"];
    let bare = [&aof[..], &["--aof-use-rdb-preamble", "no"]].concat();
    let snapshot: fn(&mut Connection) = |redis| assert_eq!(redis.call("SAVE"), "OK");
    let table = format!(
        "GUARD.AWAIT {{o}}:1 1m => [LAPSED nil]\nGUARD.GET {{o}}:1 AFTER {PROOF} => [BYPASS nil nil 0 0 0 {{o}}:]"
    );
    without(&[Setting::Cluster, Setting::Aof], "it sets up its own persistence and replicas");
    without(&[Setting::MinReplicas], "it promotes a lone replica");
    for (args, save) in
        [(&[][..], snapshot), (&aof, |_| ()), (&aof, rewrite_aof), (&bare, rewrite_aof)]
    {
        let mut server = Server::with(args);
        save(follow(&server).run("GUARD.SETNULL {o}:1 5m"));
        server.restart();
        Script::on(&server).run(&table);
    }
    let primary = Server::start();
    let early = primary.replica(&[]);
    let mut script = follow(&primary);
    script.run("GUARD.SETNULL {o}:1 5m");
    let [late, forgetful] = [(); 2].map(|()| primary.replica(&[]));
    for replica in [early, late] {
        replica.catch_up_with(&primary);
        Script::on(&replica).run("GUARD.AWAIT {o}:1 1m => -READONLY\nREPLICAOF NO ONE").run(&table);
    }
    script.run("DEL feed\nGUARD.FEEDDEL f => 1");
    forgetful.catch_up_with(&primary);
    assert_eq!(forgetful.connect().call("GUARD.GET_RO {o}:1").at(6), "");
}

#[test]
fn an_audited_row_is_a_false_absent_only_if_its_change_never_comes() {
    let server = Server::start();
    let mut script = follow(&server);
    set_policies(&mut script, r#"{"{o}:": {"gate_audit": 1}}"#);
    build_filter(&mut script, "{o}", "0.000001 100", 1..5);
    mark(&mut script, "{o}", 0, "1h");
    script.run(
        "
        GUARD.GET {o}:8 FILTER {o} 8 LEASE 1m  => [MISS nil $new * * * *]
        GUARD.SETJITTER {o}:8 v TOKEN $new     => OK
        GUARD.GET {o}:9 FILTER {o} 9 LEASE 1m  => [MISS nil $lost * * * *]
        GUARD.SETJITTER {o}:9 v TOKEN $lost    => OK
        GUARD.INVALIDATE {o}:8 FILTER {o} 8
    ",
    );
    assert_eq!(total(&mut script, "false_absent"), 0);
    sleep_ms(5);
    mark_feed(&mut script, "f");
    assert_eq!(total(&mut script, "false_absent"), 1);
}
