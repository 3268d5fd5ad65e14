//! The settings of an `open` step.

use super::database::{Database, OWN_ERROR};
use crate::support::ms;
use redis_guard_client::{Cache, FilterSize, Guard, GuardBuilder, Result};
use serde_json::{Map, Value};
use std::sync::Arc;
use testkit::PATIENCE;

fn number<T: TryFrom<u64>>(value: &Value) -> T {
    value.as_u64().and_then(|it| it.try_into().ok()).expect("a number that fits")
}

pub fn filter_size(capacity: u64) -> FilterSize {
    FilterSize { error_rate: 1e-9, ..FilterSize::for_capacity(capacity) }
}

pub async fn client(builder: GuardBuilder, settings: &Map<String, Value>) -> Result<Guard> {
    let set = |it: GuardBuilder, (name, value): (&String, &Value)| match name.as_str() {
        "timeout" => it.timeout(ms(number(value))),
        "local_cache" => it.local_cache(number(value)),
        "absent_ttl" => it.absent_ttl(ms(number(value))),
        "outage_serving" => it.outage_serving(ms(number(value))),
        "outage_loads" => it.outage_loads(number(value)),
        "background_refreshes" => it.background_refreshes(number(value)),
        "waiting_connections" => it.waiting_connections(number(value)),
        "start_in_outage" => it.start_in_outage(value == true),
        "pending_writes" => it.pending_writes(number(value)),
        "confirmations" => it.confirmations(number(value)),
        "replica_wait" => it.replica_wait(ms(number(value))),
        "confirm_wait" => it.confirm_wait(ms(number(value))),
        "confirm_interval" => it.confirm_interval(ms(number(value))),
        _ => panic!("unknown setting {name}"),
    };
    settings.iter().fold(builder.timeout(PATIENCE), set).connect().await
}

pub fn cache(
    guard: &Guard,
    settings: &Map<String, Value>,
    database: &Arc<Database>,
) -> Result<Cache> {
    let prefix = settings.get("prefix").and_then(Value::as_str).unwrap_or("order:");
    let mut it = guard.cache(prefix).max_wait(PATIENCE);
    for (name, value) in settings {
        let (time, database) = (|| ms(number(value)), database.clone());
        it = match name.as_str() {
            "prefix" => it,
            "filter" => it.filter(value.as_str().unwrap()),
            "shards" => it.shards(number(value)),
            "version" => it.version(number(value)),
            "ttl" => it.ttl(time()),
            "jitter" => it.jitter(time()),
            "stale" if value == "forever" => it.stale_forever(),
            "stale" => it.stale(time()),
            "early" => it.early(time()),
            "null_ttl" => it.null_ttl(time()),
            "lease" => it.lease(time()),
            "load_timeout" => it.load_timeout(time()),
            "settle" => it.settle(time()),
            "max_wait" => it.max_wait(time()),
            "max_staleness" => it.max_staleness(time()),
            "backoff" => it.backoff(time()),
            "refresh_inline" => it.refresh_inline(value == true),
            "local_filter" => it.local_filter(),
            "local_filter_max_age" => it.local_filter_max_age(time()),
            "local_filter_max_bytes" => it.local_filter_max_bytes(number(value)),
            "sync_interval" => it.sync_interval(time()),
            "own_errors" => it.own_errors(|error| error.to_string() == OWN_ERROR),
            "decodable" => it.decodable(|value| value != b"bad"),
            "probe" => it.probe(move |ids| {
                let query = database.clone().query("probe", ids);
                async { query.await.map(|rows| rows.into_keys()) }
            }),
            "filter_source" => {
                let size = filter_size(number(&value["capacity"]));
                it.filter_source(size, ms(number(&value["every"])), move || database.clone().scan())
            }
            _ => panic!("unknown setting {name}"),
        };
    }
    it.build()
}
