//! A load that does not end well leaves the old filter gating, and no build behind.

use crate::support::{Running, cli, info, lines, members, run};
use std::fs;
use testkit::{Connection, Server, eventually};

const OLD: std::ops::Range<u32> = 1_000_000..1_000_100;
const NEW: std::ops::Range<u32> = 0..10_000;

fn server_with_old_filter() -> Server {
    let server = Server::start();
    run(&mut cli(&server.url(), "load f --error-rate 1e-6"), lines(OLD)).succeeded("100 ids");
    assert_eq!(server.connect().call("CONFIG RESETSTAT"), "OK");
    server
}

#[track_caller]
fn assert_untouched(redis: &mut Connection) {
    assert_eq!((members(redis, "f", OLD), members(redis, "f", NEW)), (100, 0));
    assert_eq!((info(redis, "f", "gating"), info(redis, "f", "building")), (1.0, 0.0));
}

/// Returns once the server has some of the ids.
fn load_halfway(server: &Server, args: &str) -> Running {
    let mut load = Running::start(&mut cli(&server.url(), args));
    load.feed(lines(NEW));
    await_ids(&mut server.connect());
    load
}

fn await_ids(redis: &mut Connection) {
    eventually("ids arrive", || {
        redis.call("INFO commandstats").to_string().to_lowercase().contains("guard.bfload")
    });
}

#[test]
fn bad_short_or_empty_input_commits_nothing() {
    let server = server_with_old_filter();
    for (args, input, cause) in [
        ("", String::new(), "the input has no ids"),
        ("", "\u{feff}\r\n\r\n".into(), "the input has no ids"),
        ("--column id", "id,note\n".into(), "the input has no ids"),
        ("--min-ids 10001", lines(NEW), "has 10000 ids, but --min-ids is 10001"),
        ("", lines(NEW) + "1,2\n", "line 10001: it has several fields"),
    ] {
        let path = server.dir().join("ids");
        fs::write(&path, &input).unwrap();
        let args = format!("load f {args}");
        run(&mut cli(&server.url(), &args), input).failed(cause).failed("Nothing was committed");
        run(cli(&server.url(), &args).arg(path), "").failed(cause);
        assert_untouched(&mut server.connect());
    }
}

#[test]
fn a_command_that_fails_halfway_commits_nothing() {
    let server = server_with_old_filter();
    for (script, cause) in [("cat; exit 3", "exit status: 3"), ("cat; kill -9 $$", "signal: 9")] {
        run(cli(&server.url(), "load f -- sh -c").arg(script), lines(NEW)).failed(cause);
        assert_untouched(&mut server.connect());
    }
    run(&mut cli(&server.url(), "load f -- ./missing"), "").failed("cannot run ./missing");
    assert_untouched(&mut server.connect());
}

#[test]
fn a_signal_commits_nothing_whether_or_not_the_input_ends_with_it() {
    for (signal, input_ends) in [("INT", true), ("TERM", false)] {
        let server = server_with_old_filter();
        let load = load_halfway(&server, "load f");
        load.signal(signal);
        if input_ends { load.finish() } else { load.wait() }.failed("interrupted");
        assert_untouched(&mut server.connect());
    }
}

#[test]
fn a_commit_that_has_begun_is_finished_despite_a_signal() {
    let server = Server::start();
    let mut redis = server.connect();
    let producer = "echo 1; exec >&-; read -r go";
    let mut load = Running::start(cli(&server.url(), "load f --shards 4 -- sh -c").arg(producer));
    await_ids(&mut redis);
    assert_eq!(redis.call("CLIENT PAUSE 60000 WRITE"), "OK");
    load.feed("go\n");
    eventually("the commit is held up", || redis.info_int("blocked_clients") == 1);
    let connections = redis.info_int("total_connections_received");
    load.signal("INT");
    assert_eq!(redis.call("CLIENT UNPAUSE"), "OK");
    load.finish().succeeded("gating");
    assert_eq!(info(&mut redis, "f:4:{3}", "gating"), 1.0);
    assert_eq!(redis.info_int("total_connections_received"), connections);
}

#[test]
fn a_restart_halfway_commits_nothing() {
    let mut server = server_with_old_filter();
    let mut load = load_halfway(&server, "load f");
    assert_eq!(server.connect().call("SAVE"), "OK");
    server.restart();
    load.feed(lines(NEW));
    load.finish().failed("Nothing was committed");
    assert_eq!(server.connect().call("GUARD.BFTRUST f"), "OK");
    assert_untouched(&mut server.connect());
}

#[test]
fn a_second_load_is_refused_and_the_first_goes_on() {
    let server = Server::start();
    let first = load_halfway(&server, "load f --shards 2");
    run(&mut cli(&server.url(), "load f --shards 2"), "x").failed("another load of f:2:{0}");
    first.finish().succeeded("10,000 ids");
}

#[test]
fn a_shard_that_cannot_be_reserved_frees_the_others() {
    let server = Server::start();
    let mut redis = server.connect();
    assert_eq!(redis.call("GUARD.BFRESERVE f:4:{2} 0.01 100 TOKEN theirs"), "theirs");
    run(&mut cli(&server.url(), "load f --shards 4"), lines(NEW)).failed("another load of f:4:{2}");
    assert_eq!(redis.call("KEYS *"), "[f:4:{2}]");
    assert_eq!(redis.call("GUARD.BFCOMMIT f:4:{2} theirs"), "OK");
}

#[test]
fn a_commit_that_fails_on_one_shard_says_how_far_it_got() {
    let server = Server::start();
    let mut redis = server.connect();
    let mut load = Running::start(&mut cli(&server.url(), "load f --shards 64"));
    eventually("every shard is reserved", || redis.call("DBSIZE") == "64");
    assert_eq!(redis.call("DEL f:64:{5}"), "1");
    load.feed("123456789");
    load.finish().failed("cannot commit f:64:{5}").failed("The 5 shards before it were committed");
    assert_eq!(redis.call("DBSIZE"), "5");
    assert_eq!(redis.call("GUARD.BFEXISTS f:64:{3} 123456789"), "1");
}

#[test]
fn bad_arguments_are_named_and_change_nothing() {
    let server = Server::start();
    let mut redis = server.connect();
    redis.call("SET text value");
    for (args, cause) in [
        ("f --shards 0", "--shards"),
        ("f --capacity 0", "--capacity"),
        ("f --capacity 1000000000000000000", "cannot reserve f: ERR"),
        ("f --error-rate 1", "between 0 and 1"),
        ("f --error-rate nan", "between 0 and 1"),
        ("f --trust 30", "such as 250ms"),
        ("f no-such-file", "cannot read no-such-file"),
        ("f .", ". is a directory"),
        ("{f} --shards 2", "cannot contain '{'"),
        ("f:4:{*}", "stands for shards: give f --shards 4"),
        ("text", "WRONGTYPE"),
    ] {
        run(&mut cli(&server.url(), &format!("load {args}")), "1").failed(cause);
    }
    assert_eq!(redis.call("KEYS *"), "[text]");
    assert_eq!(redis.call("GET text"), "value");
}
