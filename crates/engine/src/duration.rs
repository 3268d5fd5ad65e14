//! Durations as users write them: `250ms`, `1.5s`, `5m`, `24h`, `7d`.

use super::Millis;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;
/// A century. A sum of a few durations and the present stays far below `FOREVER`.
pub const LONGEST: Millis = 36_500 * DAY;

const UNITS: [(&str, Millis); 5] =
    [("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", SECOND), ("ms", 1)];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadDuration {
    #[error("must be a duration such as 250ms, 1.5s, 5m, 24h or 7d")]
    Malformed,
    #[error("needs a unit, as in {0}ms or {0}s")]
    NoUnit(String),
    #[error("must be a whole number of milliseconds")]
    TooFine,
    #[error("must be from {} to {}", format(*.0), format(*.1))]
    OutOfRange(Millis, Millis),
}

/// What one argument or policy field accepts.
#[derive(Clone, Copy)]
pub struct Bounds {
    least: Millis,
    most: Millis,
    bare_is_seconds: bool,
}

impl Bounds {
    pub const TTL: Self = Self::lifetime(1, LONGEST);
    pub const JITTER: Self = Self::lifetime(0, LONGEST);
    pub const NULL_TTL: Self = Self::lifetime(1, 5 * MINUTE);
    pub const ANY: Self = Self::between(0, LONGEST);
    pub const POSITIVE: Self = Self::between(1, LONGEST);
    pub const WAIT: Self = Self::between(0, MINUTE);
    pub const TIMEOUT: Self = Self::between(1, MINUTE);
    pub const LEASE: Self = Self::between(1, HOUR);
    pub const BACKOFF: Self = Self::between(0, 5 * MINUTE);

    pub const fn between(least: Millis, most: Millis) -> Self {
        Self { least, most, bare_is_seconds: false }
    }

    const fn lifetime(least: Millis, most: Millis) -> Self {
        Self { least, most, bare_is_seconds: true }
    }

    #[inline]
    pub fn parse(self, text: &[u8]) -> Result<Millis, BadDuration> {
        match self.parse_usual(text) {
            Some(length) => self.check(length),
            None => self.parse_any(text),
        }
    }

    /// A short whole number, with a unit in lower case or rightly with none.
    #[inline]
    fn parse_usual(self, text: &[u8]) -> Option<Millis> {
        let (number, unit) = match text {
            [number @ .., b'm', b's'] => (number, 1),
            [number @ .., b's'] => (number, SECOND),
            [number @ .., b'm'] => (number, MINUTE),
            [number @ .., b'h'] => (number, HOUR),
            [number @ .., b'd'] => (number, DAY),
            number if self.bare_is_seconds => (number, SECOND),
            _ => return None,
        };
        if !(1..=10).contains(&number.len()) {
            return None;
        }
        let add =
            |whole, digit: &u8| Some(whole * 10 + u64::from(char::from(*digit).to_digit(10)?));
        Some(number.iter().try_fold(0, add)? * unit)
    }

    #[inline(never)]
    fn parse_any(self, text: &[u8]) -> Result<Millis, BadDuration> {
        let digits = text.iter().take(Decimal::LONGEST + 1);
        let length = digits.take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
        let (number, unit) = text.split_at(length);
        let decimal = Decimal::parse(number).ok_or(BadDuration::Malformed)?;
        let is_named = |(name, _): &&(&str, Millis)| unit.eq_ignore_ascii_case(name.as_bytes());
        let unit = match if unit.is_empty() { None } else { UNITS.iter().find(is_named) } {
            Some((_, size)) => *size,
            None if !unit.is_empty() => return Err(BadDuration::Malformed),
            None if self.bare_is_seconds || decimal.digits == 0 => SECOND,
            None => return Err(BadDuration::NoUnit(number.escape_ascii().to_string())),
        };
        let length = decimal.times(unit).ok_or(BadDuration::TooFine)?;
        self.check(length)
    }

