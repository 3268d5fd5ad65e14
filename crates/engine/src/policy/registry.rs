//! All the policies in force, each with its own state.

use super::breaker::Breaker;
use super::{Policy, PolicyState, Prefixes};
use crate::Millis;
use crate::counters::Counters;
use std::collections::BTreeMap;

pub struct PolicyRegistry {
    /// In prefix order. The first is for `""`, whether or not the document has it.
    states: Vec<PolicyState>,
    prefixes: Prefixes,
    has_catch_all: bool,
    /// Of prefixes that were removed, so that totals never fall.
    retired: Counters,
}

pub struct LevelChange {
    pub prefix: String,
    pub from: u8,
    pub to: u8,
}

impl Default for PolicyRegistry {
    fn default() -> Self {
        Self {
            states: vec![PolicyState::default()],
            prefixes: Prefixes::new(&[""]),
            has_catch_all: false,
            retired: Counters::default(),
        }
    }
}

impl PolicyRegistry {
    #[inline]
    pub fn of(&mut self, key: &[u8]) -> &mut PolicyState {
        &mut self.states[self.prefixes.longest(key)]
    }

    /// Every policy that may cover a key that starts with `prefix`.
    pub fn under(&self, prefix: &[u8]) -> impl Iterator<Item = &PolicyState> {
        let first = self.states.partition_point(|state| state.prefix.as_bytes() < prefix);
        let longer = self.states[first..].iter();
        let longer = longer.take_while(move |state| state.prefix.as_bytes().starts_with(prefix));
        longer.chain([&self.states[self.prefixes.longest(prefix)]])
    }

    pub fn reset_counters(&mut self) {
        self.retired = Counters::default();
        for state in &mut self.states {
            state.counters = Counters::default();
            state.defence.restart_step();
        }
    }

    /// Prefixes that remain keep their counters, level, budget and breaker.
    pub fn reload(&mut self, mut policies: BTreeMap<String, Policy>) {
        self.has_catch_all = policies.contains_key("");
        policies.entry(String::new()).or_default();
        let mut old: BTreeMap<_, _> =
            self.states.drain(..).map(|state| (state.prefix.clone(), state)).collect();
        for (prefix, policy) in policies {
            let mut state = old.remove(&prefix).unwrap_or_default();
            if policy.breaker.is_none() {
                state.breaker = Breaker::default();
            }
            state.prefix = prefix;
            state.policy = policy;
            self.states.push(state);
        }
        old.values().for_each(|state| self.retired.add(&state.counters));
        let prefixes: Vec<&str> = self.states.iter().map(|state| state.prefix.as_str()).collect();
        self.prefixes = Prefixes::new(&prefixes);
    }

    /// Moves every defence on to `now`.
    pub fn advance(&mut self, now: Millis) -> Vec<LevelChange> {
        let advance = |state: &mut PolicyState| {
            let from = state.defence.level();
            state.defence.advance(state.policy.defence.as_ref(), state.counters.reads(), now);
            let to = state.defence.level();
            (from != to).then(|| LevelChange { prefix: state.prefix.clone(), from, to })
        };
        self.states.iter_mut().filter_map(advance).collect()
    }

    /// Those that the document names.
    pub fn configured(&self) -> &[PolicyState] {
        &self.states[usize::from(!self.has_catch_all)..]
    }

    pub fn total(&self) -> Counters {
        let mut total = self.retired.clone();
        self.states.iter().for_each(|state| total.add(&state.counters));
        total
    }
}
