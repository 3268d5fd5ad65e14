//! Whether two keys are in one slot of a Redis Cluster.

use crc16::{State, XMODEM};

const SLOTS: u16 = 16_384;

pub fn is_shared(key: &[u8], other: &[u8]) -> bool {
    let slot = |tag| State::<XMODEM>::calculate(tag) % SLOTS;
    let (tag, other_tag) = (hash_tag(key), hash_tag(other));
    tag == other_tag || slot(tag) == slot(other_tag)
}

/// What stands between the first `{` and the next `}`, or the whole key if that is nothing.
fn hash_tag(key: &[u8]) -> &[u8] {
    let tag = key.iter().position(|byte| *byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        rest.iter().position(|byte| *byte == b'}').map(|close| &rest[..close])
    });
    tag.filter(|tag| !tag.is_empty()).unwrap_or(key)
}
