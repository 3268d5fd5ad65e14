//! Input that is well formed, and still may not be the table's ids.

use crate::deployment::Deployment;
use crate::support::{lines, members};

#[test]
fn a_drawn_table_leaves_the_old_filter_gating() {
    let redis = Deployment::single();
    redis.feed("load f", "7\n31\n").succeeded("gating");
    let table = "+----+\n| id |\n+----+\n| 7  |\n| 31 |\n+----+\n";
    redis
        .feed("load f", table)
        .failed("is drawing")
        .failed("--from")
        .failed("Nothing was committed");
    assert_eq!(redis.call("GUARD.BFMEXISTS f 7 31"), "[1 1]");
}

#[test]
fn what_was_taken_for_ids_is_shown_with_any_doubt() {
    let redis = Deployment::single();
    for (name, input, doubt) in [
        ("a", "31|1\n32|1\n33|2\n", "most ids have a \"|\""),
        ("b", "SET\nann|paid\nbob|new\n", "most ids have a \"|\""),
        ("c", "id\n7\n31\n", "line 1: \"id\" is unlike the other ids"),
        ("d", "ann\nb\\\\ob\n", "has a backslash"),
    ] {
        redis.feed(&format!("load {name}"), input).succeeded("warning: ").succeeded(doubt);
    }
    redis.feed("load a", "31|1\n32|1\n33|2\n").succeeded(r#"these: "32|1", "33|2", "31|1""#);
    for (args, input) in
        [("load e --raw", "31|1\n32|1\n"), ("load f", "1\n2\n"), ("load g", "ann\nbob\n")]
    {
        assert!(!redis.feed(args, input).succeeded("gating").text.contains("warning"), "{input}");
    }
}

#[test]
fn a_large_loss_is_warned_of_or_refused() {
    let redis = Deployment::single();
    let misspelt = String::from_iter((0..20_000).map(|id| format!("0{id}\n")));
    for shards in ["", "--shards 3"] {
        let load = |more: &str, input: &str| redis.feed(&format!("load f {shards} {more}"), input);
        load("--max-loss 0%", &lines(0..20_000)).succeeded("gating");
        // As few ids, and as many of which none is the same.
        for input in [&lines(0..3), &lines(0..16_000), &misspelt] {
            load("--max-loss 10%", input).failed("over --max-loss. Nothing was committed");
        }
        if shards.is_empty() {
            assert_eq!(members(&mut redis.nodes[0].connect(), "f", 0..20_000), 20_000);
        }
        for (args, ids) in
            [("--max-loss 0%", 0..20_000), ("--max-loss 10%", 1000..20_000), ("", 0..40_000)]
        {
            assert!(!load(args, &lines(ids)).succeeded("gating").text.contains("warning"));
        }
        load("", &lines(0..3)).succeeded("warning: the input lacks about 99.9% of the");
    }
    redis.feed("load f --max-loss 10", "1").failed("such as 10%");
}

#[test]
fn a_user_who_may_not_look_ids_up_still_has_their_number_compared() {
    let redis = Deployment::single();
    redis.call("ACL SETUSER default -guard.bfmexists");
    redis.feed("load f", lines(0..100)).succeeded("gating");
    redis.feed("load f --max-loss 10%", lines(0..50)).failed("over --max-loss");
    redis.feed("load f", lines(0..100)).succeeded("only the number of ids was compared");
}
