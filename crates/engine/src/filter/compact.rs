//! The COMPACT layout: a textbook Bloom filter, from the `bloomfilter` crate.

use bloomfilter::Bloom;
use std::hash::{Hash, Hasher};

/// Feeds the crate the same bytes on every platform, which `u64` and `[u8]` do not.
#[derive(Clone)]
struct Hashed(u64);

impl Hash for Hashed {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(&self.0.to_le_bytes());
    }
}

#[derive(Clone)]
pub struct Compact(Bloom<Hashed>);

impl Compact {
    pub fn bytes_for(capacity: u64, error_rate: f64) -> u64 {
        Bloom::<Hashed>::compute_bitmap_size(capacity as usize, error_rate) as u64
    }

    /// The crate derives this from the size; it is worked out here only to be checked and stored.
    pub fn probes_for(capacity: u64, bytes: u64) -> u8 {
        ((bytes as f64 * 8.0 / capacity as f64 * std::f64::consts::LN_2).round() as u8).max(1)
    }

    /// `bytes` and `capacity` are not zero.
    pub fn new(bytes: usize, capacity: u64, layer: usize) -> Self {
        // The hash is already seeded. The crate's two keys need only differ, here and by layer.
        let mut keys = [0; 32];
        (keys[0], keys[16], keys[17]) = (layer as u8, layer as u8, 1);
        Self(Bloom::new_with_seed(bytes, capacity as usize, &keys).expect("it has no failing path"))
    }

    pub fn contains(&self, hash: u64) -> bool {
        self.0.check(&Hashed(hash))
    }

    /// Returns whether the id was new.
    pub fn insert(&mut self, hash: u64) -> bool {
        !self.0.check_and_set(&Hashed(hash))
    }

    fn header_bytes(&self) -> usize {
        self.0.as_slice().len() - (self.0.len() / 8) as usize
    }

    pub fn bits(&self) -> &[u8] {
        &self.0.as_slice()[self.header_bytes()..]
    }

    /// The crate lends its bits only by giving them up, which copies nothing.
    pub fn edit_bits(&mut self, edit: impl FnOnce(&mut [u8])) {
        let header = self.header_bytes();
        let mut bytes = std::mem::replace(self, Self::new(1, 1, 0)).0.into_bytes();
        edit(&mut bytes[header..]);
        self.0 = Bloom::from_bytes(bytes).expect("the header is the crate's own");
    }
}
