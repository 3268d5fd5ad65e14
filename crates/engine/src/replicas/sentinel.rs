//! What a Sentinel says of this primary's replicas. A client relays it, since a module cannot ask.
//!
//! A view is the replies to SENTINEL MASTER, REPLICAS and SENTINELS: a line for each server, of
//! `field=value` words.

use super::{Candidate, View, field};

/// Sentinel promotes no replica whose link had been down for so many `down-after-milliseconds`.
const LINK_DOWN_FACTOR: i64 = 10;
/// The usual `repl-timeout`: a replica can take so long to find that its link is down.
const UNNOTICED_MS: u64 = 60_000;

#[derive(Clone, Copy)]
struct Server<'a>(&'a str);

impl<'a> Server<'a> {
    fn text(self, name: &str) -> &'a str {
        field(self.0, ' ', name).unwrap_or_default()
    }

    fn number(self, name: &str) -> Option<i64> {
        self.text(name).parse().ok()
    }

    fn is(self, flag: &str) -> bool {
        self.text("flags").split(',').any(|it| it == flag)
    }
}

/// `None` unless that Sentinel takes this process for the primary, in good health.
pub fn parse(view: &str, run_id: &str) -> Option<View> {
    let all = |role| view.lines().map(Server).filter(move |server| server.is(role));
    let primary = all("master").find(|it| it.text("flags") == "master")?;
    let peers = primary.number("num-other-sentinels")?;
    if primary.text("runid") != run_id {
        return None;
    }
    let longest_down = primary.number("down-after-milliseconds")?.saturating_mul(LINK_DOWN_FACTOR);
    // A Sentinel that is cut off with this primary finds the replica down, while the rest promote it.
    let has_heard_most_within = |time: i64| {
        let has_answered =
            |peer: &Server| peer.number("last-ok-ping-reply").is_some_and(|it| it < time);
        2 * (1 + all("sentinel").filter(has_answered).count() as i64) > peers.saturating_add(1)
    };
    let describe = |replica: Server| Candidate {
        address: format!("{}:{}", replica.text("ip"), replica.text("port")),
        can_be_promoted: !(replica.number("s-down-time").is_some_and(has_heard_most_within)
            || replica.number("slave-priority") == Some(0)
            || replica.number("master-link-down-time").is_some_and(|it| it > longest_down)),
    };
    let longest_silence = u64::try_from(longest_down).ok()? + UNNOTICED_MS;
    Some(View { candidates: all("slave").map(describe).collect(), longest_silence })
}
