//! GUARD.EXPLAIN: a read's decisions without their effects, and the facts behind them.

use super::Cache;
use super::look::Look;
use super::read::{Decision, Read};
use crate::answer::{Answer, Rule, time_left};
use crate::entry::{Content, Entry};
use crate::feeds::Feed;
use crate::filter::{Filter, Gate, Now, State};
use crate::keyspace::{Access, Keyspace, Kind};
use crate::policy::Breaker;
use crate::tags::Standing;
use crate::{Error, Millis};
use std::cmp::Reverse;

pub struct Explanation {
    /// First `status`, `reason` and `holds`.
    pub texts: Vec<(&'static str, String)>,
    /// A time that never ends is `FOREVER`.
    pub numbers: Vec<(&'static str, u64)>,
}

const KEY_OF_ANOTHER_TYPE: &str =
    "The key holds neither a string nor a cache entry; delete it, or read another key.";
const FILTER_OF_ANOTHER_TYPE: &str =
    "The key named after FILTER is no filter; delete it, or name another.";
const GATE_IS_OPEN: &str = "Nothing is cached and the filter is not gating, so the next reader loads the row; committing a build turns the gate on, and so does a new mark if the last has lapsed.";
const GATE_IS_INHERITED: &str = "Nothing is cached, and the filter may have lost adds in a restart, a failover, a restore or a move, so it lets every read through; rebuild it, or send GUARD.BFTRUST if you know that nothing was lost.";
const GATE_AWAITS_A_MARK: &str = "Nothing is cached, and the filter may have lost adds in a restart, a failover, a restore or a move, so it lets every read through until its follower marks it again.";
const GATE_IS_ON_A_REPLICA: &str = "Nothing is cached, and this node is a replica, whose filters may lack the latest adds and so turn nobody away; ask the primary.";
const ABSENT_BY_A_MARK: &str = "The filter is gating and lacks the id, so the row did not exist at the time of its mark; a newer row passes once the filter's feed has added it.";

impl Explanation {
    /// For the key after FILTER. The error is for one of another type.
    pub fn describe_filter(&mut self, filter: Result<Option<&Filter>, Error>, now: Now) {
        let Ok(Some(filter)) = filter else {
            let name = if filter.is_ok() { "missing" } else { "other" };
            return self.texts.push(("filter", name.to_owned()));
        };
        let (state, mark_age) = (filter.state(now), filter.mark_age(now.time));
        let cause = match state {
            State::Inherited => GATE_IS_INHERITED,
            State::Lapsed if mark_age.is_some() && filter.is_inherited(now) => GATE_AWAITS_A_MARK,
            State::Replica => GATE_IS_ON_A_REPLICA,
            _ => GATE_IS_OPEN,
        };
        if let Some((_, reason)) = self.texts.iter_mut().find(|(_, text)| text == GATE_IS_OPEN) {
            cause.clone_into(reason);
        }
        self.texts.push(("filter", state.name().to_owned()));
        self.numbers.extend(mark_age.map(|age| ("mark_age_ms", age)));
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.texts.iter().find(|(name, _)| *name == field).map(|(_, text)| text.as_str())
    }

    pub fn number(&self, field: &str) -> Option<u64> {
        self.numbers.iter().find(|(name, _)| *name == field).map(|(_, number)| *number)
    }
}

impl Cache {
    pub fn explain<K: Keyspace>(
        &mut self,
        keys: &mut K,
        read: &Read<&K::Arg>,
    ) -> Result<Explanation, Error> {
        let now = self.clock.wall();
        let mut caller = self.caller(keys.name(), read.caller.map(AsRef::as_ref));
        let decision = self.decide(keys, Access::Consult, read, caller.as_mut(), |_, _| false);
        let memory = keys.memory();
        let kind = keys.open(Access::Consult);
        let Look { entry, tags } =
            self.look(keys, if kind == Kind::Other { Kind::Absent } else { kind })?;
        let mut numbers = times_of(&entry, now);
        let mut tell = |answer: Answer| {
            if matches!(
                answer.rule,
                Rule::CallerRate | Rule::StrictPattern | Rule::Breaker | Rule::Budget
            ) {
                numbers.push(("retry_ms", answer.ms));
            }
            let is_marked = answer.rule == Rule::Filter && answer.ms > 0;
            let reason = if is_marked { ABSENT_BY_A_MARK } else { reason_for(answer.rule) };
            (answer.status().name().to_string_lossy().into_owned(), reason)
        };
        let (status, reason) = match decision {
            Ok(
                Decision::Cached { answer, .. } | Decision::Uncached { admitted: Err(answer), .. },
            ) => tell(answer),
            Ok(Decision::Uncached { gate, .. }) => match self.obstacle(keys.name(), &entry, memory)
            {
                Some(obstacle) => tell(obstacle),
                None if gate == Some(Gate::Open) => {
                    (tell(Answer::new(Rule::Free, 0)).0, GATE_IS_OPEN)
                }
                None => tell(Answer::new(Rule::Free, 0)),
            },
            Ok(Decision::NeedsGate) => {
                return Err(Error::Refused("GATE must be what the filter said".to_owned()));
            }
            Err(Error::WrongType(_)) if kind == Kind::Other => {
                ("WRONGTYPE".to_owned(), KEY_OF_ANOTHER_TYPE)
            }
            Err(Error::WrongType(_)) => ("WRONGTYPE".to_owned(), FILTER_OF_ANOTHER_TYPE),
            Err(error) => return Err(error),
        };
        let standing = tags.map(|(_, standing)| standing);
        let reason = standing
            .filter(|_| ["MISS", "STALE"].contains(&&*status))
            .and_then(reason_for_tags)
            .unwrap_or(reason);
        let holds = match entry.content {
            _ if kind == Kind::Other => "other",
            Content::Nothing => "nothing",
            Content::Value { .. } | Content::Outdated { .. } => "value",
            Content::Null { .. } => "marker",
        };
        numbers
            .extend(self.line_at(keys).map(|key| ("waiters", self.queue.waiters_on(&key) as u64)));
        let texts =
            vec![("status", status), ("reason", reason.to_owned()), ("holds", holds.to_owned())];
        let mut explanation = Explanation { texts, numbers };
        if let Some((count, standing)) = tags {
            explanation.numbers.push(("tags", count.into()));
            explanation.texts.push(("tag_state", name_of(standing).to_owned()));
        }
        explanation
            .texts
            .extend(self.spared_as(keys, Access::Consult).map(|it| ("spared", it.to_owned())));
        self.describe_policy(keys.name(), &mut explanation);
        self.describe_feeds(keys.database(), keys.name(), &mut explanation);
        Ok(explanation)
    }

    /// Of several, it describes the one that is furthest from current.
    fn describe_feeds(&self, database: i32, key: &[u8], explanation: &mut Explanation) {
        let now = self.now(|| database);
        let Some(cover) = self.feeds.cover(database, key) else { return };
        let rank = |(feed, cache): &(&Feed, usize)| {
            (!feed.has_lapsed(now), feed.standing(*cache, now), Reverse(feed.age(now)))
        };
        let Some((feed, cache)) = self.feeds.members(&cover).min_by_key(rank) else { return };
        explanation.texts.extend([
            ("feed", feed.declaration.name.clone()),
            ("feed_prefix", cover.prefix.to_owned()),
            ("feed_state", feed.state(cache, now).to_owned()),
        ]);
        explanation.numbers.extend(feed.age(now).map(|age| ("feed_age_ms", age)));
    }

    fn describe_policy(&mut self, key: &[u8], explanation: &mut Explanation) {
        let prefix = self.policies.of(key).prefix.clone();
        let configured = self.policies.configured().iter().find(|state| state.prefix == prefix);
        let Some(state) = configured else { return };
        explanation.texts.push(("policy", prefix));
        if state.policy.breaker.is_some() {
            let breaker = match state.breaker {
                Breaker::Closed(_) => "closed",
                Breaker::Open { until } if self.clock.steady() < until => "open",
                _ => "trial",
            };
            explanation.texts.push(("breaker", breaker.to_owned()));
        }
        if state.policy.defence.is_some() {
            explanation.numbers.push(("level", state.defence.level().into()));
        }
    }
}

fn times_of(entry: &Entry, now: Millis) -> Vec<(&'static str, Millis)> {
    let fresh_until = match entry.content {
        Content::Value { fresh_until, .. } => Some(fresh_until.max(now)),
        Content::Outdated { .. } => Some(now),
        _ => None,
    };
    let ends = [
        ("fresh_ms", fresh_until),
        ("kept_ms", entry.content.until()),
        ("backoff_ms", entry.backoff_until),
        ("settle_ms", entry.settle_until),
        ("lease_ms", entry.held_until()),
    ];
    let held = entry.lease.filter(|lease| lease.held_until.is_some());
    let age = held.map(|lease| ("lease_age_ms", now.saturating_sub(lease.granted_at)));
    ends.into_iter()
        .filter_map(|(name, end)| Some((name, time_left(end?, now))))
        .chain(age)
        .collect()
}

fn name_of(standing: Standing) -> &'static str {
    match standing {
        Standing::Valid => "valid",
        Standing::Outdated { .. } => "outdated",
        Standing::Invalidated => "invalidated",
        Standing::Unknown => "unknown",
    }
}

fn reason_for_tags(standing: Standing) -> Option<&'static str> {
    Some(match standing {
        Standing::Valid => return None,
        Standing::Outdated { .. } => {
            "One of its tags was softly invalidated, so the next reader reloads it; a value is served as stale until then, or until the window ends."
        }
        Standing::Invalidated => {
            "One of its tags was invalidated after it was loaded, so the next reader loads it again."
        }
        Standing::Unknown => {
            "It has tags, and this node's history of them does not reach back to its fill, so the next reader loads it again; if that is common, raise guard.tags-max or guard.memory-percent."
        }
    })
}

