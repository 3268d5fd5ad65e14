//! Where the promises end: exactly what a failover or an old snapshot loses, and what
//! repairs it.

use crate::rig::replicas::await_online;
use testkit::{Connection, Server, Setting, eventually, without};

const BUILD: [&str; 3] =
    ["GUARD.BFRESERVE ids 1e-9 100 TOKEN t", "GUARD.BFLOAD ids t 1 2", "GUARD.BFCOMMIT ids t"];

/// Row 1 is cached, row 2 is being loaded, and a second build has begun. Returns row 2's token.
fn write_what_survives(client: &mut Connection) -> String {
    client.pipeline(BUILD);
    client.pipeline([
        "GUARD.SETJITTER row:{ids}:1 old 1h",
        "GUARD.BFRESERVE ids 1e-9 100 TOKEN begun",
    ]);
    client.call("GUARD.GET row:{ids}:2 LEASE 1h").at(2).to_string()
}

/// Rows 1 and 2 change, row 3 is created, row 4 is being loaded, and a lock is taken. Returns
/// row 4's token.
fn write_what_is_lost(client: &mut Connection) -> String {
    for row in 1..=3 {
        assert!(
            !client.call(format!("GUARD.INVALIDATE row:{{ids}}:{row} FILTER ids {row}")).is_error()
        );
    }
    assert_eq!(client.call("GUARD.LOCK lock 1h TOKEN first"), "first");
    client.call("GUARD.GET row:{ids}:4 LEASE 1h").at(2).to_string()
}

fn assert_losses_then_repair(client: &mut Connection, voided: &str, forgotten: &str) {
    let read = |client: &mut Connection, row: u32| {
        let reply = client.call(format!("GUARD.GET row:{{ids}}:{row} FILTER ids {row}"));
        format!("{} {}", reply.at(0), reply.at(1))
    };
    assert_eq!(read(client, 1), "HIT old", "an invalidated value is back");
    let fill = format!("GUARD.SETJITTER row:{{ids}}:2 old TOKEN {voided}");
    assert_eq!(client.call(fill), "OK", "a voided token fills");
    assert_eq!(client.call("GUARD.LOCK lock 1h TOKEN second"), "second", "a lock has two holders");

    // What was lost fails safe wherever the server can tell.
    assert_eq!(client.call(format!("GUARD.SETJITTER row:{{ids}}:4 v TOKEN {forgotten}")), "nil");
    assert_eq!(client.call("GUARD.UNLOCK lock first"), "0");
    assert!(client.call("GUARD.BFCOMMIT ids begun").to_string().contains("build is gone"));
    assert_eq!(client.call("GUARD.BFINFO ids").field("inherited"), "1");
    assert_eq!(client.call("GUARD.BFEXISTS ids 3"), "0", "the add is lost");
    assert_eq!(read(client, 3), "MISS nil");

    client.pipeline([BUILD[0], "GUARD.BFLOAD ids t 1 2 3", BUILD[2]]);
    client.pipeline((1..=3).map(|row| format!("GUARD.INVALIDATE row:{{ids}}:{row}")));
    assert_eq!([1, 2, 3].map(|row| read(client, row)), ["MISS nil"; 3]);
    assert_eq!(read(client, 9), "ABSENT nil");
    assert_eq!(client.call("GUARD.BFINFO ids").field("inherited"), "0");
}

#[test]
fn a_failover_loses_what_the_replica_lacked_and_the_remedy_repairs_it() {
    without(&[Setting::MinReplicas], "the promoted replica has none");
    let mut primary = Server::start();
    let replica = primary.replica(&[]);
    let mut client = primary.connect();
    let voided = write_what_survives(&mut client);
    replica.catch_up_with(&primary);
    client.pipeline(["ACL SETUSER default -psync -sync", "CLIENT KILL TYPE replica"]);
    let forgotten = write_what_is_lost(&mut client);
    assert_eq!(client.call("WAIT 1 10"), "0", "WAIT warns of it");

    primary.kill();
    let mut client = replica.connect();
    assert_eq!(client.call("REPLICAOF NO ONE"), "OK");
    assert_losses_then_repair(&mut client, &voided, &forgotten);
}

#[test]
fn an_old_snapshot_loses_the_same_and_has_the_same_remedy() {
    without(&[Setting::Aof], "the server would load that instead");
    let mut server = Server::start();
    let mut client = server.connect();
    let voided = write_what_survives(&mut client);
    assert_eq!(client.call("SAVE"), "OK");
    let forgotten = write_what_is_lost(&mut client);
    server.restart();
    assert_losses_then_repair(&mut server.connect(), &voided, &forgotten);
}

#[test]
fn a_failover_loses_nothing_that_wait_confirmed() {
    without(&[Setting::MinReplicas], "the promoted replica has none");
    let mut primary = Server::start();
    let replica = primary.replica(&[]);
    let mut client = primary.connect();
    let voided = write_what_survives(&mut client);
    let granted = write_what_is_lost(&mut client);
    assert_eq!(client.call("WAIT 1 0"), "1");

    primary.kill();
    let mut client = replica.connect();
    assert_eq!(client.call("REPLICAOF NO ONE"), "OK");
    assert_eq!(client.call("GUARD.BFTRUST ids"), "OK");
    assert_eq!(client.call("GUARD.GET row:{ids}:1 FILTER ids 1").at(0), "MISS");
    assert_eq!(client.call(format!("GUARD.SETJITTER row:{{ids}}:2 old TOKEN {voided}")), "nil");
    assert_eq!(client.call("GUARD.GET row:{ids}:3 FILTER ids 3").at(0), "MISS");
    assert_eq!(client.call(format!("GUARD.SETJITTER row:{{ids}}:4 v TOKEN {granted}")), "OK");
    assert_eq!(client.call("GUARD.LOCK lock 1h TOKEN second"), "nil");
}

/// A linked replica that applies nothing more.
fn stall(replica: &Server, primary: &Server) {
    await_online(replica, primary);
    assert_eq!(primary.connect().pipeline(["SET marker 1", "WAIT 1 0"])[1], "1");
    assert_eq!(replica.connect().call("CLIENT PAUSE 60000 WRITE"), "OK");
}

/// From Redis 7.2, WAIT covers a client's commands only up to the last that replicated something.
#[test]
fn wait_covers_a_retry_that_finds_its_work_already_done() {
    let commands = [
        "GUARD.INVALIDATE row:{ids} FILTER ids 3",
        "GUARD.BFADD ids 4",
        "GUARD.LOCK lock 1h TOKEN mine",
    ];
    let primary = Server::start();
    let replica = primary.replica(&[]);
    primary.connect().pipeline(BUILD.iter().chain(&["GUARD.SETJITTER row:{ids} old"]));
    stall(&replica, &primary);
    for command in commands {
        for attempt in ["first", "second"] {
            let replies = primary.connect().pipeline([command, "WAIT 1 50"]);
            assert_eq!(replies[1], "0", "{attempt} {command}");
        }
    }
}

#[test]
fn wait_covers_a_lock_that_came_by_waiting() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let (mut holder, mut waiter) = (primary.connect(), primary.connect());
    holder.call("GUARD.LOCK lock 1h TOKEN first");
    waiter.send_all(["GUARD.LOCK lock 1h TOKEN second WAIT 60s", "WAIT 1 50"]);
    eventually("it waits", || holder.info_int("guard_waiters") == 1);
    stall(&replica, &primary);
    assert_eq!(holder.call("GUARD.UNLOCK lock first"), "1");
    assert_eq!(waiter.receive(), "second");
    assert_eq!(waiter.receive(), "0");
}
