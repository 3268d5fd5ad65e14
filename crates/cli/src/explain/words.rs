//! An explanation as a person reads it.

use super::explanation::{Explanation, Gate};
use crate::report::{Report, lasting};
use std::fmt;

const TIMES: [(&str, &str); 7] = [
    ("fresh_ms", "fresh for"),
    ("kept_ms", "kept for"),
    ("lease_age_ms", "loading for"),
    ("lease_ms", "lease ends in"),
    ("backoff_ms", "back-off ends in"),
    ("settle_ms", "settles in"),
    ("retry_ms", "retry in"),
];
const COUNTS: [(&str, &str); 2] = [("waiters", "waiting readers"), ("level", "defence level")];
const DRY_RUN: &str = "readers still ask the database, but only because gate_audit is 1";
const CONFIRMED: &str =
    "readers are told \"not found\" if the follower confirms that, and otherwise ask the database";
const UNCONFIRMED: &str = "no follower is at work to confirm that, so our clients ask the database";

impl Report for Explanation {}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.headline())?;
        writeln!(out, "{}\n", self.text("reason"))?;
        for (label, fact) in self.rows() {
            writeln!(out, "  {label:<17}{fact}")?;
        }
        for advice in &self.advice {
            writeln!(out, "\n{}", advice.replace('\n', "\n  "))?;
        }
        Ok(())
    }
}

impl Explanation {
    pub fn headline(&self) -> String {
        let status = self.text("status");
        let meaning = match (status, self.text("feed_state")) {
            _ if self.dry_run => DRY_RUN,
            ("NULL" | "ABSENT", "current" | "repairing") => CONFIRMED,
            ("NULL" | "ABSENT", "lapsed") => UNCONFIRMED,
            _ => meaning(status),
        };
        let key = &self.key;
        match (self.refusal, &self.doubt) {
            (Some(code), _) => format!(
                "{key} would be {status}, but its node refuses every GUARD.GET with {code}. Our \
                 clients get what is cached, and load the rest without storing it."
            ),
            (_, Some(doubt)) => format!("{doubt} As typed, \"{key}\" is {status}."),
            _ if self.may_be_absent() => {
                format!("{key} is {status}: {meaning}, unless a filter turns the id away first.")
            }
            _ => format!("{key} is {status}: {meaning}."),
        }
    }

    pub fn rows(&self) -> Vec<(&str, String)> {
        let holds = match self.text("holds") {
            "value" => "a value",
            "marker" => "a null marker",
            "other" => "another type",
            other => other,
        };
        let mut rows = vec![("node", self.node.clone()), ("holds", holds.to_owned())];
        let time = |millis: i64| millis.try_into().map_or("ever".to_owned(), lasting);
        rows.extend(
            TIMES.iter().filter_map(|(name, label)| Some((*label, time(self.number(name)?)))),
        );
        rows.extend(
            self.number("tags")
                .map(|count| ("tags", format!("{count}, {}", self.text("tag_state")))),
        );
        let policy =
            self.facts.contains_key("policy").then(|| format!("\"{}\"", self.text("policy")));
        rows.push(("policy", policy.unwrap_or_else(|| "none, so the defaults".to_owned())));
        rows.extend(
            self.facts.contains_key("breaker").then(|| ("breaker", self.text("breaker").into())),
        );
        rows.extend(
            COUNTS
                .iter()
                .filter_map(|(name, label)| Some((*label, self.number(name)?.to_string()))),
        );
        if self.facts.contains_key("feed") {
            let [name, prefix, state] =
                ["feed", "feed_prefix", "feed_state"].map(|it| self.text(it));
            let age = self.number("feed_age_ms").map(|age| format!(", and {} old", time(age)));
            rows.push((
                "feed",
                format!("{name}, of \"{prefix}\", is {state}{}", age.unwrap_or_default()),
            ));
        }
        if let Some(gate) = &self.gate {
            rows.push(("filter", gate.to_string()));
            rows.extend(gate.mark_age_ms.map(|age| ("marked", format!("{} ago", lasting(age)))));
        }
        rows
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { filter, id, state, .. } = self;
        match (&**state, &*self.answer) {
            ("other", _) => write!(out, "{filter} is no filter"),
            ("replica", _) => write!(out, "{filter} is a replica's copy, so every id passes"),
            (_, "ABSENT") => write!(out, "{filter} is {state}, and lacks the id \"{id}\""),
            (_, "MAYBE") => write!(out, "{filter} is {state}, and passes the id \"{id}\""),
            _ => write!(out, "{filter} is {state}, so every id passes"),
        }
    }
}

fn meaning(status: &str) -> &'static str {
    match status {
        "HIT" => "readers get the cached value",
        "STALE" => "readers get an old value while one of them reloads it",
        "MISS" => "the next reader asks the database",
        "BUSY" => "readers wait for another's load",
        "NULL" | "ABSENT" | "INVALID" => "readers are told \"not found\", with no query",
        "FAILED" | "LIMITED" | "CHALLENGE" => "readers are refused, with no query",
        _ => "readers get an error",
    }
}
