//! The client against real servers: the shared scenarios, and what is particular to Rust.

mod acl;
mod cancelling;
mod cluster;
mod connecting;
mod filters;
mod gates;
mod local_cache;
mod local_filter;
mod locks;
mod logging;
mod outage;
mod reads;
mod scenarios;
mod sentinel;
mod support;
mod tags;
mod tags_in_cluster;
