//! What recent callers have asked for, in a table of fixed size.
//!
//! Callers are told apart by a seeded 64-bit fingerprint and never share a record. When the table
//! is full the quietest is forgotten, which can only make the defence kinder.

use super::Millis;
use super::duration::SECOND;
use super::token::Token;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const SETS: usize = 4096;
const WAYS: usize = 4;
const LOADS: usize = 4096;
const HALF_LIFE: Millis = 10 * SECOND;
/// A few mistyped ids make nobody a suspect.
const LEAST_BOGUS: u32 = 10;

#[derive(Clone, Copy, Default)]
pub struct CallerRecord {
    pub fingerprint: u64,
    halved_at: Millis,
    second_ends: Millis,
    uncached: u32,
    real: u32,
    bogus: u32,
}

impl CallerRecord {
    pub fn count(&mut self, is_bogus: bool) {
        let count = if is_bogus { &mut self.bogus } else { &mut self.real };
        *count = count.saturating_add(1);
    }

    pub fn is_suspect(&self) -> bool {
        self.bogus >= LEAST_BOGUS && self.bogus > self.real
    }

    /// Charges a read that found nothing cached. Past the allowance, says how long to wait.
    pub fn charge(&mut self, per_second: u64, now: Millis) -> Option<Millis> {
        if self.second_ends <= now {
            (self.second_ends, self.uncached) = (now + SECOND, 0);
        }
        self.uncached = self.uncached.saturating_add(1);
        (u64::from(self.uncached) > per_second).then(|| self.second_ends - now)
    }

    fn age(&mut self, now: Millis) {
        let halvings = now.saturating_sub(self.halved_at) / HALF_LIFE;
        self.halved_at += halvings * HALF_LIFE;
        for count in [&mut self.real, &mut self.bogus] {
            *count = count.unbounded_shr(halvings.min(32) as u32);
        }
    }
}

pub struct Callers {
    seed: u64,
    sets: Vec<[CallerRecord; WAYS]>,
    /// Who holds recent leases, as token's id and fingerprint: a fill does not name its caller.
    loads: Vec<(u64, u64)>,
}

impl Callers {
    pub fn new(seed: u64) -> Self {
        Self { seed, sets: vec![Default::default(); SETS], loads: vec![(0, 0); LOADS] }
    }

    /// Each policy judges a caller by itself.
    pub fn fingerprint(&self, prefix: &str, name: &[u8]) -> u64 {
        xxh3_64_with_seed(name, xxh3_64_with_seed(prefix.as_bytes(), self.seed))
    }

    /// A copy of the caller's record, which changes nothing until it is given to `keep`.
    pub fn look_up(&self, fingerprint: u64, now: Millis) -> CallerRecord {
        let set = &self.sets[fingerprint as usize % SETS];
        let known = set.iter().find(|record| record.fingerprint == fingerprint).copied();
        let mut record = known.unwrap_or(CallerRecord {
            fingerprint,
            halved_at: now,
            ..CallerRecord::default()
        });
        record.age(now);
        record
    }

    pub fn keep(&mut self, record: CallerRecord, now: Millis) {
        *self.record(record.fingerprint, now) = record;
    }

    fn record(&mut self, fingerprint: u64, now: Millis) -> &mut CallerRecord {
        let set = &mut self.sets[fingerprint as usize % SETS];
        set.iter_mut().for_each(|record| record.age(now));
        let way = set.iter().position(|record| record.fingerprint == fingerprint);
        let way = way.unwrap_or_else(|| {
            let activity = |way: &usize| set[*way].real.saturating_add(set[*way].bogus);
            let quietest = (0..WAYS).min_by_key(activity).unwrap_or(0);
            set[quietest] = CallerRecord { fingerprint, halved_at: now, ..CallerRecord::default() };
            quietest
        });
        &mut set[way]
    }

    pub fn granted(&mut self, token: Token, fingerprint: u64) {
        *self.load(token) = (token.id(), fingerprint);
    }

    /// A read that was counted as real turned out to be for nothing.
    pub fn loaded_nothing(&mut self, token: Token, now: Millis) {
        let (id, fingerprint) = *self.load(token);
        if id == token.id() {
            let record = self.record(fingerprint, now);
            record.real = record.real.saturating_sub(1);
            record.count(true);
        }
    }

    fn load(&mut self, token: Token) -> &mut (u64, u64) {
        &mut self.loads[(token.id() >> 2) as usize % LOADS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_million_bogus_callers_frame_nobody_and_hide_no_scanner() {
        let mut callers = Callers::new(1);
        let (customer, scanner) = (callers.fingerprint("", b"c"), callers.fingerprint("", b"s"));
        for number in 0..10_000_000u64 {
            let now = number / 1000;
            let stranger = callers.record(callers.fingerprint("", &number.to_le_bytes()), now);
            stranger.count(true);
            assert!(!stranger.is_suspect());
            if number % 1000 == 0 {
                callers.record(scanner, now).count(true);
                callers.record(customer, now).count(false);
                assert!(!callers.record(customer, now).is_suspect());
            }
        }
        assert!(callers.record(scanner, 10_000).is_suspect());
        assert!(!callers.record(scanner, 200_000).is_suspect(), "suspicion fades");
    }
}
