//! Finds what a cache holds under a prefix, and nothing else that shares the prefix.

use crate::primaries::{Primaries, accepted, is_refusal, keyed};
use anyhow::Result;
use redis::cmd;
use regex::bytes::Regex;
use std::sync::LazyLock;

const KEYS_A_SCAN: usize = 1000;
/// Past the end of the longest token.
const LAST_BYTE_READ: usize = 63;
const ENTRY: &str = "guard-ent";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let uuid = "[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}";
    Regex::new(&format!("^(lock:)?([[:xdigit:]]{{32}}|{uuid})$")).expect("a valid pattern")
});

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
        let escaped = |it| r"*?[]\".contains(it).then_some('\\').into_iter().chain([it]);
        let pattern: String = self.prefix.chars().flat_map(escaped).chain(['*']).collect();
        for node in redis.all() {
            let mut cursor = 0_u64;
            loop {
                let mut scan = cmd("SCAN");
                scan.arg(cursor).arg(("MATCH", &pattern, "COUNT", KEYS_A_SCAN));
                let keys;
                (cursor, keys) = redis.call(node, &scan)?;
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
        let types: Vec<String> =
            redis.route_all(&Vec::from_iter(keys.iter().map(|key| keyed("TYPE", key))))?;
        let (mut cached, mut strings) = (Vec::new(), Vec::new());
        for (key, kind) in keys.into_iter().zip(types) {
            match &*kind {
                ENTRY => cached.push(key),
                "string" if !self.is_only_entries => strings.push(key),
                _ => {}
            }
        }
        let read_start = |key: &Vec<u8>| {
            let mut read = keyed("GETRANGE", key);
            read.1.arg((0, LAST_BYTE_READ));
            read
        };
        let starts = redis.route(&Vec::from_iter(strings.iter().map(read_start)))?;
        for (key, start) in strings.into_iter().zip(starts) {
            // WRONGTYPE: it has just become an entry.
            if is_refusal(&start, "WRONGTYPE") || !is_lock(&key, &accepted::<Vec<u8>>(start)?) {
                cached.push(key);
            }
        }
        Ok(cached)
    }
}

/// The clients' rule. A token with no `lock:` in front may as well be a value, so the key decides.
fn is_lock(key: &[u8], value: &[u8]) -> bool {
    let names_a_lock = || key.split(|byte| *byte == b':').any(|segment| segment == b"lock");
    TOKEN.is_match(value) && (value.starts_with(b"lock:") || names_a_lock())
}
