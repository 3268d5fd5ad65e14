//! The client against real servers.

mod cluster;
mod connecting;
mod filters;
mod local_cache;
mod locks;
mod outage;
mod reads;
mod refreshes;
mod sentinel;
mod stampedes;
mod support;
