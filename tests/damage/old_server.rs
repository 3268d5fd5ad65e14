//! A server that is too old must say so, and not crash on an API that it lacks.

use std::process::{Command, Stdio};
use testkit::{eventually, free_port, module_path, server_binary};

#[test]
#[ignore = "needs REDIS_SERVER to be Redis 6.2 or 7.0.4: make test-old-servers"]
fn a_server_before_7_0_5_gets_a_clear_refusal() {
    let dir = tempfile::tempdir().expect("a temporary directory");
    let mut server = Command::new(server_binary())
        .args(["--bind", "127.0.0.1", "--port", &free_port().to_string(), "--logfile", "log"])
        .arg("--loadmodule")
        .arg(module_path())
        .current_dir(&dir)
        .stdin(Stdio::null())
        .spawn()
        .expect("the server runs");
    let log = || std::fs::read_to_string(dir.path().join("log")).unwrap_or_default();
    eventually("the server exits or starts", || {
        matches!(server.try_wait(), Ok(Some(_))) || log().contains("Ready to accept")
    });
    server.kill().ok();
    assert_eq!(server.wait().expect("the server has ended").code(), Some(1), "{}", log());
    assert!(log().contains("cannot load redis-guard: it needs Redis 7.0.5 or later"), "{}", log());
}
