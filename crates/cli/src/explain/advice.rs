//! What an operator can do about an answer. A command stands last, on a line of its own.

use super::explanation::{Explanation, Gate};
use crate::filter_info::Open;
use crate::row::Row;
use crate::shards::Family;

pub const ON_A_REPLICA: &str = "This answer is a replica's, since its primary could not be reached. \
    The primary has its own policies, budgets and breakers.";
const APPLY: &str = "redis-guard policy apply FILE";

pub fn for_answer(it: &Explanation, row: &Row, filter: Option<Family>) -> Vec<String> {
    if it.refusal.is_some() {
        return vec![
            "A save has failed, or too few replicas are in step:\nredis-guard doctor".into(),
        ];
    }
    if it.doubt.is_some() {
        return Vec::new();
    }
    let mut advice = Vec::from_iter(for_status(it, &row.invalidate_command()));
    match (&it.gate, filter) {
        (Some(gate), Some(filter)) => match gate.why_open {
            Some(why) => advice.extend(for_open_gate(why, gate, &filter)),
            None => advice.extend(for_gate(it.text("status"), gate, row, &filter.load_command())),
        },
        _ if it.may_be_absent() => advice.push(
            "If readers name a filter, they may get ABSENT instead: ask again with --filter."
                .into(),
        ),
        _ => {}
    }
    advice
}

fn for_status(it: &Explanation, invalidate: &str) -> Option<String> {
    Some(match it.text("status") {
        "HIT" | "STALE" => format!("If the value is wrong, drop it:\n{invalidate}"),
        "NULL" => format!("If the row exists, drop the marker:\n{invalidate}"),
        "ABSENT" => format!(
            "If the row exists, check that the id is spelt as in the database, letter case \
             included. Then add it:\n{invalidate}"
        ),
        "INVALID" => format!("If the row exists, widen the policy's id_pattern:\n{APPLY}"),
        "BUSY" => "If this lasts, the loader is slow or has died: look at the application's log."
            .to_owned(),
        "FAILED" if it.number("backoff_ms").is_some() && it.number("retry_ms").is_none() => {
            format!("The application's log has the failure. To allow a load at once:\n{invalidate}")
        }
        "FAILED" => {
            "Find out why the database fails. The breaker closes by itself once a load succeeds."
                .to_owned()
        }
        "LIMITED" if it.number("retry_ms").is_none() => {
            "Raise maxmemory, or let the server evict. To see its settings:\nredis-guard doctor"
                .to_owned()
        }
        "LIMITED" | "CHALLENGE" => format!(
            "Look for a flood with redis-guard top. If the traffic is real and the database can \
             take it, loosen the policy:\n{APPLY}"
        ),
        "WRONGTYPE" if it.text("holds") == "other" => {
            "Other code writes this key: give it, or the cache, a prefix of its own.".to_owned()
        }
        _ => return None,
    })
}

fn for_gate(status: &str, gate: &Gate, row: &Row, load: &str) -> Option<String> {
    let is_marked = gate.mark_age_ms.is_some();
    Some(match &*gate.state {
        "gating" if gate.answer != "ABSENT" => return None,
        "gating" if matches!(status, "HIT" | "STALE") => format!(
            "The filter lacks this id, so the row will be ABSENT once its value expires. If the \
             row exists, add it:\n{}",
            row.invalidate_command()
        ),
        "gating" if is_marked => {
            "A follower feeds this filter. If the row is older than the mark, check that the \
             follower reads its table and spells ids as the application does."
                .to_owned()
        }
        "gating" => format!(
            "If more rows are missing, a writer does not add its ids. Fix it, and rebuild:\n{load}"
        ),
        "other" => "The filter's key holds something else: delete it, or name another.".to_owned(),
        "unreachable" => format!(
            "The filter's node is down, so the clients let every id through ({}).",
            gate.error.as_deref().unwrap_or_default()
        ),
        _ => return None,
    })
}

fn for_open_gate(why: Open, gate: &Gate, filter: &Family) -> Vec<String> {
    const MAY_LACK: &str =
        "The filter may have lost ids in a restart, a failover, a restore or a move";
    let load = filter.load_command();
    let advice = match why {
        Open::OnReplica => return Vec::new(),
        Open::Inherited => {
            return vec![
                format!("{MAY_LACK}, so unknown ids reach the database. Rebuild it:\n{load}"),
                format!("Or, if you know that it lost none, turn it on:\n{}", filter.trust_command()),
            ];
        }
        Open::AwaitingMark => format!(
            "{MAY_LACK}, so unknown ids reach the database until its follower has caught up. If \
             that takes long, check the follower:\nredis-guard doctor"
        ),
        Open::WritesLost => format!(
            "The filter may lack ids, as after a client has dropped writes, so unknown ids reach \
             the database until it is built again:\n{load}"
        ),
        _ if gate.mark_age_ms.is_some() => {
            "The filter's follower is stopped, behind or repairing. To see which:\nredis-guard doctor"
                .to_owned()
        }
        _ => format!("Unknown ids reach the database until the filter is built again:\n{load}"),
    };
    vec![advice]
}
