//! The built program against real servers.

mod connection;
mod load;
mod load_failures;
mod serve;
mod support;
mod top;
