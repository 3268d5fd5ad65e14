//! `guard.policies` and `guard.filter-max-bytes`.

use super::{events, state};
use crate::engine::policy;
use crate::host::{Context, settings};
use std::sync::atomic::{AtomicU64, Ordering};

static FILTER_MAX_BYTES: AtomicU64 = AtomicU64::new(512 << 20);

pub fn register(ctx: &Context) -> Result<(), String> {
    settings::register_text(ctx, c"policies", set_policies)?;
    settings::register_bytes(ctx, c"filter-max-bytes", &FILTER_MAX_BYTES)?;
    settings::load(ctx)
}

pub fn filter_max_bytes() -> u64 {
    FILTER_MAX_BYTES.load(Ordering::Relaxed)
}

fn set_policies(bytes: &[u8]) -> Result<String, String> {
    let text = policy::decode(bytes)?;
    let policies = policy::parse(&text)?;
    state::with(|state| state.zones.reload(policies));
    events::advance_defences();
    Ok(text)
}
