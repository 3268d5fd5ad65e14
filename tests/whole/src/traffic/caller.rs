//! One thread of one client. It makes the calls, and runs their loaders' queries.

use super::sql::Session;
use crate::checker::{FIRST_NEW, HOT_ORDERS};
use crate::clients::Lane;
use crate::system::System;
use crate::tally::{Count, LANGUAGES};
use rand::RngExt;
use rand::rngs::StdRng;
use std::collections::HashMap;
use std::io;
use testkit::sleep_ms;

pub struct Caller<'a> {
    pub system: &'a System,
    pub client: usize,
    pub lane: Lane,
    pub session: Session<'a>,
    pub random: StdRng,
}

pub struct Answer {
    /// `None` for "not found".
    pub value: Option<String>,
    pub is_stale: bool,
}

pub struct Read {
    /// For each id; `None` if it was refused.
    pub answers: Vec<Option<Answer>>,
    pub loaded: usize,
}

impl<'a> Caller<'a> {
    pub fn new(system: &'a System, client: usize, lane: Lane, random: StdRng) -> Self {
        Self { system, client, lane, session: Session::new(system), random }
    }

    pub fn count(&self, count: Count, amount: usize) {
        self.system.tally.add(self.client, count, amount);
    }

    pub fn report(&self, what: &str, verdict: Result<(), String>) {
        if let Err(why) = verdict {
            self.system.tally.report(format!("in {}, {what}: {why}", LANGUAGES[self.client]));
        }
    }

    /// `call` is a verb, a cache's prefix and a mode.
    pub fn read(&mut self, call: &str, ids: &[u64], count: Count) -> io::Result<Read> {
        let words = String::from_iter(ids.iter().map(|id| format!(" {id}")));
        let (mut reply, mut loaded) = (self.lane.ask(&format!("{call}{words}"))?, 0);
        while let Some(ids) = reply.strip_prefix("LOAD ") {
            let ids = Vec::from_iter(ids.split(' '));
            loaded += ids.len();
            let rows = self.load(call, &ids);
            reply = self.lane.ask(rows.as_deref().unwrap_or("FAILED"))?;
        }
        let answer = |word: &str| {
            let value = word.trim_start_matches('~');
            let value = (value != "-").then(|| value.to_owned());
            (word != "!").then_some(Answer { value, is_stale: word.starts_with('~') })
        };
        let answers: Vec<_> = match reply.as_str() {
            "ERROR" => ids.iter().map(|_| None).collect(),
            _ => reply.split(' ').map(answer).collect(),
        };
        if answers.len() != ids.len() {
            self.report(call, Err(format!("{} ids got the reply {reply}", ids.len())));
        }
        let answered = answers.iter().flatten().count();
        self.count(count, answered);
        self.count(Count::Unanswered, answers.len() - answered);
        self.count(Count::Loads, loaded);
        if answered == 0 {
            sleep_ms(20);
        }
        Ok(Read { answers, loaded })
    }

    fn load(&mut self, call: &str, ids: &[&str]) -> Option<String> {
        let (list, row) = (ids.join(","), "id || '.' || version");
        let query = if call.contains("orders-of:") {
            format!(
                "SELECT user_id, string_agg({row}, ',') FROM orders
                 WHERE user_id IN ({list}) AND id < {FIRST_NEW} GROUP BY user_id"
            )
        } else if call.contains("order:") {
            let is_hot = |id: &&&str| id.parse().is_ok_and(|id: u64| id < HOT_ORDERS);
            self.count(Count::HotLoads, ids.iter().filter(is_hot).count());
            format!("SELECT id, {row} FROM orders WHERE id IN ({list})")
        } else {
            format!("SELECT id, {row} FROM coupons WHERE id IN ({list})")
        };
        let rows = self.session.try_rows(&query)?;
        // A slow loader lets a change overtake it.
        if self.random.random_ratio(1, 20) {
            sleep_ms(20);
        }
        let found: HashMap<&str, &str> = rows.iter().map(|row| (&*row[0], &*row[1])).collect();
        Some(Vec::from_iter(ids.iter().map(|id| *found.get(id).unwrap_or(&"-"))).join(" "))
    }
}
