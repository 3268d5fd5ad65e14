//! The names of keys and filters, which every client and the CLI agree on.

use std::num::NonZeroU16;

/// The shard that holds an id: CRC16-XMODEM of the id, modulo the number of shards.
pub fn shard_of(id: &[u8], shards: NonZeroU16) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(id) % shards
}

#[derive(Clone, Debug)]
pub(crate) struct KeySpace {
    /// With the version in front.
    pub prefix: String,
    /// Those of the versions before and after.
    neighbours: Vec<String>,
    pub has_version: bool,
    pub filter: Option<String>,
    shards: Option<NonZeroU16>,
}

impl KeySpace {
    pub fn new(
        prefix: &str,
        version: u32,
        filter: Option<String>,
        shards: Option<NonZeroU16>,
    ) -> Self {
        // In front, so that a policy's id pattern cannot take it for part of the id.
        let versioned = |n: u64| if n == 0 { prefix.to_owned() } else { format!("v{n}:{prefix}") };
        let neighbours = match u64::from(version) {
            0 => vec![versioned(1)],
            n => vec![versioned(n - 1), versioned(n + 1)],
        };
        Self {
            prefix: versioned(version.into()),
            neighbours,
            has_version: version > 0,
            filter,
            shards,
        }
    }

    pub fn shard(&self, id: &str) -> u16 {
        self.shards.map_or(0, |shards| shard_of(id.as_bytes(), shards))
    }

    pub fn key(&self, id: &str) -> String {
        self.key_under(&self.prefix, id)
    }

    pub fn neighbour_keys(&self, id: &str) -> impl Iterator<Item = String> {
        self.neighbours.iter().map(move |prefix| self.key_under(prefix, id))
    }

    /// Its own and its neighbours'.
    pub fn prefixes(&self) -> impl Iterator<Item = &String> {
        self.neighbours.iter().chain([&self.prefix])
    }

    fn key_under(&self, prefix: &str, id: &str) -> String {
        match self.shards {
            Some(_) => format!("{prefix}{{{}}}:{id}", self.shard(id)),
            None => [prefix, id].concat(),
        }
    }

    pub fn filter_for(&self, id: &str) -> Option<String> {
        self.filter_of_shard(self.shard(id))
    }

    /// In shard order.
    pub fn filters(&self) -> Vec<String> {
        let count = self.shards.map_or(1, NonZeroU16::get);
        (0..count).filter_map(|shard| self.filter_of_shard(shard)).collect()
    }

    fn filter_of_shard(&self, shard: u16) -> Option<String> {
        let name = self.filter.as_ref()?;
        Some(self.shards.map_or_else(|| name.clone(), |all| format!("{name}:{all}:{{{shard}}}")))
    }
}
