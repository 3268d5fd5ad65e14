//! The last few seconds, so that a warning or the order of a table does not flicker with each poll.

use super::node::Snapshot;
use super::policies::{Policy, Rates};
use crate::text::printable;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

pub const WINDOW: Duration = Duration::from_secs(5);
/// Audits are samples, so their finds may be minutes apart. The alert rule has the same span.
const FALSE_ABSENT_WINDOW: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct Recent {
    /// The rates of the policies that had any, by prefix.
    polls: VecDeque<(Instant, BTreeMap<String, Rates>)>,
    /// By node and prefix. Counts, since a rise across a gap has no rate.
    false_absent: HashMap<(String, String), u64>,
    false_absent_rose_at: HashMap<String, Instant>,
}

impl Recent {
    pub fn note_rates(&mut self, policies: &[Policy]) {
        let busy = policies.iter().filter(|policy| !policy.rates.is_empty());
        let rates = busy.map(|policy| (policy.prefix.clone(), policy.rates.clone()));
        self.polls.push_back((Instant::now(), rates.collect()));
    }

    pub fn note_counts(&mut self, snapshot: &Snapshot) {
        self.polls.retain(|(at, _)| at.elapsed() < WINDOW);
        self.false_absent.retain(|(address, _), _| snapshot.contains_key(address));
        self.false_absent_rose_at.retain(|_, at| at.elapsed() < FALSE_ABSENT_WINDOW);
        for (address, node) in snapshot {
            for (prefix, counts) in node.reading.iter().flat_map(|it| &it.stats.policies) {
                let (prefix, count) = (printable(prefix), counts.get("false_absent"));
                let before = self.false_absent.insert((address.clone(), prefix.clone()), count);
                if before.is_some_and(|before| count > before) {
                    self.false_absent_rose_at.insert(prefix, Instant::now());
                }
            }
        }
    }

    pub fn has_rates(&self) -> bool {
        !self.polls.is_empty()
    }

    pub fn mean_rates(&self, prefix: &str) -> Rates {
        let mut mean = Rates::default();
        for (name, rate) in
            self.polls.iter().filter_map(|(_, it)| it.get(prefix)).flat_map(Rates::iter)
        {
            mean.add(name, rate / self.polls.len() as f64);
        }
        mean
    }

    pub fn is_false_absent_rising(&self, prefix: &str) -> bool {
        self.false_absent_rose_at.contains_key(prefix)
    }
}
