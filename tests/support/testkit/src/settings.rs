//! Which settings `SERVER_SETTINGS` names, and how a test does without one.

use std::cell::Cell;
use std::io::Write;
use std::{env, fmt, io, thread};

/// One way in which production servers differ from the defaults.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    /// Two threads that also read. Redis 7 wakes them only when several clients are due a reply.
    IoThreads,
    Aof,
    /// It must end with the primary's digest. One that the test starts takes its place.
    Replica,
    Lazyfree,
    /// Debian's Redis 7.0 lacks it.
    Defrag,
    /// It goes by the name of its policy. Memory is filled with cold keys, which go first.
    Eviction,
    /// `min-replicas-to-write 1`, and a replica.
    MinReplicas,
    /// With no plain port, for replicas, Sentinel and the cluster's bus too.
    Tls,
    /// A user who is denied keys that start with a capital, such as FILTER or WAIT.
    Acl,
    /// One node with every slot. Not with LRU or LFU: it has no second database for the cold keys.
    Cluster,
}

const NAMES: [(&str, Setting); 16] = [
    ("io-threads", Setting::IoThreads),
    ("aof", Setting::Aof),
    ("replica", Setting::Replica),
    ("lazyfree", Setting::Lazyfree),
    ("defrag", Setting::Defrag),
    ("allkeys-lru", Setting::Eviction),
    ("volatile-lru", Setting::Eviction),
    ("allkeys-lfu", Setting::Eviction),
    ("volatile-lfu", Setting::Eviction),
    ("allkeys-random", Setting::Eviction),
    ("volatile-random", Setting::Eviction),
    ("volatile-ttl", Setting::Eviction),
    ("min-replicas", Setting::MinReplicas),
    ("tls", Setting::Tls),
    ("acl", Setting::Acl),
    ("cluster", Setting::Cluster),
];

/// A set of `NAMES`, a bit to each.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Settings(u32);

thread_local! {
    /// Each test has a thread of its own.
    static CURRENT: Cell<Settings> = Cell::new(Settings::from_environment());
}

impl Settings {
    /// Those of the servers that this thread starts.
    pub fn current() -> Self {
        CURRENT.get()
    }

    fn from_environment() -> Self {
        let list = env::var("SERVER_SETTINGS").unwrap_or_default();
        Self::parse(&list).unwrap_or_else(|error| panic!("SERVER_SETTINGS: {error}"))
    }

    /// From names separated by commas.
    pub fn parse(list: &str) -> Result<Self, String> {
        let mut settings = Self::default();
        for name in list.split(',').filter(|name| !["", "defaults"].contains(name)) {
            let Some(index) = NAMES.iter().position(|(known, _)| *known == name) else {
                return Err(format!("'{name}' is not one of {}", Self(u32::MAX)));
            };
            if NAMES[index].1 == Setting::Eviction && settings.has(Setting::Eviction) {
                return Err(format!("'{name}' is a second eviction policy"));
            }
            settings.0 |= 1 << index;
        }
        Ok(settings)
    }

    pub fn iter(self) -> impl Iterator<Item = (&'static str, Setting)> {
        (0..).zip(NAMES).filter(move |(index, _)| self.0 >> index & 1 == 1).map(|(_, entry)| entry)
    }

    pub fn has(self, setting: Setting) -> bool {
        self.iter().any(|(_, ours)| ours == setting)
    }

    pub fn eviction_policy(self) -> Option<&'static str> {
        self.iter().find(|(_, setting)| *setting == Setting::Eviction).map(|(name, _)| name)
    }

    /// Under LRU and LFU ballast goes first. No other policy can be made to spare a test's keys.
    pub fn evicts_any_key(self) -> bool {
        self.eviction_policy().is_some_and(|name| !name.ends_with("lru") && !name.ends_with("lfu"))
    }

    /// Of a server with these settings, for its default user.
    pub fn url(self, port: u16) -> String {
        let scheme = if self.has(Setting::Tls) { "rediss" } else { "redis" };
        format!("{scheme}://127.0.0.1:{port}")
    }

    pub(crate) fn without(self, unwanted: &[Setting]) -> Self {
        let matching = (0..).zip(NAMES).filter(|(_, (_, setting))| unwanted.contains(setting));
        Self(matching.fold(self.0, |bits, (index, _)| bits & !(1 << index)))
    }

    pub(crate) fn only(self, wanted: Setting) -> Self {
        Self(self.0 & !self.without(&[wanted]).0)
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.iter().map(|(name, _)| name).collect::<Vec<_>>().join(","))
    }
}

/// Leaves these settings off the servers that the test starts from here on, and says so. The test
/// still runs, under whatever they were paired with.
pub fn without(unwanted: &[Setting], why: &str) {
    let before = Settings::current();
    let after = before.without(unwanted);
    if after != before {
        skip(Settings(before.0 & !after.0), why);
        CURRENT.set(after);
    }
}

/// Says what the running test leaves out.
pub fn skip(what: impl fmt::Display, why: impl fmt::Display) {
    let line = format!("SKIPPED {what} in {}: {why}\n", thread::current().name().unwrap_or("?"));
    // The test harness would capture `eprintln!`, and show it only after a failure.
    io::stderr().write_all(line.as_bytes()).expect("stderr is open");
}
