//! Each finding is provoked, and then its remedy is followed until it goes away.

mod acl;
mod filters;
mod nodes;
mod settings;
mod traffic;

use crate::deployment::Deployment;
use serde_json::Value;

const MANUAL: &str = include_str!("../../../../../docs/cli.md");

struct Finding(Value);

impl Finding {
    /// The one that ends its remedy.
    fn command(&self) -> &str {
        self.0["remedy"].as_str().unwrap().lines().last().unwrap()
    }

    #[track_caller]
    fn says(self, words: &str) -> Self {
        assert!(self.0["problem"].as_str().unwrap().contains(words), "{words}: {}", self.0);
        self
    }

    #[track_caller]
    fn on(self, address: String) -> Self {
        assert_eq!(self.0["nodes"], Value::from(vec![address]));
        self
    }
}

/// `expected` has every finding, in order, as in `error no-module, warning unchecked`. Returns the
/// first.
#[track_caller]
fn finds(redis: &Deployment, args: &str, expected: &str) -> Finding {
    let outcome = redis.run(&format!("doctor --json {args}"));
    let report = outcome.json();
    let mut found = Vec::new();
    for finding in report["findings"].as_array().unwrap() {
        let [severity, code, remedy] =
            ["severity", "code", "remedy"].map(|it| finding[it].as_str().unwrap());
        assert!(!remedy.is_empty() && MANUAL.contains(&format!("`{code}`")), "{finding}");
        found.push(format!("{severity} {code}"));
    }
    assert_eq!(found.join(", "), expected, "{report:#}");
    if expected.contains("error") {
        outcome.failed("found")
    } else {
        outcome.succeeded("")
    };
    Finding(report["findings"][0].clone())
}

#[track_caller]
fn is_well(redis: &Deployment, args: &str) {
    finds(redis, args, "");
}

#[test]
fn the_text_has_the_fault_its_remedy_and_what_was_checked() {
    let redis = Deployment::single();
    redis.run("doctor").succeeded("Checked 1 node, 0 filters, 0 followers and no user");
    redis.call("GUARD.BFADD orders 1");
    let changes = redis.nodes[0].connect().info("rdb_changes_since_last_save");
    redis
        .run("doctor")
        .failed(&format!("error: filter-uncommitted on {}\n  The filter orders", redis.address(0)))
        .failed("\n    redis-guard load orders --from")
        .failed("1 error, 0 warnings");
    assert_eq!(redis.nodes[0].connect().info("rdb_changes_since_last_save"), changes);
}

#[test]
fn a_check_that_is_refused_does_not_pass_for_a_clean_one() {
    let redis = Deployment::single();
    for (rule, what) in [("config", "policies and settings"), ("scan", "scan for followers")] {
        redis.call(format!("ACL SETUSER default +@all -{rule}"));
        finds(&redis, "", "warning unchecked").says(what).says("NOPERM");
    }
}
