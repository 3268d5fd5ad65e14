//! `follow` and `load --from`, against the database that `DATABASE_SERVER` names.

mod changes;
mod config;
mod connecting;
mod doctor;
mod faults;
mod gaps;
mod harm;
mod ids;
mod mysql;
mod postgres;
mod rollout;
mod running;
mod setup;
mod shells;
mod stage;
#[allow(dead_code, reason = "the other test program uses the rest")]
#[path = "../cli/support.rs"]
mod support;
mod topologies;
