//! The names of keys and filters, which every client and the CLI agree on.

use std::num::NonZeroU16;

/// The shard that holds an id: CRC16-XMODEM of the id, modulo the number of shards.
pub fn shard_of(id: &[u8], shards: NonZeroU16) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(id) % shards
}

#[derive(Clone, Debug)]
pub(crate) struct KeySpace {
    pub prefix: String,
    pub filter: Option<String>,
    pub shards: Option<NonZeroU16>,
}

impl KeySpace {
    pub fn shard(&self, id: &str) -> u16 {
        self.shards.map_or(0, |shards| shard_of(id.as_bytes(), shards))
    }

    pub fn key(&self, id: &str) -> String {
        match self.shards {
            Some(_) => format!("{}{{{}}}:{id}", self.prefix, self.shard(id)),
            None => [&self.prefix, id].concat(),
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
