//! Sorts failures into outages, which reads ride out, and mistakes, which they report.

use redis::{ErrorKind, RedisError};
use std::sync::Arc;
use std::time::Duration;

/// What a loader may fail with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The longest duration that the server takes: 100 years.
pub(crate) const LONGEST: Duration = Duration::from_secs(36_500 * 86_400);

const WRITES_REFUSED: [&str; 3] = ["READONLY", "NOREPLICAS", "MISCONF"];
const NOT_SERVING: [&str; 6] =
    ["LOADING", "CLUSTERDOWN", "MASTERDOWN", "BUSY", "TRYAGAIN", "UNBLOCKED"];

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Redis is down, silent or refusing writes. The command may or may not have run.
    #[error("{action}: Redis is unavailable: {cause}")]
    Unavailable { action: String, cause: RedisError },
    /// Redis turned the command or the credentials down. A retry will not help.
    #[error("{action}: {cause}")]
    Rejected { action: String, cause: RedisError },
    #[error("the server has not loaded the guard module (libredis_guard.so)")]
    ModuleMissing,
    #[error(
        "the server has redis-guard {0}, and this client needs 0.2.0 or later: upgrade the module first"
    )]
    ModuleTooOld(String),
    /// The loader's own error, shared by the callers that were waiting for it.
    #[error("the loader failed: {0}")]
    Load(Arc<dyn std::error::Error + Send + Sync>),
    /// Another holder may have overlapped with this one.
    #[error("the lock {0} was lost before it was released")]
    LockLost(String),
    #[error("{0}")]
    Config(String),
}

impl Error {
    pub(crate) fn from_redis(action: String, cause: RedisError) -> Self {
        let is_outage = match (cause.kind(), cause.code()) {
            (ErrorKind::MasterNameNotFoundBySentinel, _) => true,
            (_, Some(code)) => NOT_SERVING.contains(&code) || WRITES_REFUSED.contains(&code),
            (kind, None) => matches!(kind, ErrorKind::Io | ErrorKind::ClusterConnectionNotFound),
        };
        let detail = cause.detail().unwrap_or_default();
        if is_outage || detail.starts_with("max number of clients") {
            Self::Unavailable { action, cause }
        } else if detail.starts_with("unknown command 'GUARD.") {
            Self::ModuleMissing
        } else if cause.code() == Some("MOVED") {
            Self::Config("this server is part of a cluster: connect with Guard::cluster".into())
        } else {
            Self::Rejected { action, cause }
        }
    }

    pub(crate) fn load(error: impl Into<BoxError>) -> Self {
        Self::Load(error.into().into())
    }

    /// The first word of the server's error reply.
    pub(crate) fn code(&self) -> Option<&str> {
        match self {
            Self::Unavailable { cause, .. } | Self::Rejected { cause, .. } => cause.code(),
            _ => None,
        }
    }

    pub(crate) fn is_write_refusal(&self) -> bool {
        self.code().is_some_and(|code| WRITES_REFUSED.contains(&code))
    }

    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Unavailable { .. })
    }
}

pub(crate) fn require(condition: bool, complaint: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Config(complaint.to_owned())) }
}

pub(crate) fn require_at_most_100_years(name: &str, time: Option<Duration>) -> Result<()> {
    if time.is_some_and(|time| time > LONGEST) {
        return Err(Error::Config(format!("{name} must be at most 100 years")));
    }
    Ok(())
}

/// For a duration that the server takes only above zero.
pub(crate) fn require_span(name: &str, time: Option<Duration>) -> Result<()> {
    if time == Some(Duration::ZERO) {
        return Err(Error::Config(format!("{name} must be more than zero")));
    }
    require_at_most_100_years(name, time)
}
