//! In a cluster, the key after FILTER is routed as any key is.

use crate::script::Script;
use crate::support::build_filter;
use testkit::{Cluster, Server, Setting, without};

#[test]
fn a_key_and_a_filter_in_two_slots_are_refused_and_nothing_changes() {
    without(&[Setting::Acl], "the server takes FILTER for a key after CALLER filter");
    without(&[Setting::Eviction], "DBSIZE would count the ballast");
    let cluster = Cluster::start(1, false, &[]);
    Script::on(&cluster.nodes[0]).run(
        "
        GUARD.GET k FILTER f 1                  => -CROSSSLOT
        GUARD.GET k CALLER filter FILTER f 1    => -CROSSSLOT
        DBSIZE                                  => 0
        SET k v
        GUARD.GET k FILTER f 1                  => -CROSSSLOT
        GUARD.INVALIDATE k FILTER f 1           => -CROSSSLOT
        GUARD.GET k FILTER {k}f 1               => [HIT v nil -1]
    ",
    );
}

#[test]
fn the_module_and_the_server_agree_on_slots() {
    let cluster = Cluster::start(1, false, &[]);
    let mut redis = cluster.nodes[0].connect();
    // The last two have different tags and one slot.
    let names = ["a", "{a}", "x{a}y{b}", "{}{a}", "{{a}}", "{{a}", "}{a", "{a", "k596", "k11493"];
    let slots = names.map(|name| redis.call(format!("CLUSTER KEYSLOT {name}")));
    assert_eq!(slots[8], slots[9]);
    for (key, slot) in names.iter().zip(&slots) {
        for (filter, other) in names.iter().zip(&slots) {
            let reply = redis.call(format!("GUARD.INVALIDATE {key} FILTER {filter} 1"));
            assert_eq!(reply.is_error(), slot != other, "{key} {filter}: {reply}");
        }
    }
}

/// Begins to move the slot of `k`, and moves `moved` alone. Returns the source and the target.
fn split_slot<'a>(cluster: &'a Cluster, moved: &str) -> (&'a Server, &'a Server) {
    let (source, target) = (&cluster.nodes[0], &cluster.nodes[1]);
    let [from, to] = [source, target].map(|node| node.connect().call("CLUSTER MYID"));
    let mut script = Script::on(source);
    build_filter(&mut script, "{k}f", "0.000001 100", 0..10);
    let slot = script.call("CLUSTER KEYSLOT k");
    Script::on(target).run(&format!("CLUSTER SETSLOT {slot} IMPORTING {from}"));
    script.run("SET k old\nGUARD.GET {k}leased LEASE 1m");
    script.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {to}"));
    script.run(&format!("MIGRATE 127.0.0.1 {} {moved} 0 60000 => OK", target.port));
    (source, target)
}

#[test]
fn no_add_is_lost_when_the_filter_has_moved_before_its_key() {
    let cluster = Cluster::start(2, false, &[]);
    let (source, _) = split_slot(&cluster, "{k}f");
    Script::on(source).run(
        "
        GUARD.INVALIDATE k FILTER {k}f 77       => -TRYAGAIN
        GUARD.GET {k}leased FILTER {k}f 77      => -TRYAGAIN
        GET k                                   => old
    ",
    );
}

#[test]
fn no_add_is_lost_when_the_key_has_moved_before_its_filter() {
    let cluster = Cluster::start(2, false, &[]);
    let (_, target) = split_slot(&cluster, "k");
    Script::on(target).run(
        "
        ASKING
        GUARD.INVALIDATE k FILTER {k}f 77       => -TRYAGAIN
        ASKING
        GUARD.INVALIDATE {k}new FILTER {k}f 78  => -TRYAGAIN
        ASKING
        GUARD.GET {k}bogus FILTER {k}f 79       => -TRYAGAIN
        ASKING
        GET k                                   => old
    ",
    );
}
