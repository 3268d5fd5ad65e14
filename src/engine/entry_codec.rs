//! An entry as bytes: a head, then the value. Memory, dumps and replication all use this form.
//!
//! The head is a kind and its times, a count of sections, and the sections, each with a tag and a
//! length. A value at rest has no sections, which keeps its head to 20 bytes.

use super::codec::{Damaged, Reader, Writer, ensure, unless_zero};
use super::entry::{Content, Entry};
use super::lease::{GRACE, Lease};
use super::{FOREVER, Millis};

const NOTHING: u8 = 0;
const VALUE: u8 = 1;
const NULL: u8 = 2;

/// In place of the early window, which is never so long.
const OUTDATED: Millis = FOREVER;

const LEASE: u8 = 1;
const BACKOFF: u8 = 2;
const SETTLE: u8 = 3;

const LEASE_BYTES: u16 = 42;
const TIME_BYTES: u16 = 6;

impl Entry {
    pub fn encode_head(&self, out: &mut Writer) {
        match self.content {
            Content::Nothing => out.u8(NOTHING),
            Content::Value { fresh_until, until, early } => {
                out.u8(VALUE).time(fresh_until).time(until).time(early)
            }
            Content::Outdated { since, until } => {
                out.u8(VALUE).time(since).time(until).time(OUTDATED)
            }
            Content::Null { until } => out.u8(NULL).time(until),
        };
        let pauses = [(BACKOFF, self.backoff_until), (SETTLE, self.settle_until)];
        let pauses = pauses.into_iter().filter_map(|(tag, until)| Some((tag, until?)));
        out.u8(u8::from(self.lease.is_some()) + pauses.clone().count() as u8);
        if let Some(lease) = self.lease {
            out.u8(LEASE).u16(LEASE_BYTES).u64(lease.series).u64(lease.holder);
            out.time(lease.granted_at);
            out.time(lease.held_until.unwrap_or(0)).time(lease.late_until.unwrap_or(0));
            out.u64(lease.released.unwrap_or(0));
        }
        for (tag, until) in pauses {
            out.u8(tag).u16(TIME_BYTES).time(until);
        }
    }

    /// The entry, and the value's bytes that follow its head.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Result<(Self, &[u8]), Damaged> {
        let mut input = Reader(bytes);
        let content = match input.u8()? {
            NOTHING => Content::Nothing,
            VALUE => {
                let (fresh_until, until, early) = (input.time()?, input.time()?, input.time()?);
                ensure(fresh_until <= until, "a value is fresh for longer than it lives")?;
                match early {
                    OUTDATED => Content::Outdated { since: fresh_until, until },
                    _ => Content::Value { fresh_until, until, early },
                }
            }
            NULL => Content::Null { until: input.time()? },
            _ => return Err(Damaged("an entry is of an unknown kind")),
        };
        let mut entry = Self { content, ..Self::default() };
        let sections = input.u8()?;
        if sections > 0 {
            entry.decode_sections(&mut input, sections)?;
        }
        ensure(content.is_value() || input.0.is_empty(), "bytes follow an entry with no value")?;
        Ok((entry, input.0))
    }

    fn decode_sections(&mut self, input: &mut Reader, count: u8) -> Result<(), Damaged> {
        let mut previous = 0;
        for _ in 0..count {
            let (tag, length) = (input.u8()?, input.u16()?);
            ensure(tag > previous, "an entry's sections are out of order")?;
            previous = tag;
            let mut section = Reader(input.bytes(length.into())?);
            match tag {
                LEASE => self.lease = Some(decode_lease(&mut section)?),
                BACKOFF => self.backoff_until = Some(decode_pause(&mut section)?),
                SETTLE => self.settle_until = Some(decode_pause(&mut section)?),
                _ => return Err(Damaged("an entry has an unknown section")),
            }
            section.finish()?;
        }
        Ok(())
    }
}

/// Whether an encoded entry is a null marker, without decoding it.
pub fn is_null_marker(bytes: &[u8]) -> bool {
    bytes.first() == Some(&NULL)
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
        Entry { content, lease: Some(lease), backoff_until: Some(9), settle_until: Some(10) }
    }

    #[test]
    fn an_entry_and_its_value_round_trip() {
        let bytes = [head_of(everything()), b"value".to_vec()].concat();
        assert_eq!(Entry::decode(&bytes), Ok((everything(), &b"value"[..])));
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
