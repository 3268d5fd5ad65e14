//! A lock that is renewed while it is in scope.

use super::hold::Hold;
use super::lease::{Lease, random_token};
use crate::connection::{Arguments, Deadline, Link, POLL, command};
use crate::error::{Error, Result, require_at_most_100_years};
use bytes::Bytes;
use redis::Cmd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// Starts every lock's token, so that a server that has just restarted can tell it from a value.
const TOKEN_PREFIX: &str = "lock:";

/// A held lock. Dropping it releases it in the background. It is not reentrant.
#[must_use = "the lock is released when this is dropped"]
pub struct Lock {
    hold: Arc<Hold>,
    lease: Lease,
    fence: i64,
}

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
        link.run_to_end(request.run(Deadline::after(wait), caller)).await
    }

    /// Greater for each later holder. A store that refuses lower ones is safe from a paused holder.
    pub fn fence(&self) -> i64 {
        self.fence
    }

    /// False for good, once the lock is lost or may be. It asks no server.
    pub fn is_held(&self) -> bool {
        self.hold.is_held()
    }

    /// Completes when [`is_held`](Self::is_held) becomes false. Race it against the work.
    pub async fn lost(&self) {
        self.hold.lost().await;
    }

    /// Asks the server, and fails with [`Error::LockLost`] unless the lock is still held.
    pub async fn verify(&self) -> Result<()> {
        require_held(self.hold.verify().await?, &self.hold)
    }

    /// Releases the lock, and fails with [`Error::LockLost`] if it was no longer held.
    pub async fn release(self) -> Result<()> {
        let was_held = self.is_held();
        let released = self.lease.release().await;
        require_held(was_held && released?, &self.hold)
    }
}

fn require_held(is_held: bool, hold: &Hold) -> Result<()> {
    is_held.then_some(()).ok_or_else(|| Error::LockLost(hold.key.clone()))
}

/// The token, the fence, the milliseconds that it lasts from the asking, and the replicas that lack it.
type Details = (Bytes, i64, u64, u64);

struct Request {
    hold: Arc<Hold>,
    lock: Cmd,
    /// Made first, so that a failed call frees a lock whose grant it never saw.
    lease: Lease,
}

impl Request {
    fn new(link: &Arc<Link>, key: &str, length: Duration) -> Self {
        let token = [TOKEN_PREFIX, &random_token()].concat();
        let lock =
            command("GUARD.LOCK", key).duration(Some(length)).and(("TOKEN", &token, "DETAILS"));
        let lease = Lease::new(link.clone(), key.to_owned(), token.clone().into());
        Self { hold: Hold::new(link.clone(), key.to_owned(), token, length).into(), lock, lease }
    }

    /// `caller` closes when the call is cancelled.
    async fn run(
        self,
        deadline: Deadline,
        mut caller: oneshot::Sender<()>,
    ) -> Result<Option<Lock>> {
        loop {
            let asked = Instant::now();
            if let Some(grant) = self.ask().await? {
                return self.take(grant, asked).await.map(Some);
            }
            if caller.is_closed() {
                return Ok(None);
            }
            if deadline.has_passed() {
                self.lease.forget();
                return Ok(None);
            }
            let asked = Instant::now();
            if let Some(grant) = self.wait(deadline, &mut caller).await? {
                return self.take(grant, asked).await.map(Some);
            }
        }
    }

    async fn take(self, (_, fence, lasts, missing): Details, asked: Instant) -> Result<Lock> {
        let Self { hold, mut lease, .. } = self;
        hold.begin(asked + Duration::from_millis(lasts), missing).await?;
        let watched = hold.clone();
        lease.renew_by(async move { watched.watch().await });
        Ok(Lock { hold, lease, fence })
    }

    async fn ask(&self) -> Result<Option<Details>> {
        self.hold.link.call(&self.lock).await
    }

    async fn wait(
        &self,
        deadline: Deadline,
        caller: &mut oneshot::Sender<()>,
    ) -> Result<Option<Details>> {
        let waiting = |time| self.lock.clone().timed("WAIT", Some(time));
        let leave_when_cancelled = async {
            caller.closed().await;
            // The same token ends the waiting call, once that has reached the server.
            while self.ask().await.is_ok() {
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::select! {
            reply = self.hold.link.call_waiting(waiting, deadline) => Ok(reply?.flatten()),
            () = leave_when_cancelled => Ok(None),
        }
    }
}
