//! Faults that leave the primary's process running, so that any number can follow each other.

use super::replicas::{await_online, is_primary};
use super::table::{self, HOT_ROWS, LOCKS, SHARDS};
use super::{Effect, Run};
use testkit::{Connection, Server, Setting, eventually, sleep_ms};

/// The keys that hold leases, locks and filters all the time.
pub fn busy_keys() -> Vec<String> {
    let rows = (0..HOT_ROWS).map(table::key);
    rows.chain((0..LOCKS).map(table::lock)).chain((0..SHARDS).map(table::filter)).collect()
}

pub fn blocked_clients(admin: &mut Connection) -> Vec<String> {
    clients_with(admin, " flags=b ")
}

fn clients_with(admin: &mut Connection, text: &str) -> Vec<String> {
    let clients = admin.call("CLIENT LIST TYPE normal").to_string();
    let chosen = clients.lines().filter(|line| line.contains(text));
    chosen.filter_map(|line| line.split(' ').next()?.strip_prefix("id=")).map(Into::into).collect()
}

pub fn await_waiter(admin: &mut Connection) {
    eventually("someone waits", || admin.info_int("guard_waiters") > 0);
}

/// Long enough for every lease and lock to lapse meanwhile, with waiters behind it.
pub fn pause_writes(run: &Run, server: &Server) {
    let mut admin = server.connect();
    await_waiter(&mut admin);
    run.fault(Effect::Interrupts, || {
        assert_eq!(admin.call("CLIENT PAUSE 60000 WRITE"), "OK");
        sleep_ms(80);
        assert_eq!(admin.call("CLIENT UNPAUSE"), "OK");
    });
}

pub fn kill_waiters(run: &Run, server: &Server) {
    end_waits(run, server, " flags=b ", |id| format!("CLIENT KILL ID {id}"));
}

/// Without ERROR: with it, the server answers twice if the client has only just been served.
pub fn unblock_waiters(run: &Run, server: &Server) {
    // To everyone, since on a slow server a wait that the list shows is over before we can end it.
    end_waits(run, server, "", |id| format!("CLIENT UNBLOCK {id}"));
}

fn end_waits(run: &Run, server: &Server, of_whom: &str, command: fn(&String) -> String) {
    let mut admin = server.connect();
    eventually("a wait is ended", || {
        let lines: Vec<String> = clients_with(&mut admin, of_whom).iter().map(command).collect();
        run.fault(Effect::Interrupts, || admin.pipeline(lines).iter().any(|reply| *reply == "1"))
    });
}

/// Redis's FAILOVER: the primary pauses, lets its replica catch up, and becomes its replica.
pub fn swap_roles(run: &Run, primary: &Server, replica: &Server) {
    await_online(replica, primary);
    let mut admin = primary.connect();
    await_waiter(&mut admin);
    run.fault(Effect::Interrupts, || {
        assert_eq!(admin.call("FAILOVER"), "OK");
        eventually("the roles are swapped", || {
            is_primary(replica) && primary.connect().info("master_failover_state") == "no-failover"
        });
    });
    await_online(primary, replica);
}

pub fn flush(run: &Run, server: &Server) {
    let mut admin = server.connect();
    for line in ["FLUSHALL", "FLUSHDB ASYNC", "FLUSHALL ASYNC", "SWAPDB 0 1"] {
        assert_eq!(admin.call("SELECT 1"), "OK");
        assert_eq!(admin.pipeline(["FLUSHDB", "SELECT 0"])[1], "OK");
        await_waiter(&mut admin);
        assert_eq!(run.fault(Effect::Empties, || admin.call(line)), "OK");
        run.work(100);
    }
}

pub fn take_keys_away(run: &Run, server: &Server) {
    let mut admin = server.connect();
    for (index, key) in busy_keys().iter().enumerate() {
        let line =
            if index % 2 == 0 { format!("RENAME {key} taken") } else { format!("MOVE {key} 2") };
        run.fault(Effect::DropsKeys, || admin.call(line));
        run.work(20);
    }
    assert_eq!(admin.pipeline(["DEL taken", "SELECT 2", "FLUSHDB"])[2], "OK");
}

/// Each key goes away and comes back within a transaction, so the checker excuses nothing.
pub fn juggle_keys(run: &Run, server: &Server) {
    let mut admin = server.connect();
    for key in busy_keys() {
        let trips = [
            format!("RENAME {key} away; RENAME away {key}"),
            format!("COPY {key} away; COPY away {key} REPLACE; DEL away"),
            format!("MOVE {key} 3; SELECT 3; MOVE {key} 0; SELECT 0"),
            "SWAPDB 0 3; SWAPDB 0 3".to_owned(),
        ];
        for trip in trips {
            let replies = admin.pipeline(format!("MULTI; {trip}; EXEC").split(';'));
            assert!(replies.last().is_some_and(|reply| !reply.items().is_empty()));
        }
        run.work(20);
    }
}

pub fn resync_partly(run: &Run, primary: &Server, replica: &Server) {
    resync(run, primary, replica, "sync_partial_ok", &[]);
}

pub fn resync_fully(run: &Run, primary: &Server, replica: &Server) {
    resync(run, primary, replica, "sync_full", &["DEBUG CHANGE-REPL-ID"]);
}

fn resync(run: &Run, primary: &Server, replica: &Server, counter: &str, first: &[&str]) {
    await_online(replica, primary);
    let mut admin = primary.connect();
    let before = admin.info_int(counter);
    while_replica_is_away(run, || {
        admin.pipeline(first.iter().chain(&["CLIENT KILL TYPE replica"]));
        eventually(&format!("{counter} rises"), || admin.info_int(counter) > before);
        await_online(replica, primary);
    });
}

/// Under `min-replicas-to-write`, nothing is granted until it is back.
pub fn while_replica_is_away(run: &Run, away_and_back: impl FnOnce()) {
    if run.setup.settings.has(Setting::MinReplicas) {
        run.fault(Effect::Interrupts, away_and_back);
    } else {
        away_and_back();
    }
}
