//! CLIENT TRACKING and keyspace events.

use crate::script::Script;
use crate::support::{ids, total};
use redis::PushInfo;
use std::sync::mpsc::Receiver;
use testkit::{Connection, Reply, Server, eventually};

struct Listener(Connection, Receiver<PushInfo>);

impl Listener {
    fn new(server: &Server, command: &str) -> Self {
        let mut connection = server.connect_resp3();
        let pushes = connection.pushes();
        connection.0.send_packed_command(format!("{command}\r\nPING\r\n").as_bytes()).unwrap();
        while connection.receive() != "PONG" {}
        Self(connection, pushes)
    }

    /// The last field of each message pushed so far.
    fn heard(&mut self) -> String {
        self.0.send("PING");
        while self.0.receive() != "PONG" {}
        let last = |push: PushInfo| push.data.last().map(|value| Reply(value.clone()).to_string());
        self.1.try_iter().filter_map(last).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn both_reads_are_tracked_and_only_changes_invalidate() {
    let server = Server::start();
    let (mut script, mut tracker) =
        (Script::on(&server), Listener::new(&server, "CLIENT TRACKING on"));
    for read in ["GUARD.GET k", "GUARD.GET_RO k"] {
        for held in ["GUARD.SETJITTER k v", "GUARD.SETJITTER k v STALE 1m", "GUARD.SETNULL k"] {
            script.run(held);
            tracker.0.call(read);
            script.run("GUARD.GET k\nGUARD.SETJITTER k w TOKEN void => nil");
            assert_eq!(tracker.heard(), "", "{read} after {held}");
            script.run("GUARD.INVALIDATE k");
            assert_eq!(tracker.heard(), "[k]", "{read} after {held}");
        }
    }
}

#[test]
fn a_woken_waiter_is_still_tracked_from_redis_7_2() {
    let server = Server::start();
    let (mut script, mut tracker) =
        (Script::on(&server), Listener::new(&server, "CLIENT TRACKING on"));
    script.run("GUARD.GET k LEASE 1m => [MISS nil $t *]");
    tracker.0.send("GUARD.GET k WAIT 60s");
    eventually("it waits", || total(&mut script, "waiters") == 1);
    script.run("GUARD.SETJITTER k v TOKEN $t");
    while !matches!(tracker.0.receive().0, redis::Value::Array(_)) {}
    tracker.heard();
    script.run("GUARD.INVALIDATE k");
    assert_eq!(tracker.heard(), if server.version() < (7, 2) { "" } else { "[k]" });
}

#[test]
fn each_change_sends_its_keyspace_event() {
    let server = Server::with(&["--notify-keyspace-events", "KA"]);
    let (mut script, mut listener) =
        (Script::on(&server), Listener::new(&server, "SUBSCRIBE __keyspace@0__:k"));
    listener.heard();
    for (command, events) in [
        ("GUARD.GET k", "guard.update"),
        ("GUARD.SETJITTER k v", "set expire"),
        ("GUARD.GET k", ""),
        ("GUARD.SETJITTER k v STALE 1m", "guard.set"),
        ("GUARD.SETNULL k", "guard.setnull"),
        ("GUARD.INVALIDATE k", "del"),
        ("GUARD.LOCK k 1m TOKEN t", "set expire"),
        ("GUARD.RENEW k t 2m", "expire"),
        ("GUARD.UNLOCK k t", "del"),
        ("GUARD.THROTTLE k 1 1h\nDEL k", "guard.throttle del"),
        ("GUARD.BFRESERVE k 0.01 100 TOKEN t", "guard.bfreserve"),
        ("GUARD.BFLOAD k t 1", "guard.bfload"),
        ("GUARD.BFCOMMIT k t", "guard.bfcommit"),
        ("GUARD.BFADD k 2", "guard.bfadd"),
        ("GUARD.BFSUSPEND k", "guard.bfsuspend"),
        ("GUARD.BFRESERVE k 0.01 100 TOKEN t\nGUARD.BFABORT k t", "guard.bfreserve guard.bfabort"),
    ] {
        script.run(command);
        assert_eq!(listener.heard(), events, "{command}");
    }
}

#[test]
fn a_filter_past_seventy_percent_warns_once() {
    let server = Server::with(&["--notify-keyspace-events", "EA"]);
    let mut listener = Listener::new(&server, "SUBSCRIBE __keyevent@0__:guard.nearly-full");
    listener.heard();
    let mut script = Script::on(&server);
    script.run("GUARD.BFRESERVE f 0.000001 100 TOKEN t\nGUARD.BFCOMMIT f t");
    for (added, heard) in [(0..70, ""), (70..71, "f"), (71..500, "")] {
        script.run(&format!("GUARD.BFADD f {}", ids(added)));
        assert_eq!(listener.heard(), heard);
    }
    assert_eq!(server.log().matches("filter 'f' is over 70%").count(), 1);
}
