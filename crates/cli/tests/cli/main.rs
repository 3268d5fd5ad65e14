//! The built program against real servers.

mod completions;
mod connection;
mod deployment;
mod doctor;
mod explain;
mod incidents;
mod inherited;
mod invalidate;
mod load;
mod load_failures;
mod load_misreads;
mod misleading;
mod old_module;
mod policy;
mod relay;
mod serve;
mod serve_explain;
mod serve_limits;
mod support;
mod top;
mod topologies;
