//! The default layout: all of an id's bits lie in one cache line, so a lookup misses once.
//!
//! Where those bits are is stored for ever. Golden tests pin it.

use super::cpu::{BITS_PER_PROBE, Cpu};
pub use super::cpu::{BLOCK_BITS, BLOCK_BYTES, Block};

const PROBES_PER_WORD: u32 = u64::BITS / BITS_PER_PROBE;
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone)]
pub struct Blocked {
    bits: Vec<u8>,
    probes: u32,
    /// Makes this layer's choices independent of the others', from the same hash.
    salt: u64,
}

/// The SplitMix64 finaliser.
#[inline]
fn mix(word: u64) -> u64 {
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

impl Blocked {
    pub fn new(bytes: usize, probes: u8, layer: usize) -> Self {
        Self { bits: vec![0; bytes], probes: probes.into(), salt: mix(layer as u64 + 1) }
    }

    #[inline]
    fn block_index(&self, hash: u64) -> usize {
        let blocks = (self.bits.len() / BLOCK_BYTES) as u128;
        ((u128::from(mix(hash ^ self.salt)) * blocks) >> 64) as usize
    }

    #[inline]
    pub fn block(&self, hash: u64) -> &Block {
        &self.bits.as_chunks().0[self.block_index(hash)]
    }

    #[inline]
    pub fn contains<C: Cpu>(&self, hash: u64) -> bool {
        let (block, mut all) = (self.block(hash), true);
        each_word(hash ^ self.salt, self.probes, |word, count| {
            all &= C::all_set(block, word, count)
        });
        all
    }

    /// Returns whether the id was new.
    #[inline]
    pub fn insert<C: Cpu>(&mut self, hash: u64) -> bool {
        let index = self.block_index(hash);
        let (block, mut all) = (&mut self.bits.as_chunks_mut::<BLOCK_BYTES>().0[index], true);
        each_word(hash ^ self.salt, self.probes, |word, count| {
            all &= C::set_all(block, word, count)
        });
        !all
    }

    pub fn bits(&self) -> &[u8] {
        &self.bits
    }

    pub fn bits_mut(&mut self) -> &mut [u8] {
        &mut self.bits
    }
}

/// Visits each word of packed bit numbers, with how many of them count.
#[inline]
fn each_word(mut state: u64, mut probes: u32, mut visit: impl FnMut(u64, u32)) {
    while probes > 0 {
        state = state.wrapping_add(GOLDEN);
        let count = probes.min(PROBES_PER_WORD);
        visit(mix(state), count);
        probes -= count;
    }
}
