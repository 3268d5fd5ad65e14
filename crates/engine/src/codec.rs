//! Little-endian fields, shared by dumps, the AOF and replication. Readers trust nothing.

use super::Millis;

/// The version of all that has no tags and no mark. Released formats never change: add a version instead.
pub const VERSION: u8 = 1;
pub const VERSION_2: u8 = 2;
pub const VERSION_3: u8 = 3;

const TIME_BYTES: usize = 6;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("damaged data: {0}")]
pub struct Damaged(pub &'static str);

pub fn ensure(sound: bool, otherwise: &'static str) -> Result<(), Damaged> {
    if sound { Ok(()) } else { Err(Damaged(otherwise)) }
}

/// A field that may be missing is stored as zero then.
pub fn unless_zero(number: u64) -> Option<u64> {
    (number > 0).then_some(number)
}

pub struct Writer(Vec<u8>);

impl Writer {
    #[inline]
    pub fn collect(write: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut out = Self(Vec::with_capacity(96));
        write(&mut out);
        out.0
    }

    #[inline]
    pub fn u8(&mut self, number: u8) -> &mut Self {
        self.bytes(&[number])
    }

    #[inline]
    pub fn u16(&mut self, number: u16) -> &mut Self {
        self.bytes(&number.to_le_bytes())
    }

    #[inline]
    pub fn u64(&mut self, number: u64) -> &mut Self {
        self.bytes(&number.to_le_bytes())
    }

    #[inline]
    pub fn time(&mut self, time: Millis) -> &mut Self {
        self.bytes(&time.to_le_bytes()[..TIME_BYTES])
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }
}

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn bytes(&mut self, length: usize) -> Result<&'a [u8], Damaged> {
        self.0.split_off(..length).ok_or(Damaged("it ends too soon"))
    }

    #[inline]
    fn number(&mut self, length: usize) -> Result<u64, Damaged> {
        let mut bytes = [0; 8];
        bytes[..length].copy_from_slice(self.bytes(length)?);
        Ok(u64::from_le_bytes(bytes))
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Damaged> {
        Ok(self.number(1)? as u8)
    }

    pub fn flag(&mut self) -> Result<bool, Damaged> {
        let byte = self.u8()?;
        ensure(byte <= 1, "a flag is neither 0 nor 1")?;
        Ok(byte == 1)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Damaged> {
        Ok(self.number(2)? as u16)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Damaged> {
        self.number(8)
    }

    #[inline]
    pub fn time(&mut self) -> Result<Millis, Damaged> {
        self.number(TIME_BYTES)
    }

    /// A flag, and the field if that is set.
    pub fn optional<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Damaged>,
    ) -> Result<Option<T>, Damaged> {
        self.flag()?.then(|| read(self)).transpose()
    }

    pub fn finish(self) -> Result<(), Damaged> {
        ensure(self.0.is_empty(), "bytes follow its end")
    }
}
