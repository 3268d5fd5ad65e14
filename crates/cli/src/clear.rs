//! Finds what a cache holds under a prefix, and nothing else that shares the prefix.

use crate::follow::ledger::KEY_PREFIX;
use crate::primaries::{Keyed, Primaries, accepted, is_refusal, keyed};
use anyhow::Result;
use redis::{Cmd, Value, cmd};
use regex::bytes::Regex;
use std::sync::LazyLock;

const KEYS_A_SCAN: usize = 1000;
/// Past the end of the longest token.
const LAST_BYTE_READ: usize = 63;
const ENTRY: &str = "guard-ent";
pub const FILTER: &str = "guard-flt";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let uuid = "[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}";
    Regex::new(&format!("^(lock:)?([[:xdigit:]]{{32}}|{uuid})$")).expect("a valid pattern")
});

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Nothing,
    /// A marker, a lease, or a value with metadata.
    Entry,
    /// A value that is a string.
    Plain,
    Lock,
    Filter,
    /// A follower's place in its log.
    Position,
    Other,
}

pub struct Cached<'a> {
    pub prefix: &'a str,
    /// What the rest of a key must match.
    pub rest: Option<&'a Regex>,
    /// Leaves plain strings out. A value with tags is never one.
    pub is_only_entries: bool,
}

impl Cached<'_> {
    /// Gives the keys of values, markers and leases, a page at a time; some pages are empty. It
    /// spares locks, filters, rate limits and other types.
    pub fn for_each(
        &self,
        redis: &mut Primaries,
        mut each: impl FnMut(&mut Primaries, Vec<Vec<u8>>) -> Result<()>,
    ) -> Result<()> {
        for node in redis.all() {
            let mut cursor = 0_u64;
            loop {
                let keys;
                (cursor, keys) = redis.call(node, &scan(self.prefix.as_bytes(), cursor))?;
                let keys = self.sift(redis, keys)?;
                each(redis, keys)?;
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    fn sift(&self, redis: &mut Primaries, mut keys: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        if let Some(rest) = self.rest {
            keys.retain(|key| key.get(self.prefix.len()..).is_some_and(|it| rest.is_match(it)));
        }
        let kinds = kinds(&keys, |commands| redis.route(commands))?;
        let is_cached =
            |kind| kind == Kind::Entry || (kind == Kind::Plain && !self.is_only_entries);
        Ok(keys
            .into_iter()
            .zip(kinds)
            .filter(|(_, kind)| is_cached(*kind))
            .map(|it| it.0)
            .collect())
    }
}

/// One step of a scan for the keys under a prefix.
pub fn scan(prefix: &[u8], cursor: u64) -> Cmd {
    let mut scan = cmd("SCAN");
    scan.arg(cursor).arg(("MATCH", pattern_under(prefix), "COUNT", KEYS_A_SCAN));
    scan
}

/// As SCAN and ACLs spell it.
pub fn pattern_under(prefix: &[u8]) -> Vec<u8> {
    let escaped = |it: &u8| br"*?[]\".contains(it).then_some(b'\\').into_iter().chain([*it]);
    prefix.iter().flat_map(escaped).chain([b'*']).collect()
}

/// What each key holds. `route` sends commands to their keys' nodes.
pub fn kinds(
    keys: &[Vec<u8>],
    mut route: impl FnMut(&[Keyed]) -> Result<Vec<Value>>,
) -> Result<Vec<Kind>> {
    let types = route(&Vec::from_iter(keys.iter().map(|key| keyed("TYPE", key))))?;
    let (mut kinds, mut strings) = (Vec::new(), Vec::new());
    for (key, reply) in keys.iter().zip(types) {
        kinds.push(match &*accepted::<String>(reply)? {
            "none" => Kind::Nothing,
            ENTRY => Kind::Entry,
            FILTER => Kind::Filter,
            "string" if key.starts_with(KEY_PREFIX.as_bytes()) => Kind::Position,
            "string" => {
                strings.push(kinds.len());
                Kind::Plain
            }
            _ => Kind::Other,
        });
    }
    let read_start = |index: &usize| {
        let mut read = keyed("GETRANGE", &keys[*index]);
        read.1.arg((0, LAST_BYTE_READ));
        read
    };
    let starts = route(&Vec::from_iter(strings.iter().map(read_start)))?;
    for (index, start) in strings.into_iter().zip(starts) {
        // WRONGTYPE: it has just become an entry.
        if is_refusal(&start, "WRONGTYPE") {
            kinds[index] = Kind::Entry;
        } else if is_lock(&keys[index], &accepted::<Vec<u8>>(start)?) {
            kinds[index] = Kind::Lock;
        }
    }
    Ok(kinds)
}

/// The clients' rule. A token with no `lock:` in front may as well be a value, so the key decides.
fn is_lock(key: &[u8], value: &[u8]) -> bool {
    let names_a_lock = || key.split(|byte| *byte == b':').any(|segment| segment == b"lock");
    TOKEN.is_match(value) && (value.starts_with(b"lock:") || names_a_lock())
}
