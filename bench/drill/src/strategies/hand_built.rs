//! The usual defence without a module: a filter, null strings, a SET NX lock with polling and a
//! Lua unlock, and jitter.

use super::aside::Aside;
use super::{JITTER, TTL, bitmap, key};
use anyhow::{Result, bail};
use redis::{AsyncCommands, RedisError, Script};
use redis_guard_client::Bytes;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const NULL: &[u8] = b"__null__";
const NULL_TTL: Duration = Duration::from_secs(30);
const LOCK_MS: u64 = 3_000;
const POLL: Duration = Duration::from_millis(50);
const MAX_WAIT: Duration = Duration::from_secs(5);

static UNLOCK: LazyLock<Script> = LazyLock::new(|| {
    Script::new("return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0")
});

pub fn jitter() -> Duration {
    JITTER.mul_f64(rand::random())
}

pub async fn read(mut aside: Aside, id: i64) -> Result<Option<Bytes>> {
    match read_through(&mut aside, id).await {
        Err(error) if error.is::<RedisError>() => Ok(aside.orders.find(id).await?.map(Bytes::from)),
        result => result,
    }
}

async fn read_through(aside: &mut Aside, id: i64) -> Result<Option<Bytes>> {
    if let Some(answer) = cached(aside, id).await? {
        return Ok(answer);
    }
    if !bitmap::may_contain(&mut aside.redis, id).await? {
        return Ok(None);
    }
    let (lock, token) = (format!("lock:{}", key(id)), rand::random::<u128>().to_string());
    let mut take = redis::cmd("SET");
    take.arg((&lock, &token, "NX", "PX", LOCK_MS));
    let began = Instant::now();
    while !take.query_async::<bool>(&mut aside.redis).await? {
        if began.elapsed() > MAX_WAIT {
            bail!("order {id} was still being loaded after {MAX_WAIT:?}");
        }
        tokio::time::sleep(POLL).await;
        if let Some(answer) = cached(aside, id).await? {
            return Ok(answer);
        }
    }
    let answer = load(aside, id).await;
    // A lock that cannot be released lapses.
    UNLOCK.key(&lock).arg(&token).invoke_async::<()>(&mut aside.redis).await.ok();
    answer
}

async fn load(aside: &mut Aside, id: i64) -> Result<Option<Bytes>> {
    // The previous holder may have filled the key since this caller looked.
    if let Some(answer) = cached(aside, id).await? {
        return Ok(answer);
    }
    let row = aside.orders.find(id).await?;
    let (value, ttl) = row.as_deref().map_or((NULL, NULL_TTL), |value| (value, TTL + jitter()));
    aside.redis.pset_ex::<_, _, ()>(key(id), value, ttl.as_millis().try_into()?).await.ok();
    Ok(row.map(Bytes::from))
}

async fn cached(aside: &mut Aside, id: i64) -> Result<Option<Option<Bytes>>> {
    let value: Option<Bytes> = aside.redis.get(key(id)).await?;
    Ok(value.map(|value| (value != NULL).then_some(value)))
}
