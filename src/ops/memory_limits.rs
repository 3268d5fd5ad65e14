//! How the server stands against its memory limits, for `engine::memory_limits` to judge.

use super::state::{FILTER_MAX_BYTES, MEMORY_PERCENT, MEMORY_SHARE};
use crate::host::{Context, Key, memory};
use guard_engine::Error;
use guard_engine::memory_limits::{Memory, fits_layer, share_of};
use std::sync::atomic::Ordering;

pub fn follow_settings(ctx: &mut Context) {
    let maxmemory = ctx.info(c"memory").number("maxmemory").unwrap_or(0);
    let share = share_of(maxmemory, MEMORY_PERCENT.load(Ordering::Relaxed));
    MEMORY_SHARE.store(share, Ordering::Relaxed);
}

/// It closes the key only where the server has to be asked.
#[inline]
pub fn read(key: &mut Key) -> Memory {
    let flags = key.ctx().flags();
    if flags.is_over_maxmemory() {
        let evicts = flags.evicts();
        let is_stuck = evicts && key.close().refuses_to_grow();
        return Memory::Over { evicts, is_stuck, ratio: memory::used_ratio() };
    }
    if flags.is_near_maxmemory() { Memory::Near } else { Memory::Plenty }
}

/// For `new` more bytes of bits, which bring a generation to `total`.
pub fn ensure_for_filter(key: &mut Key, new: u64, total: u64) -> Result<(), Error> {
    let flags = key.ctx().flags();
    let most = FILTER_MAX_BYTES.load(Ordering::Relaxed);
    // A replica must follow its primary, whatever its own settings.
    let has_limits = !flags.is_replay();
    if has_limits && total > most {
        return Err(Error::Refused(format!(
            "that capacity and error-rate need {total} bytes, and guard.filter-max-bytes is {most}"
        )));
    }
    let lack =
        |why| Error::NoMemory(format!("that capacity and error-rate need {new} bytes, {why}"));
    let ratio = memory::ratio_with(new).ok_or_else(|| lack("which cannot be allocated"))?;
    if has_limits && !fits_layer(read(key), flags.evicts(), memory::used_ratio(), ratio) {
        return Err(lack("which do not fit in 'maxmemory'"));
    }
    Ok(())
}
