//! The reads under way in this process, so that callers of one key share one request.

use crate::error::Result;
use crate::outcome::{Outcome, Refusal};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// Reads share a request only if they ask the same of it.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(crate) enum Freshness {
    Any,
    Fresh,
    Within(Duration),
}

type Route = (String, Freshness);

/// What makes some outcomes good for one read and not for another.
#[derive(Clone, Copy)]
pub(crate) struct Asker<Name> {
    pub caller: Option<Name>,
    /// Of its cache's local filter, which promises how recent an Absent is.
    pub copy_max_age: Option<Duration>,
}

#[derive(Clone)]
struct Landing {
    result: Result<Outcome>,
    asker: Asker<String>,
    /// Set where a caller who asked later may know of a newer row, and must not get this one.
    good_if_asked_by: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Flights(Mutex<HashMap<Route, Follower>>);

pub(crate) enum Role<'a> {
    Leader(Leader<'a>),
    Follower(Follower),
}

impl Flights {
    /// A flight older than `limit` may never land, so the caller leads a new one.
    pub fn join<'a>(
        &'a self,
        key: String,
        fresh: Freshness,
        asker: Asker<&'a str>,
        limit: Duration,
    ) -> Role<'a> {
        match self.0.lock().entry((key, fresh)) {
            Entry::Occupied(flight) if flight.get().begun.elapsed() < limit => {
                Role::Follower(flight.get().clone())
            }
            entry => {
                let leader = self.alone(entry.key().0.clone(), fresh, asker);
                entry.insert_entry(Follower {
                    landing: leader.landing.subscribe(),
                    begun: leader.begun,
                });
                Role::Leader(leader)
            }
        }
    }

    /// A flight that nobody can join.
    pub fn alone<'a>(&'a self, key: String, fresh: Freshness, asker: Asker<&'a str>) -> Leader<'a> {
        let landing = watch::Sender::new(None);
        Leader { flights: self, route: (key, fresh), asker, begun: Instant::now(), landing }
    }

    /// After a write, later callers must not join a read that began before it.
    pub fn detach(&self, key: &str) {
        let mut flying = self.0.lock();
        // No later caller takes the outcome of a read with `max_staleness` in any case.
        for fresh in [Freshness::Any, Freshness::Fresh] {
            flying.remove(&(key.to_owned(), fresh));
        }
    }

    pub fn detach_all(&self) {
        self.0.lock().clear();
    }
}

/// Dropped without landing, it sends its followers to try for themselves.
pub(crate) struct Leader<'a> {
    flights: &'a Flights,
    route: Route,
    asker: Asker<&'a str>,
    begun: Instant,
    landing: watch::Sender<Option<Landing>>,
}

impl Leader<'_> {
    pub fn key(&self) -> &str {
        &self.route.0
    }

    pub fn begun(&self) -> Instant {
        self.begun
    }

    pub fn land(self, result: Result<Outcome>, is_outdated: bool) {
        let Asker { caller, copy_max_age } = self.asker;
        let is_copied = copy_max_age.is_some() && matches!(result, Ok(Outcome::Absent));
        let good_if_asked_by = (is_outdated || is_copied).then_some(self.begun);
        let asker = Asker { caller: caller.map(str::to_owned), copy_max_age };
        let landing = self.landing.clone();
        // Leaves the table first, or a follower who must ask again would find this flight.
        drop(self);
        landing.send_replace(Some(Landing { result, asker, good_if_asked_by }));
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        let ours = self.landing.subscribe();
        let mut flying = self.flights.0.lock();
        if flying.get(&self.route).is_some_and(|flight| flight.landing.same_channel(&ours)) {
            flying.remove(&self.route);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Follower {
    landing: watch::Receiver<Option<Landing>>,
    begun: Instant,
}

impl Follower {
    /// `None` if the leader's outcome is not good for this caller, who must then ask again.
    pub async fn follow(
        mut self,
        asker: Asker<&str>,
        asked_at: Instant,
    ) -> Option<Result<Outcome>> {
        let landing = self.landing.wait_for(Option::is_some).await.ok()?.clone()?;
        let is_outdated = landing.good_if_asked_by.is_some_and(|limit| asked_at > limit);
        let is_anothers = match landing.result {
            Ok(Outcome::Refused(Refusal::Limited { .. } | Refusal::Challenge)) => {
                landing.asker.caller.as_deref() != asker.caller
            }
            Ok(Outcome::Absent) => landing.asker.copy_max_age != asker.copy_max_age,
            _ => false,
        };
        (!is_outdated && !is_anothers).then_some(landing.result)
    }
}
