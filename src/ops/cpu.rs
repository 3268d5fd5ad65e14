//! Passes the CPU's SIMD support and prefetching to the filters.

use crate::host::{memory, vector};
use guard_engine::filter::{Block, Cpu, Portable};

pub struct ThisCpu;

impl Cpu for ThisCpu {
    #[inline]
    fn prefetch(block: &Block) {
        memory::prefetch(block);
    }

    #[inline]
    fn all_set(block: &Block, places: u64, count: u32) -> bool {
        vector::all_set(block, places, count)
            .unwrap_or_else(|| Portable::all_set(block, places, count))
    }

    #[inline]
    fn set_all(block: &mut Block, places: u64, count: u32) -> bool {
        vector::set_all(block, places, count)
            .unwrap_or_else(|| Portable::set_all(block, places, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    #[test]
    fn this_processor_reads_and_writes_the_portable_bits() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..500 {
            let (mut ours, mut portable) = ([0; 64], [0; 64]);
            // From an empty block to a full one, so that both answers are common.
            for _ in 0..400 {
                let (places, count) = (rng.random(), rng.random_range(1..=7));
                let expected = Portable::set_all(&mut portable, places, count);
                assert_eq!(ThisCpu::all_set(&ours, places, count), expected);
                assert_eq!(ThisCpu::set_all(&mut ours, places, count), expected);
                assert_eq!(ours, portable);
            }
        }
    }
}
