//! The feeds on the server: their keys, and the clients that are blocked on a barrier.

use super::types::{FeedType, FilterType};
use super::{operation, state};
use crate::host::blocking::{self, Waiting};
use crate::host::{Access, Blob, Context, Key, KeyEvent, Kind, Str};
use guard_engine::clock::Clock;
use guard_engine::feeds::{Awaiting, Feeds, Passage, Unblocked};
use guard_engine::filter::{Filter, Now};
use guard_engine::queue::Ticket;
use guard_engine::{Error, Millis};

fn on_feeds<R>(ctx: &Context, change: impl FnOnce(&mut Feeds, i32, (Clock, Now)) -> R) -> R {
    let database = ctx.database();
    operation::on_cache(ctx, |cache| {
        cache.with_feeds(database, |it, present| change(it, database, present))
    })
}

/// As `on_feeds`, with the filter that the key holds. Clients are unblocked once that is closed.
fn with_filter<R>(
    ctx: &mut Context,
    name: &Str,
    change: impl FnOnce(&mut Feeds, (i32, &[u8]), Option<&Filter>, (Clock, Now)) -> R,
) -> R {
    let place = (ctx.database(), name.bytes());
    let mut key = Key::new(ctx, name);
    let filter = key.open(Access::Consult).get::<FilterType>();
    let outcome = state::with(|cache| {
        cache.with_feeds(place.0, |it, present| change(it, place, filter, present))
    });
    operation::on_cache(key.close(), |_| outcome)
}

pub fn store(ctx: &mut Context, name: &Str, declaration: &[u8]) -> Result<(), Error> {
    let mut key = Key::new(ctx, name);
    let open = key.open(Access::Write);
    let is_stored = match open.get::<FeedType>() {
        None if open.kind() != Kind::Absent => return Err(Error::WrongType("key")),
        stored => stored == Some(declaration),
    };
    on_feeds(key.ctx(), |feeds, database, _| feeds.declare(database, declaration, false))?;
    if let Some(blob) = (!is_stored).then(|| Blob::concat(&[declaration])).flatten() {
        key.open(Access::Write).set::<FeedType>(blob, None);
        key.ctx().replicate_verbatim();
        key.close().announce(name, &[KeyEvent::module(c"guard.feedset")]);
    }
    Ok(())
}

pub fn open(ctx: &Context, declaration: &[u8], session: Option<u64>) -> Result<(), Error> {
    on_feeds(ctx, |feeds, database, (_, now)| {
        let index = feeds.declare(database, declaration, false)?;
        session.inspect(|session| feeds.open_session(index, *session, now));
        Ok(())
    })
}

pub fn remove(ctx: &Context, name: &Str) -> bool {
    ctx.replicate_keyless(c"GUARD.FEEDDEL", name.bytes());
    on_feeds(ctx, |feeds, database, _| feeds.remove(database, name.bytes()))
}

pub fn begin_barrier(ctx: &mut Context, key: &Str, timeout: Millis) -> Result<(), Error> {
    ensure_may_block(ctx)?;
    let awaiting = with_filter(ctx, key, |feeds, place, filter, present| {
        feeds.begin_barrier(place, filter, timeout, present)
    });
    reply_or_block(ctx, key, awaiting, timeout);
    Ok(())
}

/// It blocks on `key` only so that a cluster redirects it when that slot moves.
pub fn listen(
    ctx: &mut Context,
    key: &Str,
    (name, session): (&[u8], u64),
    after: u64,
    timeout: Millis,
) -> Result<(), Error> {
    ensure_may_block(ctx)?;
    let awaiting = on_feeds(ctx, |feeds, database, (_, now)| {
        feeds.listen((database, name), session, after, now)
    });
    reply_or_block(ctx, key, awaiting, timeout);
    Ok(())
}

pub fn filter_marked(ctx: &mut Context, name: &Str) {
    if state::with(|cache| cache.feeds.waiters() > 0) {
        with_filter(ctx, name, |feeds, place, filter, present| {
            filter.inspect(|filter| feeds.filter_marked(place, filter, present));
        });
    }
}

fn ensure_may_block(ctx: &Context) -> Result<(), Error> {
    match ctx.flags().is_atomic() {
        true => Err(Error::Refused("it must block, and cannot in MULTI or a script".to_owned())),
        false => Ok(()),
    }
}

fn reply_or_block(ctx: &mut Context, key: &Str, awaiting: Awaiting, timeout: Millis) {
    match awaiting {
        Awaiting::Over(outcome) => reply(ctx, outcome),
        Awaiting::Blocked(ticket) => {
            if !blocking::block::<Barriers>(ctx, key, ticket, timeout) {
                Barriers::ended(ctx, ticket);
            }
        }
    }
}

fn reply(ctx: &Context, outcome: Unblocked) {
    match outcome {
        Unblocked::Barrier(Passage { ending, proof }) => {
            ctx.reply_array(2);
            ctx.reply_status(ending.name());
            ctx.reply_bytes_or_nil(proof);
        }
        Unblocked::Listener(Some(number)) => ctx.reply_count(number),
        Unblocked::Listener(None) => ctx.reply_nil(),
    }
}

struct Barriers;

impl Waiting for Barriers {
    /// What the key holds is nothing to them.
    fn signalled(_: &mut Context, _: Ticket, _: &Str) -> bool {
        false
    }

    fn ended(ctx: &mut Context, ticket: Ticket) {
        if let Some(outcome) = state::with(|cache| cache.feeds.end_wait(ticket)) {
            reply(ctx, outcome);
        }
    }

    fn forget(ticket: Ticket) {
        state::with(|cache| cache.feeds.end_wait(ticket));
    }
}
