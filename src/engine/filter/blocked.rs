//! The default layout: all of an id's bits lie in one cache line, so a lookup misses once.
//!
//! Where those bits are is stored for ever. Golden tests pin it.

pub const BLOCK_BYTES: usize = 64;
pub const BLOCK_BITS: usize = BLOCK_BYTES * 8;

const BITS_PER_PROBE: u32 = BLOCK_BITS.ilog2();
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
    pub fn block(&self, hash: u64) -> &[u8; BLOCK_BYTES] {
        &self.bits.as_chunks().0[self.block_index(hash)]
    }

    #[inline]
    pub fn contains(&self, hash: u64) -> bool {
        let (block, mut all) = (self.block(hash), 1);
        each_bit(hash ^ self.salt, self.probes, |bit| all &= block[bit / 8] >> (bit % 8));
        all == 1
    }

    /// Returns whether the id was new.
    #[inline]
    pub fn insert(&mut self, hash: u64) -> bool {
        let index = self.block_index(hash);
        let (block, mut all) = (&mut self.bits.as_chunks_mut::<BLOCK_BYTES>().0[index], 1);
        each_bit(hash ^ self.salt, self.probes, |bit| {
            all &= block[bit / 8] >> (bit % 8);
            block[bit / 8] |= 1 << (bit % 8);
        });
        all == 0
    }

    pub fn bits(&self) -> &[u8] {
        &self.bits
    }

    pub fn bits_mut(&mut self) -> &mut [u8] {
        &mut self.bits
    }
}

#[inline]
fn each_bit(mut state: u64, mut probes: u32, mut visit: impl FnMut(usize)) {
    while probes > 0 {
        state = state.wrapping_add(GOLDEN);
        let (mut word, count) = (mix(state), probes.min(PROBES_PER_WORD));
        for _ in 0..count {
            visit(word as usize % BLOCK_BITS);
            word >>= BITS_PER_PROBE;
        }
        probes -= count;
    }
}
