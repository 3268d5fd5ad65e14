//! The table of commands. A handler parses, runs one operation and replies.
//!
//! Parsers take any bytes as arguments, so that they can be fuzzed without a server.

pub mod args;
pub mod builds;
pub mod feeds;
pub mod filters;
pub mod locks;
pub mod read;
mod stats;
pub mod sync;
pub mod tags;
pub mod throttle;
pub mod write;

use crate::host::command::{self, Command, Handler, KeyUse, Keys};
use crate::host::{Context, Str};
use crate::ops::{self, events};
use guard_engine::Error;

/// Command flags, and ACL categories.
type Class = (&'static str, &'static str);

/// `readonly` beside `write` makes CLIENT TRACKING see it. No `deny-oom`, which would refuse hits.
/// Not in `@read`, which would let a reader hold a key's lease.
const READ_THROUGH: Class = ("write readonly fast", "write fast");
const READ: Class = ("readonly fast", "read fast");
/// Allowed at maxmemory: it frees memory, or checks for itself before it makes a key.
const WRITE: Class = ("write fast", "write fast");
const STORE: Class = ("write deny-oom fast", "write fast");
const BULK_WRITE: Class = ("write", "write slow");
/// It changes no key, but must not run on a primary that is paused for a failover or cut off.
const AS_WRITE: Class = ("write", "write slow");
const REPORT: Class = ("allow-loading allow-stale", "read slow");
/// As KEYS and RESTORE are: one shows any key's name, and the other writes raw state.
const REVEALING: Class = ("allow-loading allow-stale", "read slow dangerous");
const ADMIN: Class = ("admin allow-loading allow-stale", "admin slow dangerous");
const RAW: Class = ("write", "write slow dangerous");

const READS: Keys = Keys::First(KeyUse::Read);
const WRITES: Keys = Keys::First(KeyUse::Write);
const BOTH: Keys = Keys::First(KeyUse::ReadWrite);
const BOTH_AND_FILTER: Keys = Keys::FirstAndAfter(KeyUse::ReadWrite, c"FILTER", KeyUse::Read);
const READS_AND_FILTER: Keys = Keys::FirstAndAfter(KeyUse::Read, c"FILTER", KeyUse::Read);
const WRITES_AND_FILTER: Keys = Keys::FirstAndAfter(KeyUse::Write, c"FILTER", KeyUse::Write);

const fn is_write((flags, _): Class) -> bool {
    matches!(flags.as_bytes(), [b'w', b'r', b'i', b't', b'e', ..])
}

macro_rules! table {
    ($($name:literal $syntax:literal, $class:expr, $keys:expr, $handler:path, $summary:literal;)*) => {
        &[$(Command {
            name: $name,
            syntax: $syntax,
            summary: $summary,
            flags: $class.0,
            categories: $class.1,
            keys: $keys,
            handler: Handler::new(|ctx: &mut Context, args: &[&Str]| {
                if const { is_write($class) } {
                    events::refuse_on_a_replica(ctx)?;
                }
                $handler(ctx, args)
            }),
        }),*]
    };
}

