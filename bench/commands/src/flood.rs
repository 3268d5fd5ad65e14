//! A flood of bogus ids against null markers alone, the filter alone, and both.

use crate::costs::{ABSENT, MISS, NULL};
use crate::driver::Operation;
use crate::{Scale, filters, table};
use rand::RngExt;
use testkit::Server;

pub fn run(scale: Scale) {
    let (known, reads) = (10 * scale.keys, 5 * scale.keys);
    let title =
        format!("{reads} reads of {} bogus ids; a 1% filter of {known}; pipeline 32", scale.keys);
    table(&title, &["Defence", "Reads per CPU second", "Database loads", "MB of keys"]);
    let (mark, forget) =
        (("GUARD.SETNULL order:# 5m TOKEN $", "+OK"), ("GUARD.UNLOCK order:# $", ":1"));
    let (bare, filtered) = ("GUARD.GET order:#", "GUARD.GET order:# FILTER orders #");
    for (name, read, (fill, reply)) in
        [("null markers", bare, mark), ("filter", filtered, forget), ("both", filtered, mark)]
    {
        let (server, mut rng) = (Server::start(), rand::rng());
        let before = server.connect().info_int("used_memory");
        if read == filtered {
            filters::build(&server, "orders", &format!("0.01 {known}"), known);
        }
        let operation = Operation::new(0, read).gets(ABSENT).gets(NULL).gets("*4\r\n+BUSY");
        let ids = (0..reads).map(|_| known + rng.random_range(0..scale.keys));
        let tally = operation.follows(MISS, fill, reply).run(&server, 32, ids);
        let megabytes = (server.connect().info_int("used_memory") - before) / 1_000_000;
        println!(
            "| {name} | {:.0} | {} | {megabytes} |",
            reads as f64 / tally.cpu_seconds,
            tally.followed
        );
    }
}
