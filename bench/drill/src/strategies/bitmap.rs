//! A Bloom filter in a Redis string, as teams build one on a server with no modules.

use super::{FILTER, FILTER_ERROR_RATE};
use crate::orders::ROWS;
use redis::RedisResult;
use redis::aio::ConnectionLike;
use std::f64::consts::LN_2;
use xxhash_rust::xxh3::xxh3_128;

fn bits() -> u64 {
    (ROWS as f64 * -FILTER_ERROR_RATE.ln() / (LN_2 * LN_2)).ceil() as u64
}

fn offsets(id: i64) -> impl Iterator<Item = u64> {
    let (hash, bits) = (xxh3_128(&id.to_le_bytes()), bits());
    let (first, step) = (hash as u64, (hash >> 64) as u64);
    let probes = (-FILTER_ERROR_RATE.log2()).round() as u64;
    (0..probes).map(move |probe| first.wrapping_add(step.wrapping_mul(probe)) % bits)
}

pub async fn build(
    redis: &mut impl ConnectionLike,
    ids: impl Iterator<Item = i64>,
) -> RedisResult<()> {
    let mut bitmap = vec![0_u8; bits().div_ceil(8) as usize];
    for offset in ids.flat_map(offsets) {
        bitmap[(offset / 8) as usize] |= 0x80 >> (offset % 8);
    }
    redis::cmd("SET").arg(FILTER).arg(bitmap).exec_async(redis).await
}

/// One round trip. A lost filter lets everything through, as the guard's does.
pub async fn may_contain(redis: &mut impl ConnectionLike, id: i64) -> RedisResult<bool> {
    let mut check = redis::pipe();
    check.exists(FILTER).cmd("BITFIELD_RO").arg(FILTER);
    for offset in offsets(id) {
        check.arg(("GET", "u1", offset));
    }
    let (exists, probes): (bool, Vec<bool>) = check.query_async(redis).await?;
    Ok(!exists || probes.iter().all(|is_set| *is_set))
}
