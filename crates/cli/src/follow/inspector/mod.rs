//! Keeps checking the tables' ids against the filters, for what no rule has foreseen.

mod round;

use super::context::{Connections, Context, Fed, Notice};
use super::plan::Cache;
use crate::text::{one_line, printable};
use round::{Behind, Pass, Round};
use std::collections::HashMap;
use std::mem::take;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// It rests so many times as long as its queries took, within these bounds.
const REST: u32 = 120;
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(60);
const LONGEST_REST_OF_HIGHEST: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(50);
/// Fewer are a lock that somebody has held for a moment.
const FAILURES_REPORTED: u32 = 3;

/// By cache. It outlasts a session, or a follower that often reconnects would never end a pass.
pub type Passes = Arc<Mutex<HashMap<usize, Progress>>>;

pub struct Progress {
    fed: Fed,
    pass: Pass,
    pass_due: Instant,
    highest_due: Instant,
    /// In a row, with the last of them.
    failures: (u32, String),
}

/// Its thread ends when what this returns is dropped.
pub fn start(context: &Arc<Context>, passes: Passes) -> Sender<()> {
    let mut connections = Connections::default();
    context.repeat(move |context| {
        let (view, mut problems, mut oldest) = (context.view().clone(), Vec::new(), None);
        let filters = view.fed.iter().flatten().count();
        let passes = || passes.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, (cache, fed)) in view.plan.caches.iter().zip(view.fed).enumerate() {
            let Some(fed) = fed.filter(|_| !view.plan.is_in_trouble(index)) else { continue };
            let kept = passes().remove(&index).filter(|kept| kept.fed == fed);
            let mut progress = kept.unwrap_or_else(|| Progress::new(fed));
            progress.advance(context, &mut connections, (index, cache), filters);
            problems.extend(progress.problem(cache).map(|it| format!("{}: {it}", cache.name())));
            oldest = oldest.into_iter().chain([progress.pass.last_began_at]).min();
            passes().insert(index, progress);
        }
        context.status.set_inspection(oldest, problems);
        Ok(TICK)
    })
}

impl Progress {
    fn new(fed: Fed) -> Self {
        Self {
            fed,
            pass: Pass::default(),
            pass_due: Instant::now(),
            highest_due: Instant::now(),
            failures: Default::default(),
        }
    }

    /// Does what is due. So many `filters` share the database's time.
    fn advance(
        &mut self,
        context: &Context,
        connections: &mut Connections,
        (index, cache): (usize, &Cache),
        filters: usize,
    ) {
        let now = Instant::now();
        if now < self.pass_due.min(self.highest_due) {
            return;
        }
        let (mut pass, most) = (self.pass.clone(), context.config.inspect_rate.div_ceil(filters));
        let after = |spent: Duration, longest| {
            now + (spent * REST * filters as u32).clamp(SHORTEST_REST, longest)
        };
        let found = connections.with(context, |redis, database| {
            let mut round = Round::new(context, cache, database);
            if now >= self.highest_due {
                round.read_highest(&mut pass, most)?;
                self.highest_due = after(take(&mut round.spent), LONGEST_REST_OF_HIGHEST);
            }
            if now >= self.pass_due {
                round.read_on(&mut pass, most)?;
                self.pass_due = after(round.spent, LONGEST_REST);
            }
            round.find_missing(redis, &self.fed)
        });
        if found.is_err() {
            (self.pass_due, self.highest_due) =
                (Instant::now() + SHORTEST_REST, Instant::now() + SHORTEST_REST);
        }
        match found {
            Ok(finding) => {
                (self.pass, self.failures.0) = (pass, 0);
                if let Some(finding) = finding {
                    context.notify(Notice::Missed { cache: index, fed: self.fed.clone(), finding });
                }
            }
            Err(error) if error.is::<Behind>() => {}
            Err(error) => self.failures = (self.failures.0 + 1, one_line(&error)),
        }
    }

    fn problem(&self, cache: &Cache) -> Option<String> {
        let unwalked = cache.tables.iter().find(|table| table.index_to_walk().is_none());
        let unwalked = unwalked
            .map(|it| format!("{} has no index to read its ids by", printable(it.to_string())));
        (self.failures.0 >= FAILURES_REPORTED).then(|| self.failures.1.clone()).or(unwalked)
    }
}
