//! What the module and its Rust client must agree on to the bit: the default layout of a filter, and
//! the updates that keep a client's copy of one exact.

pub mod blocked;
pub mod copy;
pub mod cpu;
pub mod update;

/// An id is hashed once, for all of a generation's layers.
#[inline]
pub fn hash(id: &[u8], seed: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(id, seed)
}
