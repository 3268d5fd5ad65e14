//! A lease or a lock that this process holds. Dropping it gives it back.

use crate::connection::{Arguments, Link, command};
use crate::error::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use redis::Cmd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::AbortHandle;

pub(crate) struct Lease {
    link: Arc<Link>,
    pub key: String,
    pub token: Bytes,
    /// False once there is nothing to give back.
    is_owed: bool,
    renewals: Option<AbortHandle>,
    held_until: Arc<Mutex<Option<Instant>>>,
}

impl Lease {
    pub fn new(link: Arc<Link>, key: String, token: Bytes) -> Self {
        Self { link, key, token, is_owed: true, renewals: None, held_until: Arc::default() }
    }

    /// For one just granted for `length`: renews it every third of that, for up to `limit`.
    pub fn keep_alive(&mut self, length: Duration, limit: Option<Duration>) {
        self.start_renewing(length, limit, length / 3);
    }

    /// For a lock whose time left is not known: the first renewal goes at once.
    pub fn set_and_keep_alive(&mut self, length: Duration) {
        self.start_renewing(length, None, Duration::ZERO);
    }

    fn start_renewing(&mut self, length: Duration, limit: Option<Duration>, first_in: Duration) {
        *self.held_until.lock() = Instant::now().checked_add(length);
        let renew = command("GUARD.RENEW", &self.key).and(&*self.token);
        let renew = renew.duration(Some(length)).timed("LIMIT", limit);
        let (link, held_until) = (self.link.clone(), self.held_until.clone());
        self.renewals = Some(self.link.spawn(async move {
            tokio::time::sleep(first_in).await;
            loop {
                let extended = Instant::now().checked_add(length);
                // A renewal that fails is not final: the next may arrive in time.
                if let Ok(is_held) = link.call::<bool>(&renew).await {
                    *held_until.lock() = extended.filter(|_| is_held);
                    if !is_held {
                        return;
                    }
                }
                tokio::time::sleep(length / 3).await;
            }
        }));
    }

    pub fn is_held(&self) -> bool {
        self.held_until.lock().is_some_and(|until| Instant::now() < until)
    }

    /// False if the token no longer held.
    pub async fn release(self) -> Result<bool> {
        let was_held = self.link.call(&self.unlock()).await?;
        self.forget();
        Ok(was_held)
    }

    /// Reports a failed load. The breaker counts all reports under one batch name as one failure.
    pub async fn fail(self, backoff: Duration, batch: Option<&str>) -> Result<()> {
        if backoff.is_zero() {
            return self.release().await.map(drop);
        }
        let report = self.unlock().timed("BACKOFF", Some(backoff));
        self.link.call::<()>(&report.option("BATCH", batch)).await?;
        self.forget();
        Ok(())
    }

    /// For a token that was spent, or never granted.
    pub fn forget(mut self) {
        self.is_owed = false;
    }

    fn unlock(&self) -> Cmd {
        command("GUARD.UNLOCK", &self.key).and(&*self.token)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(renewals) = &self.renewals {
            renewals.abort();
        }
        if self.is_owed {
            self.link.send_and_forget(self.unlock());
        }
    }
}

/// A token of the caller's own makes a retry safe, and frees what was granted unseen.
pub(crate) fn random_token() -> String {
    format!("{:032x}", rand::random::<u128>())
}
