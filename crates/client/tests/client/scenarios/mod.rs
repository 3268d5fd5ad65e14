//! The driver for tests/scenarios. SCENARIO picks those whose names contain it.

mod calls;
mod database;
mod script;
mod servers;
mod settings;
mod steps;

use script::{Scenario, Topology};
use servers::Servers;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

fn run_all(topology: Topology) {
    let wanted = std::env::var("SCENARIO").unwrap_or_default();
    let (mut shared, mut failed) = (None, Vec::new());
    let fits = |it: &Scenario| it.on.contains(&topology) && it.name.contains(&wanted);
    for scenario in script::read_all().into_iter().filter(fits) {
        let start = || Arc::new(Servers::start(topology));
        let servers = if scenario.needs_own_servers() {
            start()
        } else {
            shared.get_or_insert_with(start).clone()
        };
        servers.reset(scenario.policy.as_ref());
        // Dropping the runtime closes the clients and ends whatever they were doing.
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let run = || runtime.block_on(steps::run(&scenario, servers));
        if catch_unwind(AssertUnwindSafe(run)).is_err() {
            failed.push(scenario.name);
        }
    }
    assert!(failed.is_empty(), "failed: {failed:#?}");
}

#[test]
fn on_one_server() {
    run_all(Topology::Single);
}

#[test]
fn through_sentinel() {
    run_all(Topology::Sentinel);
}

#[test]
fn on_a_cluster() {
    run_all(Topology::Cluster);
}
