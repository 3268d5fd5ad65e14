//! Asks the server for one key, also with a filter in another slot, or when it refuses writes.

use super::answer::{Answer, Reply};
use super::lease::Lease;
use super::table::Table;
use crate::connection::{Arguments, Deadline, command, milliseconds};
use crate::error::Result;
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

#[derive(Clone, Copy)]
enum Manner {
    AtOnce,
    Waiting(Deadline),
    ReadOnly,
}

impl Question<'_> {
    /// Never blocks on the server. An outage is [`Answer::Unguarded`].
    pub async fn ask(&self, id: &str) -> Result<Answer> {
        let answer = match self.get(id, Manner::AtOnce).await {
            Err(error) if error.is_write_refusal() => match self.get(id, Manner::ReadOnly).await {
                // A server that refuses writes takes no fill and no mark, so there is none to wait for.
                Ok(Answer::Busy | Answer::Unconfirmed) => Ok(Answer::Unguarded),
                answer => answer,
            },
            answer => answer,
        };
        match answer {
            Err(error) if error.is_unavailable() => Ok(Answer::Unguarded),
            answer => answer,
        }
    }

    /// [`Answer::Busy`] means that the caller should ask again, as a moving slot makes it.
    pub async fn await_fill(&self, id: &str, deadline: Deadline) -> Result<Answer> {
        self.get(id, Manner::Waiting(deadline)).await
    }

    async fn get(&self, id: &str, manner: Manner) -> Result<Answer> {
        let key = self.table.keys.key(id);
        let Some(filter) = self.table.keys.filter_for(id).filter(|_| self.uses_filter) else {
            return self.send(&key, &[], Duration::ZERO, manner).await;
        };
        // A key and its filter cannot share a command across slots, nor while their slot moves.
        if self.table.link.can_share_command(&key, &filter) {
            match self.send(&key, &["FILTER", &filter, id], Duration::ZERO, manner).await {
                Err(error) if error.code() == Some("TRYAGAIN") => {}
                answer => return answer,
            }
        }
        // A waiter has just been told that nothing is cached.
        if !matches!(manner, Manner::Waiting(_)) {
            let unchecked = self.command(&key, &["GATE", "UNCHECKED"], manner);
            let reply: Reply = self.table.link.call(&unchecked).await?;
            if !reply.is_unchecked() {
                return Ok(self.answer_of(&key, reply));
            }
        }
        let gate = self.table.gate(&filter, id).await;
        self.send(&key, &["GATE", &gate.word], gate.mark_age, manner).await
    }

    /// CALLER goes last: Redis takes the word after a caller named `filter` for a key.
    fn command(&self, key: &str, options: &[&str], manner: Manner) -> Cmd {
        let read = |name| {
            let flags = (self.is_brief.then_some("BRIEF"), self.is_fresh.then_some("FRESH"));
            command(name, key).and(options).and(flags)
        };
        match manner {
            Manner::ReadOnly => read("GUARD.GET_RO"),
            _ => read("GUARD.GET")
                .timed("LEASE", self.table.times.lease)
                .option("CALLER", self.caller),
        }
    }

    fn answer_of(&self, key: &str, reply: Reply) -> Answer {
        if self.confirms && reply.has_mark_age() {
            return Answer::Unconfirmed;
        }
        reply.into_answer(|token, length| {
            let mut lease = Lease::new(self.table.link.clone(), key.to_owned(), token);
            lease.keep_alive(length, self.table.times.load_timeout);
            lease
        })
    }

    /// `mark_age` comes with a GATE, since the key's node cannot know it.
    async fn send(
        &self,
        key: &str,
        gate: &[&str],
        mark_age: Duration,
        manner: Manner,
    ) -> Result<Answer> {
        let answer_of = |reply: Reply| self.answer_of(key, reply.with_mark_age(mark_age));
        let Manner::Waiting(deadline) = manner else {
            return Ok(answer_of(self.table.link.call(&self.command(key, gate, manner)).await?));
        };
        let get =
            |wait| self.command(key, &[gate, &["WAIT", &milliseconds(wait)]].concat(), manner);
        let answer = match self.table.link.call_waiting(get, deadline).await? {
            Some(reply) => answer_of(reply),
            None => return Ok(Answer::Busy),
        };
        if matches!(answer, Answer::Busy) {
            deadline.pause().await;
        }
        Ok(answer)
    }
}
