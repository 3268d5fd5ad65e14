//! Gives a server a core of its own. SLOWLOG counts the time for which a client has taken its core.

use std::fs;
use std::process::{self, Command};
use testkit::Server;

/// While it lives, the server is on one core and this process on another.
pub struct Pinned {
    pids: [u32; 2],
    allowed: String,
}

impl Pinned {
    /// `None` with one core, or with no `taskset`.
    pub fn apart_from(server: &Server) -> Option<Self> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let allowed =
            status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?.trim();
        let mut cores = allowed.split([',', '-']);
        let cores = [cores.next()?, cores.next_back()?];
        let pinned = Self { pids: [server.pid(), process::id()], allowed: allowed.to_owned() };
        pinned.pids.into_iter().zip(cores).all(|(pid, core)| pin(pid, core)).then_some(pinned)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        for pid in self.pids {
            pin(pid, &self.allowed);
        }
    }
}

fn pin(pid: u32, cores: &str) -> bool {
    let mut taskset = Command::new("taskset");
    taskset.args(["--all-tasks", "--cpu-list", "--pid", cores, &pid.to_string()]);
    taskset.output().is_ok_and(|output| output.status.success())
}
