//! The built program against real servers.

mod connection;
mod incidents;
mod load;
mod load_failures;
mod serve;
mod serve_explain;
mod serve_limits;
mod support;
mod top;
