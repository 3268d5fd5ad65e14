//! Tags: the TAGS option, and invalidating one.

use super::args::{Arg, COUNTED, Keyword, leading, one, options, some_duration};
use crate::host::{Context, Str};
use crate::ops::operation;
use guard_engine::cache::Invalidation;
use guard_engine::duration::Bounds;
use guard_engine::tags::{self, LONGEST_TAG, TagRecord};
use guard_engine::{Error, quoted};

pub const TAGS: Keyword = ("TAGS", COUNTED);

fn checked<A: Arg>(tag: A) -> Result<A, Error> {
    match tag.as_ref().len() <= LONGEST_TAG {
        true => Ok(tag),
        false => Err(Error::Refused(format!(
            "a tag must be at most {LONGEST_TAG} bytes (got {})",
            quoted(tag.as_ref())
        ))),
    }
}

/// The hashes of the tags after the count, as they are stored.
#[inline]
pub fn parse_tags<A: Arg>(values: Option<&[A]>) -> Result<Vec<u8>, Error> {
    let mut hashes = Vec::new();
    for tag in values.and_then(|values| values.get(1..)).unwrap_or_default() {
        hashes.extend(tags::hash(checked(*tag)?.as_ref()).to_le_bytes());
    }
    Ok(hashes)
}

pub fn parse_invalidation<A: Arg>(
    soft: Option<&[A]>,
    settle: Option<&[A]>,
) -> Result<Invalidation, Error> {
    Ok(Invalidation {
        soft: some_duration("SOFT", one(soft), Bounds::ANY)?.unwrap_or(0),
        settle: some_duration("SETTLE", one(settle), Bounds::ANY)?.unwrap_or(0),
    })
}

pub fn parse_invalidate_tag<A: Arg>(args: &[A]) -> Result<(A, Invalidation), Error> {
    let ([tag], rest) = leading(args)?;
    let [soft, settle] = options(rest, &[("SOFT", 1), ("SETTLE", 1)])?;
    Ok((checked(tag)?, parse_invalidation(soft, settle)?))
}

pub(super) fn invalidate(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let (tag, invalidation) = parse_invalidate_tag(args)?;
    operation::on_cache(ctx, |cache| cache.invalidate_tag(tag.bytes(), invalidation));
    ctx.reply_status(c"OK");
    Ok(())
}

/// Only a replica learns from it: a primary that is sent another's stream has a history of its own.
pub(super) fn apply(ctx: &mut Context, args: &[&Str]) -> Result<(), Error> {
    let ([record], _) = leading(args)?;
    let record = TagRecord::decode(record.bytes())?;
    if ctx.flags().is_replica() {
        operation::on_cache(ctx, |cache| cache.follow_tags(record));
    }
    ctx.reply_status(c"OK");
    Ok(())
}