fn reason_for(rule: Rule) -> &'static str {
    match rule {
        Rule::Fresh => {
            "The key holds a fresh value, which is served until it ages or is invalidated."
        }
        Rule::Stale => {
            "The value has aged or was softly invalidated, and is served until a reader reloads it or its time runs out."
        }
        Rule::Marker => {
            "A null marker says that the row does not exist, until it expires or the key is invalidated."
        }
        Rule::Suspect => {
            "The defence is at level 3 and this caller mostly asks for what does not exist; verify the caller, then read without CALLER."
        }
        Rule::CallerRate => {
            "The defence is at level 2 or more and this caller has used up caller_per_second; it may read again within a second."
        }
        Rule::Pattern => {
            "The id does not match the policy's id_pattern; if the row is real, change the pattern."
        }
        Rule::StrictPattern => {
            "The defence is raised and the id does not match strict_id_pattern; it passes again at level 0."
        }
        Rule::Filter => {
            "The filter is gating and lacks the id; if the row is real, add the id or rebuild the filter."
        }
        Rule::Breaker => {
            "The policy's breaker is open after failed loads, until a trial load succeeds."
        }
        Rule::Backoff => {
            "The last load of this key failed, so none is allowed until its back-off ends or the key is invalidated."
        }
        Rule::Leased => {
            "Another caller holds the lease, until it fills the key, gives the lease back or lets it lapse."
        }
        Rule::LeaseEvicted => {
            "Another caller is loading, and the server evicted its lease; free some memory or raise maxmemory."
        }
        Rule::NoMemory => {
            "The server is at maxmemory and has no room for a lease; free some memory or raise maxmemory."
        }
        Rule::Budget => {
            "The policy's node_loads_per_second is spent on this node; wait a moment, or raise it."
        }
        Rule::Unvouched => {
            "No follower vouches for what the key holds, so the reader loads the row and stores nothing."
        }
        Rule::Free => {
            "Nothing is cached and nothing stands in the way, so the next reader loads the row."
        }
    }
}
