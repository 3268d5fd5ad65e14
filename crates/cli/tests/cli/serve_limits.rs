//! Clients that idle, do not read, or send too much.

use crate::support::Site;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;
use testkit::{Server, eventually};

fn connect(site: &Site) -> TcpStream {
    let socket = TcpStream::connect(&site.address).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket
}

#[test]
fn idle_connections_keep_nobody_waiting_and_are_closed() {
    let server = Server::start();
    let site = Site::start(&server.url(), "");
    let mut idle = Vec::from_iter((0..200).map(|_| connect(&site)));
    idle[199].write_all(b"GET /metrics HTTP/1.1\r\nHost: loc").unwrap();
    assert!(site.get("/metrics").contains("guard_up{"));
    // It did not have to wait for the others to time out.
    idle[198].set_nonblocking(true).unwrap();
    assert_eq!(idle[198].peek(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    idle[198].set_nonblocking(false).unwrap();
    for mut socket in idle {
        socket.read_to_end(&mut Vec::new()).expect("the server closes it");
    }
}

#[test]
fn a_request_past_the_limit_is_refused() {
    let server = Server::start();
    let site = Site::start(&server.url(), "");
    let mut socket = connect(&site);
    // The server may hang up before all is sent, and its refusal may be lost with the connection.
    socket
        .write_all(format!("GET / HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(1 << 20)).as_bytes())
        .ok();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).ok();
    assert!(reply.is_empty() || reply.starts_with("HTTP/1.1 431"), "{reply}");
    assert!(site.get("/metrics").contains("guard_up{"));
}

#[test]
fn clients_that_do_not_read_hold_little_memory_with_10_000_filters() {
    let server = Server::start();
    let create = |id| format!("GUARD.BFRESERVE filter-of-tenant:{id} 0.01 10");
    server.connect().pipeline((0..10_000).map(create));
    let site = Site::polling_every("1s", &server.url(), "");
    eventually("all are found", || site.data()["now"]["filters"]["left_out"] == 9800);
    assert!(site.get("/data").len() < 200_000);

    let stall = |_| {
        let mut socket = connect(&site);
        socket.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        socket
    };
    let stalled = Vec::from_iter((0..100).map(stall));
    stalled.iter().for_each(|socket| drop(socket.peek(&mut [0])));
    // Each poll has a page of its own, so only a bound on their number bounds the memory.
    let is_served = |socket: &TcpStream| {
        std::io::read_to_string(socket).is_ok_and(|it| it.contains("TYPE guard_filter_mark_age"))
    };
    assert!(stalled.iter().filter(|socket| is_served(socket)).count() <= 8);
    eventually("a whole page is served", || {
        site.get("/metrics").matches("guard_filter_gating{").count() == 10_000
    });

    let Ok(status) = std::fs::read_to_string(format!("/proc/{}/status", site.process.0.id()))
    else {
        return eprintln!("skipped the check of memory: there is no /proc");
    };
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let megabytes = peak.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024;
    eprintln!("serve took {megabytes} MiB at most");
    assert!(megabytes < 300);
}
