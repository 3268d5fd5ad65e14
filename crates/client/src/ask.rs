//! Asks the server for one key, with the fallbacks for a filter in another slot, a server that
//! refuses writes, and a module without GATE.

use crate::answer::{Answer, Reply};
use crate::cache::Cache;
use crate::error::Result;
use crate::lease::Lease;
use crate::link::{Arguments, Deadline, command};
use crate::outcome::Outcome;
use redis::Cmd;
use std::time::Duration;

/// How long a module that lacked GATE is taken to lack it. It may be upgraded meanwhile.
const GATE_RETRY: Duration = Duration::from_secs(60);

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
        let Some(filter) = self.options.keys.filter_for(id) else {
            return self.send_get(&key, &[], wait).await;
        };
        // A key and its filter cannot share a command across slots, nor while their slot moves.
        if self.link().can_share_command(&key, &filter) {
            match self.send_get(&key, &["FILTER", &filter, id], wait).await {
                Err(error) if error.code() == Some("TRYAGAIN") => {}
                answer => return answer,
            }
        }
        if self.guard.lacks_gate.lock().has_passed() {
            match self.get_through_gate(&key, &filter, id, wait).await {
                Err(error) if error.is_unknown_option() => {
                    *self.guard.lacks_gate.lock() = Deadline::after(GATE_RETRY);
                }
                answer => return answer,
            }
        }
        let answer = self.send_get(&key, &[], wait).await?;
        Ok(self.check_before_load(id, answer).await)
    }

    /// Carries the filter's answer to the key's node, so that a bogus id takes no lease.
    async fn get_through_gate(
        &self,
        key: &str,
        filter: &str,
        id: &str,
        wait: Option<Deadline>,
    ) -> Result<Answer> {
        // A waiter has just been told that nothing is cached.
        if wait.is_none() {
            let reply: Reply =
                self.link().call(&self.get_command(key, &["GATE", "UNCHECKED"], None)).await?;
            if !reply.is_unchecked() {
                return Ok(self.answer_of(key, reply));
            }
        }
        self.send_get(key, &["GATE", &self.gate_of(filter, id).await], wait).await
    }

    /// Like the server's own gate, it fails open.
    async fn gate_of(&self, filter: &str, id: &str) -> String {
        let check = command("GUARD.BFCHECK", filter).and(id);
        let word = match self.link().call(&check.clone().and("GATE")).await {
            // During an upgrade the filter's node may still lack GATE.
            Err(error) if error.code() == Some("ERR") => {
                let may_exist = self.link().call(&check).await;
                may_exist.map(|may_exist| if may_exist { "MAYBE" } else { "ABSENT" }.to_owned())
            }
            word => word,
        };
        word.unwrap_or_else(|_| "OPEN".to_owned())
    }

    /// CALLER goes last: Redis takes the word after a caller named `filter` for a key.
    fn get_command(&self, key: &str, gate: &[&str], wait: Option<Duration>) -> Cmd {
        command("GUARD.GET", key)
            .and(gate)
            .timed("WAIT", wait)
            .timed("LEASE", self.options.lease)
            .and(self.is_fresh.then_some("FRESH"))
            .option("CALLER", self.caller.as_deref())
    }

    fn answer_of(&self, key: &str, reply: Reply) -> Answer {
        reply.into_answer(|token| Lease::new(self.link().clone(), key.to_owned(), token))
    }

    async fn send_get(&self, key: &str, gate: &[&str], wait: Option<Deadline>) -> Result<Answer> {
        let get = |wait| self.get_command(key, gate, wait);
        let Some(deadline) = wait else {
            return Ok(self.answer_of(key, self.link().call(&get(None)).await?));
        };
        let Some(reply) = self.link().call_waiting(|wait| get(Some(wait)), deadline).await? else {
            return Ok(Answer::Busy);
        };
        let answer = self.answer_of(key, reply);
        if matches!(answer, Answer::Busy) {
            deadline.pause().await;
        }
        Ok(answer)
    }

    async fn get_read_only(&self, id: &str) -> Result<Answer> {
        let key = self.options.keys.key(id);
        let reply = self.link().call(&command("GUARD.GET_RO", &key)).await?;
        let answer = match self.answer_of(&key, reply) {
            Answer::Ready { outcome: Outcome::Stale(_), .. } if self.is_fresh => Answer::Unguarded,
            // No holder can fill a server that refuses writes.
            Answer::Busy => Answer::Unguarded,
            answer => answer,
        };
        Ok(self.check_before_load(id, answer).await)
    }

    /// For a read that the server did not gate. It too fails open.
    async fn check_before_load(&self, id: &str, answer: Answer) -> Answer {
        let filter = self.options.keys.filter_for(id);
        if let (Answer::Miss { .. } | Answer::Unguarded, Some(filter)) = (&answer, filter)
            && let Ok(false) = self.link().call(&command("GUARD.BFCHECK", &filter).and(id)).await
        {
            let (outcome, time_left) = (Outcome::Absent, Duration::ZERO);
            return Answer::Ready { outcome, time_left, is_tagged: false, refresh: None };
        }
        answer
    }
}
