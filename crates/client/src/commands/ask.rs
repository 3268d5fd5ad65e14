//! Asks the server for one key, with the fallbacks for a filter in another slot, a server that
//! refuses writes, and a module without GATE or BRIEF.

use super::answer::{Answer, Reply};
use super::lease::Lease;
use super::table::Table;
use crate::connection::{Arguments, Deadline, command, milliseconds};
use crate::error::Result;
use crate::outcome::Outcome;
use redis::Cmd;
use std::time::Duration;

/// How one caller reads a table.
pub(crate) struct Question<'a> {
    pub table: &'a Table,
    pub is_fresh: bool,
    pub caller: Option<&'a str>,
    pub uses_filter: bool,
    pub confirms: bool,
    /// False where a hit's time left is needed.
    pub is_brief: bool,
}

impl Question<'_> {
    /// Never blocks on the server. An outage is [`Answer::Unguarded`].
    pub async fn ask(&self, id: &str) -> Result<Answer> {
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
    pub async fn await_fill(&self, id: &str, deadline: Deadline) -> Result<Answer> {
        self.get_on(id, Some(deadline)).await
    }

    async fn get_on(&self, id: &str, wait: Option<Deadline>) -> Result<Answer> {
        let key = self.table.keys.key(id);
        let Some(filter) = self.filter_for(id) else {
            return self.send_get(&key, &[], Duration::ZERO, wait).await;
        };
        // A key and its filter cannot share a command across slots, nor while their slot moves.
        if self.table.link.can_share_command(&key, &filter) {
            match self.send_get(&key, &["FILTER", &filter, id], Duration::ZERO, wait).await {
                Err(error) if error.code() == Some("TRYAGAIN") => {}
                answer => return answer,
            }
        }
        if self.table.features.gate.is_usable() {
            match self.get_through_gate(&key, &filter, id, wait).await {
                Err(error) if error.is_unknown_option("GATE") => {
                    self.table.features.gate.note_missing()
                }
                answer => return answer,
            }
        }
        let answer = self.send_get(&key, &[], Duration::ZERO, wait).await?;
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
            let reply = self.get_at_once(key, &["GATE", "UNCHECKED"]).await?;
            if !reply.is_unchecked() {
                return Ok(self.answer_of(key, reply));
            }
        }
        let gate = self.table.gate(filter, id).await;
        self.send_get(key, &["GATE", &gate.word], gate.mark_age, wait).await
    }

    fn filter_for(&self, id: &str) -> Option<String> {
        if self.uses_filter { self.table.keys.filter_for(id) } else { None }
    }

    async fn get_at_once(&self, key: &str, gate: &[&str]) -> Result<Reply> {
        let (link, brief) = (&self.table.link, &self.table.features.brief);
        if self.is_brief && brief.is_usable() {
            match link.call(&self.get_command(key, gate, &["BRIEF"])).await {
                Err(error) if error.is_unknown_option("BRIEF") => brief.note_missing(),
                reply => return reply,
            }
        }
        link.call(&self.get_command(key, gate, &[])).await
    }

    /// CALLER goes last: Redis takes the word after a caller named `filter` for a key.
    fn get_command(&self, key: &str, gate: &[&str], manner: &[&str]) -> Cmd {
        command("GUARD.GET", key)
            .and(gate)
            .and(manner)
            .timed("LEASE", self.table.times.lease)
            .and(self.is_fresh.then_some("FRESH"))
            .option("CALLER", self.caller)
    }

    fn answer_of(&self, key: &str, reply: Reply) -> Answer {
        if self.confirms && reply.has_mark_age() {
            return Answer::Unconfirmed;
        }
        reply.into_answer(|token| Lease::new(self.table.link.clone(), key.to_owned(), token))
    }

    /// `mark_age` comes with a GATE, since the key's node cannot know it.
    async fn send_get(
        &self,
        key: &str,
        gate: &[&str],
        mark_age: Duration,
        wait: Option<Deadline>,
    ) -> Result<Answer> {
        let answer_of = |reply: Reply| self.answer_of(key, reply.with_mark_age(mark_age));
        let Some(deadline) = wait else {
            return Ok(answer_of(self.get_at_once(key, gate).await?));
        };
        let get = |wait| self.get_command(key, gate, &["WAIT", &milliseconds(wait)]);
        let Some(reply) = self.table.link.call_waiting(get, deadline).await? else {
            return Ok(Answer::Busy);
        };
        let answer = answer_of(reply);
        if matches!(answer, Answer::Busy) {
            deadline.pause().await;
        }
        Ok(answer)
    }

    async fn get_read_only(&self, id: &str) -> Result<Answer> {
        let key = self.table.keys.key(id);
        let reply = self.table.link.call(&command("GUARD.GET_RO", &key)).await?;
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
        if self.uses_filter
            && matches!(answer, Answer::Miss { .. } | Answer::Unguarded)
            && let Some(mark_age) = self.table.mark_age_if_absent(id).await
        {
            if self.confirms && !mark_age.is_zero() {
                // A server that refuses writes takes no marks, so there is none to wait for.
                return if matches!(answer, Answer::Unguarded) {
                    answer
                } else {
                    Answer::Unconfirmed
                };
            }
            return Answer::ABSENT;
        }
        answer
    }
}
