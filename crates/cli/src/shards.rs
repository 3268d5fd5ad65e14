//! The shard rule, and batches of ids for each shard.

use crate::shell::word;
use anyhow::{Result, bail, ensure};
use redis::Cmd;
use regex::bytes::Regex;
use std::mem;
use std::sync::LazyLock;

/// About 2,000 short ids, so that the server's other clients wait well under a millisecond.
const BATCH_BYTES: usize = 64 << 10;
const ALL_BATCHES_BYTES: usize = 16 << 20;
/// What an argument costs in memory beyond its own bytes.
const ARGUMENT_OVERHEAD: usize = 24;

static SHARD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s-u)^(.*):([1-9][0-9]{0,4}):\{([0-9]+|\*)\}$").expect("a valid pattern")
});

/// A filter's name and its number of shards, as an operator gives them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family {
    pub name: Vec<u8>,
    pub shards: Option<u16>,
}

impl Family {
    /// `orders:64:{3}` is one of the 64 shards of `orders`, and `orders:64:{*}` stands for all.
    pub fn of(key: &[u8]) -> Self {
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u16>().ok();
        let sharded = SHARD.captures(key).and_then(|parts| {
            let count = number(&parts[2])?;
            let is_shard = &parts[3] == b"*" || number(&parts[3])? < count;
            is_shard.then(|| Self { name: parts[1].to_vec(), shards: Some(count) })
        });
        sharded.unwrap_or_else(|| Self { name: key.to_vec(), shards: None })
    }

    /// With capitals for what only the operator knows.
    pub fn load_command(&self) -> String {
        format!("redis-guard load {} --from DATABASE_URL --table TABLE", self.arguments())
    }

    pub fn trust_command(&self) -> String {
        format!("redis-guard trust {}", self.arguments())
    }

    fn arguments(&self) -> String {
        let shards = self.shards.map(|count| format!(" --shards {count}")).unwrap_or_default();
        format!("{}{shards}", word(&self.name))
    }
}

pub struct Shards {
    keys: Vec<String>,
}

impl Shards {
    pub fn new(filter: &str, count: Option<u16>) -> Result<Self> {
        let shown = Family::of(filter.as_bytes());
        if filter.ends_with("{*}") && shown.shards.is_some() {
            bail!("{} is no key, but stands for shards: give {}", word(filter), shown.arguments());
        }
        let Some(count) = count else { return Ok(Self { keys: vec![filter.to_owned()] }) };
        ensure!(
            !filter.contains('{'),
            "with shards the filter's name cannot contain '{{': each shard gets its own hash tag"
        );
        Ok(Self { keys: (0..count).map(|shard| format!("{filter}:{count}:{{{shard}}}")).collect() })
    }

    pub fn keys(&self) -> Vec<String> {
        self.keys.clone()
    }
}

pub fn shard_of(id: &[u8], count: usize) -> usize {
    match count {
        0 | 1 => 0,
        _ => usize::from(crc16::State::<crc16::XMODEM>::calculate(id)) % count,
    }
}

/// One GUARD.BFLOAD.
#[derive(Default)]
pub struct Batch {
    pub command: Cmd,
    pub ids: u64,
    pub shard: usize,
}

pub struct Batcher {
    shards: Shards,
    token: String,
    batch_bytes: usize,
    /// By shard, each with its size.
    pending: Vec<(Batch, usize)>,
}

impl Batcher {
    pub fn new(shards: Shards, token: &str) -> Self {
        let batch_bytes = BATCH_BYTES.min(ALL_BATCHES_BYTES / shards.keys.len());
        let pending = shards.keys.iter().map(|_| Default::default()).collect();
        Self { shards, token: token.to_owned(), batch_bytes, pending }
    }

    /// Returns the id's batch once that is full.
    pub fn push(&mut self, id: &[u8]) -> Option<Batch> {
        let shard = shard_of(id, self.shards.keys.len());
        let (batch, bytes) = &mut self.pending[shard];
        if batch.ids == 0 {
            batch.shard = shard;
            batch.command.arg("GUARD.BFLOAD").arg(&self.shards.keys[shard]).arg(&self.token);
        }
        batch.command.arg(id);
        batch.ids += 1;
        *bytes += id.len() + ARGUMENT_OVERHEAD;
        (*bytes >= self.batch_bytes).then(|| mem::take(&mut self.pending[shard]).0)
    }

    pub fn finish(self) -> impl Iterator<Item = Batch> {
        self.pending.into_iter().map(|(batch, _)| batch).filter(|batch| batch.ids > 0)
    }
}
