//! Keeps a server busy with one kind of operation, checks every reply, and reads the CPU that it took.

use crate::resp::{Template, end_of_reply, token_in};
use std::io::{Read, Write};
use std::net::TcpStream;
use testkit::Server;

const CONNECTIONS: usize = 16;

pub struct Operation {
    database: u8,
    command: Template,
    /// How a reply may begin, and what is then sent: a command, and how its own reply must begin.
    outcomes: Vec<(&'static str, Option<(Template, &'static str)>)>,
}

#[derive(Default)]
pub struct Tally {
    pub cpu_seconds: f64,
    /// Operations that needed their second command.
    pub followed: u64,
    /// Elements that were 1, in replies that are expected as `*`.
    pub ones: u64,
}

impl Operation {
    pub fn new(database: u8, line: &str) -> Self {
        Self { database, command: Template::new(line), outcomes: Vec::new() }
    }

    /// For a line with `*`.
    pub fn batch(line: &str, ids: u64) -> Self {
        Self { database: 0, command: Template::with_ids(line, ids), outcomes: Vec::new() }
    }

    pub fn gets(mut self, start: &'static str) -> Self {
        self.outcomes.push((start, None));
        self
    }

    pub fn follows(mut self, start: &'static str, line: &str, gets: &'static str) -> Self {
        self.outcomes.push((start, Some((Template::new(line), gets))));
        self
    }

    /// Runs once for each number, with `depth` commands in flight on each connection.
    pub fn run(
        &self,
        server: &Server,
        depth: usize,
        mut numbers: impl Iterator<Item = u64>,
    ) -> Tally {
        let mut lanes: Vec<Lane> =
            (0..CONNECTIONS).map(|_| Lane::open(server, self.database)).collect();
        let (mut meter, mut tally) = (server.connect(), Tally::default());
        let (before, mut request) = (meter.cpu_seconds(), Vec::new());
        while !lanes.is_empty() {
            lanes.retain_mut(|lane| {
                request.clear();
                self.take_replies(lane, &mut request, &mut tally);
                if lane.due.is_empty() {
                    for number in numbers.by_ref().take(depth) {
                        self.command.write(number, &[], &mut request);
                        lane.due.push(Due::First(number));
                    }
                }
                lane.socket.write_all(&request).expect("the server takes the commands");
                !lane.due.is_empty()
            });
        }
        Tally { cpu_seconds: meter.cpu_seconds() - before, ..tally }
    }

    fn take_replies(&self, lane: &mut Lane, request: &mut Vec<u8>, tally: &mut Tally) {
        for due in std::mem::take(&mut lane.due) {
            let reply = lane.next_reply();
            let begins = |start: &str| reply.starts_with(start.as_bytes());
            let unexpected = || format!("the run left its intended path: {}", reply.escape_ascii());
            match due {
                Due::Second(start) => assert!(begins(start), "{}", unexpected()),
                Due::First(number) => {
                    let outcome = self.outcomes.iter().find(|(start, _)| begins(start));
                    let (start, second) = outcome.unwrap_or_else(|| panic!("{}", unexpected()));
                    if *start == "*" {
                        tally.ones += reply.windows(2).filter(|pair| pair == b":1").count() as u64;
                    }
                    if let Some((command, gets)) = second {
                        command.write(number, token_in(reply), request);
                        lane.due.push(Due::Second(gets));
                        tally.followed += 1;
                    }
                }
            }
        }
    }
}

enum Due {
    First(u64),
    Second(&'static str),
}

struct Lane {
    socket: TcpStream,
    due: Vec<Due>,
    buffer: Vec<u8>,
    /// The part of `buffer` that has arrived and not been taken.
    start: usize,
    end: usize,
}

impl Lane {
    fn open(server: &Server, database: u8) -> Self {
        let mut socket = TcpStream::connect(("127.0.0.1", server.port)).expect("a connection");
        socket.set_nodelay(true).expect("TCP_NODELAY");
        socket.write_all(format!("SELECT {database}\r\n").as_bytes()).expect("SELECT is sent");
        let mut lane = Self { socket, due: Vec::new(), buffer: vec![0; 1 << 18], start: 0, end: 0 };
        lane.next_reply();
        lane
    }

    fn next_reply(&mut self) -> &[u8] {
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        }
        loop {
            if let Some(end) = end_of_reply(&self.buffer[..self.end], self.start) {
                return &self.buffer[std::mem::replace(&mut self.start, end)..end];
            }
            let read = self.socket.read(&mut self.buffer[self.end..]).expect("the server replies");
            assert!(read > 0, "the server has gone, or its replies outgrew the buffer");
            self.end += read;
        }
    }
}
