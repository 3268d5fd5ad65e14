//! The errors that a client can get.

use super::codec::Damaged;

const LONGEST_QUOTE: usize = 64;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("ERR {0}")]
    Refused(String),
    /// Names the argument.
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value ({0})")]
    WrongType(&'static str),
    #[error("OOM {0}")]
    NoMemory(String),
    #[error("NOPERM this user has no permissions to access the filter")]
    NoPermission,
    #[error("CROSSSLOT Keys in request don't hash to the same slot")]
    CrossSlot,
    #[error("TRYAGAIN Multiple keys request during rehashing of slot")]
    SlotIsMoving,
    #[error("READONLY You can't write against a replica: redis-guard writes only on a primary.")]
    Replica,
}

impl From<Damaged> for Error {
    fn from(damage: Damaged) -> Self {
        Self::Refused(damage.to_string())
    }
}

/// A user's bytes, short and printable enough for an error or a log line.
pub fn quoted(bytes: &[u8]) -> String {
    let (shown, rest) = bytes.split_at(bytes.len().min(LONGEST_QUOTE));
    format!("'{}{}'", shown.escape_ascii(), if rest.is_empty() { "" } else { "..." })
}
