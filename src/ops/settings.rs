//! `guard.policies` and `guard.filter-max-bytes`.

use super::operation;
use super::state::{self, FILTER_MAX_BYTES};
use crate::engine::policy;
use crate::host::{Context, settings};

pub fn register(ctx: &Context) -> Result<(), String> {
    settings::register_text(ctx, c"policies", set_policies)?;
    settings::register_bytes(ctx, c"filter-max-bytes", &FILTER_MAX_BYTES)?;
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
