//! `explain`: GUARD.EXPLAIN from the node that has the key, and what to do about its answer.

mod advice;
mod words;

use crate::nodes::{Fields, Router, field, is_unknown_command};
use crate::primaries::{accepted, is_refusal, slot_of};
use crate::report::Output;
use crate::row::{Row, RowArgs};
use crate::target::Target;
use crate::text::{one_line, printable};
use anyhow::{Context, Result, ensure};
use redis::{Value, cmd};
use serde::Serialize;
use std::collections::BTreeMap;
use std::ffi::OsString;

#[derive(clap::Args)]
pub struct Args {
    /// The cached key, such as order:1001
    #[arg(value_name = "KEY")]
    name: OsString,
    #[command(flatten)]
    row: RowArgs,
    /// Who is asking, as readers pass it to CALLER
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
pub struct Explanation {
    key: String,
    node: String,
    /// GUARD.EXPLAIN's own fields.
    #[serde(flatten)]
    facts: BTreeMap<String, serde_json::Value>,
    /// The status is ABSENT, but the policy audits every such read, and so lets it through.
    dry_run: bool,
    gate: Option<Gate>,
    pub advice: Vec<String>,
}

/// What the filter says of the id.
#[derive(Serialize)]
struct Gate {
    filter: String,
    id: String,
    /// `ABSENT`, `MAYBE` or `OPEN`.
    answer: String,
    /// As in GUARD.BFINFO, or `missing`, `other` or `unreachable`.
    state: String,
    inherited: bool,
    mark_age_ms: Option<u64>,
    error: Option<String>,
}

impl Explanation {
    /// Empty for a field that is not there.
    pub fn text(&self, name: &str) -> &str {
        self.facts.get(name).and_then(|fact| fact.as_str()).unwrap_or_default()
    }

    fn number(&self, name: &str) -> Option<i64> {
        self.facts.get(name)?.as_i64()
    }
}

pub fn run(target: &Target, args: &Args) -> Result<()> {
    args.output.print(&explain(target, args)?)
}

pub fn explain(target: &Target, args: &Args) -> Result<Explanation> {
    let row = args.row.row(&args.name)?;
    let mut router = Router::new(target)?;
    let gate = row.filter.as_ref().map(|filter| gate(&mut router, filter, &row.id)).transpose()?;
    // A filter of another type has no answer to carry, and fails a read that names it.
    let is_named = |filter: &str, gate: &Gate| {
        !router.in_cluster
            || (gate.state == "other" && slot_of(filter.as_bytes()) == slot_of(&row.key))
    };
    let option: Vec<&[u8]> = match (&row.filter, &gate) {
        (Some(filter), Some(gate)) if is_named(filter, gate) => {
            vec![b"FILTER", filter.as_bytes(), &row.id]
        }
        // Unlike FILTER, this works across slots, and while a slot moves.
        (_, Some(gate)) => vec![b"GATE", gate.answer.as_bytes()],
        _ => Vec::new(),
    };
    let (facts, node) = ask(&mut router, &row, &option, args)?;
    let fact = |(name, value): (&String, &Value)| {
        let fact = match value {
            Value::Int(number) => (*number).into(),
            _ => printable(field::<Vec<u8>>(&facts, name)?).into(),
        };
        Some((printable(name), fact))
    };
    let facts = facts.iter().filter_map(fact).collect();
    let key = printable(&row.key);
    let mut explanation =
        Explanation { key, node, facts, gate, dry_run: false, advice: Vec::new() };
    explanation.dry_run = explanation.text("status") == "ABSENT" && is_dry_run(&mut router, &row);
    explanation.advice = advice::for_answer(&explanation, &row, args.row.load_command());
    if router.is_on_replica {
        explanation.advice.push(advice::ON_A_REPLICA.to_owned());
    }
    Ok(explanation)
}

/// Also returns the node that answered.
fn ask(router: &mut Router, row: &Row, option: &[&[u8]], args: &Args) -> Result<(Fields, String)> {
    let mut explain = cmd("GUARD.EXPLAIN");
    explain.arg(&row.key).arg(option).arg(args.caller.as_ref().map(|name| ("CALLER", name)));
    let (reply, node) = router.ask(&explain)?;
    let node = printable(node.address());
    ensure!(
        !is_unknown_command(&reply),
        "{node} has the module's first release, which lacks GUARD.EXPLAIN: upgrade it"
    );
    Ok((accepted(reply).with_context(|| format!("{node} refused GUARD.EXPLAIN"))?, node))
}

/// GUARD.EXPLAIN leaves audits aside. False if the policy cannot be read.
fn is_dry_run(router: &mut Router, row: &Row) -> bool {
    let reply = router.ask(cmd("GUARD.POLICY").arg(&row.key));
    let text = reply.and_then(|(reply, _)| accepted::<Vec<u8>>(reply)).unwrap_or_default();
    serde_json::from_slice::<serde_json::Value>(&text).is_ok_and(|it| it["gate_audit"] == 1.0)
}

fn gate(router: &mut Router, filter: &str, id: &[u8]) -> Result<Gate> {
    let open = |state: &str| Gate {
        filter: printable(filter),
        id: printable(id),
        answer: "OPEN".to_owned(),
        state: state.to_owned(),
        inherited: false,
        mark_age_ms: None,
        error: None,
    };
    let info = match router.ask(cmd("GUARD.BFINFO").arg(filter)) {
        // The clients let the read through then.
        Err(error) => return Ok(Gate { error: Some(one_line(&error)), ..open("unreachable") }),
        Ok((reply, _)) if is_refusal(&reply, "WRONGTYPE") => return Ok(open("other")),
        Ok((reply, _)) if is_refusal(&reply, "ERR") => return Ok(open("missing")),
        Ok((reply, _)) => reply,
    };
    let cannot_ask = || format!("cannot ask the filter {}", printable(filter));
    let info: Fields = accepted(info).with_context(cannot_ask)?;
    let state: String = field(&info, "state").with_context(|| {
        format!("{} is on the module's first release: upgrade its node", printable(filter))
    })?;
    let (answer, _) = router.ask(cmd("GUARD.BFCHECK").arg(filter).arg(id).arg("GATE"))?;
    Ok(Gate {
        answer: printable(accepted::<String>(answer).with_context(cannot_ask)?),
        inherited: field(&info, "inherited").unwrap_or(false),
        mark_age_ms: field::<i64>(&info, "mark_age").and_then(|age| age.try_into().ok()),
        ..open(&printable(state))
    })
}
