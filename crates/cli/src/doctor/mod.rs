//! `doctor`: reads every node, changes nothing, and gives each fault with its remedy.
//!
//! `node` gathers the facts and runs the checks of one node. Those that compare nodes run here.

mod acl;
mod drift;
mod filters;
mod finding;
mod followers;
mod memory;
mod node;
mod persistence;
mod search;
mod server;
mod traffic;

use crate::nodes::{Nodes, SettingsArgs, at_once};
use crate::report::Output;
use crate::shards::Shards;
use crate::target::Target;
use crate::text::positive_duration;
use anyhow::{Result, anyhow};
use clap::value_parser;
use finding::{Checked, Diagnosis, Findings};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// Check that this ACL user may do what an application does; repeat it for more
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,
    /// A prefix of keys that --user must reach; repeat it for more
    #[arg(long, value_name = "TEXT", requires = "user")]
    prefix: Vec<String>,
    /// A filter that must exist, and that --user must reach; repeat it for more
    #[arg(long, value_name = "NAME")]
    filter: Vec<String>,
    /// The number of shards of each --filter
    #[arg(long, value_name = "N", requires = "filter")]
    #[arg(value_parser = value_parser!(u16).range(1..=16_384))]
    shards: Option<u16>,
    /// A follower that must be at work; repeat it for more [default: those that a scan finds]
    #[arg(long, value_name = "NAME")]
    follower: Vec<String>,
    /// How long to scan each primary for filters, and again for followers
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = positive_duration)]
    scan_time: Duration,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    output: Output,
}

pub fn run(target: &Target, args: &Args) -> Result<()> {
    let mut filter_keys = Vec::new();
    for filter in &args.filter {
        filter_keys.extend(Shards::new(filter, args.shards)?.keys());
    }
    let mut nodes = Nodes::find(target)?;
    let mut findings = Findings::default();
    for gap in &nodes.gaps {
        findings.checked::<()>("for other nodes", Err(anyhow!("{gap}")));
    }
    let mut examined = Vec::new();
    for (facts, own) in at_once(&mut nodes.members, |it| node::examine(it, args, &filter_keys)) {
        examined.push(facts);
        findings.absorb(own);
    }
    drift::check(&examined, &mut findings);
    let filters = filters::check(&examined, &filter_keys, &mut findings);
    let followers = followers::check(&examined, &args.follower, &mut findings);
    let checked = Checked { nodes: examined.len(), filters, followers, users: args.user.len() };
    args.output.print(&Diagnosis::new(findings, checked))
}
