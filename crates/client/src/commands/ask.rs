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
    pub max_staleness: Option<Duration>,
    /// What its barrier gave, once it has waited for one.
    pub after: Option<&'a str>,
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
            // Nothing is known to be current on a server that takes no writes.
            Err(error) if error.is_write_refusal() && self.max_staleness.is_some() => {
                Ok(Answer::Unguarded)
            }
            Err(error) if error.is_write_refusal() => match self.get(id, Manner::ReadOnly).await {
                // A server that refuses writes takes no fill and no mark, so there is none to wait for.
                Ok(Answer::Busy | Answer::Unconfirmed(_)) => Ok(Answer::Unguarded),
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
        let (key, filter) = (self.table.keys.key(id), self.table.keys.filter_for(id));
        let send = async |gate: &[&str], is_by_mark| {
            let reply = self.send(&key, gate, manner).await?;
            let answer_of =
                |reply| self.answer_of(reply, (&key, filter.as_deref()), is_by_mark, manner);
            let Some(answer) = reply.map(answer_of) else { return Ok(Answer::Busy) };
            if let (Answer::Busy, Manner::Waiting(deadline)) = (&answer, manner) {
                deadline.pause().await;
            }
            Result::Ok(answer)
        };
        let Some(filter) = filter.as_deref() else { return send(&[], false).await };
        // A key and its filter cannot share a command across slots, nor while their slot moves.
        if self.table.link.can_share_command(&key, filter) {
            match send(&["FILTER", filter, id], false).await {
                Err(error) if error.code() == Some("TRYAGAIN") => {}
                answer => return answer,
            }
        }
        // A waiter has just been told that nothing is cached.
        if !matches!(manner, Manner::Waiting(_)) {
            let unchecked = self.command(&key, &["GATE", "UNCHECKED"], manner);
            let reply: Reply = self.table.link.call(&unchecked).await?;
            if !reply.is_unchecked() {
                return Ok(self.answer_of(reply, (&key, None), false, manner));
            }
        }
        let gate = self.table.gate(filter, id, self.after).await;
        send(&["GATE", &gate.word], gate.is_by_mark).await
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
                .option("AFTER", self.after)
                .option("MAXSTALE", self.max_staleness.map(|it| format!("{}ms", it.as_millis())))
                .option("CALLER", self.caller),
        }
    }

    fn answer_of(
        &self,
        reply: Reply,
        (key, filter): (&str, Option<&str>),
        is_by_mark: bool,
        manner: Manner,
    ) -> Answer {
        if !reply.has_value() {
            let prefix = self.table.followed.prefix_of(key, reply.barrier.as_deref());
            let barrier =
                prefix.as_deref().or(filter.filter(|_| reply.is_absent_by_mark(is_by_mark)));
            self.table.followed.note(barrier.is_some());
            let is_checked = self.after.is_some() && !matches!(manner, Manner::ReadOnly);
            let is_doubted =
                self.confirms && !is_checked && reply.says_no_row() && barrier.is_some();
            if is_doubted || reply.needs_barrier() {
                return Answer::Unconfirmed(barrier.unwrap_or(&self.table.keys.prefix).to_owned());
            }
        }
        reply.into_answer(|token, length| {
            let mut lease = Lease::new(self.table.link.clone(), key.to_owned(), token);
            lease.keep_alive(length, self.table.times.load_timeout);
            lease
        })
    }

    /// `None` for a waiter that has had no connection.
    async fn send(&self, key: &str, gate: &[&str], manner: Manner) -> Result<Option<Reply>> {
        let Manner::Waiting(deadline) = manner else {
            return self.table.link.call(&self.command(key, gate, manner)).await.map(Some);
        };
        let get =
            |wait| self.command(key, &[gate, &["WAIT", &milliseconds(wait)]].concat(), manner);
        self.table.link.call_waiting(get, deadline).await
    }
}
