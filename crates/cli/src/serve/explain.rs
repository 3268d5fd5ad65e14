//! The dashboard's box that explains a key: `redis-guard explain`, asked by a query string.

use super::http::HANDLER_THREADS;
use crate::explain::{self, Explanation};
use crate::target::Target;
use crate::text::{one_line, printable};
use crate::watch::{Role, Snapshot};
use clap::Parser;
use hyper::StatusCode;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;
use tokio::sync::Semaphore;

/// The other threads stay free for the metrics, however many questions wait for a stalled node.
const MOST_AT_ONCE: usize = HANDLER_THREADS / 2;
/// For each node. Three may be asked, and the page does not wait for ever.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_FIELD_BYTES: usize = 4096;

type Refusal = (StatusCode, String);

/// The command's own parser, so that the box has the same defaults and limits.
#[derive(Parser)]
#[command(no_binary_name = true)]
struct Question {
    #[command(flatten)]
    args: explain::Args,
}

pub struct Explainer {
    permits: Semaphore,
}

impl Explainer {
    pub fn new() -> Self {
        Self { permits: Semaphore::new(MOST_AT_ONCE) }
    }

    /// The explanation, as JSON.
    pub fn explain(&self, query: &str, snapshot: &Snapshot) -> Result<String, Refusal> {
        let unavailable = |why: &str| (StatusCode::SERVICE_UNAVAILABLE, why.to_owned());
        let question = parse(query, snapshot).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
        let node = first_to_ask(snapshot).ok_or_else(|| unavailable("no node is known"))?;
        let permit = self.permits.try_acquire();
        let _permit =
            permit.map_err(|_| unavailable("too many questions are waiting for Redis"))?;
        match explain::explain(&node, &question.args) {
            Ok(explanation) => Ok(json(&explanation)),
            Err(error) => Err((StatusCode::BAD_GATEWAY, one_line(&error))),
        }
    }
}

fn parse(query: &str, snapshot: &Snapshot) -> Result<Question, String> {
    let (mut options, mut key) = (Vec::new(), None);
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        match &*name {
            "key" | "filter" | "id" | "shards" | "caller" if value.len() > MOST_FIELD_BYTES => {
                return Err(format!("the {name} is longer than {MOST_FIELD_BYTES} bytes"));
            }
            "key" => key = Some(unescaped(&value, snapshot)),
            "filter" | "id" | "shards" | "caller" => {
                options.push(format!("--{name}={value}").into())
            }
            _ => return Err("the fields are key, filter, id, shards and caller".into()),
        }
    }
    options.extend(["--".into(), key.ok_or("there is no key")?]);
    Question::try_parse_from(options).map_err(|error| {
        let message = error.to_string();
        printable(message.lines().next().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// A name that was pasted from the hot keys stands for that key.
fn unescaped(typed: &str, snapshot: &Snapshot) -> OsString {
    let mut hot = snapshot.values().flat_map(|node| &node.reading).flat_map(|it| &it.hot_keys);
    let shown = hot.find(|(key, _)| printable(key) == typed);
    shown.map_or_else(|| typed.into(), |(key, _)| OsString::from_vec(key.clone()))
}

/// One that answers, if any does, since the node that `--url` names may be the one that is down.
fn first_to_ask(snapshot: &Snapshot) -> Option<Target> {
    let nodes = snapshot.values();
    let target = &nodes.min_by_key(|it| (it.reading.is_err(), it.role != Role::Primary))?.target;
    Some(target.with_timeout(target.timeout().min(PATIENCE)))
}

fn json(explanation: &Explanation) -> String {
    let json = serde_json::json!({
        "headline": explanation.headline(),
        "reason": explanation.text("reason"),
        "rows": explanation.rows(),
        "advice": explanation.advice,
    });
    json.to_string()
}
