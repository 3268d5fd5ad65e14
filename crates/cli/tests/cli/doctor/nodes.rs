use super::{finds, is_well};
use crate::deployment::Deployment;
use crate::relay::relay;
use crate::support::Running;
use std::process::Command;
use testkit::{Connection, Server, eventually, free_port, module_path, server_binary};

#[test]
fn a_replica_without_the_module_is_named() {
    let primary = Server::start();
    let replica = Server::without_module(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    replica.catch_up_with(&primary);
    let redis = Deployment::of([primary, replica]);
    let finding = finds(&redis, "", "error no-module").on(redis.address(1));
    assert!(finding.command().starts_with("loadmodule /"));
    redis.feed("policy apply -", "{}").failed("does not have the guard module");
}

#[test]
fn a_replica_that_has_lost_its_primary_is_found_from_itself() {
    let mut redis = Deployment::replicated();
    redis.url = redis.nodes[1].url();
    is_well(&redis, "");
    redis.nodes[0].kill();
    eventually("it notices", || redis.nodes[1].connect().info("master_link_status") == "down");
    finds(&redis, "", "error unreachable, error replica-unlinked").on(redis.address(0));
}

#[test]
fn too_few_replicas_for_a_write_are_found() {
    let mut redis = Deployment::single();
    redis.call("CONFIG SET min-replicas-to-write 1 min-replicas-max-lag 600");
    finds(&redis, "", "error too-few-replicas").says("is 1, and the node has 0");
    redis.nodes.push(redis.nodes[0].replica(&[]));
    eventually("it counts", || redis.nodes[0].connect().info_int("min_slaves_good_slaves") == 1);
    is_well(&redis, "");
}

#[test]
fn a_cluster_with_a_slot_that_nobody_has_is_down() {
    let bus_port = free_port().to_string();
    let node = Server::with(&["--cluster-enabled", "yes", "--cluster-port", &bus_port]);
    finds(&Deployment::of([node]), "", "error cluster-down");
}

#[test]
fn an_old_server_is_found_and_so_is_a_peer_that_differs() {
    let mut redis = Deployment::replicated();
    let version = redis.call("HELLO").field("version").to_string();
    let version = format!("${}\r\n{version}\r\n", version.len());
    redis.url = relay(&redis.nodes[0], move |text| Some(text.replace(&version, "$5\r\n7.0.4\r\n")));
    finds(&redis, "", "error old-server, warning mixed-versions").says("7.0.4");
}

#[test]
fn policies_on_a_node_with_no_configuration_file_will_not_last() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port().to_string());
    let mut server = Command::new(server_binary());
    server.args(["--port", &port, "--bind", "127.0.0.1", "--save", "", "--logfile", "log"]);
    let _server = Running::start(server.arg("--loadmodule").arg(module_path()).current_dir(&dir));
    let redis = Deployment::at(format!("redis://127.0.0.1:{port}"));
    eventually("it is ready", || Connection::open(&redis.url).is_ok());
    is_well(&redis, "");
    redis.feed("policy apply - --rewrite", r#"{"order:": {}}"#).failed("no configuration file");
    finds(&redis, "", "warning no-config-file");
}
