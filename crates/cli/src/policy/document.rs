//! A document of policies, read by the module's own parser and compared by what it means.

use crate::nodes::{Connection, SettingsArgs};
use crate::text::printable;
use anyhow::{Context, Error, Result, ensure};
use guard_engine::policy;
use serde::Serialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, stdin};
use std::path::Path;

pub const SETTING: &str = "guard.policies";
/// Past the module's limit, so that the module's parser is the one to refuse a large file.
const MOST_BYTES_READ: u64 = 1 << 20;

pub struct Document {
    pub text: String,
    /// By prefix, with every field filled in and each duration in one spelling.
    pub policies: BTreeMap<String, Value>,
}

#[derive(PartialEq, Serialize)]
pub struct Difference {
    pub prefix: String,
    /// Such as `defence.level`. None where one side lacks the whole policy.
    pub field: Option<String>,
    pub found: Value,
    pub wanted: Value,
}

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.policies == other.policies
    }
}

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        let parsed = policy::parse(text).map_err(Error::msg)?;
        let policies = serde_json::from_value(serde_json::to_value(parsed)?)?;
        Ok(Self { text: text.trim().to_owned(), policies })
    }

    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let is_piped = path == Path::new("-");
        let name = printable(if is_piped {
            b"standard input"
        } else {
            path.as_os_str().as_encoded_bytes()
        });
        let mut bytes = Vec::new();
        let mut fill = |input: &mut dyn Read| input.take(MOST_BYTES_READ).read_to_end(&mut bytes);
        let read = match is_piped {
            true => fill(&mut stdin()),
            false => File::open(path).and_then(|mut file| fill(&mut file)),
        };
        read.with_context(|| format!("cannot read {name}"))?;
        let text = policy::decode(&bytes).map_err(Error::msg).context(name.clone())?;
        // The module takes it for no policies, but it is more often a generator that has failed.
        ensure!(!text.trim().is_empty(), "{name} is empty: write {{}} to remove every policy");
        Self::parse(&text).context(name)
    }

    pub fn of_node(connection: &mut Connection, settings: &SettingsArgs) -> Result<Self> {
        connection.ensure_module()?;
        let text = settings.get(connection, &[SETTING])?.remove(SETTING);
        Self::parse(&text.with_context(|| format!("it has no setting {SETTING}"))?)
            .context("this release refuses its policies")
    }

    pub fn differences(&self, wanted: &Self) -> Vec<Difference> {
        let mut differences = Vec::new();
        for prefix in BTreeSet::from_iter(self.policies.keys().chain(wanted.policies.keys())) {
            let [found, wanted] =
                [self, wanted].map(|side| side.policies.get(prefix).unwrap_or(&Value::Null));
            compare(prefix, None, found, wanted, &mut differences);
        }
        differences
    }
}

fn compare(
    prefix: &str,
    field: Option<&str>,
    found: &Value,
    wanted: &Value,
    all: &mut Vec<Difference>,
) {
    if let (Value::Object(fields), Value::Object(_)) = (found, wanted) {
        for (name, found) in fields {
            let path = field.map_or(name.clone(), |outer| format!("{outer}.{name}"));
            compare(prefix, Some(&path), found, &wanted[name], all);
        }
    } else if found != wanted {
        let (prefix, field) = (prefix.to_owned(), field.map(str::to_owned));
        all.push(Difference { prefix, field, found: found.clone(), wanted: wanted.clone() });
    }
}

impl Difference {
    /// `elsewhere` names the wanted side, as in "in the file".
    pub fn describe(&self, elsewhere: &str) -> String {
        let (prefix, found, wanted) =
            (printable(&self.prefix), shown(&self.found), shown(&self.wanted));
        match &self.field {
            Some(field) => format!("\"{prefix}\" {field} is {found}, but {wanted} {elsewhere}"),
            None if self.found.is_null() => format!("\"{prefix}\" is missing, but is {elsewhere}"),
            None => format!("\"{prefix}\" is there, but not {elsewhere}"),
        }
    }

    /// Once the wanted side has replaced the other.
    pub fn as_change(&self) -> String {
        let (prefix, old, new) = (printable(&self.prefix), shown(&self.found), shown(&self.wanted));
        match &self.field {
            Some(field) => format!("\"{prefix}\" {field} was {old}, and is now {new}"),
            None if self.found.is_null() => format!("\"{prefix}\" was added"),
            None => format!("\"{prefix}\" was removed"),
        }
    }
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "unset".to_owned(),
        Value::Object(_) => "set".to_owned(),
        Value::String(text) => printable(text),
        other => other.to_string(),
    }
}
