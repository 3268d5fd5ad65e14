//! Three primaries with replicas, and a filter in shards, through resharding and failover.

use crate::rig::replicas::{assert_same_data, await_online, is_primary};
use crate::rig::table::{self, SHARDS};
use crate::rig::{Effect, Setup, faults};
use testkit::{Cluster, Connection, Server, Setting, eventually, without};

/// Moves a slot a few keys at a time, as `redis-cli --cluster reshard` does.
struct Migration<'a> {
    primaries: &'a [Server],
    slot: i64,
    source: Connection,
    target: &'a Server,
}

fn id_of(node: &Server) -> String {
    node.connect().call("CLUSTER MYID").to_string()
}

fn owner(primaries: &[Server], key: &str) -> usize {
    let serves = |node: &Server| !node.connect().call(format!("EXISTS {key}")).is_error();
    primaries.iter().position(serves).expect("a node serves the key")
}

impl<'a> Migration<'a> {
    fn begin(primaries: &'a [Server], key: &str) -> Self {
        let from = owner(primaries, key);
        let (mut source, target) =
            (primaries[from].connect(), &primaries[(from + 1) % primaries.len()]);
        let slot = source.call(format!("CLUSTER KEYSLOT {key}")).int();
        let import = format!("CLUSTER SETSLOT {slot} IMPORTING {}", id_of(&primaries[from]));
        assert_eq!(target.connect().call(import), "OK");
        assert_eq!(
            source.call(format!("CLUSTER SETSLOT {slot} MIGRATING {}", id_of(target))),
            "OK"
        );
        Self { primaries, slot, source, target }
    }

    /// False when none were left. Without REPLACE, a key that is on both nodes is an error.
    fn move_keys(&mut self, count: usize) -> bool {
        let keys = self.source.call(format!("CLUSTER GETKEYSINSLOT {} {count}", self.slot)).items();
        for key in &keys {
            let reply =
                self.source.call(format!("MIGRATE 127.0.0.1 {} {key} 0 60000", self.target.port));
            assert!(reply == "OK" || reply == "NOKEY", "{key}: {reply}");
        }
        !keys.is_empty()
    }

    fn finish(self) {
        let assign = format!("CLUSTER SETSLOT {} NODE {}", self.slot, id_of(self.target));
        for node in [self.target].into_iter().chain(self.primaries) {
            assert_eq!(node.connect().call(&assign), "OK");
        }
    }
}

fn start(with_replicas: bool) -> Cluster {
    Cluster::start(3, with_replicas, &["--cluster-allow-replica-migration", "no"])
}

#[test]
fn promises_hold_through_resharding_and_failover() {
    let mut cluster = start(true);
    cluster.nodes.iter().for_each(Server::let_threads_sleep);
    let mut failed = 0;
    Setup { waits_for_replica: true, ..Setup::on(&cluster.nodes) }.check(|run| {
        let (primaries, replicas) = cluster.nodes.split_at_mut(3);
        for shard in 0..SHARDS {
            run.fault(Effect::HandsOver, || {
                let mut migration = Migration::begin(primaries, &table::filter(shard));
                while migration.move_keys(3) {
                    run.work(10);
                }
                migration.finish();
            });
            run.work(200);
        }
        run.exercise();

        failed = owner(primaries, &table::lock(0));
        let (primary, replica) = (&mut primaries[failed], &replicas[failed]);
        await_online(replica, primary);
        faults::await_waiter(&mut primary.connect());
        run.fault(Effect::LosesUnconfirmed, || {
            primary.kill();
            eventually("the replica is promoted", || is_primary(replica));
            primary.restart();
            eventually("the old primary steps down", || !is_primary(primary));
        });
        await_online(primary, replica);
    });
    assert_same_data(&cluster.nodes[failed + 3], &cluster.nodes[failed]);
}

