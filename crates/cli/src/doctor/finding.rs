//! What `doctor` reports.

use crate::feed_info::FeedInfo;
use crate::report::{Report, counted};
use crate::text::one_line;
use serde::Serialize;
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Reads fail, are answered wrongly or go unguarded, or a failover would make it so.
    Error,
    Warning,
}

#[derive(Serialize)]
pub struct Finding {
    severity: Severity,
    code: &'static str,
    nodes: Vec<String>,
    problem: String,
    /// A command to run stands last, on a line of its own.
    remedy: String,
}

/// Takes findings, each about the nodes that were last named.
#[derive(Default)]
pub struct Findings {
    subject: Vec<String>,
    all: Vec<Finding>,
}

impl Findings {
    pub fn about(&mut self, nodes: impl IntoIterator<Item = impl ToString>) -> &mut Self {
        self.subject = nodes.into_iter().map(|node| node.to_string()).collect();
        self
    }

    pub fn about_no_node(&mut self) -> &mut Self {
        self.subject.clear();
        self
    }

    pub fn error(&mut self, code: &'static str, problem: impl ToString, remedy: impl ToString) {
        self.add(Severity::Error, code, problem.to_string(), remedy.to_string());
    }

    pub fn warn(&mut self, code: &'static str, problem: impl ToString, remedy: impl ToString) {
        self.add(Severity::Warning, code, problem.to_string(), remedy.to_string());
    }

    /// A check that could not be made must not pass for one that found nothing.
    pub fn checked<T>(&mut self, what: &str, outcome: anyhow::Result<T>) -> Option<T> {
        let remedy =
            "Remove that cause, and run this again. The manual has an ACL user for doctor.";
        let problem = |error| format!("Cannot check {what}: {}", one_line(&error));
        outcome.map_err(|error| self.warn("unchecked", problem(error), remedy)).ok()
    }

    pub fn add(&mut self, severity: Severity, code: &'static str, problem: String, remedy: String) {
        self.push(Finding { severity, code, nodes: self.subject.clone(), problem, remedy });
    }

    pub fn absorb(&mut self, other: Self) {
        other.all.into_iter().for_each(|finding| self.push(finding));
    }

    /// What is the same on many nodes is said once.
    fn push(&mut self, finding: Finding) {
        let is_same =
            |it: &&mut Finding| it.problem == finding.problem && it.remedy == finding.remedy;
        match self.all.iter_mut().find(is_same) {
            Some(known) => known.nodes.extend(finding.nodes),
            None => self.all.push(finding),
        }
    }
}

#[derive(Serialize)]
pub struct Diagnosis {
    findings: Vec<Finding>,
    feeds: Vec<FeedInfo>,
    checked: Checked,
}

#[derive(Serialize)]
pub struct Checked {
    pub nodes: usize,
    pub filters: usize,
    pub followers: usize,
    pub users: usize,
}

impl Diagnosis {
    pub fn new(findings: Findings, feeds: Vec<FeedInfo>, checked: Checked) -> Self {
        let mut findings = findings.all;
        findings.sort_by_key(|finding| finding.severity);
        Self { findings, feeds, checked }
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

impl Report for Diagnosis {
    fn failure(&self) -> Option<String> {
        let errors = self.count(Severity::Error);
        (errors > 0).then(|| format!("found {}", counted(errors, "error")))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Finding { severity, code, nodes, problem, remedy } in &self.findings {
            let severity = if *severity == Severity::Error { "error" } else { "warning" };
            let on = if nodes.is_empty() { "" } else { " on " };
            writeln!(out, "{severity}: {code}{on}{}", nodes.join(", "))?;
            for paragraph in [problem, remedy] {
                writeln!(out, "  {}", paragraph.replace('\n', "\n    "))?;
            }
            writeln!(out)?;
        }
        self.feeds.iter().try_for_each(|feed| writeln!(out, "{feed}"))?;
        let Checked { nodes, filters, followers, users } = self.checked;
        writeln!(
            out,
            "Checked {}, {}, {} and {}: {}, {}.",
            counted(nodes, "node"),
            counted(filters, "filter"),
            counted(followers, "follower"),
            if users == 0 { "no user (see --user)".to_owned() } else { counted(users, "user") },
            counted(self.count(Severity::Error), "error"),
            counted(self.count(Severity::Warning), "warning"),
        )
    }
}
