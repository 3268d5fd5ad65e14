//! A lock that is renewed while it is in scope.

use crate::error::{Error, Result};
use crate::lease::{Lease, random_token};
use crate::link::{Arguments, Deadline, Link, command};
use bytes::Bytes;
use std::sync::Arc;
use std::time::Duration;

/// A held lock. Dropping it releases it in the background. It is not reentrant.
#[must_use = "the lock is released when this is dropped"]
pub struct Lock(Lease);

impl Lock {
    pub(crate) async fn acquire(
        link: &Arc<Link>,
        key: &str,
        length: Duration,
        wait: Duration,
    ) -> Result<Option<Self>> {
        let (token, deadline) = (random_token(), Deadline::after(wait));
        let lock = command("GUARD.LOCK", key).duration(Some(length)).and("TOKEN").and(&token);
        // Made first, so that a cancelled call frees a lock whose grant it never saw.
        let mut lease = Lease::new(link.clone(), key.to_owned(), token.into());
        if link.call::<Option<Bytes>>(&lock).await?.is_some() {
            lease.keep_alive(length);
            return Ok(Some(Self(lease)));
        }
        while !deadline.has_passed() {
            let waiting = |time| lock.clone().timed("WAIT", Some(time));
            let waited = link.call_waiting::<Option<Bytes>>(waiting, deadline).await?.flatten();
            if waited.is_some() || link.call::<Option<Bytes>>(&lock).await?.is_some() {
                lease.set_and_keep_alive(length);
                return Ok(Some(Self(lease)));
            }
        }
        lease.forget();
        Ok(None)
    }

    /// False once a renewal was refused, or none has succeeded for the lock's whole length.
    pub fn is_held(&self) -> bool {
        self.0.is_held()
    }

    /// Releases the lock, and fails with [`Error::LockLost`] if it was no longer held.
    pub async fn release(self) -> Result<()> {
        let key = self.0.key.clone();
        if self.0.release().await? { Ok(()) } else { Err(Error::LockLost(key)) }
    }
}
