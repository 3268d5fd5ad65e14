//! Reading arguments. Every error names the argument and what it accepts.

use guard_engine::duration::Bounds;
use guard_engine::tags::MOST_TAGS;
use guard_engine::token::Token;
use guard_engine::{Error, Millis, quoted};
use std::fmt::Display;
use std::ops::RangeInclusive;

pub trait Arg: AsRef<[u8]> + Copy {}

impl<A: AsRef<[u8]> + Copy> Arg for A {}

/// A keyword, and how many values follow it.
pub type Keyword = (&'static str, usize);
/// In place of that number, for TAGS, whose first value says it.
pub const COUNTED: usize = usize::MAX;

/// The first `N` arguments, and the rest.
#[inline]
pub fn leading<A: Arg, const N: usize>(args: &[A]) -> Result<([A; N], &[A]), Error> {
    let (first, rest) = args
        .split_first_chunk()
        .ok_or_else(|| Error::Refused("wrong number of arguments".to_owned()))?;
    Ok((*first, rest))
}

/// Up to `N` optional arguments that come before any keyword, and the rest.
#[inline]
pub fn positional<'a, A: Arg, const N: usize>(
    mut args: &'a [A],
    keywords: &[Keyword],
) -> ([Option<A>; N], &'a [A]) {
    let found = std::array::from_fn(|_| {
        let (arg, rest) =
            args.split_first().filter(|(arg, _)| find(keywords, arg.as_ref()).is_none())?;
        args = rest;
        Some(*arg)
    });
    (found, args)
}

/// A plain loop, so that each comparison is compiled for its keyword.
#[inline(always)]
#[allow(
    clippy::manual_find,
    clippy::needless_range_loop,
    reason = "an iterator's method is not inlined"
)]
fn find(keywords: &[Keyword], word: &[u8]) -> Option<usize> {
    for index in 0..keywords.len() {
        if is_keyword(word, keywords[index].0.as_bytes()) {
            return Some(index);
        }
    }
    None
}

#[inline(always)]
fn is_keyword(word: &[u8], name: &[u8]) -> bool {
    word.len() == name.len() && (word == name || word.eq_ignore_ascii_case(name))
}

/// The values after each keyword that is given, in the order of `keywords`.
#[inline(always)]
pub fn options<'a, A: Arg, const N: usize>(
    mut args: &'a [A],
    keywords: &[Keyword; N],
) -> Result<[Option<&'a [A]>; N], Error> {
    let mut found = [None; N];
    while let Some((word, rest)) = args.split_first() {
        let index =
            find(keywords, word.as_ref()).ok_or_else(|| unknown(word.as_ref(), keywords))?;
        let (name, count) = keywords[index];
        let count = if count == COUNTED { length_of_tags(rest, keywords)? } else { count };
        let (values, rest) = rest.split_at_checked(count).ok_or_else(|| incomplete(name, count))?;
        if found[index].replace(values).is_some() {
            return Err(Error::Refused(format!("option {name} is given twice")));
        }
        args = rest;
    }
    Ok(found)
}

/// How many values follow TAGS: its count, and so many tags. `rest` starts at the count.
fn length_of_tags<A: Arg>(rest: &[A], keywords: &[Keyword]) -> Result<usize, Error> {
    let Some((count, rest)) = rest.split_first() else { return Ok(1) };
    let count = whole("the count of TAGS", *count, 1..=MOST_TAGS as u64)? as usize;
    // Taken for tags, a token would make the fill unconditional.
    let is_token = |pair: &[A]| {
        pair[0].as_ref().eq_ignore_ascii_case(b"TOKEN") && Token::parse(pair[1].as_ref()).is_some()
    };
    let agrees = rest.split_at_checked(count).is_some_and(|(tags, after)| {
        !tags.windows(2).any(is_token)
            && after.first().is_none_or(|word| find(keywords, word.as_ref()).is_some())
    });
    let disagreement = || {
        Error::Refused(format!(
            "the count of TAGS is {count}, and exactly so many tags must follow it"
        ))
    };
    agrees.then_some(1 + count).ok_or_else(disagreement)
}

#[cold]
fn unknown(word: &[u8], keywords: &[Keyword]) -> Error {
    let names: Vec<&str> = keywords.iter().map(|(name, _)| *name).collect();
    let accepted = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    Error::Refused(format!("unknown option {}; this command takes {accepted}", quoted(word)))
}

#[cold]
fn incomplete(name: &str, count: usize) -> Error {
    Error::Refused(format!(
        "option {name} needs {}",
        if count == 1 { "a value" } else { "two values" }
    ))
}

#[inline]
pub fn one<A: Arg>(values: Option<&[A]>) -> Option<A> {
    values?.first().copied()
}

#[inline]
pub fn two<A: Arg>(values: Option<&[A]>) -> Option<(A, A)> {
    values?.first_chunk().map(|[first, second]| (*first, *second))
}

/// `parse` says what the argument must be, in words that follow its name.
#[inline]
pub fn parsed<T, E: Display>(
    name: &str,
    arg: impl Arg,
    parse: impl FnOnce(&[u8]) -> Result<T, E>,
) -> Result<T, Error> {
    parse(arg.as_ref())
        .map_err(|why| Error::Refused(format!("{name} {why} (got {})", quoted(arg.as_ref()))))
}

#[inline]
pub fn duration(name: &str, arg: impl Arg, bounds: Bounds) -> Result<Millis, Error> {
    parsed(name, arg, |text| bounds.parse(text))
}

#[inline]
pub fn some_duration(
    name: &str,
    arg: Option<impl Arg>,
    bounds: Bounds,
) -> Result<Option<Millis>, Error> {
    arg.map(|arg| duration(name, arg, bounds)).transpose()
}

/// Any number that is spelt in a few characters.
pub fn number<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(Some(text).filter(|text| text.len() <= 64)?).ok()?.parse().ok()
}

/// The usual spelling of a whole number, without the cost of making it text.
fn digits(text: &[u8]) -> Option<u64> {
    let add =
        |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    (1..=18).contains(&text.len()).then(|| text.iter().try_fold(0, add))?
}

pub fn whole(name: &str, arg: impl Arg, range: RangeInclusive<u64>) -> Result<u64, Error> {
    parsed(name, arg, |text| {
        let whole = digits(text).or_else(|| number(text)).filter(|whole| range.contains(whole));
        whole.ok_or_else(|| {
            format!("must be a whole number from {} to {}", range.start(), range.end())
        })
    })
}
