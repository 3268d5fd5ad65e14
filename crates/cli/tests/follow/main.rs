//! `follow` and `load --from`, against the database that `DATABASE_SERVER` names.

mod barriers;
mod changes;
mod chaos;
mod config;
mod connecting;
mod doctor;
mod faults;
mod gaps;
mod harm;
mod history;
mod ids;
mod inspector;
mod mysql;
mod postgres;
mod proxy;
mod repairs;
mod rollout;
mod running;
mod setup;
mod sharded;
mod shells;
mod stage;
#[allow(dead_code, reason = "the other test program uses the rest")]
#[path = "../cli/support.rs"]
mod support;
mod topologies;
mod trouble;
