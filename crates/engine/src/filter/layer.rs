//! One Bloom filter of fixed size, in either layout.

use super::compact::Compact;
use super::shape::{Layout, Shape};
use super::sizing;
use guard_filter::blocked::{BLOCK_BITS, BLOCK_BYTES, Blocked};
use guard_filter::cpu::Cpu;

const SAMPLED_BLOCKS: usize = 1024;

#[derive(Clone)]
enum Bits {
    Blocked(Blocked),
    Compact(Compact),
}

#[derive(Clone)]
pub struct Layer {
    pub shape: Shape,
    pub items: u64,
    bits: Bits,
}

impl Layer {
    /// The caller has checked that `shape.bytes` can be allocated.
    pub fn new(layout: Layout, shape: Shape, index: usize) -> Self {
        let bytes = shape.bytes as usize;
        let bits = match layout {
            Layout::Blocked => Bits::Blocked(Blocked::new(bytes, shape.probes, index)),
            Layout::Compact => Bits::Compact(Compact::new(bytes, shape.capacity, index)),
        };
        Self { shape, items: 0, bits }
    }

    #[inline]
    pub fn prefetch<C: Cpu>(&self, hash: u64) {
        if let Bits::Blocked(bits) = &self.bits {
            C::prefetch(bits.block(hash));
        }
    }

    #[inline]
    pub fn contains<C: Cpu>(&self, hash: u64) -> bool {
        match &self.bits {
            Bits::Blocked(bits) => bits.contains::<C>(hash),
            Bits::Compact(bits) => bits.contains(hash),
        }
    }

    /// Returns whether the id was new.
    #[inline]
    pub fn insert<C: Cpu>(&mut self, hash: u64) -> bool {
        let is_new = match &mut self.bits {
            Bits::Blocked(bits) => bits.insert::<C>(hash),
            Bits::Compact(bits) => bits.insert(hash),
        };
        self.items += u64::from(is_new);
        is_new
    }

    pub fn is_saturated(&self) -> bool {
        self.items > self.shape.capacity
    }

    pub fn bits(&self) -> &[u8] {
        match &self.bits {
            Bits::Blocked(bits) => bits.bits(),
            Bits::Compact(bits) => bits.bits(),
        }
    }

    /// Sets, from `offset`, the bits that are set in `chunk`. False if it does not fit.
    pub fn merge(&mut self, offset: usize, chunk: &[u8]) -> bool {
        if offset.checked_add(chunk.len()).is_none_or(|end| end > self.bits().len()) {
            return false;
        }
        let merge = |bits: &mut [u8]| {
            bits[offset..].iter_mut().zip(chunk).for_each(|(ours, theirs)| *ours |= theirs);
        };
        match &mut self.bits {
            Bits::Blocked(bits) => merge(bits.bits_mut()),
            Bits::Compact(bits) => bits.edit_bits(merge),
        }
        true
    }

    pub fn error_rate(&self, layout: Layout) -> f64 {
        if !self.is_saturated() {
            return sizing::error_rate(layout, self.shape, self.items);
        }
        // A crowded layer mistakes most new ids for old, so its count says too little. Look instead.
        let stride = (self.bits().len() * 8 / BLOCK_BITS / SAMPLED_BLOCKS).max(1);
        let sample = self.bits().chunks(BLOCK_BYTES).step_by(stride);
        let rates = sample.clone().map(|block| {
            let set: u32 = block.iter().map(|byte| byte.count_ones()).sum();
            (f64::from(set) / (block.len() * 8) as f64).powi(self.shape.probes.into())
        });
        rates.sum::<f64>() / sample.count() as f64
    }
}
