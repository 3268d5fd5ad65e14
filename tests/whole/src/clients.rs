//! The five workers, and the connections over which they are driven.

use crate::process::Process;
use parking_lot::Mutex;
use std::env;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use testkit::PATIENCE;

/// Each worker serves so many connections at once. The last is for asking its memory.
pub const LANES: usize = 7;

pub struct Client {
    pub process: Mutex<Process>,
    listener: TcpListener,
    accepted: AtomicUsize,
}

impl Client {
    pub fn start(language: &str, ports: &[u16]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("a listener need not block");
        let port = listener.local_addr().expect("an address").port();
        let variable = format!("WORKER_{}", language.to_uppercase());
        let worker = env::var(&variable).unwrap_or_else(|_| panic!("{variable} is not set"));
        let nodes = String::from_iter(ports.iter().map(|port| format!(" {port}")));
        let process = Process::start(language, format!("{worker} {port} {LANES}{nodes}"));
        Self { process: process.into(), listener, accepted: 0.into() }
    }

    /// `None` if the worker has no connection waiting.
    pub fn accept(&self) -> Option<Lane> {
        let (stream, _) = self.listener.accept().ok()?;
        stream.set_nodelay(true).and(stream.set_read_timeout(Some(PATIENCE))).ok()?;
        self.accepted.fetch_add(1, SeqCst);
        Some(Lane(BufReader::new(stream)))
    }

    pub fn restart(&self) {
        let before = self.accepted.load(SeqCst);
        self.process.lock().restart_until(|| self.accepted.load(SeqCst) > before);
    }
}

pub struct Lane(BufReader<TcpStream>);

impl Lane {
    pub fn ask(&mut self, line: &str) -> io::Result<String> {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes())?;
        let mut reply = String::new();
        self.0.read_line(&mut reply)?;
        if reply.pop() == Some('\n') { Ok(reply) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}
