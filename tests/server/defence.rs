//! The defence's levels.

use crate::script::Script;
use crate::support::{build_filter, count, level, statuses, with_policies};
use testkit::{Server, eventually};

fn defended(settings: &str) -> (Server, Script) {
    let (server, mut script) = with_policies(&format!(
        r#"{{"u:": {{"lease": "1m", "defence": {{{settings}, "strict_id_pattern": "\\d{{1,7}}",
            "null_ttl": "100s", "caller_per_second": 5, "min_reads_per_second": 10}}}}}}"#
    ));
    build_filter(&mut script, "f", "0.000000001 100000", 0..100_000);
    (server, script)
}

fn read(id: u64, caller: &str) -> String {
    format!("GUARD.GET u:{{f}}:{id} FILTER f {id} {caller}")
}

/// Inside MULTI, so that they fall in one second.
fn burst(script: &mut Script, reads: impl Iterator<Item = String>) -> Vec<String> {
    script.run("MULTI").pipeline(reads);
    script.call("EXEC").items().iter().map(|reply| reply.at(0).to_string()).collect()
}

#[test]
fn level_one_tightens_the_pattern_and_the_null_ttl() {
    for (pinned, long_id, null_ttl) in [(0, "MISS", "~30000"), (1, "LIMITED", "~100000")] {
        let (_server, mut script) = defended(&format!(r#""level": {pinned}"#));
        script.run(&format!(
            "GUARD.GET u:12345678   => [{long_id} nil * *]
            GUARD.SETNULL u:1
            PTTL u:1                => {null_ttl}"
        ));
        assert_eq!(burst(&mut script, (2..22).map(|id| read(id, "CALLER a"))), ["MISS"; 20]);
    }
}

#[test]
fn level_two_rations_each_callers_uncached_reads() {
    let (_server, mut script) = defended(r#""level": 2"#);
    script.run("SET u:{f}:0 v");
    let uncached = (1..21).map(|id| read(id, "CALLER a"));
    let others = [read(0, "CALLER a"), read(30, "CALLER b"), read(31, "")];
    let got = burst(&mut script, uncached.chain(others));
    assert_eq!(got, [&["MISS"; 5][..], &["LIMITED"; 15], &["HIT", "MISS", "MISS"]].concat());
    script.run("EXISTS u:{f}:20 => 0");
}

#[test]
fn a_scanner_is_limited_then_challenged_while_a_customer_is_served() {
    let (server, mut script) = defended(r#""step": "300ms""#);
    server.let_threads_sleep();
    script.run("SET u:{f}:0 v");
    let (mut seen, mut bogus) = (Vec::new(), 1_000_000..);
    eventually("the scanner is challenged", || {
        let scan =
            statuses(&mut script, bogus.by_ref().take(50).map(|id| read(id, "CALLER scanner")));
        assert_eq!(script.call(read(0, "CALLER customer")).at(0), "HIT");
        seen.extend(scan.into_iter().filter(|status| !seen.contains(status)).collect::<Vec<_>>());
        seen.last().is_some_and(|status| status == "CHALLENGE")
    });
    seen.dedup();
    assert_eq!(seen, ["ABSENT", "LIMITED", "CHALLENGE"]);
    let reads = [read(1, "CALLER customer"), read(0, "CALLER scanner"), read(2_000_000, "")];
    assert_eq!(burst(&mut script, reads.into_iter()), ["MISS", "HIT", "ABSENT"]);

    eventually("the level falls with no traffic", || server.log().contains("defence level 0"));
    assert!(server.log().contains("policy 'u:': defence level 3"));
    assert_eq!(level(&mut script, "u:"), 0);
}

#[test]
fn without_a_filter_null_fills_expose_the_scanner() {
    let (_server, mut script) = with_policies(
        r#"{"": {"lease": "1m", "defence": {"level": 3, "caller_per_second": 1000}}}"#,
    );
    for id in 0..25 {
        for (caller, fill) in [("scanner", "SETNULL #"), ("customer", "SETJITTER # v")] {
            let key = format!("{caller}{id}");
            let token = script.call(format!("GUARD.GET {key} CALLER {caller}")).at(2);
            script.call(format!("GUARD.{} TOKEN {token}", fill.replace('#', &key)));
        }
    }
    script.run(
        "
        GUARD.GET a CALLER scanner    => [CHALLENGE nil nil 0]
        GUARD.GET a CALLER customer   => [MISS nil * *]
    ",
    );
}

#[test]
fn distinct_callers_and_keys_grow_no_memory_and_frame_nobody() {
    let (server, mut script) = defended(r#""level": 3"#);
    server.let_threads_sleep();
    let mut flood = |from: u64| {
        for batch in (from..from + 50_000).step_by(500) {
            let reads = (batch..batch + 500).map(|id| read(id, &format!("CALLER {id}")));
            assert_eq!(count(&statuses(&mut script, reads), "CHALLENGE"), 0);
        }
        script.info_int("used_memory")
    };
    let before = flood(1_000_000);
    assert!(flood(2_000_000) - before < 200_000);
}
