//! Tables of command and reply, a row to a line: `GUARD.GET k => [MISS nil $token 3000]`.
//!
//! In a reply, `*` is any word and `5..9` any integer in that range. `~9` is a time left that began
//! at 9 ms. `$name` takes the word where it first stands, and is that word from then on.
//! `-CODE text` is an error that contains the text. A row without `=>` must not be an error, and
//! `sleep 50` waits.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use testkit::{Connection, Reply, Server, sleep_ms};

/// How far a time left may have run down on a busy machine.
const SLACK_MS: i64 = 15_000;

pub struct Script {
    connection: Connection,
    words: HashMap<String, String>,
}

/// Runs a table on a server of its own.
#[track_caller]
pub fn run(table: &str) {
    Script::on(&Server::start()).run(table);
}

impl Script {
    pub fn on(server: &Server) -> Self {
        Self::over(server.connect())
    }

    pub fn over(connection: Connection) -> Self {
        Self { connection, words: HashMap::new() }
    }

    /// Keeps the words that it has taken.
    pub fn move_to(&mut self, server: &Server) -> &mut Self {
        self.connection = server.connect();
        self
    }

    #[track_caller]
    pub fn run(&mut self, table: &str) -> &mut Self {
        for row in table.lines().map(str::trim).filter(|row| !row.is_empty()) {
            if let Some(ms) = row.strip_prefix("sleep ") {
                sleep_ms(ms.parse().unwrap());
                continue;
            }
            let (command, expected) = row.split_once("=>").unwrap_or((row, ""));
            let args: Vec<&str> = command
                .split_whitespace()
                .map(|word| if word.starts_with('$') { &self.words[word] } else { word })
                .collect();
            let reply = self.connection.call_args(&args);
            assert!(self.matches(&reply, expected.trim()), "{row}\n  got {reply}");
        }
        self
    }

    /// Checks the reply that another connection is due.
    #[track_caller]
    pub fn expect(&mut self, from: &mut Connection, expected: &str) -> &mut Self {
        let reply = from.receive();
        assert!(self.matches(&reply, expected), "expected {expected}\n  got {reply}");
        self
    }

    fn matches(&mut self, reply: &Reply, expected: &str) -> bool {
        if expected.is_empty() {
            return !reply.is_error();
        }
        if reply.is_error() {
            let (code, text) = expected.split_once(' ').unwrap_or((expected, ""));
            let got = reply.to_string();
            return got.split(' ').next() == Some(code) && got.contains(text);
        }
        let spaced = |text: &str| text.replace('[', "[ ").replace(']', " ]");
        let (got, expected) = (spaced(&reply.to_string()), spaced(expected));
        got.split_whitespace().count() == expected.split_whitespace().count()
            && got.split_whitespace().zip(expected.split_whitespace()).all(|(a, b)| self.word(a, b))
    }

    fn word(&mut self, got: &str, expected: &str) -> bool {
        let within = |least: i64, most: i64| got.parse().is_ok_and(|n| (least..=most).contains(&n));
        if expected.starts_with('$') {
            let is_new = !self.words.values().any(|word| word == got);
            match self.words.get(expected) {
                Some(word) => word == got,
                None => {
                    self.words.insert(expected.to_owned(), got.to_owned());
                    is_new && got != "nil"
                }
            }
        } else if let Some(began) = expected.strip_prefix('~') {
            let began: i64 = began.parse().unwrap();
            within((began - SLACK_MS).max(1), began)
        } else if let Some((least, most)) = expected.split_once("..") {
            within(least.parse().unwrap(), most.parse().unwrap())
        } else {
            expected == "*" || expected == got
        }
    }
}

impl Deref for Script {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Script {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}
