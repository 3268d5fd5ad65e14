//! Refuses a module that is older than this client. HELLO tells, and needs no permission.

use super::wire::Connection;
use crate::error::{Error, Result};
use redis::cluster_routing::{MultipleNodeRoutingInfo, RoutingInfo, SingleNodeRoutingInfo};
use redis::{FromRedisValue, Value};
use std::collections::HashMap;
use std::time::Duration;

/// 0.2.0, as the server numbers it.
const OLDEST_MODULE: u32 = 200;

type Fields = HashMap<String, Value>;

pub(super) async fn check(connection: &mut Connection, limit: Duration) -> Result<()> {
    let hello = redis::cmd("HELLO");
    if !matches!(connection, Connection::Single(_)) {
        let primaries = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllMasters, None));
        match connection.call_at::<HashMap<String, Fields>>(primaries, &hello, limit).await {
            // One primary that is down must not keep the client from the others.
            Err(error) if error.is_unavailable() => {}
            replies => return replies?.values().try_for_each(check_reply),
        }
    }
    let any_node = RoutingInfo::SingleNode(SingleNodeRoutingInfo::Random);
    check_reply(&connection.call_at(any_node, &hello, limit).await?)
}

fn check_reply(hello: &Fields) -> Result<()> {
    let modules: Vec<Fields> = field(hello, "modules").unwrap_or_default();
    let ours = modules.iter().find(|it| field(it, "name") == Some("guard".to_owned()));
    match ours.and_then(|module| field::<u32>(module, "ver")) {
        Some(old) if old < OLDEST_MODULE => {
            Err(Error::ModuleTooOld(format!("0.{}.{}", old / 100, old % 100)))
        }
        _ => Ok(()),
    }
}

fn field<T: FromRedisValue>(fields: &Fields, name: &str) -> Option<T> {
    T::from_redis_value_ref(fields.get(name)?).ok()
}
