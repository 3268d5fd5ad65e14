//! The module's version, and the oldest that this program works with.

use std::fmt;

const OLDEST: Version = Version(200);

/// As HELLO gives it, with 1.2.3 as 10203.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Version(pub u64);

#[derive(Debug, thiserror::Error)]
#[error(
    "{address} has redis-guard {version}, and this program needs {OLDEST} or later: upgrade the \
     module first"
)]
pub struct OldModule {
    address: String,
    version: Version,
}

impl Version {
    pub fn check(self, address: String) -> Result<(), OldModule> {
        if self < OLDEST { Err(OldModule { address, version: self }) } else { Ok(()) }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}.{}", self.0 / 10_000, self.0 / 100 % 100, self.0 % 100)
    }
}