const TABLE: &[Command] = table! {
    "guard.get" "key [FILTER filter id] [WAIT duration] [LEASE duration] [FRESH] [CALLER name] [BRIEF] [GATE answer] [AFTER proof] [MAXSTALE duration]",
        READ_THROUGH, BOTH_AND_FILTER, read::get,
        "Returns a cached value, or a lease to load it, or the reason for neither.";
    "guard.get_ro" "key [FILTER filter id] [FRESH] [BRIEF] [GATE answer]",
        READ, READS_AND_FILTER, read::get_read_only,
        "Reads as GUARD.GET does, but never takes a lease.";
    "guard.explain" "key [FILTER filter id] [CALLER name] [GATE answer]",
        READ, READS_AND_FILTER, read::explain,
        "Says what GUARD.GET would answer and why, and changes nothing.";
    "guard.await" "key timeout",
        AS_WRITE, READS, feeds::await_feed,
        "Waits until the key's follower has applied all that the database has committed.";
    "guard.setjitter" "key value [ttl [jitter]] [STALE duration|FOREVER] [EARLY duration] [TOKEN token] [SINCE checkpoint] [TAGS count tag [tag ...]]",
        STORE, WRITES, write::set_jitter,
        "Caches a value for its TTL plus a random part.";
    "guard.checkpoint" "",
        WRITE, Keys::AllShards, write::checkpoint,
        "Returns what lets a later write store its value only if its key has not been written since.";
    "guard.expirejitter" "key ttl [jitter]",
        WRITE, WRITES, write::expire_jitter,
        "Sets a key's TTL, plus a random part.";
    "guard.setnull" "key [ttl] [DELETED] [TOKEN token] [SINCE checkpoint] [TAGS count tag [tag ...]]",
        STORE, WRITES, write::set_null,
        "Records that a row does not exist.";
    "guard.invalidate" "key [FILTER filter id] [SOFT duration] [SETTLE duration] [CACHED] [KEEPVALUE]",
        WRITE, WRITES_AND_FILTER, write::invalidate,
        "Drops a cached value, voids its tokens and adds its id to a filter.";
    "guard.invalidatetag" "tag [SOFT duration] [SETTLE duration]",
        WRITE, Keys::AllShards, tags::invalidate,
        "Drops every value and marker with a tag, and stops loads in flight from putting one back.";
    "guard.lock" "key duration [WAIT duration] [TOKEN token] [FENCE] [DETAILS]",
        STORE, BOTH, locks::lock,
        "Takes a lock, waiting in turn if asked to.";
    "guard.verify" "key token [RENEW duration] [SENTINEL view]",
        WRITE, BOTH, locks::verify,
        "Tells a lock's holder its time left, and how many replicas lack it.";
    "guard.unlock" "key token [BACKOFF duration] [BATCH name]",
        WRITE, BOTH, locks::unlock,
        "Ends a lock or a lease that the token holds.";
    "guard.renew" "key token duration [LIMIT duration]",
        WRITE, BOTH, locks::renew,
        "Sets the time left of a lock or a lease that the token holds.";
    "guard.bfadd" "filter id [id ...]",
        WRITE, WRITES, filters::add,
        "Adds ids to a filter.";
    "guard.bfexists" "filter id",
        READ, READS, filters::exists,
        "Tells whether a filter may hold an id.";
    "guard.bfmexists" "filter id [id ...]",
        READ, READS, filters::exists_each,
        "Tells whether a filter may hold each of several ids.";
    "guard.bfcheck" "filter id [GATE] [AGE] [AFTER proof]",
        READ, READS, filters::check,
        "Returns 0 only where GUARD.GET would say ABSENT.";
    "guard.bfreserve" "filter error-rate capacity [EXPANSION n] [NONSCALING] [COMPACT] [TOKEN token]",
        BULK_WRITE, WRITES, builds::reserve,
        "Starts building a filter's next generation.";
    "guard.bfclaim" "filter error-rate capacity EVERY duration [FORCE] [TOKEN token]",
        BULK_WRITE, WRITES, builds::claim,
        "Starts building a filter's next generation if that is due, or says when to ask again.";
    "guard.bfload" "filter token [id [id ...]]",
        BULK_WRITE, WRITES, builds::load,
        "Adds ids to the generation being built.";
    "guard.bfcommit" "filter token [TRUST duration]",
        BULK_WRITE, WRITES, builds::commit,
        "Swaps in the generation being built, and turns the gate on.";
    "guard.bfabort" "filter token",
        BULK_WRITE, WRITES, builds::abort,
        "Drops the generation being built.";
    "guard.bfmark" "filter time TRUST duration [UNBROKEN] [GENERATION n]",
        WRITE, WRITES, filters::mark,
        "States that a filter holds every row committed before a time, and gates for a while after it.";
    "guard.bfsuspend" "filter [LOST]",
        WRITE, WRITES, filters::suspend,
        "Opens a filter's gate until the next commit.";
    "guard.bftrust" "filter",
        WRITE, WRITES, filters::trust,
        "Turns an inherited filter's gate on, for a caller who knows that it has lost no add.";
    "guard.bfinfo" "filter",
        READ, READS, filters::info,
        "Describes a filter.";
    "guard.bfsync" "filter cursor [MAXBYTES n] [PREFIX prefix]",
        AS_WRITE, READS, sync::sync,
        "Brings a client's copy of a filter up to date.";
    "guard.feedset" "key declaration",
        WRITE, WRITES, feeds::set,
        "For a follower: stores which keys it keeps current.";
    "guard.feedopen" "declaration [SESSION n]",
        WRITE, Keys::AllShards, feeds::open,
        "For a follower: tells this node which keys it keeps current, and begins a session.";
    "guard.feedwait" "key name session after timeout",
        AS_WRITE, READS, feeds::wait,
        "For a follower: waits until a barrier needs a round.";
    "guard.feedmark" "name session standings [MARK time trust] [ROUND n]",
        WRITE, Keys::AllShards, feeds::mark,
        "For a follower: says how far it has come, and releases the barriers of a round.";
    "guard.feeddel" "name",
        WRITE, Keys::AllShards, feeds::delete,
        "Makes this node forget a follower.";
    "guard.throttle" "key limit window [COST n]",
        WRITE, BOTH, throttle::throttle,
        "Counts a call against a sliding window.";
    "guard.policy" "key",
        REPORT, READS, stats::policy,
        "Returns the policy in force for a key, as JSON.";
    "guard.stats" "",
        REPORT, Keys::None, stats::stats,
        "Returns this node's counters, in total and by policy, as JSON.";
    "guard.resetstat" "",
        ADMIN, Keys::None, stats::reset,
        "Sets this node's counters to zero.";
    "guard.hotkeys" "[count]",
        REVEALING, Keys::None, stats::hot_keys,
        "Returns the most-read keys and their reads a second.";
    "guard.apply" "key record [data]",
        RAW, WRITES, apply,
        "Internal: carries a key's state to replicas and the AOF.";
    "guard.applytag" "record",
        RAW, Keys::None, tags::apply,
        "Internal: carries the history of tags to replicas.";
};

pub(crate) fn register(ctx: &Context) -> Result<(), String> {
    command::register(ctx, "guard", TABLE)
}

fn apply(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([key, record], data) = args::leading(args)?;
    ops::apply::apply(ctx, key, record.bytes(), data)?;
    ctx.reply_status(c"OK");
    Ok(())
}
