//! A client or the follower, which can be killed and started again.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use testkit::eventually;

pub struct Process {
    script: String,
    log: PathBuf,
    child: Child,
}

impl Process {
    /// Its log is in the working directory, and outlives the run.
    pub fn start(name: &str, script: String) -> Self {
        let log = PathBuf::from(format!("{name}.log"));
        File::create(&log).expect("the log is created");
        Self { child: spawn(&script, &log), script, log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn kill(&mut self) {
        // Both fail only when the process is already gone.
        self.child.kill().ok();
        self.child.wait().ok();
    }

    /// As a supervisor would, since it may refuse to start while a server is down.
    pub fn restart_until(&mut self, is_ready: impl Fn() -> bool) {
        eventually(&format!("it is ready: see {}", self.log.display()), || {
            if !self.is_running() {
                self.child = spawn(&self.script, &self.log);
            }
            is_ready()
        });
    }

    pub fn resident_bytes(&self) -> i64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("Linux");
        let kib = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1);
        kib.and_then(|kib| kib.parse::<i64>().ok()).expect("a size") << 10
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(script: &str, log: &PathBuf) -> Child {
    let log = File::options().append(true).open(log).expect("the log opens");
    let mut command = Command::new("sh");
    command.args(["-c", &format!("exec {script} >&2")]).stdin(Stdio::null()).stderr(log);
    command.spawn().expect("sh runs")
}

/// Neither the process nor its children run until this is dropped.
pub struct Paused(u32);

impl Paused {
    pub fn new(pid: u32) -> Self {
        signal(pid, "STOP");
        Self(pid)
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        signal(self.0, "CONT");
    }
}

fn signal(pid: u32, name: &str) {
    let script = format!("kill -{name} {pid} && {{ pkill -{name} --parent {pid} || true; }}");
    assert!(Command::new("sh").args(["-c", &script]).status().is_ok_and(|it| it.success()));
}
