//! Keeps checking the tables' ids against the filters, for what no rule has foreseen.

mod round;

use super::context::{Connections, Context, Fed, Notice};
use super::plan::Cache;
use crate::text::{one_line, printable};
use round::{Behind, Pass, Round};
use std::collections::HashMap;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// It rests so many times as long as its queries took, within these bounds.
const REST: u32 = 120;
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(5);
/// Fewer are a lock that somebody has held for a moment.
const FAILURES_REPORTED: u32 = 3;

/// By cache. It outlasts a session, or a follower that often reconnects would never end a pass.
pub type Passes = Arc<Mutex<HashMap<usize, Progress>>>;

pub struct Progress {
    fed: Fed,
    pass: Pass,
    highest_due: Instant,
    /// In a row, with the last of them.
    failures: (u32, String),
}

fn rest_after(spent: Duration) -> Duration {
    (spent * REST).clamp(SHORTEST_REST, LONGEST_REST)
}

/// Its thread ends when what this returns is dropped.
pub fn start(context: &Arc<Context>, passes: Passes) -> Sender<()> {
    let mut connections = Connections::default();
    context.repeat(move |context| {
        let (view, start) = (context.view().clone(), Instant::now());
        let (mut spent, mut problems, mut oldest) = (Duration::ZERO, Vec::new(), None);
        let most = context.config.inspect_rate.div_ceil(view.fed.iter().flatten().count().max(1));
        let passes = || passes.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, (cache, fed)) in view.plan.caches.iter().zip(view.fed).enumerate() {
            let Some(fed) = fed.filter(|_| !view.plan.is_in_trouble(index)) else { continue };
            let kept = passes().remove(&index).filter(|kept| kept.fed == fed);
            let mut progress = kept.unwrap_or_else(|| Progress::new(fed));
            spent += progress.advance(context, &mut connections, (index, cache), most);
            problems.extend(progress.problem(cache).map(|it| format!("{}: {it}", cache.name())));
            oldest = oldest.into_iter().chain([progress.pass.last_began_at]).min();
            passes().insert(index, progress);
        }
        context.status.set_inspection(oldest, problems);
        Ok(rest_after(spent).saturating_sub(start.elapsed()).max(SHORTEST_REST / 2))
    })
}

impl Progress {
    fn new(fed: Fed) -> Self {
        Self {
            fed,
            pass: Pass::default(),
            highest_due: Instant::now(),
            failures: Default::default(),
        }
    }

    /// Returns the time that the database spent on the pass.
    fn advance(
        &mut self,
        context: &Context,
        connections: &mut Connections,
        (index, cache): (usize, &Cache),
        most: usize,
    ) -> Duration {
        let (mut pass, mut spent) = (self.pass.clone(), Duration::ZERO);
        let found = connections.with(context, |redis, database| {
            let (mut round, now) = (Round::new(context, cache, database), Instant::now());
            if now >= self.highest_due {
                round.read_highest(&mut pass, most)?;
                self.highest_due = now + rest_after(std::mem::take(&mut round.spent));
            }
            round.read_on(&mut pass, most)?;
            spent = round.spent;
            round.find_missing(redis, &self.fed)
        });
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
        spent
    }

    fn problem(&self, cache: &Cache) -> Option<String> {
        let unwalked = cache.tables.iter().find(|table| table.index_to_walk().is_none());
        let unwalked = unwalked
            .map(|it| format!("{} has no index to read its ids by", printable(it.to_string())));
        (self.failures.0 >= FAILURES_REPORTED).then(|| self.failures.1.clone()).or(unwalked)
    }
}
