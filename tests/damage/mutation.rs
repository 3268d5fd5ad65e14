//! Small, seeded changes to bytes, biased towards the edges of a field's range.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const EDGES: [u64; 12] = [
    0,
    1,
    63,
    64,
    128,
    1_000_000_000_000,
    1_000_000_000_000_000,
    (1 << 48) - 1,
    1 << 48,
    i64::MAX as u64,
    u64::MAX,
    f64::NAN.to_bits(),
];

pub fn seeded() -> StdRng {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    StdRng::seed_from_u64(seed)
}

pub fn pick<'a, T>(choices: &'a [T], rng: &mut StdRng) -> &'a T {
    choices.choose(rng).expect("there is a choice")
}

pub fn mutate(bytes: &mut Vec<u8>, rng: &mut StdRng) {
    if bytes.is_empty() {
        return bytes.push(rng.random());
    }
    let at = rng.random_range(0..bytes.len());
    match rng.random_range(0..12) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, rng.random()),
        2 => drop(bytes.remove(at)),
        3..6 => bytes[at] ^= 1 << rng.random_range(0..8),
        6 => bytes[at] = rng.random(),
        _ => {
            let (edge, width) = (pick(&EDGES, rng).to_le_bytes(), *pick(&[1, 2, 6, 8], rng));
            bytes[at..].iter_mut().zip(&edge[..width]).for_each(|(byte, new)| *byte = *new);
        }
    }
}

/// Damages one of the pieces, or the list of them.
pub fn mutate_list(pieces: &mut Vec<Vec<u8>>, rng: &mut StdRng) {
    if pieces.is_empty() {
        return;
    }
    let (one, other) = (rng.random_range(0..pieces.len()), rng.random_range(0..pieces.len()));
    match rng.random_range(0..12) {
        0 => drop(pieces.remove(one)),
        1 => pieces.insert(one, pieces[other].clone()),
        2 => pieces.swap(one, other),
        3..6 => mutate(&mut pieces[one], rng),
        // The first has the structure, and the rest are mostly bulk.
        _ => mutate(&mut pieces[0], rng),
    }
}
