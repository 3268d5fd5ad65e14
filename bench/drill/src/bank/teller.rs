//! Whoever takes the locks: one of the clients in a process of its own, or SET NX.

use super::servers::Servers;
use anyhow::{Context, Result, bail};
use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;
use tempfile::NamedTempFile;
use testkit::Connection;

const WAIT: Duration = Duration::from_millis(200);
const UNLOCK_SCRIPT: &str =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])";

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    /// With its fence, if it has one.
    Held(Option<i64>),
    Taken,
    Unavailable,
}

pub trait Teller: Send {
    fn lock(&mut self, key: &str, length: Duration) -> Result<Answer>;
    fn verify(&mut self) -> Result<bool>;
    fn unlock(&mut self) -> Result<()>;
    /// Nothing of it runs meanwhile, as in a long garbage collection.
    fn set_paused(&mut self, is_paused: bool) -> Result<()>;
}

/// One of the readers that tests/languages/README.md describes.
pub struct Client {
    process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    log: NamedTempFile,
}

impl Client {
    pub fn start(script: &str, servers: &Servers, is_relaxed: bool) -> Result<Self> {
        let relaxed = if is_relaxed { "relaxed" } else { "" };
        let log = NamedTempFile::new()?;
        let mut process = Command::new("sh")
            .args(["-c", &format!("exec {script} {} {relaxed}", servers.arguments())])
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/languages"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.reopen()?)
            .spawn()?;
        let (input, output) =
            process.stdin.take().zip(process.stdout.take()).context("no pipes")?;
        Ok(Self { process, input, output: BufReader::new(output).lines(), log })
    }

    fn ask(&mut self, line: &str) -> Result<String> {
        writeln!(self.input, "{line}")?;
        let log = || fs::read_to_string(&self.log).unwrap_or_default();
        Ok(self.output.next().with_context(|| format!("a teller has ended:\n{}", log()))??)
    }
}

impl Teller for Client {
    fn lock(&mut self, key: &str, length: Duration) -> Result<Answer> {
        let reply = self.ask(&format!("lock {key} {} {}", length.as_millis(), WAIT.as_millis()))?;
        Ok(match reply.split_once(' ') {
            Some(("HELD", fence)) => Answer::Held(Some(fence.parse()?)),
            None if reply == "TAKEN" => Answer::Taken,
            None if reply == "UNAVAILABLE" => Answer::Unavailable,
            _ => bail!("a teller said {reply:?}"),
        })
    }

    fn verify(&mut self) -> Result<bool> {
        Ok(self.ask("verify")? == "OK")
    }

    fn unlock(&mut self) -> Result<()> {
        self.ask("unlock").map(drop)
    }

    fn set_paused(&mut self, is_paused: bool) -> Result<()> {
        let signal = if is_paused { "STOP" } else { "CONT" };
        let kill = format!("kill -{signal} {}", self.process.id());
        Command::new("sh").args(["-c", &kill]).status()?.success().then_some(()).context(kill)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// The lock that teams write themselves, with a token of its own and a script that unlocks.
pub struct SetNx<'a> {
    servers: &'a Servers,
    key: String,
    token: String,
}

impl<'a> SetNx<'a> {
    pub fn new(servers: &'a Servers) -> Self {
        Self { servers, key: String::new(), token: String::new() }
    }

    fn call(&self, line: &str) -> Option<String> {
        let reply = Connection::open(&self.servers.primary_url()).ok()?.try_call(line).ok()?;
        (!reply.is_error()).then(|| reply.to_string())
    }
}

impl Teller for SetNx<'_> {
    fn lock(&mut self, key: &str, length: Duration) -> Result<Answer> {
        (self.key, self.token) = (key.to_owned(), format!("teller-{}", rand::random::<u64>()));
        let reply = self.call(&format!("SET {key} {} NX PX {}", self.token, length.as_millis()));
        if reply.as_deref() == Some("OK") {
            return Ok(Answer::Held(None));
        }
        std::thread::sleep(WAIT / 10);
        Ok(if reply.is_some() { Answer::Taken } else { Answer::Unavailable })
    }

    fn verify(&mut self) -> Result<bool> {
        Ok(self.call(&format!("GET {}", self.key)).as_ref() == Some(&self.token))
    }

    fn unlock(&mut self) -> Result<()> {
        if let Ok(mut redis) = Connection::open(&self.servers.primary_url()) {
            let mut unlock = redis::cmd("EVAL");
            unlock.arg((UNLOCK_SCRIPT, 1, &self.key, &self.token)).exec(&mut redis.0).ok();
        }
        Ok(())
    }

    /// Nothing renews it anyway.
    fn set_paused(&mut self, _: bool) -> Result<()> {
        Ok(())
    }
}