    #[inline]
    pub fn check(self, length: Millis) -> Result<Millis, BadDuration> {
        if (self.least..=self.most).contains(&length) {
            Ok(length)
        } else {
            Err(BadDuration::OutOfRange(self.least, self.most))
        }
    }
}

/// An unsigned decimal number, held exactly.
pub struct Decimal {
    digits: u128,
    scale: u128,
}

impl Decimal {
    /// So many characters, times a day, fit in 128 bits.
    const LONGEST: usize = 28;

    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        if text.is_empty() || text == b"." || text.len() > Self::LONGEST {
            return None;
        }
        // The usual case needs no 128-bit arithmetic.
        if text.len() <= 18 && text.iter().all(u8::is_ascii_digit) {
            let whole = text.iter().fold(0, |whole, digit| whole * 10 + u64::from(digit - b'0'));
            return Some(Self { digits: whole.into(), scale: 1 });
        }
        let (mut number, mut in_fraction) = (Self { digits: 0, scale: 1 }, false);
        for byte in text {
            match byte {
                b'0'..=b'9' => {
                    number.digits = number.digits * 10 + u128::from(byte - b'0');
                    number.scale *= if in_fraction { 10 } else { 1 };
                }
                b'.' if !in_fraction => in_fraction = true,
                _ => return None,
            }
        }
        Some(number)
    }

    /// `None` unless the product is whole. One too large for 64 bits saturates.
    pub fn times(&self, unit: u64) -> Option<u64> {
        let product = self.digits * u128::from(unit);
        let whole = match self.scale {
            1 => product,
            scale if product.is_multiple_of(scale) => product / scale,
            _ => return None,
        };
        Some(u64::try_from(whole).unwrap_or(u64::MAX))
    }
}

/// In the largest unit that divides it.
pub fn format(length: Millis) -> String {
    match UNITS.iter().find(|(_, size)| length >= *size && length.is_multiple_of(*size)) {
        Some((name, size)) => format!("{}{name}", length / size),
        None => "0".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn units_and_fractions_are_exact() {
        let cases = [("250ms", 250), ("1.5s", 1500), ("5M", 300_000), ("0.25h", 900_000), ("0", 0)];
        for (text, length) in cases {
            assert_eq!(Bounds::ANY.parse(text.as_bytes()), Ok(length), "{text}");
        }
    }

    #[test]
    fn only_lifetimes_may_be_bare_seconds() {
        assert_eq!(Bounds::TTL.parse(b"300"), Ok(300_000));
        assert_eq!(Bounds::LEASE.parse(b"3000"), Err(BadDuration::NoUnit("3000".into())));
    }

    #[test]
    fn malformed_and_oversized_durations_are_refused() {
        for text in ["", "s", "-1s", "1.2.3s", "1e3s", "5 s", "nan", ".", &"9".repeat(99)] {
            assert_eq!(Bounds::TTL.parse(text.as_bytes()), Err(BadDuration::Malformed), "{text}");
        }
        assert_eq!(Bounds::ANY.parse(b"0.5ms"), Err(BadDuration::TooFine));
        let huge = format!("{}d", "9".repeat(28));
        assert_eq!(Bounds::ANY.parse(huge.as_bytes()), Err(BadDuration::OutOfRange(0, LONGEST)));
    }

    #[test]
    fn what_is_formatted_parses_back() {
        for length in [0, 1, 1500, 60_000, 90_000, DAY, LONGEST] {
            assert_eq!(Bounds::ANY.parse(format(length).as_bytes()), Ok(length));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn the_short_way_agrees_with_the_long(text in "[0-9]{0,12}[.msSdhx]{0,2}[0-9]?") {
            for bounds in [Bounds::TTL, Bounds::ANY, Bounds::LEASE] {
                assert_eq!(bounds.parse(text.as_bytes()), bounds.parse_any(text.as_bytes()));
            }
        }
    }
}
