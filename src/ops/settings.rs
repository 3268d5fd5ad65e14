//! The `guard.*` settings.

use super::operation;
use super::state::{
    self, FILTER_MAX_BYTES, JOURNAL_MAX_BYTES, MEMORY_PERCENT, PROMOTION_WAIT_SECONDS,
    REPLICA_TIMEOUT_SECONDS, TAGS_MAX,
};
use crate::host::Context;
use crate::host::settings::{self, Number};
use guard_engine::policy;

pub fn register(ctx: &Context) -> Result<(), String> {
    settings::register_text(ctx, c"policies", set_policies)?;
    settings::register_number(
        ctx,
        c"filter-max-bytes",
        Number::Bytes { least: 1 },
        &FILTER_MAX_BYTES,
    )?;
    settings::register_number(
        ctx,
        c"journal-max-bytes",
        Number::Bytes { least: 0 },
        &JOURNAL_MAX_BYTES,
    )?;
    settings::register_number(ctx, c"tags-max", Number::Count { least: 1000 }, &TAGS_MAX)?;
    settings::register_number(ctx, c"memory-percent", Number::Percent, &MEMORY_PERCENT)?;
    settings::register_number(
        ctx,
        c"promotion-wait",
        Number::Count { least: 0 },
        &PROMOTION_WAIT_SECONDS,
    )?;
    // A healthy replica reports only once a second, and the server rounds that.
    let seconds = Number::Count { least: 3 };
    settings::register_number(ctx, c"replica-timeout", seconds, &REPLICA_TIMEOUT_SECONDS)?;
    settings::load(ctx)
}

fn set_policies(bytes: &[u8]) -> Result<String, String> {
    let text = policy::decode(bytes)?;
    let policies = policy::parse(&text)?;
    let lines = state::with(|cache| {
        state::count_lapses(cache);
        cache.policies.reload(policies);
        cache.tick();
        cache.take_log()
    });
    lines.iter().for_each(operation::log);
    Ok(text)
}
