//! `explain`: GUARD.EXPLAIN from the node that has the key, and what to do about its answer.

mod advice;
mod doubts;
mod explanation;
mod words;

pub use explanation::Explanation;

use crate::filter_info::FilterInfo;
use crate::nodes::{Fields, Info, Router, accepted, condition, field, is_refusal, keyed, slot_of};
use crate::report::Output;
use crate::row::{Row, RowArgs};
use crate::target::Target;
use crate::text::{one_line, printable};
use anyhow::{Context, Result};
use explanation::Gate;
use redis::{Cmd, Value, cmd};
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

pub fn run(target: &Target, args: &Args) -> Result<()> {
    args.output.print(&explain(target, args)?)
}

pub fn explain(target: &Target, args: &Args) -> Result<Explanation> {
    let mut row = args.row.row(&args.name)?;
    let mut router = Router::to_primary(target)?;
    let mut prefix = None;
    if row.filter.is_some() {
        // A follower's prefix shows where an id with colons in it begins.
        prefix = field::<Vec<u8>>(&ask(&mut router, &row, &[], args)?.0, "feed_prefix");
        row = args.row.row_under(&args.name, prefix.as_deref())?;
    }
    let gate = row.filter.as_ref().map(|filter| gate(&mut router, filter, &row.id)).transpose()?;
    // A filter of another type has no answer to carry, and fails a read that names it.
    let is_named = |filter: &str, gate: &Gate| {
        !router.layout.is_cluster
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
    let refusal = refusal(&mut router, &row);
    let mut explanation = Explanation { key, node, facts, gate, refusal, ..Explanation::default() };
    explanation.doubt = doubts::about(&explanation, &row);
    if explanation.text("status") == "ABSENT" && args.row.id.is_none() && prefix.is_none() {
        explanation.doubt = explanation.doubt.or_else(|| doubts::of_id(&mut router, &row));
    }
    explanation.dry_run = explanation.text("status") == "ABSENT" && is_dry_run(&mut router, &row);
    explanation.advice = advice::for_answer(&explanation, &row, args.row.family());
    if router.is_on_replica {
        explanation.advice.push(advice::ON_A_REPLICA.to_owned());
    }
    Ok(explanation)
}

/// Also returns the node that answered.
fn ask(router: &mut Router, row: &Row, option: &[&[u8]], args: &Args) -> Result<(Fields, String)> {
    let mut explain = keyed("GUARD.EXPLAIN", &row.key);
    explain.1.arg(option).arg(args.caller.as_ref().map(|name| ("CALLER", name)));
    let (reply, node) = router.ask(&explain)?;
    let node = router.address(node);
    Ok((accepted(reply).with_context(|| format!("{node} refused GUARD.EXPLAIN"))?, node))
}

/// Redis refuses a command before the module sees it. None if INFO cannot be read.
fn refusal(router: &mut Router, row: &Row) -> Option<&'static str> {
    // A replica answers only for a primary that could not be reached.
    if router.is_on_replica {
        return None;
    }
    let mut ask = |command: &Cmd| router.ask(&(slot_of(&row.key), command.clone())).ok();
    let info =
        Info::parse(&accepted::<String>(ask(cmd("INFO").arg(&condition::SECTIONS))?.0).ok()?);
    let least_replicas = info.number("min_slaves_good_slaves").and_then(|_| {
        let (reply, _) = ask(cmd("CONFIG").arg(("GET", "min-replicas-to-write")))?;
        field(&accepted(reply).ok()?, "min-replicas-to-write")
    });
    info.refusal(least_replicas)
}

/// GUARD.EXPLAIN leaves audits aside. False if the policy cannot be read.
fn is_dry_run(router: &mut Router, row: &Row) -> bool {
    let reply = router.ask(&keyed("GUARD.POLICY", &row.key));
    let text = reply.and_then(|(reply, _)| accepted::<Vec<u8>>(reply)).unwrap_or_default();
    serde_json::from_slice::<serde_json::Value>(&text).is_ok_and(|it| it["gate_audit"] == 1.0)
}

fn gate(router: &mut Router, filter: &str, id: &[u8]) -> Result<Gate> {
    let open = |state: &str| Gate {
        filter: printable(filter),
        id: printable(id),
        answer: "OPEN".to_owned(),
        state: state.to_owned(),
        why_open: None,
        inherited: false,
        mark_age_ms: None,
        error: None,
    };
    let info = match router.ask(&keyed("GUARD.BFINFO", filter.as_bytes())) {
        // The clients let the read through then.
        Err(error) => return Ok(Gate { error: Some(one_line(&error)), ..open("unreachable") }),
        Ok((reply, _)) if is_refusal(&reply, "WRONGTYPE") => return Ok(open("other")),
        Ok((reply, _)) if is_refusal(&reply, "ERR") => return Ok(open("missing")),
        Ok((reply, _)) => reply,
    };
    let cannot_ask = || format!("cannot ask the filter {}", printable(filter));
    let info = FilterInfo::parse(accepted(info).with_context(cannot_ask)?)?;
    let mut check = keyed("GUARD.BFCHECK", filter.as_bytes());
    check.1.arg(id).arg("GATE");
    Ok(Gate {
        answer: printable(accepted::<String>(router.ask(&check)?.0).with_context(cannot_ask)?),
        why_open: info.why_open(),
        inherited: info.inherited,
        mark_age_ms: info.mark_age_ms,
        ..open(info.state.name())
    })
}
