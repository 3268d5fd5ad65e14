//! A blocking connection that can send now and read later. Error replies are values.

use crate::{PATIENCE, Reply, tls};
use redis::RedisResult;
use std::sync::mpsc::{Receiver, channel};

pub struct Connection(pub redis::Connection);

impl Connection {
    pub fn open(url: &str) -> RedisResult<Self> {
        let client =
            if url.starts_with("rediss:") { tls::client(url) } else { redis::Client::open(url) };
        let connection = client?.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(connection))
    }

    /// Runs a command whose arguments are separated by spaces.
    #[track_caller]
    pub fn call(&mut self, line: impl AsRef<str>) -> Reply {
        self.send(line);
        self.receive()
    }

    #[track_caller]
    pub fn call_args(&mut self, args: &[impl AsRef<[u8]>]) -> Reply {
        self.send_args(args);
        self.receive()
    }

    /// As `call`, for a server that may be gone.
    pub fn try_call(&mut self, line: impl AsRef<str>) -> RedisResult<Reply> {
        self.0.send_packed_command(&pack(line.as_ref().split_whitespace()))?;
        self.try_receive()
    }

    #[track_caller]
    pub fn send(&mut self, line: impl AsRef<str>) {
        self.write(&pack(line.as_ref().split_whitespace()));
    }

    #[track_caller]
    pub fn send_args(&mut self, args: &[impl AsRef<[u8]>]) {
        self.write(&pack(args));
    }

    #[track_caller]
    pub fn receive(&mut self) -> Reply {
        self.try_receive().expect("the server replies")
    }

    pub fn try_receive(&mut self) -> RedisResult<Reply> {
        self.0.recv_response().map(Reply)
    }

    /// Sends all the lines in one write, then reads their replies.
    #[track_caller]
    pub fn pipeline(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Reply> {
        self.try_pipeline(lines).expect("the server replies")
    }

    /// As `pipeline`, for a server that may be gone.
    pub fn try_pipeline(
        &mut self,
        lines: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> RedisResult<Vec<Reply>> {
        let packed = pack_lines(lines);
        if !packed.is_empty() {
            self.0.send_packed_command(&packed.concat())?;
        }
        packed.iter().map(|_| self.try_receive()).collect()
    }

    /// Sends all the lines in one write.
    #[track_caller]
    pub fn send_all(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        self.write(&pack_lines(lines).concat());
    }

    /// One field of INFO, from any section.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let info = self.call("INFO everything").to_string();
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("INFO has no {field}")).to_owned()
    }

    #[track_caller]
    pub fn info_int(&mut self, field: &str) -> i64 {
        self.info(field).parse().expect("the INFO field is an integer")
    }

    /// How often the server has run a command, which is named in lower case.
    pub fn calls(&mut self, command: &str) -> u64 {
        let stats = self.call("INFO commandstats").to_string().to_lowercase();
        // A command that was never called has no line.
        let Some((_, rest)) = stats.split_once(&format!("cmdstat_{command}:calls=")) else {
            return 0;
        };
        rest.split(',').next().unwrap_or(rest).parse().expect("a count of calls")
    }

    /// User and system time of the server's process.
    pub fn cpu_seconds(&mut self) -> f64 {
        let info = self.call("INFO cpu").to_string();
        let fields = info.lines().filter_map(|line| line.split_once(':'));
        let ours = fields.filter(|(name, _)| ["used_cpu_sys", "used_cpu_user"].contains(name));
        ours.map(|(_, seconds)| seconds.parse::<f64>().expect("a number of seconds")).sum()
    }

    /// RESP3 push messages, as they are met while reading replies.
    pub fn pushes(&mut self) -> Receiver<redis::PushInfo> {
        let (sender, receiver) = channel();
        self.0.set_push_sender(sender);
        receiver
    }

    #[track_caller]
    fn write(&mut self, bytes: &[u8]) {
        self.0.send_packed_command(bytes).expect("the server takes the command");
    }
}

fn pack_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Vec<u8>> {
    lines.into_iter().map(|line| pack(line.as_ref().split_whitespace())).collect()
}

fn pack(args: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut command = redis::Cmd::new();
    for arg in args {
        command.arg(arg.as_ref());
    }
    command.get_packed_command()
}
