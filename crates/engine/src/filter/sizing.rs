//! How large each layer is, and how often it errs.
//!
//! Only a primary does these sums, and it replicates the shapes, so they may change between
//! versions and platforms.

use super::compact::Compact;
use super::shape::{Layout, MOST_PROBES, Shape};
use guard_filter::blocked::{BLOCK_BITS, BLOCK_BYTES};

/// Random ids cluster a little, and only those that set a new bit count as items.
const MARGIN: f64 = 0.98;
/// The COMPACT layout derives its probes from two hashes, which adds about this much, over its
/// number of bits, to its error rate. It adds six times more if that number is a power of two.
const TWO_HASH_ERRORS: f64 = 0.1;
/// A small COMPACT layer is enlarged until that is at most this part of its rate...
const TWO_HASH_SHARE: f64 = 0.04;
/// ...but not beyond this.
const MOST_PADDED_BYTES: f64 = (4 << 20) as f64;

/// The part of the error rate that layer `index` of a growing filter may use. Over the 128 layers
/// that a generation can have, the parts sum to under one.
pub fn share(index: usize) -> f64 {
    match index {
        0 => 0.45,
        _ => (0.15 * 0.7f64.powi(index as i32 - 1)).max(0.0004),
    }
}

pub fn shape(layout: Layout, capacity: u64, error_rate: f64) -> Shape {
    match layout {
        Layout::Compact => {
            let least_bytes = TWO_HASH_ERRORS / (TWO_HASH_SHARE * error_rate) / 8.0;
            let bytes_per_id = Compact::bytes_for(1000, error_rate) as f64 / 1000.0;
            let capacity = capacity.max((least_bytes.min(MOST_PADDED_BYTES) / bytes_per_id) as u64);
            let bytes = Compact::bytes_for(capacity, error_rate) | 1;
            Shape { capacity, bytes, probes: Compact::probes_for(capacity, bytes) }
        }
        Layout::Blocked => {
            let (load, probes) = densest(error_rate * MARGIN);
            let blocks = (capacity as f64 / load).ceil() as u64;
            Shape { capacity, bytes: blocks.saturating_mul(BLOCK_BYTES as u64), probes }
        }
    }
}

/// The most ids for each block that keep to the rate, and the number of probes that allows it.
fn densest(error_rate: f64) -> (f64, u8) {
    let textbook = (-error_rate.log2()).ceil().clamp(1.0, MOST_PROBES.into()) as u8;
    let mut best = (0.0, textbook);
    // Blocks want fewer probes than the textbook, and the load has one peak.
    for probes in (1..=textbook).rev() {
        let (mut low, mut high) = (0.01f64, BLOCK_BITS as f64);
        for _ in 0..14 {
            let middle = (low * high).sqrt();
            *(if blocked_rate(middle, probes) <= error_rate { &mut low } else { &mut high }) =
                middle;
        }
        if low < best.0 {
            break;
        }
        best = (low, probes);
    }
    best
}

pub fn error_rate(layout: Layout, shape: Shape, items: u64) -> f64 {
    let (items, bits) = (items as f64, shape.bytes as f64 * 8.0);
    match layout {
        Layout::Compact => {
            let fill = 1.0 - (-f64::from(shape.probes) * items / bits).exp();
            (fill.powi(shape.probes.into()) + 2.0 * fill * TWO_HASH_ERRORS / bits).min(1.0)
        }
        Layout::Blocked => blocked_rate(items * BLOCK_BITS as f64 / bits, shape.probes),
    }
}

/// Blocks hold a Poisson number of ids, and the crowded ones make most of the errors.
fn blocked_rate(load: f64, probes: u8) -> f64 {
    // No sound layer is denser, and the sum below grows with the load.
    let load = load.min(BLOCK_BITS as f64);
    let (bits, k) = (BLOCK_BITS as f64, f64::from(probes));
    let misses_one = (1.0 - 1.0 / bits).powi(probes.into());
    let misses_two = (1.0 - 2.0 / bits).powi(probes.into());
    let (mut chance, mut one_clear, mut two_clear, mut rate) = ((-load).exp(), 1.0, 1.0, 0.0);
    for ids in 1..(load + 12.0 * load.sqrt() + 20.0) as u32 {
        chance *= load / f64::from(ids);
        one_clear *= misses_one;
        two_clear *= misses_two;
        let fill = 1.0 - one_clear;
        let variance = (one_clear + (bits - 1.0) * two_clear) / bits - one_clear * one_clear;
        // The mean of fill^k, to second order: fill varies even among blocks with as many ids.
        let spread = 1.0 + k * (k - 1.0) / 2.0 * variance / (fill * fill);
        rate += chance * fill.powi(probes.into()) * spread;
    }
    rate.min(1.0)
}
