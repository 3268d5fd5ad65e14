//! The two questions of whoever is on call, each answered by its worst finding.

use super::policies::Policy;
use crate::text::per_second;
use serde::Serialize;
use std::cmp::Reverse;

/// The numbers are those of the metric `guard_verdict`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Worth knowing, and no fault.
    Fine = 0,
    Warning = 1,
    #[default]
    Unknown = 2,
    Critical = 3,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    /// Is the database protected?
    Database,
    /// Is anyone wrongly turned away?
    Readers,
}

#[derive(Serialize)]
pub struct Finding {
    #[serde(skip)]
    pub question: Question,
    pub severity: Severity,
    pub what: String,
    /// Commands and settings stand in backquotes. It never holds a user's text.
    pub remedy: String,
}

#[derive(Default, Serialize)]
pub struct Answer {
    pub severity: Severity,
    pub verdict: &'static str,
    /// What the verdict rests on, where no finding says so.
    pub basis: Option<String>,
    /// The worst first.
    pub findings: Vec<Finding>,
}

#[derive(Default, Serialize)]
pub struct Answers {
    pub database: Answer,
    pub readers: Answer,
}

impl Answers {
    pub fn from(mut findings: Vec<Finding>, policies: &[Policy], has_rates: bool) -> Self {
        findings.sort_by_key(|finding| Reverse(finding.severity));
        let (database, readers) =
            findings.into_iter().partition(|it| it.question == Question::Database);
        let sum = |name| policies.iter().map(|policy| policy.recent.get(name)).sum::<f64>();
        let calm = |verdict, basis: String| match sum("reads") {
            _ if !has_rates => {
                (Severity::Unknown, "Unknown", "Waiting for two readings in a row.".into())
            }
            0.0 => (
                Severity::Unknown,
                "No reads",
                "Nothing has called GUARD.GET in the last few seconds.".into(),
            ),
            _ => (Severity::Fine, verdict, basis),
        };
        let load = format!(
            "It gets {} loads a second, for {} reads.",
            per_second(sum("loads")),
            per_second(sum("reads"))
        );
        let audit = "No read was refused for a budget or a failure, and no audit found a row missing from \
                     its filter. Only a policy with gate_audit looks for those.";
        Self {
            database: answer(database, ["No", "At risk"], calm("Yes", load)),
            readers: answer(readers, ["Yes", "Possibly"], calm("No sign of it", audit.into())),
        }
    }
}

fn answer(
    findings: Vec<Finding>,
    [if_critical, if_warning]: [&'static str; 2],
    calm: (Severity, &'static str, String),
) -> Answer {
    let severity = findings.first().map_or(Severity::Fine, |worst| worst.severity);
    let verdict = match severity {
        Severity::Critical => if_critical,
        Severity::Unknown => "Unknown",
        Severity::Warning => if_warning,
        Severity::Fine => {
            let (severity, verdict, basis) = calm;
            return Answer { severity, verdict, basis: Some(basis), findings };
        }
    };
    Answer { severity, verdict, basis: None, findings }
}
