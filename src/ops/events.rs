//! What the module does when time passes or the server changes.

use super::{quoted, state, waiters, watching};
use crate::engine::zones::LevelChange;
use crate::host::events::{ServerEvent, on_info, on_server_event};
use crate::host::{Context, server};

pub fn subscribe(ctx: &Context) -> Result<(), String> {
    on_server_event(ctx, ServerEvent::Tick, |_| advance_defences())?;
    on_server_event(ctx, ServerEvent::Flush, waiters::check_all)?;
    on_server_event(ctx, ServerEvent::SwapDatabases, waiters::check_all)?;
    on_server_event(ctx, ServerEvent::RoleChanged, |ctx| {
        state::with(state::State::begin_epoch);
        waiters::check_all(ctx);
    })?;
    on_info(ctx, watching::totals)
}

pub fn advance_defences() {
    let now = server::now();
    for LevelChange { prefix, from, to } in state::with(|state| state.zones.advance(now)) {
        let line = format!("policy {}: defence level {to}, was {from}", quoted(prefix.as_bytes()));
        if to > from { server::warn(&line) } else { server::notice(&line) }
    }
}
