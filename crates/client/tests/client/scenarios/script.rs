//! The scenarios' files.

use serde::Deserialize;
use serde_json::{Map, Value};
use std::fs;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topology {
    Single,
    Sentinel,
    Cluster,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Need {
    LocalCache,
    LocalFilter,
    Cancel,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: String,
    pub on: Vec<Topology>,
    /// This client has them all.
    #[serde(default, rename = "needs")]
    _needs: Vec<Need>,
    pub rows: Option<String>,
    pub policy: Option<Value>,
    pub steps: Vec<Step>,
}

impl Scenario {
    pub fn needs_own_servers(&self) -> bool {
        let verbs = ["kill", "failover", "replica", "start_moving"];
        self.steps.iter().any(|step| verbs.iter().any(|verb| step.line.starts_with(verb)))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    #[serde(rename = "do")]
    pub line: String,
    pub with: Option<String>,
    pub by: Option<String>,
    pub is: Option<String>,
    pub all: Option<String>,
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub eventually: bool,
    pub pick: Option<usize>,
    pub save: Option<String>,
    pub times: Option<usize>,
    pub start: Option<String>,
    pub repeat: usize,
    pub steps: Vec<Step>,
    pub client: Map<String, Value>,
    pub cache: Map<String, Value>,
    pub fresh: bool,
    pub max_staleness: Option<u64>,
    pub caller: Option<String>,
    pub load: Load,
    pub soft: Option<u64>,
    pub settle: Option<u64>,
    pub trust: Option<u64>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Load {
    pub tags: Vec<String>,
    pub ttl: Option<u64>,
    pub store: Option<bool>,
    pub reads: Vec<String>,
}

impl Load {
    pub fn is_tagging(&self) -> bool {
        !self.tags.is_empty() || self.ttl.is_some() || self.store.is_some()
    }
}

pub fn read_all() -> Vec<Scenario> {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/scenarios");
    let mut paths = Vec::from_iter(fs::read_dir(directory).unwrap().map(|it| it.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|it| it == "json"));
    paths.sort();
    assert!(!paths.is_empty(), "no scenarios in {directory}");
    let read = |path| -> Vec<Scenario> {
        serde_json::from_slice(&fs::read(path).unwrap())
            .unwrap_or_else(|error| panic!("{path:?}: {error}"))
    };
    paths.iter().flat_map(read).collect()
}

/// With each range spelt out.
pub fn words(line: &str) -> Vec<String> {
    let spell = |word: &str| match word.split_once("..").map(|(a, b)| (a.parse(), b.parse::<u64>()))
    {
        Some((Ok(first), Ok(last))) => (first..=last).map(|n| n.to_string()).collect(),
        _ => vec![word.to_owned()],
    };
    line.split_whitespace().flat_map(spell).collect()
}
