//! `invalidate`: drops cached values by key, tag or prefix, on every node that can be reached.

mod keys;
mod prefix;
mod tags;

use crate::clear::Kind;
use crate::nodes::Router;
use crate::primaries::{Keyed, keyed};
use crate::report::Output;
use crate::row::RowArgs;
use crate::target::Target;
use crate::text::{milliseconds, positive_duration};
use anyhow::{Result, ensure};
use clap::{ArgGroup, value_parser};
use std::ffi::OsString;
use std::time::Duration;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("what").required(true)))]
pub struct Args {
    /// Keys to invalidate
    #[arg(value_name = "KEY", group = "what")]
    keys: Vec<OsString>,
    /// Invalidate whatever has this tag; repeat it for more
    #[arg(long, value_name = "TAG", group = "what", conflicts_with_all = ["filter", "id", "shards"])]
    tag: Vec<OsString>,
    /// Invalidate every cached key that starts with this text, which is no pattern
    #[arg(long, value_name = "TEXT", group = "what", conflicts_with_all = ["filter", "id", "shards"])]
    prefix: Option<OsString>,
    /// Serve the values as stale for at most this long, while they are reloaded
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    soft: Option<Duration>,
    /// Also drop what is loaded in this time, from a database replica that lags
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    settle: Option<Duration>,
    /// With --prefix: the most keys a second, so that the reloads do not come all at once
    #[arg(long, value_name = "N", default_value_t = 20_000, conflicts_with_all = ["keys", "tag"])]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    rate: u32,
    /// Change nothing, and say what would be invalidated
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    row: RowArgs,
    #[command(flatten)]
    output: Output,
}

impl Args {
    /// GUARD.INVALIDATE or GUARD.INVALIDATETAG, which have the same options.
    fn command(&self, name: &str, subject: &[u8]) -> Keyed {
        let mut command = keyed(name, subject);
        for (option, length) in [("SOFT", self.soft), ("SETTLE", self.settle)] {
            command.1.arg(length.map(|length| (option, milliseconds(length))));
        }
        command
    }
}

pub fn run(target: &Target, args: &Args) -> Result<()> {
    let mut router = Router::new(target)?;
    ensure!(
        !router.is_on_replica,
        "{} is a replica, and its primary cannot be found or reached",
        router.home.address()
    );
    if let Some(prefix) = &args.prefix {
        args.output.print(&prefix::invalidate(&mut router, &args.row.bytes(prefix)?, args)?)
    } else if args.tag.is_empty() {
        args.output.print(&keys::invalidate(&mut router, args)?)
    } else {
        args.output.print(&tags::invalidate(&mut router, args)?)
    }
}

/// What a key is called if it must be left alone.
fn spared_as(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Nothing | Kind::Entry | Kind::Plain => None,
        Kind::Lock => Some("lock"),
        Kind::Filter => Some("filter"),
        Kind::Position => Some("follower's position"),
        Kind::Other => Some("non-cache key"),
    }
}

fn verb(is_dry_run: bool) -> &'static str {
    if is_dry_run { "would invalidate" } else { "invalidated" }
}
