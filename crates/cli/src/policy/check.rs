//! `policy check`.

use super::document::Document;
use crate::report::Report;
use crate::text::{one_line, printable};
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

#[derive(Serialize)]
pub struct Checked {
    policies: Option<BTreeMap<String, Value>>,
    error: Option<String>,
}

pub fn check(file: &Path) -> Checked {
    match Document::read(file) {
        Ok(document) => Checked { policies: Some(document.policies), error: None },
        Err(error) => Checked { policies: None, error: Some(one_line(&error)) },
    }
}

impl Report for Checked {
    fn failure(&self) -> Option<String> {
        self.error.clone()
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(policies) = &self.policies else { return Ok(()) };
        let prefixes = Vec::from_iter(policies.keys().map(|it| format!("\"{}\"", printable(it))));
        match prefixes.is_empty() {
            true => writeln!(out, "valid, and removes every policy"),
            false => writeln!(out, "valid, with policies for {}", prefixes.join(", ")),
        }
    }
}
