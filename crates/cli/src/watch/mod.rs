//! Polls a server, or every node of a cluster, for `top` and `serve`. It only reads.

mod filters;
mod probe;
mod stats;
mod summary;

pub use probe::Reading;
pub use stats::{EVENTS, GAUGES, STATUSES, TAG_HISTORY_MS, TAG_INVALIDATIONS};
pub use summary::{Rates, Summary};

use crate::target::Target;
use crate::text::{one_line, positive_duration};
use anyhow::Result;
use probe::Probe;
use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct PollArgs {
    /// How often to ask each node
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = positive_duration)]
    interval: Duration,
}

/// By node address: its figures, or why it gave none.
pub type Snapshot = BTreeMap<String, Result<Reading, String>>;

pub struct Watcher {
    seed: Target,
    probes: BTreeMap<String, Probe>,
    with_filters: bool,
}

impl Watcher {
    /// Fails if the first node is unusable. Later failures show in the snapshots.
    pub fn new(seed: Target, with_filters: bool) -> Result<Self> {
        let mut probe = Probe::new(seed.clone(), with_filters);
        probe.cluster_members()?;
        probe.read()?;
        Ok(Self { probes: [(seed.address(), probe)].into(), seed, with_filters })
    }

    pub fn poll(&mut self) -> Snapshot {
        let members = match self.probes.values_mut().find(|probe| probe.is_connected()) {
            Some(probe) => probe.cluster_members(),
            // The whole cluster may have come back at other addresses.
            None => Probe::new(self.seed.clone(), false).cluster_members(),
        };
        self.follow(members.unwrap_or_default());
        // Side by side, so that silent nodes cost one timeout between them.
        thread::scope(|scope| {
            let polls: Vec<_> = (self.probes.iter_mut())
                .map(|(address, probe)| (address, scope.spawn(|| probe.read())))
                .collect();
            let finish = |(address, poll): (&String, thread::ScopedJoinHandle<Result<Reading>>)| {
                let reading = poll.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                (address.clone(), reading.map_err(|error| one_line(&error)))
            };
            polls.into_iter().map(finish).collect()
        })
    }

    /// A snapshot each interval, with the rates since the one before.
    pub fn stream(mut self, mut last: Snapshot, args: &PollArgs) -> Receiver<(Snapshot, Summary)> {
        let (interval, (sender, receiver)) = (args.interval, sync_channel(1));
        thread::spawn(move || {
            let mut polled_at = Instant::now();
            loop {
                thread::sleep(interval.saturating_sub(polled_at.elapsed()));
                polled_at = Instant::now();
                let snapshot = self.poll();
                if sender.send((snapshot.clone(), Summary::between(&last, &snapshot))).is_err() {
                    return;
                }
                last = snapshot;
            }
        });
        receiver
    }

    /// Outside a cluster there are no members, and the one probe stays.
    fn follow(&mut self, members: Vec<(Target, bool)>) {
        if members.is_empty() {
            return;
        }
        let mut known = std::mem::take(&mut self.probes);
        for (member, is_replica) in members {
            let address = member.address();
            let probe = || known.remove(&address).unwrap_or(Probe::new(member, self.with_filters));
            self.probes
                .entry(address.clone())
                .or_insert_with(probe)
                .set_cluster_replica(is_replica);
        }
    }
}
