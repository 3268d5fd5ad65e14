//! Filters at their limits: saturation instead of failure, and sizes that are refused.

use crate::script::{Script, run};
use crate::support::{build_filter, ids, members, rewrite_aof};
use testkit::{Server, Setting, without};

#[test]
fn a_filter_that_may_not_grow_takes_every_id_and_says_so() {
    without(&[Setting::Eviction], "it needs noeviction");
    for (recipe, limit) in [
        ("0.01 1000 NONSCALING", "PING"),
        ("0.01 1000 NONSCALING COMPACT", "PING"),
        ("0.01 1000", "CONFIG SET guard.filter-max-bytes 2000"),
        ("0.01 1000", "CONFIG SET maxmemory 1"),
    ] {
        let server = Server::start();
        let mut script = Script::on(&server);
        build_filter(&mut script, "f", recipe, 0..900);
        script.run(limit).run(&format!("GUARD.BFADD f {}", ids(900..4000)));
        assert_eq!(members(&mut script, "f", 0..4000), 4000);
        let info = script.call("GUARD.BFINFO f");
        assert_eq!(["saturated", "layers"].map(|name| info.field(name).int()), [1, 1], "{limit}");
        let observed = members(&mut script, "f", 10_000..20_000) as f64 / 10_000.0;
        let estimated = info.field("estimated_error_rate").float();
        assert!((0.8..1.25).contains(&(estimated / observed)), "{estimated} for {observed}");
    }
}

#[test]
fn growth_resumes_when_the_limit_is_raised() {
    let server = Server::with(&["--guard.filter-max-bytes", "2000"]);
    let mut script = Script::on(&server);
    build_filter(&mut script, "f", "0.01 1000", 0..1200);
    script.run("CONFIG SET guard.filter-max-bytes 1mb");
    script.run(&format!("GUARD.BFADD f {}", ids(1200..1500)));
    assert_eq!(script.call("GUARD.BFINFO f").field("layers"), "2");
}

#[test]
fn sizes_that_cannot_be_had_are_refused() {
    run("
        CONFIG GET guard.filter-max-bytes               => [guard.filter-max-bytes 536870912]
        GUARD.BFRESERVE f 0.01 1000000000               => -ERR guard.filter-max-bytes is 536870912
        CONFIG SET guard.filter-max-bytes 100000gb
        GUARD.BFRESERVE f 0.000000001 1000000000000     => -OOM cannot be allocated
        CONFIG SET maxmemory 50mb
        GUARD.BFRESERVE f 0.01 100000000                => -OOM do not fit in 'maxmemory'
        DBSIZE                                          => 0
    ");
}

#[test]
fn a_hundred_million_ids_fit_the_textbook_size_when_compact() {
    without(&[Setting::Eviction], "the filter is larger than maxmemory");
    let server = Server::start();
    let mut script = Script::on(&server);
    script.run("GUARD.BFRESERVE f 0.01 100000000 NONSCALING COMPACT");
    assert_eq!(script.call("GUARD.BFINFO f").field("bytes").int() >> 20, 114);
}

#[test]
fn a_filter_larger_than_the_protocol_limit_replicates_and_is_rewritten() {
    without(&[Setting::Eviction], "the filter is larger than the ballast");
    let small_protocol = ["--proto-max-bulk-len", "1mb", "--client-query-buffer-limit", "2mb"];
    let aof = ["--appendonly", "yes", "--aof-use-rdb-preamble", "no"];
    let primary = Server::with(&small_protocol);
    let (mut replica, mut script) =
        (primary.replica(&[small_protocol, aof].concat()), Script::on(&primary));
    build_filter(&mut script, "f", "0.01 10000000", 0..5000);
    assert!(script.info_int("master_repl_offset") < 100_000, "the bits were sent");
    replica.catch_up_with(&primary);
    rewrite_aof(&mut replica.connect());
    drop(primary);
    replica.restart();
    assert_eq!(members(&mut replica.connect(), "f", 0..10_000), 5000);
}

#[test]
fn a_filter_that_is_far_too_small_stays_few_in_layers() {
    without(&[Setting::Eviction], "its calls outgrow the ballast");
    let server = Server::start();
    let mut redis = server.connect();
    for (name, batch) in [("at-once", 100_000), ("by-hundreds", 100)] {
        build_filter(&mut redis, name, "0.01 10 EXPANSION 1", 0..1);
        for first in (0..100_000).step_by(batch) {
            redis.call(format!("GUARD.BFADD {name} {}", ids(first..first + batch as u64))).int();
        }
        let info = redis.call(format!("GUARD.BFINFO {name}"));
        assert!(info.field("layers").int() <= if batch == 100 { 20 } else { 9 }, "{info}");
        assert_eq!(
            (info.field("saturated").int(), members(&mut redis, name, 0..100_000)),
            (0, 100_000)
        );
    }
}
