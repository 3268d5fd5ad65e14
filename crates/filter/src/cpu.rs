//! The steps on a block that a processor may do faster. Every `Cpu` must give the same bits.

pub const BLOCK_BYTES: usize = 64;
pub const BLOCK_BITS: usize = BLOCK_BYTES * 8;

pub type Block = [u8; BLOCK_BYTES];

pub const BITS_PER_PROBE: u32 = BLOCK_BITS.ilog2();

/// `places` packs `count` bit numbers, lowest first.
pub trait Cpu {
    /// The block will be needed soon.
    fn prefetch(block: &Block);

    fn all_set(block: &Block, places: u64, count: u32) -> bool;

    /// Returns whether all were set already.
    fn set_all(block: &mut Block, places: u64, count: u32) -> bool;
}

pub struct Portable;

impl Cpu for Portable {
    fn prefetch(_: &Block) {}

    #[inline]
    fn all_set(block: &Block, places: u64, count: u32) -> bool {
        unpack(places, count).fold(1, |all, bit| all & (block[bit / 8] >> (bit % 8))) == 1
    }

    #[inline]
    fn set_all(block: &mut Block, places: u64, count: u32) -> bool {
        let were_set = Self::all_set(block, places, count);
        unpack(places, count).for_each(|bit| block[bit / 8] |= 1 << (bit % 8));
        were_set
    }
}

#[inline]
fn unpack(places: u64, count: u32) -> impl Iterator<Item = usize> {
    (0..count).map(move |probe| (places >> (probe * BITS_PER_PROBE)) as usize % BLOCK_BITS)
}
