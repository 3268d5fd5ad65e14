//! `doctor`: reads every node, changes nothing, and gives each fault with its remedy.
//!
//! `node` gathers the facts and runs the checks of one node. Those that compare nodes run here.

mod acl;
mod args;
mod drift;
mod facts;
mod feeds;
mod filters;
mod finding;
mod followers;
mod memory;
mod node;
mod persistence;
mod search;
mod server;
mod tables;
mod traffic;

pub use args::Args;

use crate::nodes::{Nodes, at_once};
use crate::shards::Shards;
use crate::target::Target;
use anyhow::{Result, anyhow};
use finding::{Checked, Diagnosis, Findings};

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
    let feeds = feeds::check(&examined, &mut findings);
    let checked = Checked { nodes: examined.len(), filters, followers, users: args.user.len() };
    args.output.print(&Diagnosis::new(findings, feeds, checked))
}
