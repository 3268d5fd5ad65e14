//! What `doctor` is asked to check.

use crate::nodes::SettingsArgs;
use crate::report::Output;
use crate::text::positive_duration;
use clap::value_parser;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// Check that this ACL user may do what an application does; repeat it for more
    #[arg(long, value_name = "NAME")]
    pub user: Vec<String>,
    /// A prefix of keys that --user must reach; repeat it for more
    #[arg(long, value_name = "TEXT", requires = "user")]
    pub prefix: Vec<String>,
    /// A filter that must exist, and that --user must reach; repeat it for more
    #[arg(long, value_name = "NAME")]
    pub filter: Vec<String>,
    /// The number of shards of each --filter
    #[arg(long, value_name = "N", requires = "filter")]
    #[arg(value_parser = value_parser!(u16).range(1..=16_384))]
    pub shards: Option<u16>,
    /// A follower that must be at work; repeat it for more [default: those that a scan finds]
    #[arg(long, value_name = "NAME")]
    pub follower: Vec<String>,
    /// How long to scan each primary for filters, and again for followers
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = positive_duration)]
    pub scan_time: Duration,
    #[command(flatten)]
    pub settings: SettingsArgs,
    #[command(flatten)]
    pub output: Output,
}
