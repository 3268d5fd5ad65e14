//! What to invalidate, and how.

use crate::nodes::{Keyed, keyed};
use crate::report::Output;
use crate::row::RowArgs;
use crate::text::{milliseconds, positive_duration};
use clap::{ArgGroup, value_parser};
use redis::{Cmd, cmd};
use std::ffi::OsString;
use std::time::Duration;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("what").required(true)))]
pub struct Args {
    /// Keys to invalidate
    #[arg(value_name = "KEY", group = "what")]
    pub keys: Vec<OsString>,
    /// Invalidate whatever has this tag; repeat it for more
    #[arg(long, value_name = "TAG", group = "what", conflicts_with_all = ["filter", "id", "shards"])]
    pub tag: Vec<OsString>,
    /// Invalidate every cached key that starts with this text, which is no pattern
    #[arg(long, value_name = "TEXT", group = "what", conflicts_with_all = ["filter", "id", "shards"])]
    pub prefix: Option<OsString>,
    /// Serve the values as stale for at most this long, while they are reloaded
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub soft: Option<Duration>,
    /// Also drop what is loaded in this time, from a database replica that lags
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub settle: Option<Duration>,
    /// With --prefix: the most keys a second, so that the reloads do not come all at once
    #[arg(long, value_name = "N", default_value_t = 20_000, conflicts_with_all = ["keys", "tag"])]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub rate: u32,
    /// Change nothing, and say what would be invalidated
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub row: RowArgs,
    #[command(flatten)]
    pub output: Output,
}

impl Args {
    /// The server leaves the key alone unless it holds something cached.
    pub fn invalidation(&self, key: &[u8]) -> Keyed {
        let mut command = keyed("GUARD.INVALIDATE", key);
        self.add_options(command.1.arg("CACHED"));
        command
    }

    pub fn tag_invalidation(&self, tag: &[u8]) -> Cmd {
        let mut command = cmd("GUARD.INVALIDATETAG");
        self.add_options(command.arg(tag));
        command
    }

    fn add_options(&self, command: &mut Cmd) {
        for (option, length) in [("SOFT", self.soft), ("SETTLE", self.settle)] {
            command.arg(length.map(|length| (option, milliseconds(length))));
        }
    }
}

pub fn verb(is_dry_run: bool) -> &'static str {
    if is_dry_run { "would invalidate" } else { "invalidated" }
}
