//! The feeds in GUARD.STATS, and each as all the primaries see it.

use crate::report::{counted, lasting};
use crate::text::printable;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct FeedInfo {
    pub name: String,
    pub database: u64,
    /// None until it has reported since the node last started or was promoted.
    pub age_ms: Option<u64>,
    pub caches: Vec<FedCache>,
    pub barriers: u64,
    pub barriers_failed: u64,
    pub barrier_ms: u64,
    pub longest_barrier_ms: u64,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct FedCache {
    pub prefixes: Vec<String>,
    pub filter: Option<String>,
    pub state: FeedState,
    /// Reads that found no value under its prefixes.
    pub misses: u64,
}

/// From the best to the worst.
#[derive(Clone, Copy, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FeedState {
    Current,
    Repairing,
    Replica,
    #[default]
    #[serde(other)]
    Lapsed,
}

impl FeedState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Repairing => "repairing",
            Self::Replica => "replica",
            Self::Lapsed => "lapsed",
        }
    }
}

impl FeedInfo {
    /// One for each feed, with the sums of its counts and the worst of its states. Names are made printable.
    pub fn merge<'a>(of_primaries: impl Iterator<Item = &'a Self>) -> Vec<Self> {
        let mut all = BTreeMap::<_, Self>::new();
        for feed in of_primaries {
            all.entry((&feed.name, feed.database))
                .and_modify(|it| it.add(feed))
                .or_insert_with(|| feed.printable());
        }
        all.into_values().collect()
    }

    fn printable(&self) -> Self {
        let cache = |it: &FedCache| FedCache {
            prefixes: it.prefixes.iter().map(printable).collect(),
            filter: it.filter.as_ref().map(printable),
            ..*it
        };
        Self {
            name: printable(&self.name),
            caches: self.caches.iter().map(cache).collect(),
            ..*self
        }
    }

    fn add(&mut self, other: &Self) {
        self.age_ms = self.age_ms.zip(other.age_ms).map(|(ours, theirs)| ours.max(theirs));
        self.barriers += other.barriers;
        self.barriers_failed += other.barriers_failed;
        self.barrier_ms += other.barrier_ms;
        self.longest_barrier_ms = self.longest_barrier_ms.max(other.longest_barrier_ms);
        for (ours, theirs) in self.caches.iter_mut().zip(&other.caches) {
            ours.state = ours.state.max(theirs.state);
            ours.misses += theirs.misses;
        }
    }

    pub fn state(&self) -> FeedState {
        self.caches.iter().map(|cache| cache.state).max().unwrap_or_default()
    }

    pub fn prefixes(&self) -> impl Iterator<Item = &String> {
        self.caches.iter().flat_map(|cache| &cache.prefixes)
    }
}

pub fn quoted<'a>(prefixes: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(prefixes.into_iter().map(|prefix| format!("\"{prefix}\""))).join(", ")
}

impl fmt::Display for FeedInfo {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "The feed {} of {} is {}",
            self.name,
            quoted(self.prefixes()),
            self.state().name()
        )?;
        if let Some(age) = self.age_ms {
            write!(out, ", and {} old", lasting(age))?;
        }
        write!(out, ". {} passed", counted(self.barriers, "barrier"))?;
        if self.barriers > 0 {
            let mean = self.barrier_ms as f64 / self.barriers as f64;
            write!(out, ", in {mean:.1} ms on average and {} ms at most", self.longest_barrier_ms)?;
        }
        write!(out, "; {} failed.", self.barriers_failed)
    }
}
