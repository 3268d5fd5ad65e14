//! The commands, against real servers. `REDIS_SERVER` picks the binary.

mod acl;
mod arguments;
mod crashes;
mod defence;
mod filter_limits;
mod filter_rebuild;
mod filters;
mod introspection;
mod invalidation;
mod locks;
mod memory;
mod notifications;
mod persistence;
mod policies;
mod policy_documents;
mod reading;
mod replication;
mod script;
mod second_key;
mod settings;
mod stats;
mod support;
mod throttle;
mod transactions;
mod waiting;
mod writing;
