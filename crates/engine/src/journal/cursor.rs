//! Where a client's copy stands. The client sends it back, so nothing in it is trusted.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor {
    pub epoch: u64,
    /// In the journal.
    pub position: u64,
    /// How many bytes of the layers, end to end, the client has. `None` once it has all.
    pub copied: Option<u64>,
}

impl Cursor {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(text.get(..64).unwrap_or(text)).ok()?.split('-');
        let mut number = || parts.next().map(|part| u64::from_str_radix(part, 16).ok());
        let cursor = Self { epoch: number()??, position: number()??, copied: number().flatten() };
        // That refuses whatever else the text holds.
        (cursor.to_string().as_bytes() == text).then_some(cursor)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:x}-{:x}", self.epoch, self.position)?;
        self.copied.map_or(Ok(()), |copied| write!(out, "-{copied:x}"))
    }
}
