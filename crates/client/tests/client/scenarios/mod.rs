//! The driver for tests/scenarios. SCENARIO picks those whose names contain it.

mod calls;
mod database;
mod script;
mod servers;
mod settings;
mod steps;

use crate::support::old_module;
use script::{Scenario, Topology};
use servers::Servers;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

fn run_all(topology: Topology, module: &Path, is_old: bool) {
    let wanted = std::env::var("SCENARIO").unwrap_or_default();
    let (mut shared, mut failed, mut lacking) = (None, Vec::new(), 0);
    let fits = |it: &Scenario| it.on.contains(&topology) && it.name.contains(&wanted);
    for scenario in script::read_all().into_iter().filter(fits) {
        if is_old && scenario.needs_new_module() {
            lacking += 1;
            continue;
        }
        let start = || Arc::new(Servers::start(topology, module));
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
    if lacking > 0 {
        testkit::skip(format!("{lacking} scenarios"), "they need a newer module");
    }
    assert!(failed.is_empty(), "failed: {failed:#?}");
}

#[test]
fn on_one_server() {
    run_all(Topology::Single, testkit::module_path(), false);
}

#[test]
fn through_sentinel() {
    run_all(Topology::Sentinel, testkit::module_path(), false);
}

#[test]
fn on_a_cluster() {
    run_all(Topology::Cluster, testkit::module_path(), false);
}

#[test]
fn on_one_server_with_the_old_module() {
    let Some(module) = old_module() else { return };
    run_all(Topology::Single, &module, true);
}

#[test]
fn through_sentinel_with_the_old_module() {
    let Some(module) = old_module() else { return };
    run_all(Topology::Sentinel, &module, true);
}

#[test]
fn on_a_cluster_with_the_old_module() {
    let Some(module) = old_module() else { return };
    run_all(Topology::Cluster, &module, true);
}
