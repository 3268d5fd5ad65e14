//! Where and how to connect.

use redis::TlsCertificates;
use std::time::Duration;

#[derive(Clone)]
pub(crate) enum Target {
    Server(String),
    Sentinel { sentinels: Vec<String>, primary: String },
    Cluster(Vec<String>),
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub target: Target,
    pub tls: Option<TlsCertificates>,
    pub timeout: Duration,
    pub replica_wait: Duration,
    pub is_tracking: bool,
    pub waiting_connections: u16,
    pub start_in_outage: bool,
}
