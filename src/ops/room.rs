//! Whether there is memory for something new.

use super::{Error, settings};
use crate::host::{Flags, memory};

/// A server that evicts hovers around `maxmemory`, and is only stuck when it is well past it.
const STUCK_RATIO: f32 = 1.05;
/// The most of `maxmemory` that one new filter layer may claim by evicting other keys.
const EVICTABLE_SHARE: f32 = 0.5;

/// For a lease or another small key.
pub fn has_some(flags: Flags) -> bool {
    !flags.is_over_maxmemory() || (flags.evicts() && memory::used_ratio() < STUCK_RATIO)
}

pub fn ensure_some(flags: Flags) -> Result<(), Error> {
    let refusal =
        || Error::NoMemory("command not allowed when used memory > 'maxmemory'.".to_owned());
    has_some(flags).then_some(()).ok_or_else(refusal)
}

/// For `new` more bytes of bits, which bring a generation to `total`.
pub fn ensure_for_filter(flags: Flags, new: u64, total: u64) -> Result<(), Error> {
    let most = settings::filter_max_bytes();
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
    let can_evict =
        flags.evicts() && has_some(flags) && ratio - memory::used_ratio() <= EVICTABLE_SHARE;
    if has_limits && ratio > 1.0 && !can_evict {
        return Err(lack("which do not fit in 'maxmemory'"));
    }
    Ok(())
}