#[test]
fn a_lease_a_lock_and_a_filter_move_with_their_slot_and_waiters_are_let_go() {
    let cluster = start(false);
    let source = &cluster.nodes[owner(&cluster.nodes, "{s}")];
    let [mut admin, mut reader, mut locker] = [(); 3].map(|()| source.connect());
    let lease = admin.call("GUARD.GET row{s} LEASE 1h").at(2);
    admin.pipeline(["GUARD.LOCK lock{s} 1h TOKEN mine", "GUARD.BFRESERVE ids{s} 1e-6 99 TOKEN t"]);
    admin.pipeline(["GUARD.BFLOAD ids{s} t 1", "GUARD.BFCOMMIT ids{s} t"]);
    reader.send("GUARD.GET row{s} WAIT 60s");
    locker.send("GUARD.LOCK lock{s} 1h WAIT 60s");
    eventually("both wait", || admin.info_int("guard_waiters") == 2);

    let mut migration = Migration::begin(&cluster.nodes, "{s}");
    while migration.move_keys(1) {}
    assert_eq!(reader.receive().at(0), "BUSY");
    assert_eq!(locker.receive(), "nil");
    assert_eq!(admin.call(format!("CLUSTER COUNTKEYSINSLOT {}", migration.slot)), "0");
    let mut target = migration.target.connect();
    migration.finish();

    assert_eq!(target.call(format!("GUARD.SETJITTER row{{s}} v TOKEN {lease}")), "OK");
    assert_eq!(target.call("GUARD.UNLOCK lock{s} mine"), "1");
    assert_eq!(target.call("GUARD.BFINFO ids{s}").field("state"), "inherited");
    assert_eq!(target.call("GUARD.BFTRUST ids{s}"), "OK");
    assert_eq!(target.call("GUARD.BFCHECK ids{s} 1"), "1");
    assert_eq!(target.call("GUARD.BFCHECK ids{s} 2"), "0");
}

#[test]
fn a_lock_that_is_evicted_as_its_slot_moves_is_reported_lost_and_fenced_off() {
    without(&[Setting::Eviction], "it sets its own limit");
    let cluster = start(false);
    let mut source = cluster.nodes[owner(&cluster.nodes, "{s}")].connect();
    let fence = source.call("GUARD.LOCK lock{s} 1h TOKEN mine FENCE").at(1).int();
    assert_eq!(source.call("CONFIG SET maxmemory-policy volatile-ttl maxmemory 1"), "OK");
    eventually("it is evicted", || source.call("DBSIZE") == "0");

    let migration = Migration::begin(&cluster.nodes, "{s}");
    let mut target = migration.target.connect();
    migration.finish();

    assert_eq!(target.call("GUARD.VERIFY lock{s} mine").at(0), "0");
    let next = target.call("GUARD.LOCK lock{s} 1h WAIT 1s FENCE").at(1).int();
    assert!(next > fence, "{next} after {fence}");
}

/// A second reply would be taken for the answer to the connection's next command.
#[test]
fn a_wait_that_ends_as_the_cluster_goes_down_gets_one_reply() {
    let cluster = Cluster::start(1, false, &[]);
    let (mut admin, mut waiter) = (cluster.nodes[0].connect(), cluster.nodes[0].connect());
    admin.call("GUARD.LOCK lock 1h TOKEN mine");
    waiter.send("GUARD.LOCK lock 1h WAIT 60s");
    faults::await_waiter(&mut admin);

    // After the sleep, the module's timer and the server's redirection are due together.
    let slot = admin.call("CLUSTER KEYSLOT lock");
    let lose_slot = format!("CLUSTER DELSLOTS {slot}");
    admin.pipeline(["GUARD.RENEW lock mine 1ms", &lose_slot, "DEBUG SLEEP 0.2"]);

    let reply = waiter.receive();
    assert!(reply.is_nil() || reply.to_string().starts_with("-CLUSTERDOWN"), "{reply}");
    assert_eq!(waiter.call("PING"), "PONG");
}
