//! Builds commands. The first argument is always the key that a cluster routes by.

use redis::{Arg, Cmd, ToRedisArgs};
use std::time::Duration;

pub(crate) fn command(name: &str, key: &str) -> Cmd {
    redis::cmd(name).and(key)
}

/// `None` adds nothing.
pub(crate) trait Arguments: Sized {
    fn and(self, argument: impl ToRedisArgs) -> Self;

    fn duration(self, time: Option<Duration>) -> Self {
        self.and(time.map(milliseconds))
    }

    fn option(self, keyword: &str, argument: Option<impl ToRedisArgs>) -> Self {
        self.and(argument.map(|argument| (keyword, argument)))
    }

    fn timed(self, keyword: &str, time: Option<Duration>) -> Self {
        self.option(keyword, time.map(milliseconds))
    }
}

impl Arguments for Cmd {
    fn and(mut self, argument: impl ToRedisArgs) -> Self {
        self.arg(argument);
        self
    }
}

/// Rounds up, so that a short time does not become none.
pub(crate) fn milliseconds(time: Duration) -> String {
    format!("{}ms", time.as_nanos().div_ceil(1_000_000))
}

pub(super) fn argument(command: &Cmd, index: usize) -> &[u8] {
    match command.args_iter().nth(index) {
        Some(Arg::Simple(bytes)) => bytes,
        _ => b"",
    }
}

/// The name and the key, for an error message.
pub(super) fn describe(command: &Cmd) -> String {
    let [name, key] = [0, 1].map(|index| String::from_utf8_lossy(argument(command, index)));
    format!("{name} {key}")
}
