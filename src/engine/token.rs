//! Server-made tokens: two numbers, written as 32 hexadecimal digits.
//!
//! A lease's series is random. Its holder is, from the top, the position in the history of tags at
//! which it was granted (48 bits), its turn in the series (14), and its passage (2).

use rand::Rng;

/// How a read got past its filter. It travels in the token, so that a late fill still knows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passage {
    Ungated = 0,
    /// A gating filter said that the id may exist.
    Passed = 1,
    /// A gating filter said that it does not, and the read was let through to check.
    Audited = 2,
}

const PASSAGE_BITS: u64 = 3;
const TURN_BITS: u64 = 0xfffc;
const POSITION_SHIFT: u32 = 16;
pub const POSITION_MASK: u64 = u64::MAX >> POSITION_SHIFT;
const DIGITS: &[u8; 16] = b"0123456789abcdef";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Token {
    /// Shared by every lease on a key between one fill or invalidation and the next.
    pub series: u64,
    pub holder: u64,
}

impl Token {
    /// `previous` is the last token of the series, if there is one.
    pub fn after(
        previous: Option<Self>,
        position: u64,
        passage: Passage,
        rng: &mut impl Rng,
    ) -> Self {
        let Self { series, holder } = previous.unwrap_or_else(|| Self::random(rng));
        let turn = (holder | PASSAGE_BITS).wrapping_add(1) & TURN_BITS;
        Self { series, holder: position << POSITION_SHIFT | turn | passage as u64 }
    }

    /// For locks and filter builds, which only compare the text.
    pub fn random(rng: &mut impl Rng) -> Self {
        Self { series: rng.next_u64(), holder: rng.next_u64() }
    }

    pub fn position(self) -> u64 {
        self.holder >> POSITION_SHIFT
    }

    /// Tells it from other tokens, in all of its bits.
    pub fn id(self) -> u64 {
        self.series ^ self.holder
    }

    pub fn passage(self) -> Passage {
        match self.holder & PASSAGE_BITS {
            1 => Passage::Passed,
            2 => Passage::Audited,
            _ => Passage::Ungated,
        }
    }

    pub fn text(self) -> [u8; 32] {
        let mut text = [0; 32];
        for (half, number) in text.chunks_mut(16).zip([self.series, self.holder]) {
            for (place, digit) in half.iter_mut().rev().enumerate() {
                *digit = DIGITS[(number >> (4 * place)) as usize & 15];
            }
        }
        text
    }

    /// `None` for text that no server made.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (series, holder) = <&[u8; 32]>::try_from(text).ok()?.split_at(16);
        Some(Self { series: parse_hex(series)?, holder: parse_hex(holder)? })
    }
}

/// Without a branch on the digits, which are random and would defeat prediction.
fn parse_hex(digits: &[u8]) -> Option<u64> {
    let (mut number, mut valid) = (0, true);
    for digit in digits {
        let value = ((digit & 15) + 9 * (digit >> 6)) & 15;
        valid &= DIGITS[usize::from(value)] == *digit;
        number = number << 4 | u64::from(value);
    }
    valid.then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{SeedableRng, rngs::StdRng};

    #[test]
    fn a_token_and_its_passage_survive_as_text() {
        let mut rng = StdRng::seed_from_u64(1);
        for passage in [Passage::Ungated, Passage::Passed, Passage::Audited] {
            let token = Token::after(None, 7, passage, &mut rng);
            assert_eq!(Token::parse(&token.text()), Some(token));
            assert_eq!((token.passage(), token.position()), (passage, 7));
        }
    }

    #[test]
    fn only_lower_case_hexadecimal_digits_parse() {
        let parsed = (0..=255).filter(|byte| Token::parse(&[*byte; 32]).is_some());
        assert_eq!(parsed.collect::<Vec<u8>>(), DIGITS);
        assert_eq!(Token::parse(b"abc"), None);
    }
}
