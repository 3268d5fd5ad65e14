//! A lease or a lock that this process holds. Dropping it gives it back.

use crate::connection::{Arguments, Link, command};
use crate::error::Result;
use bytes::Bytes;
use redis::Cmd;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::AbortHandle;

pub(crate) struct Lease {
    link: Arc<Link>,
    pub key: String,
    pub token: Bytes,
    /// False once there is nothing to give back.
    is_owed: bool,
    renewals: Option<AbortHandle>,
}

impl Lease {
    pub fn new(link: Arc<Link>, key: String, token: Bytes) -> Self {
        Self { link, key, token, is_owed: true, renewals: None }
    }

    /// Renews it every third of its length, for up to `limit`.
    pub fn keep_alive(&mut self, length: Duration, limit: Option<Duration>) {
        let renew = command("GUARD.RENEW", &self.key).and(&*self.token);
        let (link, renew) = (self.link.clone(), renew.duration(Some(length)).timed("LIMIT", limit));
        self.renew_by(async move {
            loop {
                tokio::time::sleep(length / 3).await;
                // A renewal that fails is not final: the next may arrive in time.
                if let Ok(false) = link.call(&renew).await {
                    return;
                }
            }
        });
    }

    /// The task runs until this is given back.
    pub fn renew_by(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.renewals = Some(self.link.spawn(task));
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
