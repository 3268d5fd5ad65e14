//! How long a value lives: a TTL, a random part, and what follows freshness.

use super::duration::{self, BadDuration, Bounds, Decimal, LONGEST};
use super::{FOREVER, Millis};
use rand::{Rng, RngExt};
use std::fmt;

/// Percentages are held in thousandths.
const PERCENT: u64 = 1000;
const MOST_PERCENT: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Jitter {
    UpTo(Millis),
    Share(u64),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadJitter {
    #[error("{0}, or a percentage such as 10%")]
    Duration(#[from] BadDuration),
    #[error("must be a percentage from 0% to {MOST_PERCENT}%, with at most three decimals")]
    Percentage,
}

impl Jitter {
    pub const DEFAULT: Self = Self::Share(20 * PERCENT);

    pub fn parse(text: &[u8]) -> Result<Self, BadJitter> {
        let Some(number) = text.strip_suffix(b"%") else {
            return Ok(Self::UpTo(Bounds::JITTER.parse(text)?));
        };
        let share = Decimal::parse(number).and_then(|decimal| decimal.times(PERCENT));
        let share = share.filter(|share| *share <= MOST_PERCENT * PERCENT);
        share.map(Self::Share).ok_or(BadJitter::Percentage)
    }

    /// `ttl` plus a uniform random part.
    #[inline]
    pub fn spread(self, ttl: Millis, rng: &mut impl Rng) -> Millis {
        let most = match self {
            Self::UpTo(most) => most,
            Self::Share(share) => (ttl.saturating_mul(share) / (100 * PERCENT)).min(LONGEST),
        };
        ttl + rng.random_range(0..=most)
    }
}

impl fmt::Display for Jitter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UpTo(most) => out.write_str(&duration::format(*most)),
            Self::Share(share) => write!(out, "{}%", *share as f64 / PERCENT as f64),
        }
    }
}

/// A stale window: a duration, or `FOREVER`.
pub fn parse_stale(text: &[u8]) -> Result<Millis, String> {
    if text.eq_ignore_ascii_case(b"forever") {
        return Ok(FOREVER);
    }
    Bounds::ANY.parse(text).map_err(|why| format!("{why}, or FOREVER"))
}

/// What a call says about a value's life. The policy supplies the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lifetime {
    pub ttl: Option<Millis>,
    pub jitter: Option<Jitter>,
    pub stale: Option<Millis>,
    pub early: Option<Millis>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{SeedableRng, rngs::StdRng};

    #[test]
    fn jitter_covers_its_whole_range_and_no_more() {
        let mut rng = StdRng::seed_from_u64(1);
        for text in ["10ms", "1%", "0.01"] {
            let jitter = Jitter::parse(text.as_bytes()).unwrap();
            let drawn: Vec<_> = (0..500).map(|_| jitter.spread(1000, &mut rng)).collect();
            assert_eq!((drawn.iter().min(), drawn.iter().max()), (Some(&1000), Some(&1010)));
        }
    }

    #[test]
    fn bad_percentages_are_refused() {
        for text in ["%", "-5%", "1001%", "0.0001%", "nan%"] {
            assert_eq!(Jitter::parse(text.as_bytes()), Err(BadJitter::Percentage), "{text}");
        }
    }
}
