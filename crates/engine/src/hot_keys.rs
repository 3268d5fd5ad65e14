//! The most-read keys, estimated from a sample in a table of fixed size.
//!
//! Every read is sampled while traffic is light, and as few as one in thirty when it is heavy. A key
//! that is not in its set wears down the set's weakest key, and replaces it at zero. Counts lose a
//! quarter each second, so a rate reflects the last few seconds.

use super::Millis;
use super::duration::SECOND;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const SETS: usize = 512;
const WAYS: usize = 4;
/// Longer names are reported cut to this many bytes.
pub const NAME_BYTES: usize = 255;
const WIDEST_GAP: u64 = 64;
/// The gap between samples widens by one for each so many reads in a second.
const READS_PER_WIDENING: u64 = 4096;
const KEPT_EACH_SECOND: f32 = 0.75;

#[derive(Clone, Copy, Default)]
struct Tally {
    hash: u64,
    reads: f32,
    /// The seconds over which `reads` were counted, up to `aged_at`, faded as they are.
    seconds: f32,
}

pub struct HotKeys {
    /// Reads to go until the next sample, which then stands for `gap` of them.
    countdown: u64,
    gap: u64,
    reads_this_second: u64,
    aged_at: Millis,
    seed: u64,
    sets: Vec<[Tally; WAYS]>,
    /// A length, then the name.
    names: Vec<[u8; NAME_BYTES + 1]>,
}

impl HotKeys {
    pub fn new(seed: u64) -> Self {
        Self {
            countdown: 1,
            gap: 1,
            reads_this_second: 0,
            aged_at: 0,
            seed,
            sets: vec![Default::default(); SETS],
            names: vec![[0; NAME_BYTES + 1]; SETS * WAYS],
        }
    }

    #[inline]
    pub fn observe(&mut self, key: &[u8], now: Millis) {
        self.countdown -= 1;
        if self.countdown == 0 {
            self.sample(key, now);
        }
    }

    fn sample(&mut self, key: &[u8], now: Millis) {
        self.age(now);
        let (hash, weight) = (xxh3_64_with_seed(key, self.seed), self.gap as f32);
        self.reads_this_second += self.gap;
        // A fixed gap would miss every key of a workload that repeats in step with it.
        let chance = xxh3_64_with_seed(&self.reads_this_second.to_le_bytes(), self.aged_at) >> 32;
        let widest = WIDEST_GAP.min(1 + self.reads_this_second / READS_PER_WIDENING);
        self.gap = 1 + ((chance * widest) >> 32);
        self.countdown = self.gap;

        let (index, since_aged) = (hash as usize % SETS, self.seconds_since_aged(now));
        let set = &mut self.sets[index];
        if let Some(tally) = set.iter_mut().find(|tally| tally.hash == hash) {
            tally.reads += weight;
            return;
        }
        // Floats that are not negative order as their bits do.
        let weakest = (0..WAYS).min_by_key(|way| set[*way].reads.to_bits()).unwrap_or(0);
        if set[weakest].reads > weight {
            set[weakest].reads -= weight;
            return;
        }
        set[weakest] = Tally { hash, reads: weight, seconds: -since_aged };
        let (name, length) = (&mut self.names[index * WAYS + weakest], key.len().min(NAME_BYTES));
        name[0] = length as u8;
        name[1..=length].copy_from_slice(&key[..length]);
    }

    fn age(&mut self, now: Millis) {
        if (self.aged_at..self.aged_at + SECOND).contains(&now) {
            return;
        }
        let seconds = now.saturating_sub(self.aged_at) / SECOND;
        let kept = KEPT_EACH_SECOND.powi(seconds.min(1000) as i32);
        let gained = (1.0 - kept) * KEPT_EACH_SECOND / (1.0 - KEPT_EACH_SECOND);
        for tally in self.sets.as_flattened_mut() {
            tally.reads *= kept;
            tally.seconds = tally.seconds * kept + gained;
            if tally.reads < 0.1 {
                *tally = Tally::default();
            }
        }
        (self.aged_at, self.reads_this_second) = (now - now % SECOND, 0);
    }

    fn seconds_since_aged(&self, now: Millis) -> f32 {
        (now - self.aged_at) as f32 / SECOND as f32
    }

    fn rate_of(&self, tally: &Tally, now: Millis) -> u64 {
        (tally.reads / (tally.seconds + self.seconds_since_aged(now)).max(1.0)).round() as u64
    }

    /// Reads a second; zero for a key that is not among the hottest.
    pub fn rate(&mut self, key: &[u8], now: Millis) -> u64 {
        self.age(now);
        let hash = xxh3_64_with_seed(key, self.seed);
        let tally = self.sets[hash as usize % SETS].iter().find(|tally| tally.hash == hash);
        tally.map_or(0, |tally| self.rate_of(tally, now))
    }

    pub fn hottest(&mut self, count: usize, now: Millis) -> Vec<(Vec<u8>, u64)> {
        self.age(now);
        let rates = self.sets.as_flattened().iter().map(|tally| self.rate_of(tally, now));
        let mut found: Vec<_> = rates.zip(&self.names).filter(|(rate, _)| *rate > 0).collect();
        found.sort_by_key(|(rate, _)| std::cmp::Reverse(*rate));
        found.truncate(count);
        found.iter().map(|(rate, name)| (name[1..=name[0].into()].to_vec(), *rate)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    #[test]
    fn nine_of_the_top_ten_are_found_in_zipf_traffic_over_a_million_keys() {
        let mut total = 0.0;
        let weights = (1..=1_000_000).map(|rank| 1.0 / f64::from(rank));
        let cumulative: Vec<f64> = weights
            .map(|weight| {
                total += weight;
                total
            })
            .collect();
        for seed in 0..5 {
            let (mut rng, mut hot) = (StdRng::seed_from_u64(seed), HotKeys::new(seed));
            for read in 0..600_000 {
                let point = rng.random_range(0.0..total);
                let rank = cumulative.partition_point(|sum| *sum < point) as u32;
                hot.observe(&rank.to_be_bytes(), 5000 + read / 200);
            }
            let top = hot.hottest(10, 8000);
            assert!(top.iter().filter(|(key, _)| key[..] < 10u32.to_be_bytes()[..]).count() >= 9);
            let true_rate = 200_000.0 / total;
            assert!((top[0].1 as f64 / true_rate - 1.0).abs() < 0.1, "{top:?}");
        }
    }

    #[test]
    fn a_steady_rate_is_measured_and_fades_when_reads_stop() {
        let mut hot = HotKeys::new(1);
        for now in (500..9000).step_by(10) {
            hot.observe(b"k", now);
            assert!(now < 2000 || hot.rate(b"k", now).abs_diff(100) <= 25, "at {now}");
        }
        assert_eq!(hot.rate(b"k", 9000), 100);
        assert_eq!(hot.hottest(10, 40_000), []);
    }
}
