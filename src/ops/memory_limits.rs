//! How the server stands against its memory limits, for `engine::memory_limits` to judge.

use super::state::FILTER_MAX_BYTES;
use crate::engine::Error;
use crate::engine::memory_limits::{Memory, fits_layer};
use crate::host::{Context, memory};
use std::sync::atomic::Ordering;

#[inline]
pub fn read(ctx: &Context) -> Memory {
    let flags = ctx.flags();
    if flags.is_over_maxmemory() {
        let evicts = flags.evicts();
        let is_stuck = evicts && ctx.refuses_to_grow();
        return Memory::Over { evicts, is_stuck, ratio: memory::used_ratio() };
    }
    if flags.is_near_maxmemory() { Memory::Near } else { Memory::Plenty }
}

/// For `new` more bytes of bits, which bring a generation to `total`.
pub fn ensure_for_filter(ctx: &Context, new: u64, total: u64) -> Result<(), Error> {
    let most = FILTER_MAX_BYTES.load(Ordering::Relaxed);
    // A replica must follow its primary, whatever its own settings.
    let has_limits = !ctx.flags().is_replay();
    if has_limits && total > most {
        return Err(Error::Refused(format!(
            "that capacity and error-rate need {total} bytes, and guard.filter-max-bytes is {most}"
        )));
    }
    let lack =
        |why| Error::NoMemory(format!("that capacity and error-rate need {new} bytes, {why}"));
    let ratio = memory::ratio_with(new).ok_or_else(|| lack("which cannot be allocated"))?;
    if has_limits && !fits_layer(read(ctx), ctx.flags().evicts(), memory::used_ratio(), ratio) {
        return Err(lack("which do not fit in 'maxmemory'"));
    }
    Ok(())
}
