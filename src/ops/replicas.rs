//! Learns from the server how far its replicas have come, and which of them could be promoted.

use super::state::{self, REPLICA_TIMEOUT_SECONDS};
use crate::host::{Context, events, server};
use guard_engine::Millis;
use guard_engine::duration::SECOND;
use guard_engine::replicas::{Candidate, Link, Round, sentinel};
use std::sync::atomic::Ordering;

/// Returns the primary's own offset.
fn survey(ctx: &mut Context) -> u64 {
    let info = ctx.info(c"replication");
    let fields = (0..).map_while(|index| info.text(&format!("slave{index}")));
    let links = fields.filter_map(Link::parse).collect();
    state::with(|cache| {
        cache.replicas.has_backlog = info.number("repl_backlog_active") != Some(0);
        cache.replicas.survey(links, cache.clock.steady());
    });
    info.number("master_repl_offset").unwrap_or(u64::MAX)
}

pub fn survey_soon(ctx: &Context) {
    events::soon(ctx, |ctx| {
        if !ctx.flags().is_replica() {
            survey(ctx);
        }
    });
}

/// One round serves all the locks of a turn of the server's event loop.
pub fn begin_round_soon(ctx: &Context) {
    events::soon(ctx, |ctx| {
        let is_wanted = state::with(|cache| cache.replicas.is_round_wanted());
        if is_wanted && !ctx.flags().is_replica() && !server::writes_are_paused() {
            let offset = survey(ctx);
            state::with(|cache| cache.replicas.begin_round(offset));
            ctx.ask_for_offsets();
        }
    });
}

/// On a primary that is not paused.
pub fn tick(ctx: &mut Context) {
    if !state::with(|cache| cache.replicas.needs_surveys()) {
        return;
    }
    survey(ctx);
    let (is_round_late, is_anyone_behind) = state::with(|cache| {
        (cache.replicas.is_round_wanted(), cache.replicas.is_anyone_behind(cache.clock.steady()))
    });
    if is_round_late {
        begin_round_soon(ctx);
    }
    if is_anyone_behind && let Some(nodes) = ctx.cluster_replicas() {
        let candidates = Vec::from_iter(nodes.into_iter().map(|node| Candidate {
            address: node.address,
            can_be_promoted: !node.is_out_of_the_running,
        }));
        let is_any_silent = state::with(|cache| {
            cache.replicas.review_by_cluster(&candidates, cache.clock.steady());
            cache.replicas.silent(cache.clock.steady()) > 0
        });
        if is_any_silent && let Some(age) = oldest_promotable_data(ctx) {
            state::with(|it| {
                it.replicas.give_up_unless_heard(it.clock.steady().saturating_sub(age))
            });
        }
    }
}

/// By the cluster's own rule, if the replicas' settings are as this node's. `None` for no limit.
fn oldest_promotable_data(ctx: &mut Context) -> Option<Millis> {
    let mut number = |name: &[u8]| str::from_utf8(&ctx.setting(name)?).ok()?.parse::<u64>().ok();
    let factor = number(b"cluster-replica-validity-factor").filter(|factor| *factor > 0)?;
    let ping_period = number(b"repl-ping-replica-period")? * SECOND;
    Some(number(b"cluster-node-timeout")?.saturating_mul(factor + 1).saturating_add(ping_period))
}

/// How many replicas that could be promoted have yet to answer the round. A caller that has a
/// `view`, even an empty one, says that Sentinel decides which those are.
pub fn missing(ctx: &mut Context, round: Round, view: Option<&[u8]>) -> usize {
    if state::with(|cache| cache.replicas.missing(round, 0)) == 0 {
        return 0;
    }
    survey(ctx);
    let said = view.filter(|view| !view.is_empty()).and_then(|view| {
        sentinel::parse(&String::from_utf8_lossy(view), ctx.info(c"server").text("run_id")?)
    });
    let timeout = match view.is_some() || server::is_cluster() {
        true => Millis::MAX,
        false => REPLICA_TIMEOUT_SECONDS.load(Ordering::Relaxed).saturating_mul(SECOND),
    };
    state::with(|cache| {
        let now = cache.clock.steady();
        said.inspect(|view| cache.replicas.review_by_sentinel(view, now));
        cache.replicas.missing(round, now.saturating_sub(timeout))
    })
}
