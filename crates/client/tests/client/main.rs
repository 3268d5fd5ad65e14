//! The client against real servers.

mod cluster;
mod connecting;
mod filters;
mod gates;
mod local_cache;
mod locks;
mod old_module;
mod outage;
mod reads;
mod refreshes;
mod sentinel;
mod stampedes;
mod support;
mod tags;
mod tags_in_cluster;
