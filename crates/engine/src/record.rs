//! The results that GUARD.APPLY carries to replicas and the AOF: a version, a kind, then fields.
//!
//! Bulk data (a value, a chunk of bits, ids) follows as further arguments, so it is never copied here.

use super::Millis;
use super::codec::{Damaged, Reader, VERSION, VERSION_2, VERSION_3, Writer, ensure, unless_zero};
use super::entry::Entry;
use super::filter::{Outline, Role};
use super::window::Window;
use std::borrow::Cow;

const ENTRY: u8 = b'E';
const WINDOW: u8 = b'W';
const FILTER_START: u8 = b'S';
const FILTER_STEP: u8 = b'F';
const BITS: u8 = b'B';
const IDS: u8 = b'I';
const LOCK: u8 = b'L';

/// JavaScript's numbers are exact below it. The clock gets there in the year 2255.
const FENCE_LIMIT: u64 = 1 << 53;

/// The version and the kind.
pub const PREAMBLE_BYTES: usize = 2;

#[derive(Clone, Copy)]
pub struct LockRecord {
    /// `None` ends the lock.
    pub until: Option<Millis>,
    /// The last that the primary gave out, for any lock.
    pub fence: u64,
}

pub enum Record<'a> {
    /// Followed by its body, or by nothing if the key keeps the one that it has.
    Entry(Entry),
    Window(Cow<'a, Window>),
    /// An empty filter of this outline, with its gate off until a step follows its bits.
    FilterStart(Outline),
    FilterStep(Outline),
    /// Followed by a chunk.
    Bits {
        role: Role,
        layer: usize,
        offset: usize,
    },
    /// Followed by ids. `loaded_at` is zero unless BFLOAD sent them.
    Ids {
        role: Role,
        loaded_at: Millis,
    },
    /// Followed by its token. It says that a string is a lock, and is for replicas alone.
    Lock(LockRecord),
}

impl Record<'_> {
    /// The lowest that can say it.
    fn version(&self) -> u8 {
        match self {
            Self::Entry(Entry { tags: Some(_), .. }) => VERSION_2,
            Self::FilterStart(outline) | Self::FilterStep(outline) if outline.has_mark() => {
                VERSION_2
            }
            Self::Lock(_) => VERSION_3,
            _ => VERSION,
        }
    }

    #[inline]
    pub fn encode(&self) -> Vec<u8> {
        Writer::collect(|out| {
            out.u8(self.version());
            match self {
                Self::Entry(entry) => entry.encode_head(out.u8(ENTRY)),
                Self::Window(window) => window.encode(out.u8(WINDOW)),
                Self::FilterStart(outline) => outline.encode(out.u8(FILTER_START)),
                Self::FilterStep(outline) => outline.encode(out.u8(FILTER_STEP)),
                Self::Bits { role, layer, offset } => {
                    out.u8(BITS).u8(*role as u8).u8(*layer as u8).u64(*offset as u64);
                }
                Self::Ids { role, loaded_at } => {
                    out.u8(IDS).u8(*role as u8).time(*loaded_at);
                }
                Self::Lock(lock) => {
                    out.u8(LOCK).time(lock.until.unwrap_or(0)).u64(lock.fence);
                }
            }
        })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let mut input = Reader(bytes);
        let version = input.u8()?;
        ensure(
            [VERSION, VERSION_2, VERSION_3].contains(&version),
            "the record's version is not one that this module knows",
        )?;
        let record = Self::decode_fields(input)?;
        ensure(record.version() == version, "the record is not of its version")?;
        Ok(record)
    }

    fn decode_fields(mut input: Reader) -> Result<Self, Damaged> {
        let role = |input: &mut Reader| Ok(if input.flag()? { Role::Building } else { Role::Live });
        let record = match input.u8()? {
            ENTRY => Self::Entry(Entry::decode_head(&mut input)?),
            WINDOW => return Ok(Self::Window(Cow::Owned(Window::decode(input.0)?))),
            FILTER_START => return Outline::decode(input.0).map(Self::FilterStart),
            FILTER_STEP => return Outline::decode(input.0).map(Self::FilterStep),
            BITS => Self::Bits {
                role: role(&mut input)?,
                layer: input.u8()?.into(),
                offset: usize::try_from(input.u64()?).unwrap_or(usize::MAX),
            },
            IDS => Self::Ids { role: role(&mut input)?, loaded_at: input.time()? },
            LOCK => {
                let (until, fence) = (unless_zero(input.time()?), input.u64()?);
                ensure(fence < FENCE_LIMIT, "the lock's fence is too great")?;
                Self::Lock(LockRecord { until, fence })
            }
            _ => return Err(Damaged("the record is of an unknown kind")),
        };
        input.finish().map(|()| record)
    }
}
