//! A lock that is renewed while it is in scope.

use super::lease::{Lease, random_token};
use crate::connection::{Arguments, Deadline, Link, POLL, command};
use crate::error::{Error, Result, require_at_most_100_years};
use bytes::Bytes;
use redis::Cmd;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

/// Starts every lock's token, so that clearing a cache can tell a lock from a value.
const TOKEN_PREFIX: &str = "lock:";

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
        require_at_most_100_years("length", Some(length))?;
        let (caller, _here) = oneshot::channel();
        let request = Request::new(link, key, length);
        // An UNLOCK sent at the moment of cancelling could arrive before the grant.
        link.run_to_end(request.run(length, Deadline::after(wait), caller)).await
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

struct Request {
    link: Arc<Link>,
    lock: Cmd,
    /// Made first, so that a failed call frees a lock whose grant it never saw.
    lease: Lease,
}

impl Request {
    fn new(link: &Arc<Link>, key: &str, length: Duration) -> Self {
        let token = [TOKEN_PREFIX, &random_token()].concat();
        let lock = command("GUARD.LOCK", key).duration(Some(length)).and("TOKEN").and(&token);
        let lease = Lease::new(link.clone(), key.to_owned(), token.into());
        Self { link: link.clone(), lock, lease }
    }

    /// `caller` closes when the call is cancelled.
    async fn run(
        mut self,
        length: Duration,
        deadline: Deadline,
        mut caller: oneshot::Sender<()>,
    ) -> Result<Option<Lock>> {
        if self.ask().await? {
            self.lease.keep_alive(length, None);
            return Ok(Some(Lock(self.lease)));
        }
        while !deadline.has_passed() && !caller.is_closed() {
            if self.wait(deadline, &mut caller).await? || self.ask().await? {
                self.lease.set_and_keep_alive(length);
                return Ok(Some(Lock(self.lease)));
            }
        }
        if !caller.is_closed() {
            self.lease.forget();
        }
        Ok(None)
    }

    async fn ask(&self) -> Result<bool> {
        Ok(self.link.call::<Option<Bytes>>(&self.lock).await?.is_some())
    }

    async fn wait(&self, deadline: Deadline, caller: &mut oneshot::Sender<()>) -> Result<bool> {
        let waiting = |time| self.lock.clone().timed("WAIT", Some(time));
        let leave_when_cancelled = async {
            caller.closed().await;
            // The same token ends the waiting call, once that has reached the server.
            while self.ask().await.is_ok() {
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::select! {
            reply = self.link.call_waiting::<Option<Bytes>>(waiting, deadline) => {
                Ok(reply?.flatten().is_some())
            }
            () = leave_when_cancelled => Ok(false),
        }
    }
}
