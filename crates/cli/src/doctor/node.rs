//! Gathers what one node can tell, and runs the checks that need no other.

use super::args::Args;
use super::facts::{self, Facts, SHARED_SETTINGS};
use super::finding::Findings;
use super::{acl, filters, followers, memory, persistence, server, tables, traffic};
use crate::nodes::{Connection, Member, condition};
use crate::policy::{Document, SETTING};
use anyhow::Context;

const OTHER_SETTINGS: [&str; 4] =
    [SETTING, "save", "stop-writes-on-bgsave-error", "min-replicas-to-write"];

pub fn examine(member: &mut Member, args: &Args, filter_keys: &[String]) -> (Facts, Findings) {
    let address = member.address.clone();
    let mut facts = Facts { address, is_primary: member.is_primary, ..Facts::default() };
    let mut found = Findings::default();
    found.about([&member.address]);
    match &mut member.connection {
        Err(why) => server::unreachable(why, &mut found),
        Ok(connection) if connection.module.is_none() => {
            server::lacks_module(connection, &mut found)
        }
        Ok(connection) => {
            facts.versions = Some(server::versions(connection));
            if let Err(old) = connection.ensure_module() {
                server::has_old_module(&old, &mut found);
                return (facts, found);
            }
            gather(connection, args, &mut facts, &mut found);
            server::check(connection, &facts, &mut found);
            memory::check(&facts, &mut found);
            persistence::check(&facts, &mut found);
            for user in &args.user {
                let outcome = acl::check(connection, user, &args.prefix, filter_keys, &mut found);
                found.checked("the user", outcome);
            }
            if facts.is_primary {
                tables::check(&facts, &mut found);
                traffic::check(connection, &facts, &mut found);
                let filters = filters::read(connection, filter_keys, args.scan_time, &mut found);
                facts.filters = found.checked("the filters", filters);
                let followers =
                    followers::read(connection, &args.follower, args.scan_time, &mut found);
                facts.followers = found.checked("the followers", followers);
            }
            if connection.is_lost() {
                server::unreachable("it stopped during the checks", &mut found);
            }
        }
    }
    (facts, found)
}

fn gather(connection: &mut Connection, args: &Args, facts: &mut Facts, found: &mut Findings) {
    let info = connection.info(&[&condition::SECTIONS[..], &["server", "memory"]].concat());
    facts.info = found.checked("memory, persistence and replication", info).unwrap_or_default();
    facts.stats =
        found.checked("the module's counters", facts::stats(connection)).unwrap_or_default();
    let settings = args.settings.get(connection, &[&SHARED_SETTINGS[..], &OTHER_SETTINGS].concat());
    facts.settings = found.checked("policies and settings", settings).unwrap_or_default();
    if let Some(text) = facts.setting(SETTING) {
        let policies = Document::parse(text).context("this release refuses them");
        facts.policies = found.checked("the policies", policies);
    }
}
