//! What a command has found or done, as text or as JSON.

use anyhow::{Result, bail};
use serde::Serialize;
use std::fmt::Display;
use std::io::{ErrorKind, Write, stdout};

#[derive(clap::Args)]
pub struct Output {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

pub trait Report: Display + Serialize {
    /// Why the command exits with 1, though it has a report.
    fn failure(&self) -> Option<String> {
        None
    }
}

impl Output {
    pub fn print(&self, report: &impl Report) -> Result<()> {
        let text = match self.json {
            true => serde_json::to_string_pretty(report)? + "\n",
            false => report.to_string(),
        };
        write(text.as_bytes())?;
        report.failure().map_or(Ok(()), |failure| bail!(failure))
    }
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn write(text: &[u8]) -> Result<()> {
    match stdout().write_all(text) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// `1 node`, `1,000 nodes`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", crate::text::grouped(count), if count == 1 { "" } else { "s" })
}

/// To the second, unless it is shorter than one.
pub fn lasting(millis: u64) -> String {
    let rounded = if millis < 1000 { millis } else { millis - millis % 1000 };
    humantime::format_duration(std::time::Duration::from_millis(rounded)).to_string()
}
