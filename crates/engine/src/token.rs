//! Server-made tokens: two numbers, written as 32 hexadecimal digits.
//!
//! A lease's series is random. Its holder is, from the top, the position in the history of tags at
//! which it was granted (48 bits), its turn in the series (14), and its gate result (2).

use rand::Rng;

/// How a read got past its filter. It travels in the token, so that a late fill still knows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GateResult {
    Ungated = 0,
    /// A gating filter said that the id may exist.
    Passed = 1,
    /// A gating filter said that it does not, and the read was let through to check.
    Audited = 2,
}

const GATE_RESULT_BITS: u64 = 3;
const TURN_BITS: u64 = 0xfffc;
const POSITION_SHIFT: u32 = 16;
pub const POSITION_MASK: u64 = u64::MAX >> POSITION_SHIFT;
/// Any odd number would do. Locks outlive a restart, so it must not change.
const LOCK_SALT: u64 = 0x6c6f_636b_6775_6171;
const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Token {
    /// Shared by every lease on a key between one fill or invalidation and the next.
    pub series: u64,
    pub holder: u64,
}

impl Token {
    /// `previous` is the last token of the series, if there is one.
    #[inline]
    pub fn after(
        previous: Option<Self>,
        position: u64,
        gate_result: GateResult,
        rng: &mut impl Rng,
    ) -> Self {
        let Self { series, holder } = previous.unwrap_or_else(|| Self::random(rng));
        let turn = (holder | GATE_RESULT_BITS).wrapping_add(1) & TURN_BITS;
        Self { series, holder: position << POSITION_SHIFT | turn | gate_result as u64 }
    }

    /// Its second half follows from its first, so that any node can tell it from a value.
    #[inline]
    pub fn for_lock(rng: &mut impl Rng) -> Self {
        Self::of_lock(rng.next_u64())
    }

    #[inline]
    fn of_lock(series: u64) -> Self {
        Self { series, holder: (series ^ LOCK_SALT).wrapping_mul(LOCK_SALT).rotate_left(32) }
    }

    fn is_for_a_lock(self) -> bool {
        self == Self::of_lock(self.series)
    }

    #[inline]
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

    pub fn gate_result(self) -> GateResult {
        match self.holder & GATE_RESULT_BITS {
            1 => GateResult::Passed,
            2 => GateResult::Audited,
            _ => GateResult::Ungated,
        }
    }

    #[inline]
    pub fn text(self) -> [u8; 32] {
        let mut text = [0; 32];
        let quarters = [self.series >> 32, self.series, self.holder >> 32, self.holder];
        for (digits, quarter) in text.as_chunks_mut().0.iter_mut().zip(quarters) {
            *digits = to_hex(quarter as u32);
        }
        text
    }

    /// `None` for text that no server made.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let ([a, b, c, d], []) = text.as_chunks() else { return None };
        let half = |high, low| Some(u64::from(from_hex(high)?) << 32 | u64::from(from_hex(low)?));
        Some(Self { series: half(*a, *b)?, holder: half(*c, *d)? })
    }
}

/// The server's own tokens for locks, and the clients'.
#[inline]
pub fn is_reserved_for_locks(text: &[u8]) -> bool {
    match text.strip_prefix(b"lock:") {
        Some(token) => is_hex_or_uuid(token),
        None => Token::parse(text).is_some_and(Token::is_for_a_lock),
    }
}

/// Also covers the usual lock that SET NX takes. No fill stores such a value as a plain string, so
/// a sweep that spares these misses nothing that a fill cached.
#[inline]
pub fn could_be_a_lock(key: &[u8], text: &[u8]) -> bool {
    is_reserved_for_locks(text)
        || is_hex_or_uuid(text) && key.split(|it| *it == b':').any(|it| it == b"lock")
}

#[inline]
fn is_hex_or_uuid(token: &[u8]) -> bool {
    let is_in_uuid = |(index, byte): (usize, &u8)| match index {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    match token.len() {
        32 => token.iter().all(u8::is_ascii_hexdigit),
        36 => token.iter().enumerate().all(is_in_uuid),
        _ => false,
    }
}

/// All eight digits at once, each in a byte of one word: every lease and lock pays for this.
#[inline]
fn to_hex(number: u32) -> [u8; 8] {
    let mut values = u64::from(number);
    values = (values | values << 16) & 0x0000_ffff_0000_ffff;
    values = (values | values << 8) & 0x00ff_00ff_00ff_00ff;
    values = (values | values << 4) & (EACH_BYTE * 15);
    let letters = (values + EACH_BYTE * 6) >> 4 & EACH_BYTE;
    (values + EACH_BYTE * u64::from(b'0') + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

fn from_hex(digits: [u8; 8]) -> Option<u32> {
    let word = u64::from_be_bytes(digits);
    let mut values = ((word & (EACH_BYTE * 15)) + (word >> 6 & EACH_BYTE) * 9) & (EACH_BYTE * 15);
    values = (values | values >> 4) & 0x00ff_00ff_00ff_00ff;
    values = (values | values >> 8) & 0x0000_ffff_0000_ffff;
    let number = (values | values >> 16) as u32;
    (to_hex(number) == digits).then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{SeedableRng, rngs::StdRng};

    #[test]
    fn a_token_and_its_gate_result_survive_as_text() {
        let mut rng = StdRng::seed_from_u64(1);
        for gate_result in [GateResult::Ungated, GateResult::Passed, GateResult::Audited] {
            let token = Token::after(None, 7, gate_result, &mut rng);
            assert_eq!(Token::parse(&token.text()), Some(token));
            assert_eq!((token.gate_result(), token.position()), (gate_result, 7));
        }
    }

    #[test]
    fn the_text_is_both_numbers_in_hexadecimal() {
        let mut rng = StdRng::seed_from_u64(1);
        for token in (0..1000).map(|_| Token::random(&mut rng)) {
            let text = format!("{:016x}{:016x}", token.series, token.holder);
            assert_eq!(token.text(), text.as_bytes());
            assert_eq!(Token::parse(text.as_bytes()), Some(token));
        }
    }

    #[test]
    fn only_lower_case_hexadecimal_digits_parse() {
        let parsed = (0..=255).filter(|byte| Token::parse(&[*byte; 32]).is_some());
        assert_eq!(parsed.collect::<Vec<u8>>(), b"0123456789abcdef");
        assert_eq!(Token::parse(b"abc"), None);
    }
}
