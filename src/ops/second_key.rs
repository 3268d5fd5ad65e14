//! The checks on the key after `FILTER` that the server may have missed.
//!
//! It finds that key by searching for the word, so a caller or a proof named `filter` misleads its ACL check.
//! Redis 7 and Valkey also route a command by its first key alone.

use crate::host::{Access, Context, Key, Kind, OwnedStr, Str, server};
use guard_engine::{Error, cluster_slot};
use std::ffi::CStr;

const KEYWORD: &[u8] = b"FILTER";
const NO_ID: &str = "ERR option FILTER needs two values";

#[inline(always)]
pub fn check_access(
    ctx: &mut Context,
    command: &CStr,
    key: &Str,
    filter: &Str,
    free_texts: [Option<&Str>; 2],
) -> Result<(), Error> {
    let mut is_denied = |text: Option<&Str>| {
        text.is_some_and(|it| is_denied_behind(it, ctx, command, [key, filter]))
    };
    if is_denied(free_texts[0]) || is_denied(free_texts[1]) {
        return Err(Error::NoPermission);
    }
    check_slot(key, filter)
}

fn is_denied_behind(text: &Str, ctx: &mut Context, command: &CStr, keys: [&Str; 2]) -> bool {
    // The server's comparison ends at a NUL, so the start of a name is enough to mislead it.
    let start = text.bytes().get(..KEYWORD.len());
    // Without its id, the call ends in our own parser.
    start.is_some_and(|start| start.eq_ignore_ascii_case(KEYWORD))
        && !ctx.acl_allows(command, &[keys[0], &OwnedStr::new(KEYWORD), keys[1]], NO_ID)
}

#[inline]
pub fn check_slot(key: &Str, filter: &Str) -> Result<(), Error> {
    if server::is_cluster() && !cluster_slot::is_shared(key.bytes(), filter.bytes()) {
        return Err(Error::CrossSlot);
    }
    Ok(())
}

/// While a slot moves, a filter that is missing here may be on the other node.
pub fn check_not_moving(ctx: &mut Context, key: &Str, filter: &Str) -> Result<(), Error> {
    if server::is_cluster()
        && Key::new(ctx, filter).open(Access::Consult).kind() == Kind::Absent
        && ctx.is_redirected(&[key, filter])
    {
        return Err(Error::SlotIsMoving);
    }
    Ok(())
}
