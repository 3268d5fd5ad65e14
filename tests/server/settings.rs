//! Each setting that `SERVER_SETTINGS` names is really in force, judged by what the server does.

use crate::script::Script;
use crate::support::ids;
use std::panic::{AssertUnwindSafe, catch_unwind};
use testkit::{Connection, Server, Setting, Settings, eventually, fill_memory, skip};

#[test]
fn a_mistake_in_the_list_is_an_error() {
    let complaint = |list| Settings::parse(list).err().unwrap_or_default();
    assert!(complaint("aof,io-thread").starts_with("'io-thread' is not one of io-threads,aof,"));
    assert_eq!(complaint("allkeys-lru,volatile-ttl"), "'volatile-ttl' is a second eviction policy");
    assert_eq!(complaint("aof,tls"), "");
}

#[test]
fn every_named_setting_is_in_force() {
    let settings = Settings::current();
    if settings == Settings::default() {
        return skip("everything", "SERVER_SETTINGS names none");
    }
    for (name, setting) in settings.iter() {
        let mut server = Server::start();
        let mut script = Script::on(&server);
        match setting {
            Setting::IoThreads => threads_read_commands(&server),
            Setting::Aof => {
                script.run("GUARD.SETNULL k 5m");
                eventually("the AOF is written", || script.info_int("aof_buffer_length") == 0);
                server.restart();
                script.move_to(&server).run("GUARD.GET k => [NULL nil nil *]");
            }
            Setting::Replica => a_replica_that_differs_fails_the_test(server),
            Setting::Lazyfree => {
                let before = script.info_int("lazyfreed_objects");
                script.run(&format!("SADD large text {}\nDEL large", ids(0..1000)));
                eventually("a thread frees it", || script.info_int("lazyfreed_objects") > before);
            }
            Setting::Defrag if script.call("CONFIG GET activedefrag").at(1) == "no" => {
                script.run("CONFIG SET activedefrag yes => -ERR Jemalloc");
            }
            Setting::Defrag => {
                script.pipeline((0..5000).map(|key| format!("GUARD.SETNULL {key} 5m")));
                script
                    .pipeline((0..5000).filter(|key| key % 4 > 0).map(|key| format!("DEL {key}")));
                eventually("values move", || script.info_int("active_defrag_hits") > 0);
            }
            Setting::Eviction => {
                if settings.evicts_any_key() {
                    fill_memory(&server);
                }
                let before = script.info_int("evicted_keys");
                script.run("SETRANGE k 1000000 x");
                eventually("a write evicts", || script.info_int("evicted_keys") > before);
                assert_eq!(script.info("maxmemory_policy"), name);
            }
            Setting::MinReplicas => {
                script
                    .run("GUARD.GET k\nACL SETUSER default -psync -sync\nCLIENT KILL TYPE replica");
                // Not SYNC: a replica that was just refused PSYNC tries that, and then keeps no offset.
                script.run("GUARD.GET k => -NOREPLICAS\nACL SETUSER default +psync");
            }
            Setting::Tls => {
                let plain = Connection::open(&format!("redis://127.0.0.1:{}", server.port));
                assert!(plain.and_then(|mut plain| plain.try_call("PING")).is_err());
                script.run("CONFIG GET port => [port 0]");
            }
            Setting::Acl => {
                script.run("GUARD.GET FILTER => -NOPERM\nGUARD.GET k FILTER WAIT 1 => -NOPERM");
            }
            Setting::Cluster => {
                script.run("MGET a b => -CROSSSLOT");
            }
        }
    }
}

/// Redis 7 wakes its threads only when several clients are due a reply at once.
fn threads_read_commands(server: &Server) {
    let mut clients: Vec<Connection> = (0..16).map(|_| server.connect()).collect();
    eventually("an I/O thread has read", || {
        for _ in 0..20 {
            clients.iter_mut().for_each(|client| client.send("GUARD.GET k"));
            clients.iter_mut().for_each(|client| assert!(!client.receive().is_error()));
        }
        clients[0].info_int("io_threaded_reads_processed") > 0
    });
}

fn a_replica_that_differs_fails_the_test(server: Server) {
    let port = server.connect().call("ROLE").at(2).at(0).at(1).int();
    let url = server.settings().url(u16::try_from(port).unwrap());
    Script::over(Connection::open(&url).unwrap()).run("CONFIG SET replica-read-only no\nSET k v");
    let failure = catch_unwind(AssertUnwindSafe(|| drop(server))).unwrap_err();
    assert!(failure.downcast_ref::<String>().unwrap().contains("k string"));
}
