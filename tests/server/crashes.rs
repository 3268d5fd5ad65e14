//! Set-ups in which a careless use of the module API kills the server.

use crate::script::Script;
use crate::support::{snapshot, total};
use testkit::{Cluster, Server};

fn io_threads() -> Vec<&'static str> {
    let mut args = vec!["--io-threads", "2", "--appendonly", "yes"];
    let probe = Server::start();
    for (setting, value) in
        [("--io-threads-do-reads", "yes"), ("--io-threads-always-active", "yes")]
    {
        if !probe.connect().call(format!("CONFIG GET {}", &setting[2..])).items().is_empty() {
            args.extend([setting, value]);
        }
    }
    args
}

fn read_and_invalidate_from_twenty_clients(server: &Server) {
    std::thread::scope(|scope| {
        for client in 0..20 {
            scope.spawn(move || {
                let mut redis = server.connect();
                for round in 0..150 {
                    let replies = redis.pipeline((0..16).map(|step| {
                        let command = if step % 2 == 0 { "GET" } else { "INVALIDATE" };
                        format!("GUARD.{command} {{k}}{client}:{} FILTER {{k}}f {round}", step / 2)
                    }));
                    assert!(replies.iter().all(|reply| !reply.is_error()), "{replies:?}");
                }
            });
        }
    });
    assert_eq!(total(&mut server.connect(), "loads"), 20 * 150 * 8);
}

#[test]
fn filtered_reads_on_io_threads_leave_the_server_and_its_replica_whole() {
    let primary = Server::with(&io_threads());
    let replica = primary.replica(&[]);
    primary.connect().call("GUARD.BFADD {k}f first");
    read_and_invalidate_from_twenty_clients(&primary);
    replica.catch_up_with(&primary);
    assert_eq!(snapshot(&mut replica.connect()), snapshot(&mut primary.connect()));
}

#[test]
fn a_cluster_node_on_io_threads_survives_reads() {
    read_and_invalidate_from_twenty_clients(&Cluster::start(1, false, &io_threads()).nodes[0]);
}

#[test]
fn a_subscriber_that_asks_to_wait_gets_one_reply() {
    let server = Server::start();
    let mut subscriber = server.connect_resp3();
    let mut script = Script::on(&server);
    script.run("GUARD.GET k LEASE 1m\nGUARD.LOCK lock 1m");
    subscriber.send("SUBSCRIBE news");
    subscriber.receive();
    subscriber.send("GUARD.GET k WAIT 20ms");
    script.expect(&mut subscriber, "[BUSY nil nil ~60000]");
    subscriber.send("GUARD.LOCK lock 1m WAIT 20ms");
    script.expect(&mut subscriber, "nil");
    assert_eq!(subscriber.call("ECHO next"), "next");
    assert_eq!((total(&mut script, "waiters"), total(&mut script, "busy")), (0, 1));
}
