//! One Sentinel, with a quorum of one.

use crate::{Server, Setting, eventually};

pub struct Sentinel {
    pub server: Server,
}

impl Sentinel {
    pub const SERVICE: &str = "guard";

    /// Returns once it knows a replica of `primary` to fail over to.
    pub fn watching(primary: &Server) -> Self {
        let service = Self::SERVICE;
        let config = format!(
            "sentinel monitor {service} 127.0.0.1 {} 1\n\
             sentinel down-after-milliseconds {service} 1500\n\
             sentinel failover-timeout {service} 5000",
            primary.port
        );
        let server =
            Server::launch_exactly(&config, &["--sentinel"], primary.settings().only(Setting::Tls));
        let mut admin = server.connect();
        eventually("Sentinel sees a linked replica", || {
            let replicas = admin.call(format!("SENTINEL REPLICAS {service}")).items();
            replicas.iter().any(|replica| replica.field("master-link-status") == "ok")
        });
        Self { server }
    }

    pub fn primary_port(&self) -> u16 {
        let ask = format!("SENTINEL GET-MASTER-ADDR-BY-NAME {}", Self::SERVICE);
        u16::try_from(self.server.connect().call(ask).at(1).int()).expect("a port")
    }
}
