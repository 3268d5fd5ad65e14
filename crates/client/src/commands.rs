//! One cache's commands, with the fallbacks for moving slots and servers that refuse writes.

use crate::answer::{Answer, Reply};
use crate::cache::Cache;
use crate::error::Result;
use crate::lease::Lease;
use crate::link::{Arguments, Deadline, command};
use crate::outcome::Outcome;
use bytes::Bytes;
use redis::Cmd;
use std::time::Duration;

impl Cache {
    /// Never blocks on the server. An outage is [`Answer::Unguarded`].
    pub(crate) async fn ask(&self, id: &str) -> Result<Answer> {
        let answer = match self.get_on(id, None).await {
            Err(error) if error.is_write_refusal() => self.get_read_only(id).await,
            answer => answer,
        };
        match answer {
            Err(error) if error.is_unavailable() => Ok(Answer::Unguarded),
            answer => answer,
        }
    }

    /// [`Answer::Busy`] means that the caller should ask again, as a moving slot makes it.
    pub(crate) async fn await_fill(&self, id: &str, deadline: Deadline) -> Result<Answer> {
        self.get_on(id, Some(deadline)).await
    }

    async fn get_on(&self, id: &str, wait: Option<Deadline>) -> Result<Answer> {
        let key = self.options.keys.key(id);
        let get = || {
            command("GUARD.GET", &key)
                .timed("LEASE", self.options.lease)
                .option("CALLER", self.caller.as_deref())
                .and(self.is_fresh.then_some("FRESH"))
        };
        let Some(filter) = self.options.keys.filter_for(id) else {
            return self.send_get(get(), &key, wait).await;
        };
        // A key and its filter cannot share a command across slots, nor while their slot moves.
        if self.link().can_share_command(&key, &filter) {
            match self.send_get(get().and(("FILTER", &filter, id)), &key, wait).await {
                Err(error) if error.code() == Some("TRYAGAIN") => {}
                answer => return answer,
            }
        }
        let answer = self.send_get(get(), &key, wait).await?;
        Ok(self.gate(id, answer).await)
    }

    async fn send_get(&self, get: Cmd, key: &str, wait: Option<Deadline>) -> Result<Answer> {
        let link = self.link();
        let hold = |token| Lease::new(link.clone(), key.to_owned(), token);
        let Some(deadline) = wait else {
            return Ok(link.call::<Reply>(&get).await?.into_answer(hold));
        };
        let Some(reply) = link.call_waiting::<Reply>(&get, deadline).await? else {
            return Ok(Answer::Busy);
        };
        let answer = reply.into_answer(hold);
        if matches!(answer, Answer::Busy) {
            deadline.pause().await;
        }
        Ok(answer)
    }

    async fn get_read_only(&self, id: &str) -> Result<Answer> {
        let get = command("GUARD.GET_RO", &self.options.keys.key(id));
        let answer = match self.send_get(get, "", None).await? {
            Answer::Ready { outcome: Outcome::Stale(_), .. } if self.is_fresh => Answer::Unguarded,
            // No holder can fill a server that refuses writes.
            Answer::Busy => Answer::Unguarded,
            answer => answer,
        };
        Ok(self.gate(id, answer).await)
    }

    /// Asks the filter by itself before a load. Like the server's gate, it fails open.
    async fn gate(&self, id: &str, answer: Answer) -> Answer {
        let filter = self.options.keys.filter_for(id);
        if let (Answer::Miss { .. } | Answer::Unguarded, Some(filter)) = (&answer, filter)
            && let Ok(false) = self.link().call(&command("GUARD.BFCHECK", &filter).and(id)).await
        {
            let time_left = Duration::ZERO;
            return Answer::Ready { outcome: Outcome::Absent, time_left, refresh: None };
        }
        answer
    }

    /// Stores a value, or a null marker. False if the token no longer holds.
    pub(crate) async fn fill(&self, lease: Lease, row: Option<&Bytes>) -> Result<bool> {
        let options = &self.options;
        let fill = match row {
            None => command("GUARD.SETNULL", &lease.key).duration(options.null_ttl),
            Some(value) => command("GUARD.SETJITTER", &lease.key)
                .and(&**value)
                .duration(options.ttl)
                .duration(options.jitter)
                .option("STALE", options.stale.as_deref())
                .timed("EARLY", options.early),
        };
        let stored: Option<()> = self.link().call(&fill.and("TOKEN").and(&*lease.token)).await?;
        lease.forget();
        Ok(stored.is_some())
    }

    pub(crate) async fn send_invalidate(&self, id: &str, soft: Option<Duration>) -> Result<()> {
        let (link, key) = (self.link(), self.options.keys.key(id));
        let invalidate = command("GUARD.INVALIDATE", &key)
            .timed("SOFT", soft)
            .timed("SETTLE", self.options.settle);
        let Some(filter) = self.options.keys.filter_for(id) else {
            return link.call(&invalidate).await;
        };
        if link.can_share_command(&key, &filter) {
            match link.call(&invalidate.clone().and(("FILTER", &filter, id))).await {
                Err(error) if error.code() == Some("TRYAGAIN") => {}
                done => return done,
            }
        }
        // The old value must go even if the filter's node is down.
        let add = command("GUARD.BFADD", &filter).and(id);
        let (added, invalidated) = tokio::join!(link.call::<()>(&add), link.call(&invalidate));
        added.and(invalidated)
    }

    pub(crate) async fn mark_deleted(&self, id: &str) -> Result<()> {
        let (link, key) = (self.link(), self.options.keys.key(id));
        match link.call(&command("GUARD.SETNULL", &key).and("DELETED")).await {
            // A full server has no room for a marker, but the old value must still go.
            Err(error) if error.code() == Some("OOM") => {
                link.call(&command("GUARD.INVALIDATE", &key)).await
            }
            done => done,
        }
    }
}
