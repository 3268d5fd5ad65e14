//! What GUARD.APPLYTAG carries to replicas: where the primary's history stands, and its last step.

use super::Stamp;
use crate::Millis;
use crate::codec::{Damaged, Reader, VERSION_2, Writer, ensure};

/// Far from overflow, and further than a node will ever count.
const LARGEST_SEQUENCE: u64 = 1 << 62;

/// Times are on the wall clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TagRecord {
    /// With the change, if there is one.
    pub stamp: Stamp,
    /// Where this epoch forked from the one before.
    pub parent: Option<Stamp>,
    /// When the first and the last open settle window end, for a replica that missed their start.
    pub settle_ends: Option<(Millis, Millis)>,
    pub change: Option<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub tag: u64,
    pub at: Millis,
    /// Both are lengths, and zero is as good as none.
    pub soft: Millis,
    pub settle: Millis,
    /// It is the second invalidation of a settle window.
    pub ends_settle: bool,
}

impl Stamp {
    pub fn encode(self, out: &mut Writer) -> &mut Writer {
        out.u64(self.epoch).u64(self.sequence)
    }

    #[inline]
    pub fn decode(input: &mut Reader) -> Result<Self, Damaged> {
        let stamp = Self { epoch: input.u64()?, sequence: input.u64()? };
        ensure(stamp.sequence <= LARGEST_SEQUENCE, "a sequence number is out of range")?;
        Ok(stamp)
    }
}

impl TagRecord {
    pub fn encode(&self) -> Vec<u8> {
        Writer::collect(|out| {
            self.stamp.encode(out.u8(VERSION_2)).u8(self.parent.is_some().into());
            if let Some(parent) = self.parent {
                parent.encode(out);
            }
            out.u8(self.settle_ends.is_some().into());
            if let Some((first, last)) = self.settle_ends {
                out.time(first).time(last);
            }
            out.u8(self.change.is_some().into());
            if let Some(Change { tag, at, soft, settle, ends_settle }) = self.change {
                out.u64(tag).time(at).time(soft).time(settle).u8(ends_settle.into());
            }
        })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let mut input = Reader(bytes);
        ensure(input.u8()? == VERSION_2, "the record's version is not one that this module knows")?;
        let stamp = Stamp::decode(&mut input)?;
        let parent = input.optional(Stamp::decode)?;
        let settle_ends = input.optional(|input| Ok((input.time()?, input.time()?)))?;
        let change = input.optional(|input| {
            Ok(Change {
                tag: input.u64()?,
                at: input.time()?,
                soft: input.time()?,
                settle: input.time()?,
                ends_settle: input.flag()?,
            })
        })?;
        ensure(change.is_none() || stamp.sequence > 0, "an invalidation has no sequence number")?;
        input.finish().map(|()| Self { stamp, parent, settle_ends, change })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replicas of later releases must read it too.
    #[test]
    fn a_record_has_these_bytes_for_ever() {
        let stamp = Stamp { epoch: 1, sequence: 2 };
        let change =
            Change { tag: crate::tags::hash(b""), at: 5, soft: 6, settle: 7, ends_settle: true };
        let record = TagRecord {
            stamp,
            parent: Some(stamp),
            settle_ends: Some((3, 4)),
            change: Some(change),
        };
        let stamp = b"\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0";
        let times =
            |numbers: &[u8]| Vec::from_iter(numbers.iter().flat_map(|n| [*n, 0, 0, 0, 0, 0]));
        let hash = 0x2d06_8005_38d3_94c2_u64.to_le_bytes();
        let bytes = [
            &[2][..],
            stamp,
            &[1],
            stamp,
            &[1],
            &times(&[3, 4]),
            &[1],
            &hash,
            &times(&[5, 6, 7]),
            &[1],
        ]
        .concat();
        assert_eq!((record.encode(), TagRecord::decode(&bytes)), (bytes.clone(), Ok(record)));
        assert!((0..bytes.len()).all(|length| TagRecord::decode(&bytes[..length]).is_err()));
    }
}
