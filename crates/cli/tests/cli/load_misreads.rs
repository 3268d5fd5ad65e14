//! Input that is well formed, and still may not be the table's ids.

use crate::deployment::Deployment;
use crate::support::{lines, members};

#[test]
fn what_may_not_be_ids_leaves_the_old_filter_gating() {
    let redis = Deployment::single();
    redis.feed("load f --error-rate 1e-6", "7\n31\n").succeeded("gating");
    for (input, cause) in [
        ("+----+\n| id |\n+----+\n| 7  |\n| 31 |\n+----+\n", "line 2: \"| id |\" has \"|\""),
        ("31|1\n32|1\n33|2\n", "has \"|\""),
        ("id\n8\n32\n", "line 1: \"id\" is unlike the other ids"),
        ("ann\nb\\\\ob\n", "a bare id has only"),
    ] {
        let refused = redis.feed("load f --max-loss 100%", input).failed(cause);
        refused.failed("--from").failed("--raw").failed("Nothing was committed");
        assert_eq!(redis.call("GUARD.BFMEXISTS f 7 31"), "[1 1]");
    }
    redis.feed("load g --raw", "31|1\n32|1\n33|2\n").succeeded(r#"these: "31|1", "32|1", "33|2""#);
}

#[test]
fn a_large_loss_is_refused_unless_it_is_allowed() {
    let redis = Deployment::single();
    let misspelt = String::from_iter((0..20_000).map(|id| format!("0{id}\n")));
    for shards in ["", "--shards 3"] {
        let load = |more: &str, input: &str| redis.feed(&format!("load f {shards} {more}"), input);
        load("--max-loss 0%", &lines(0..20_000)).succeeded("gating");
        // As few ids, and as many of which none is the same.
        for input in [&lines(0..3), &lines(0..16_000), &misspelt] {
            load("--max-loss 10%", input).failed("over --max-loss").failed("Nothing was committed");
        }
        if shards.is_empty() {
            assert_eq!(members(&mut redis.nodes[0].connect(), "f", 0..20_000), 20_000);
        }
        for (args, ids) in
            [("--max-loss 0%", 0..20_000), ("--max-loss 10%", 1000..20_000), ("", 0..40_000)]
        {
            assert!(!load(args, &lines(ids)).succeeded("gating").text.contains("warning"));
        }
        load("", &lines(0..3)).failed("the input lacks about 99.9% of the");
        load("--max-loss 100%", &lines(0..3)).succeeded("3 ids");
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
