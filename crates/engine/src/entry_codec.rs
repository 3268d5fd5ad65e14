//! An entry as bytes: a head, then a body of its tags' hashes and its value. Memory, dumps and replication all use this form.
//!
//! The head is a kind and its fields, a count of sections, and the sections, each with a number and a
//! length. A value at rest has no sections, which keeps its head to 20 bytes.

use super::codec::{Damaged, Reader, Writer, ensure, unless_zero};
use super::entry::{Content, Entry};
use super::lease::{GRACE, Lease};
use super::tags::{HASH_BYTES, MOST_TAGS, Stamp, Tags};
use super::{FOREVER, Millis};

const NOTHING: u8 = 0;
const VALUE: u8 = 1;
const NULL: u8 = 2;
/// Format version 2. Their tags' stamp and count follow their times.
const TAGGED_VALUE: u8 = 3;
const TAGGED_NULL: u8 = 4;

/// In place of the early window, which is never so long.
const OUTDATED: Millis = FOREVER;

const LEASE: u8 = 1;
const BACKOFF: u8 = 2;
const SETTLE: u8 = 3;

/// The head of an untagged value with no sections.
const VALUE_AT_REST_BYTES: usize = 20;
const LEASE_BYTES: u16 = 42;
const TIME_BYTES: u16 = 6;

#[derive(Debug, PartialEq)]
pub struct Body<'a> {
    pub hashes: &'a [u8],
    pub value: &'a [u8],
}

impl Entry {
    /// Those of the two that it has, in their stored order.
    pub fn body_parts<T>(&self, hashes: T, value: T) -> impl Iterator<Item = T> + use<T> {
        self.tags.map(|_| hashes).into_iter().chain(self.content.is_value().then_some(value))
    }

    pub fn has_body(&self) -> bool {
        self.tags.is_some() || self.content.is_value()
    }

    pub fn is_body(&self, parts: &[impl AsRef<[u8]>]) -> bool {
        self.body_parts((), ()).count() == parts.len()
            && self.tags.is_none_or(|_| parts[0].as_ref().len() == self.hash_bytes())
    }

    pub fn has_the_same_body_as(&self, other: &Self) -> bool {
        self.content.is_value() == other.content.is_value()
            && self.hash_bytes() == other.hash_bytes()
    }

    #[inline]
    fn hash_bytes(&self) -> usize {
        self.tags.map_or(0, |tags| usize::from(tags.count) * HASH_BYTES)
    }

    pub fn encode_head(&self, out: &mut Writer) {
        let (value, null) =
            if self.tags.is_some() { (TAGGED_VALUE, TAGGED_NULL) } else { (VALUE, NULL) };
        match self.content {
            Content::Nothing => out.u8(NOTHING),
            Content::Value { fresh_until, until, early } => {
                out.u8(value).time(fresh_until).time(until).time(early)
            }
            Content::Outdated { since, until } => {
                out.u8(value).time(since).time(until).time(OUTDATED)
            }
            Content::Null { until } => out.u8(null).time(until),
        };
        if let Some(tags) = self.tags {
            tags.stamp.encode(out).u16(tags.count);
        }
        let pauses = [(BACKOFF, self.backoff_until), (SETTLE, self.settle_until)];
        let pauses = pauses.into_iter().filter_map(|(number, until)| Some((number, until?)));
        out.u8(u8::from(self.lease.is_some()) + pauses.clone().count() as u8);
        if let Some(lease) = self.lease {
            out.u8(LEASE).u16(LEASE_BYTES).u64(lease.series).u64(lease.holder);
            out.time(lease.granted_at);
            out.time(lease.held_until.unwrap_or(0)).time(lease.late_until.unwrap_or(0));
            out.u64(lease.released.unwrap_or(0));
        }
        for (number, until) in pauses {
            out.u8(number).u16(TIME_BYTES).time(until);
        }
    }

    #[inline(always)]
    pub fn decode(bytes: &[u8]) -> Result<(Self, Body<'_>), Damaged> {
        let mut input = Reader(bytes);
        let entry = Self::decode_head(&mut input)?;
        let hashes = input.bytes(entry.hash_bytes())?;
        ensure(
            entry.content.is_value() || input.0.is_empty(),
            "bytes follow an entry with no value",
        )?;
        Ok((entry, Body { hashes, value: input.0 }))
    }

