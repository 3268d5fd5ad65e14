//! Tags as most caches have them: a set of keys for each, and a script that deletes its members.

use super::aside::Aside;
use super::{TTL, key};
use crate::lists;
use anyhow::Result;
use redis::AsyncCommands;
use redis_guard_client::Bytes;

const DELETE_MEMBERS: &str = "
    local keys = redis.call('SMEMBERS', KEYS[1])
    for first = 1, #keys, 1000 do
        redis.call('UNLINK', unpack(keys, first, math.min(first + 999, #keys)))
    end
    return redis.call('UNLINK', KEYS[1])";

pub async fn read(mut aside: Aside, id: i64) -> Result<Option<Bytes>> {
    if let Some(list) = aside.redis.get(key(id)).await? {
        return Ok(Some(list));
    }
    let Some(list) = aside.orders.find(id).await? else { return Ok(None) };
    let mut fill = redis::pipe();
    fill.atomic().set_ex(key(id), &list, TTL.as_secs());
    for tag in lists::tags(id) {
        fill.sadd(&tag, key(id)).expire(&tag, TTL.as_secs().try_into()?);
    }
    fill.exec_async(&mut aside.redis).await?;
    Ok(Some(list.into()))
}

pub async fn invalidate(mut aside: Aside, tag: &str) -> Result<()> {
    Ok(redis::cmd("EVAL").arg((DELETE_MEMBERS, 1, tag)).exec_async(&mut aside.redis).await?)
}
