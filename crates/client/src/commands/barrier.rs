//! GUARD.AWAIT.

use crate::connection::{Arguments, LONGEST_SERVER_WAIT, Link, command};
use crate::error::Result;
use std::sync::Arc;
use std::time::Duration;

/// What a barrier gives a read to show.
pub(crate) type Proof = Arc<str>;
/// In its place, for a read whose barrier has failed.
pub(crate) const NO_PROOF: &str = "none";

pub(crate) enum Passage {
    Passed(Proof),
    Unfollowed,
    /// For a cause that may pass by itself.
    Failed,
}

pub(crate) async fn await_feed(link: &Link, key: &str, wait: Duration) -> Result<Passage> {
    let wait = wait.min(LONGEST_SERVER_WAIT);
    let barrier = command("GUARD.AWAIT", key).duration(Some(wait));
    Ok(match link.call_apart::<(String, Option<String>)>(&barrier, wait).await? {
        Some((_, Some(proof))) => Passage::Passed(proof.into()),
        Some((status, None)) if status == "UNFOLLOWED" => Passage::Unfollowed,
        _ => Passage::Failed,
    })
}
