//! Keeps checking what no event announces: the prerequisites, the catalog, and the filters' fill.

use super::context::{Connections, Context, Notice};
use super::filters;
use super::plan::Plan;
use crate::filter_info::FilterInfo;
use crate::nodes::Router;
use anyhow::Result;
use dblog::Database;
use guard_engine::filter::State;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

const EVERY: Duration = Duration::from_secs(1);
/// A survey of many tables is slow, so the next waits so many times as long.
const REST: u32 = 200;
const LONGEST_REST: Duration = Duration::from_secs(10);

/// Its thread ends when what this returns is dropped.
pub fn start(context: &Arc<Context>) -> Sender<()> {
    let (mut connections, mut survey_at) = (Connections::default(), Instant::now() + EVERY);
    context.repeat(move |context| {
        let is_current = connections.with(context, |redis, database| {
            check_filters(context, redis)?;
            Ok(Instant::now() < survey_at || survey(context, (redis, database), &mut survey_at)?)
        });
        // After a failure the session looks for itself, with connections that it cannot do without.
        if !is_current.unwrap_or(false) {
            context.notify(Notice::Outdated);
        }
        Ok(EVERY)
    })
}

fn survey(
    context: &Context,
    (redis, database): (&mut Router, &mut dyn Database),
    next: &mut Instant,
) -> Result<bool> {
    let (start, plan) = (Instant::now(), context.view().plan.clone());
    let found = Plan::survey(&context.config, database, Some(&plan))?.with_claims(redis, true)?;
    *next = Instant::now() + LONGEST_REST.min(start.elapsed() * REST);
    Ok(found.is_same(&plan))
}

fn check_filters(context: &Context, redis: &mut Router) -> Result<()> {
    let view = context.view().clone();
    for (cache, (it, fed)) in view.plan.caches.iter().zip(view.fed).enumerate() {
        let Some(fed) = fed else { continue };
        let shards = Vec::from_iter(filters::read(redis, &it.filters)?.into_iter().flatten());
        // A commit would end an operator's suspension.
        let is_suspended = shards.iter().any(|shard| shard.state == State::Suspended);
        if shards.iter().any(FilterInfo::is_nearly_full) && !is_suspended {
            context.notify(Notice::Crowded { cache, fed });
        }
    }
    Ok(())
}
