//! The bottom layer: connections to one server, through Sentinel or to a cluster.

mod arguments;
mod clients;
mod connector;
mod deadline;
mod link;
mod node;
mod pool;
mod primaries;
mod settings;
mod topology;
mod version;
mod watch;
mod wire;

pub(crate) use arguments::{Arguments, command, milliseconds};
pub(crate) use deadline::{Deadline, LONGEST_SERVER_WAIT, POLL};
pub(crate) use link::Link;
pub(crate) use settings::{Settings, Target};
pub(crate) use watch::Listener;
