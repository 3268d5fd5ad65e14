//! What was found out about a key.

use crate::filter_info::Open;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Default, Serialize)]
pub struct Explanation {
    pub key: String,
    pub node: String,
    /// GUARD.EXPLAIN's own fields.
    #[serde(flatten)]
    pub facts: BTreeMap<String, serde_json::Value>,
    /// The status is ABSENT, but the policy audits every such read, and so lets it through.
    pub dry_run: bool,
    /// The error with which the node refuses every GUARD.GET.
    pub refusal: Option<&'static str>,
    /// Why this may not be the question that readers ask.
    pub doubt: Option<String>,
    pub gate: Option<Gate>,
    pub advice: Vec<String>,
}

/// What the filter says of the id.
#[derive(Serialize)]
pub struct Gate {
    pub filter: String,
    pub id: String,
    /// `ABSENT`, `MAYBE` or `OPEN`.
    pub answer: String,
    /// As in GUARD.BFINFO, or `missing`, `other` or `unreachable`.
    pub state: String,
    #[serde(skip)]
    pub why_open: Option<Open>,
    pub inherited: bool,
    pub mark_age_ms: Option<u64>,
    pub error: Option<String>,
}

impl Explanation {
    /// Empty for a field that is not there.
    pub fn text(&self, name: &str) -> &str {
        self.facts.get(name).and_then(|fact| fact.as_str()).unwrap_or_default()
    }

    /// No filter was given, and readers who name one would meet it before this answer.
    pub fn may_be_absent(&self) -> bool {
        self.gate.is_none() && matches!(self.text("status"), "MISS" | "BUSY" | "FAILED" | "LIMITED")
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.facts.get(name)?.as_i64()
    }
}
