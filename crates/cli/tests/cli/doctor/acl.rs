use super::{finds, is_well};
use crate::deployment::Deployment;

const APP: &str = "--user app --prefix order: --filter orders";

fn with_the_manuals_user(redis: Deployment) -> Deployment {
    let manual = include_str!("../../../../../docs/operations.md");
    redis.on_each(manual.lines().find(|line| line.starts_with("ACL SETUSER app on")).unwrap());
    redis.feed("load orders", "1").succeeded("gating");
    redis
}

#[test]
fn a_user_must_be_on_every_node() {
    let redis = with_the_manuals_user(Deployment::replicated());
    is_well(&redis, APP);
    for change in ["ACL SETUSER app off", "ACL DELUSER app"] {
        assert!(!redis.nodes[1].connect().call(change).is_error());
        finds(&redis, APP, "error no-user").on(redis.address(1));
    }
}

#[test]
fn the_rules_that_a_user_lacks_or_should_not_have_are_given() {
    let redis = with_the_manuals_user(Deployment::single());
    for (change, expected, rules) in [
        ("-guard.setnull -guard.bfadd", "error acl-denies", "+guard.setnull +guard.bfadd"),
        ("resetkeys ~other:*", "error acl-denies", "~order:* ~orders*"),
        ("resetkeys %R~order:* ~orders", "error acl-denies", "~order:*"),
        ("-guard.lock", "warning acl-denies", "+guard.lock"),
        ("+guard.bfreserve", "warning acl-denies", "+guard.bfclaim"),
        ("+@all", "warning acl-too-wide", "-guard.apply -guard.applytag"),
    ] {
        redis.call(format!("ACL SETUSER app {change}"));
        let remedy = finds(&redis, APP, expected).command().replace('\'', "");
        assert_eq!(remedy, format!("ACL SETUSER app {rules}"));
        redis.call(remedy);
        is_well(&redis, APP);
    }
}

#[test]
fn all_of_the_manuals_rules_together_are_neither_too_few_nor_too_many() {
    let redis = with_the_manuals_user(Deployment::single());
    let manual = include_str!("../../../../../docs/operations.md");
    manual
        .lines()
        .filter(|it| it.starts_with("ACL SETUSER app +"))
        .for_each(|it| redis.on_each(it));
    is_well(&redis, APP);
}
