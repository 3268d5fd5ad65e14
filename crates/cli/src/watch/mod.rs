//! Polls a server, or every node of a cluster or a Sentinel's service, for `top` and `serve`. It only reads.

mod answers;
mod background;
mod feeds;
mod filter_summary;
mod filters;
mod findings;
mod node;
mod policies;
mod probe;
mod recent;
mod roster;
mod stats;
mod summary;

pub use crate::nodes::Role;
pub use answers::{Answer, Severity};
pub use node::{NodeState, Snapshot};
pub use policies::Rates;
pub use stats::{Counts, EVENTS, GAUGES, STATUSES, TAG_HISTORY_MS, TOTAL_EVENTS};
pub use summary::Summary;

use crate::target::Target;
use crate::text::{one_line, positive_duration};
use anyhow::Result;
use background::BackgroundJob;
use node::NodeWatch;
use probe::Probe;
use recent::Recent;
use roster::{Members, Roster};
use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

/// A node that takes longer counts as down, though its answer is awaited for all of `--timeout`.
const PATIENCE: Duration = Duration::from_secs(1);
/// The first poll has connections to make.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
const ROSTER_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct PollArgs {
    /// How often to ask each node
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = positive_duration)]
    pub interval: Duration,
}

pub struct Poll {
    pub snapshot: Snapshot,
    pub summary: Summary,
}

pub struct Watcher {
    interval: Duration,
    polled_at: Instant,
    nodes: BTreeMap<String, NodeWatch>,
    roster: BackgroundJob<Result<Members>>,
    roster_asked_at: Instant,
    roster_error: Option<String>,
    recent: Recent,
}

impl Watcher {
    /// With its first poll. Fails if no node is usable; later failures show in the polls.
    pub fn start(seed: Target, args: &PollArgs) -> Result<(Self, Poll)> {
        let mut roster = Roster::new(seed.clone())?;
        let members = roster.members.clone();
        let mut watcher = Self {
            interval: args.interval,
            polled_at: Instant::now(),
            nodes: BTreeMap::new(),
            roster: BackgroundJob::new(move || roster.refresh()),
            roster_asked_at: Instant::now(),
            roster_error: None,
            recent: Recent::default(),
        };
        watcher.follow(members);
        let first = watcher.poll(FIRST_PATIENCE, FIRST_PATIENCE);
        if first.snapshot.values().all(|node| node.reading.is_err()) {
            Probe::new(seed).read()?;
        }
        Ok((watcher, first))
    }

    /// Waits for the interval to pass.
    pub fn next_poll(&mut self) -> Poll {
        thread::sleep(self.interval.saturating_sub(self.polled_at.elapsed()));
        self.refresh_roster();
        self.poll(PATIENCE, PATIENCE.min(self.interval / 2))
    }

    /// `brief` is the wait for what must not slow the polls: filters, and nodes that are down already.
    fn poll(&mut self, patience: Duration, brief: Duration) -> Poll {
        self.polled_at = Instant::now();
        self.nodes.values_mut().for_each(NodeWatch::ask);
        for node in self.nodes.values_mut() {
            node.collect_reading(if node.state.down_since.is_some() { brief } else { patience });
            node.collect_listing(brief);
        }
        let snapshot: Snapshot = self
            .nodes
            .iter()
            .map(|(address, node)| (address.clone(), node.state.clone()))
            .collect();
        let summary = Summary::of(&snapshot, self.roster_error.as_deref(), &mut self.recent);
        Poll { snapshot, summary }
    }

    fn refresh_roster(&mut self) {
        if let Some(outcome) = self.roster.outcome(Duration::ZERO) {
            self.roster_error = outcome.map(|it| self.follow(it)).err().as_ref().map(one_line);
        }
        if self.roster_asked_at.elapsed() >= ROSTER_INTERVAL {
            self.roster_asked_at = Instant::now();
            self.roster.start();
        }
    }

    fn follow(&mut self, members: Members) {
        self.nodes.retain(|address, _| members.contains_key(address));
        for (address, member) in members {
            let role = member.role;
            self.nodes.entry(address).or_insert_with(|| NodeWatch::new(member)).state.role = role;
        }
    }
}
