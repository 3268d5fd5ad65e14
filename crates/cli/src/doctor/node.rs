//! Gathers what one node can tell, and runs the checks that need no other.

use super::filters::{self, Filter};
use super::finding::Findings;
use super::followers::{self, Follower};
use super::{Args, acl, memory, persistence, server, traffic};
use crate::nodes::{Info, Link, Member};
use crate::policy::{Document, SETTING};
use anyhow::Context;
use std::collections::BTreeMap;

const INFO_SECTIONS: [&str; 5] = ["server", "memory", "persistence", "replication", "commandstats"];
/// Those that a replica needs on the day it is promoted.
pub const SHARED_SETTINGS: [&str; 4] =
    ["guard.filter-max-bytes", "guard.journal-max-bytes", "guard.tags-max", "maxmemory-policy"];
const OTHER_SETTINGS: [&str; 4] =
    [SETTING, "save", "stop-writes-on-bgsave-error", "min-replicas-to-write"];

/// What could not be read is `None` or empty.
#[derive(Default)]
pub struct Facts {
    pub address: String,
    pub is_primary: bool,
    /// Of the server and the module together.
    pub versions: Option<String>,
    pub info: Info,
    pub settings: BTreeMap<String, String>,
    pub policies: Option<Document>,
    /// The reply of GUARD.STATS.
    pub stats: serde_json::Value,
    /// Only a primary's are read. They include those of its own that were named.
    pub filters: Option<Vec<Filter>>,
    pub followers: Option<Vec<Follower>>,
}

impl Facts {
    pub fn total(&self, counter: &str) -> Option<u64> {
        self.stats["total"][counter].as_u64()
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    /// By prefix.
    pub fn each_policy(&self) -> impl Iterator<Item = (&String, &serde_json::Value)> {
        self.policies.iter().flat_map(|document| &document.policies)
    }
}

pub fn examine(member: &mut Member, args: &Args, filter_keys: &[String]) -> (Facts, Findings) {
    let address = member.address.clone();
    let mut facts = Facts { address, is_primary: member.is_primary, ..Facts::default() };
    let mut found = Findings::default();
    found.about([&member.address]);
    match &mut member.link {
        Err(why) => server::unreachable(why, &mut found),
        Ok(link) if link.module.is_none() => server::lacks_module(link, &mut found),
        Ok(link) => {
            gather(link, args, &mut facts, &mut found);
            server::check(link, &facts, &mut found);
            memory::check(&facts, &mut found);
            persistence::check(&facts, &mut found);
            for user in &args.user {
                let outcome = acl::check(link, user, &args.prefix, filter_keys, &mut found);
                found.checked("the user", outcome);
            }
            if facts.is_primary {
                traffic::check(link, &facts, &mut found);
                let filters = filters::read(link, filter_keys, args.scan_time, &mut found);
                facts.filters = found.checked("the filters", filters);
                let followers = followers::read(link, &args.follower, args.scan_time, &mut found);
                facts.followers = found.checked("the followers", followers);
            }
            if link.is_lost() {
                server::unreachable("it stopped during the checks", &mut found);
            }
        }
    }
    (facts, found)
}

fn gather(link: &mut Link, args: &Args, facts: &mut Facts, found: &mut Findings) {
    let info = link.info(&INFO_SECTIONS);
    facts.info = found.checked("memory, persistence and replication", info).unwrap_or_default();
    facts.stats = found.checked("the module's counters", traffic::stats(link)).unwrap_or_default();
    let settings = args.settings.get(link, &[&SHARED_SETTINGS[..], &OTHER_SETTINGS].concat());
    facts.settings = found.checked("policies and settings", settings).unwrap_or_default();
    if let Some(text) = facts.setting(SETTING) {
        let policies = Document::parse(text).context("this release refuses them");
        facts.policies = found.checked("the policies", policies);
    }
    facts.versions = Some(server::versions(link));
}
