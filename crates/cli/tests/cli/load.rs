use crate::support::{Running, cli, info, lines, members, run};
use std::fs;
use testkit::{Cluster, Server, eventually};

#[test]
fn piped_ids_pass_the_gate_and_others_do_not() {
    let server = Server::start();
    let mut redis = server.connect();
    run(&mut cli(&server.url(), "load orders"), lines(0..20_000))
        .succeeded("orders is gating: 20,000 ids (the first is \"0\")");
    assert_eq!(members(&mut redis, "orders", 0..20_000), 20_000);
    assert_eq!(redis.call("GUARD.GET order:7 FILTER orders 7").at(0), "MISS");
    assert_eq!(redis.call("GUARD.GET order:x FILTER orders x").at(0), "ABSENT");
}

#[test]
fn a_column_of_a_spreadsheets_export_loads() {
    let server = Server::start();
    let table = "\u{feff}Note\tId\r\n\"a\tb\"\t\"é1\"\r\n\r\nno id\t\r\nc\té2\r\n";
    let path = server.dir().join("orders.txt");
    fs::write(&path, table.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    run(cli(&server.url(), "load orders --column id").arg(path), "")
        .succeeded("2 ids")
        .succeeded("rows skipped for an empty id: 1");
    assert_eq!(server.connect().call("GUARD.BFMEXISTS orders é1 é2 Id c"), "[1 1 0 0]");
}

#[test]
fn a_pipe_named_as_a_file_is_read_once() {
    let server = Server::start();
    run(&mut cli(&server.url(), "load orders /dev/stdin"), lines(0..100)).succeeded("100 ids");
    assert_eq!(members(&mut server.connect(), "orders", 0..100), 100);
}

#[test]
fn a_filter_is_sized_from_the_file_and_a_reload_keeps_its_settings() {
    let server = Server::start();
    let (mut redis, path) = (server.connect(), server.dir().join("ids"));
    fs::write(&path, lines(0..60_000)).unwrap();
    run(cli(&server.url(), "load f --error-rate 1e-5 --compact").arg(path), "").succeeded("60,000");
    assert_eq!(info(&mut redis, "f", "capacity"), 120_000.0);
    let items = info(&mut redis, "f", "items");

    run(&mut cli(&server.url(), "load f --max-loss 100%"), lines(0..10)).succeeded("10 ids");
    assert_eq!(info(&mut redis, "f", "capacity"), items * 2.0);
    assert_eq!(info(&mut redis, "f", "error_rate"), 1e-5);
    assert_eq!(redis.call("GUARD.BFINFO f").field("layout"), "compact");
    assert_eq!(members(&mut redis, "f", 0..1000), 10);
}

#[test]
fn too_small_a_capacity_loses_no_id_and_is_reported() {
    let server = Server::start();
    run(&mut cli(&server.url(), "load f --capacity 100"), lines(0..5000))
        .succeeded("pass --capacity 10000");
    assert_eq!(members(&mut server.connect(), "f", 0..5000), 5000);
}

#[test]
fn trust_opens_the_gate_when_it_runs_out() {
    let server = Server::start();
    let mut redis = server.connect();
    run(&mut cli(&server.url(), "load long --trust 1.5h"), "1").succeeded("gating");
    run(&mut cli(&server.url(), "load short --trust 20ms"), "1").succeeded("gating");
    eventually("the gate opens", || redis.call("GUARD.BFCHECK short x") == "1");
    assert_eq!(redis.call("GUARD.BFCHECK long x"), "0");
}

#[test]
fn a_filter_that_waits_for_a_followers_mark_is_not_said_to_gate() {
    let server = Server::start();
    let mut redis = server.connect();
    run(&mut cli(&server.url(), "load f"), "1").succeeded("is gating");
    assert_eq!(redis.call("GUARD.BFMARK f 1000 TRUST 1s"), "1");
    run(&mut cli(&server.url(), "load f"), "1\n2")
        .succeeded("f is loaded: 2 ids")
        .succeeded("its gate stays open");
    assert_eq!(info(&mut redis, "f", "gating"), 0.0);
}

#[test]
fn a_command_starts_only_once_new_rows_reach_the_build() {
    let server = Server::start();
    let mut redis = server.connect();
    let started = server.dir().join("started");
    let mut command = cli(&server.url(), "load f -- sh -c");
    command.arg(r#"touch "$0"; cat"#).arg(&started);

    assert_eq!(redis.call("CLIENT PAUSE 60000 WRITE"), "OK");
    let mut load = Running::start(&mut command);
    eventually("BFRESERVE is held up", || redis.info_int("blocked_clients") == 1);
    testkit::sleep_ms(100);
    assert!(!started.exists());
    assert_eq!(redis.call("CLIENT UNPAUSE"), "OK");

    eventually("the command runs", || started.exists());
    redis.call("GUARD.INVALIDATE order:new FILTER f new");
    load.feed("old\n");
    load.finish().succeeded("gating");
    assert_eq!(redis.call("GUARD.BFMEXISTS f old new other"), "[1 1 0]");
}

#[test]
fn a_connection_closed_while_the_producer_is_silent_is_opened_again() {
    let server = Server::start();
    let mut redis = server.connect();
    let mut load = Running::start(&mut cli(&server.url(), "load f"));
    eventually("the build begins", || redis.call("EXISTS f") == "1");
    assert_eq!(redis.call("CLIENT KILL TYPE normal"), "1");
    load.feed(lines(0..5000));
    load.finish().succeeded("5,000 ids");
    assert_eq!(members(&mut redis, "f", 0..5000), 5000);
}

#[test]
fn ids_go_to_the_shards_that_the_shared_vectors_name() {
    let vectors = include_str!("../../../../tests/fixtures/shard-vectors.tsv");
    let mut by_count = std::collections::BTreeMap::<_, Vec<_>>::new();
    for line in vectors.lines() {
        let [id, count, shard] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        // A list cannot hold the empty id.
        if !id.is_empty() {
            by_count.entry(count).or_default().push((id, shard));
        }
    }
    assert!(by_count.len() > 1);
    let server = Server::start();
    let mut redis = server.connect();
    for (count, vectors) in by_count {
        let ids: Vec<_> = vectors.iter().map(|(id, _)| *id).collect();
        let args = format!("load f --raw --shards {count} --error-rate 1e-6");
        run(&mut cli(&server.url(), &args), ids.join("\n")).succeeded("gating");
        for (id, shard) in vectors {
            let key = format!("f:{count}:{{{shard}}}");
            assert_eq!(redis.call_args(&["GUARD.BFEXISTS", &key, id]), "1", "{id} in {key}");
        }
    }
}

#[test]
fn a_sharded_filter_spreads_over_a_cluster_with_each_id_once() {
    let cluster = Cluster::start(3, false, &[]);
    let args = "load f --shards 8 --capacity 80000 --error-rate 1e-9";
    run(&mut cli(&cluster.nodes[1].url(), args), lines(0..20_000)).succeeded("20,000 ids");
    let (mut shards, mut ids) = (0, 0);
    for node in &cluster.nodes {
        let mut redis = node.connect();
        let keys = redis.call("KEYS f:8:*").items();
        assert!(!keys.is_empty());
        for key in keys.iter().map(ToString::to_string) {
            assert_eq!(info(&mut redis, &key, "gating"), 1.0);
            assert_eq!(info(&mut redis, &key, "capacity"), 10_000.0);
            shards += 1;
            ids += members(&mut redis, &key, 0..20_000);
        }
    }
    assert_eq!((shards, ids), (8, 20_000));
}

#[test]
fn a_load_whose_filter_moves_to_another_node_fails_and_can_be_run_again() {
    let cluster = Cluster::start(2, false, &[]);
    let [mut from, mut to] = [0, 1].map(|index| cluster.nodes[index].connect());
    let mut load = Running::start(&mut cli(&cluster.nodes[0].url(), "load f"));
    eventually("the build begins", || from.call("EXISTS f") == "1");

    testkit::move_slot("f", &cluster.nodes[0], &cluster.nodes[1]);
    load.feed(lines(0..5000));
    // A build is void on any node but the one that began it, so the new owner refuses the ids.
    load.finish().failed("Nothing was committed");
    run(&mut cli(&cluster.nodes[0].url(), "load f"), lines(0..5000)).succeeded("5,000 ids");
    assert_eq!(members(&mut to, "f", 0..5000), 5000);
}

#[test]
fn after_a_promotion_it_reads_its_source_only_once_the_wait_is_over() {
    let server = Server::with(&["--guard.promotion-wait", "2"]);
    let mut redis = server.connect();
    redis.pipeline(["GUARD.BFADD f 1", "REPLICAOF 127.0.0.1 0", "REPLICAOF NO ONE"]);
    run(&mut cli(&server.url(), "load f"), "1\n2\n").succeeded("f is gating");
    assert_eq!(redis.call("GUARD.BFINFO f").field("promotion_wait"), "0");
}

#[test]
fn stray_quotes_and_psqls_odd_formats_are_refused() {
    let server = Server::start();
    for (options, input, cause) in [
        ("--column id", "id\tnote\n1\t\"urgent\n2\tx\n3\tmonitor 27\"\n", "quotes enclose"),
        ("--column id --raw", "id,note\na,\"urgent\nb,27\"\n", "quotes enclose"),
        ("--column id", "a,b,id,c\n\"x,y\",7,9\n", "quotes enclose"),
        ("", "id=1001\nid=1002\n", "has = inside"),
        ("", "b8c37e33-defd.\n51657da\n", "ends with a point"),
        ("", &"1001:".repeat(300), "over 512 bytes"),
    ] {
        run(&mut cli(&server.url(), &format!("load f {options}")), input).failed(cause);
    }
    let address = "id,address\n1,\"12 High St\nLeeds, UK\"\n2,x\n";
    run(&mut cli(&server.url(), "load f --column id"), address).succeeded("2 ids");
}