    #[inline(always)]
    pub fn decode_head(input: &mut Reader) -> Result<Self, Damaged> {
        let kind = input.u8()?;
        let content = match kind {
            NOTHING => Content::Nothing,
            VALUE | TAGGED_VALUE => {
                let (fresh_until, until, early) = (input.time()?, input.time()?, input.time()?);
                ensure(fresh_until <= until, "a value is fresh for longer than it lives")?;
                match early {
                    OUTDATED => Content::Outdated { since: fresh_until, until },
                    _ => Content::Value { fresh_until, until, early },
                }
            }
            NULL | TAGGED_NULL => Content::Null { until: input.time()? },
            _ => return Err(Damaged("an entry is of an unknown kind")),
        };
        let mut entry = Self { content, ..Self::default() };
        if kind >= TAGGED_VALUE {
            let tags = Tags { stamp: Stamp::decode(input)?, count: input.u16()? };
            ensure(
                (1..=MOST_TAGS).contains(&tags.count.into()),
                "an entry's number of tags is out of range",
            )?;
            entry.tags = Some(tags);
        }
        let sections = input.u8()?;
        if sections > 0 {
            let mut rest = Reader(input.0);
            (entry.lease, entry.backoff_until, entry.settle_until) =
                decode_sections(&mut rest, sections)?;
            input.0 = rest.0;
        }
        Ok(entry)
    }
}

type Sections = (Option<Lease>, Option<Millis>, Option<Millis>);

/// Apart from `decode_head`, so that an entry without them can stay in registers.
#[inline(never)]
fn decode_sections(input: &mut Reader, count: u8) -> Result<Sections, Damaged> {
    let (mut lease, mut backoff_until, mut settle_until) = Sections::default();
    let mut previous = 0;
    for _ in 0..count {
        let (number, length) = (input.u8()?, input.u16()?);
        ensure(number > previous, "an entry's sections are out of order")?;
        previous = number;
        let mut section = Reader(input.bytes(length.into())?);
        match number {
            LEASE => lease = Some(decode_lease(&mut section)?),
            BACKOFF => backoff_until = Some(decode_pause(&mut section)?),
            SETTLE => settle_until = Some(decode_pause(&mut section)?),
            _ => return Err(Damaged("an entry has an unknown section")),
        }
        section.finish()?;
    }
    Ok((lease, backoff_until, settle_until))
}

/// The value of an entry that has been decoded before, at a fraction of the cost.
#[inline]
pub fn value_of(bytes: &[u8]) -> Result<&[u8], Damaged> {
    match bytes.split_first_chunk::<VALUE_AT_REST_BYTES>() {
        Some(([VALUE, .., 0], value)) => Ok(value),
        _ => decode_for_value(bytes),
    }
}

#[inline(never)]
fn decode_for_value(bytes: &[u8]) -> Result<&[u8], Damaged> {
    Ok(Entry::decode(bytes)?.1.value)
}

/// Whether an encoded entry is a null marker, without decoding it.
pub fn is_null_marker(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(&(NULL | TAGGED_NULL)))
}

pub fn is_tagged(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(&(TAGGED_VALUE | TAGGED_NULL)))
}

fn decode_pause(input: &mut Reader) -> Result<Millis, Damaged> {
    let until = input.time()?;
    ensure((1..FOREVER).contains(&until), "a back-off or settle window has no end")?;
    Ok(until)
}

fn decode_lease(input: &mut Reader) -> Result<Lease, Damaged> {
    let lease = Lease {
        series: input.u64()?,
        holder: input.u64()?,
        granted_at: input.time()?,
        held_until: unless_zero(input.time()?),
        late_until: unless_zero(input.time()?),
        released: unless_zero(input.u64()?),
    };
    ensure(lease.held_until < Some(FOREVER - GRACE), "a lease has no end")?;
    Ok(lease)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head_of(entry: Entry) -> Vec<u8> {
        Writer::collect(|out| entry.encode_head(out))
    }

    fn everything() -> Entry {
        let lease = Lease {
            series: 1,
            holder: 2,
            granted_at: 3,
            held_until: Some(4),
            late_until: Some(5),
            released: Some(6),
        };
        let content = Content::Value { fresh_until: 7, until: FOREVER, early: 8 };
        Entry {
            content,
            lease: Some(lease),
            backoff_until: Some(9),
            settle_until: Some(10),
            tags: Some(Tags { stamp: Stamp { epoch: 11, sequence: 12 }, count: 1 }),
        }
    }

    #[test]
    fn an_entry_and_its_value_round_trip() {
        let bytes = [head_of(everything()), b"one hash".to_vec(), b"value".to_vec()].concat();
        assert_eq!(
            Entry::decode(&bytes),
            Ok((everything(), Body { hashes: b"one hash", value: b"value" }))
        );
    }

    #[test]
    fn a_value_at_rest_has_this_head_for_ever() {
        let head = head_of(Entry { content: everything().content, ..Entry::default() });
        assert_eq!(head, [1, 7, 0, 0, 0, 0, 0, 255, 255, 255, 255, 255, 255, 8, 0, 0, 0, 0, 0, 0]);
    }

    #[test]
    fn every_truncated_head_is_refused() {
        let head = head_of(everything());
        assert!((0..head.len()).all(|length| Entry::decode(&head[..length]).is_err()));
    }
}
