//! Cache-aside: GET, and on a miss query and SET. A Redis error counts as a miss.

use super::{TTL, key};
use crate::orders::Orders;
use anyhow::Result;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::io::tcp::TcpSettings;
use redis::{AsyncCommands, Client, IntoConnectionInfo};
use redis_guard_client::Bytes;
use std::time::Duration;

/// The same as the guard's client.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Aside {
    pub redis: ConnectionManager,
    pub orders: Orders,
}

impl Aside {
    pub async fn connect(url: &str, orders: Orders) -> Result<Self> {
        let no_delay = TcpSettings::default().set_nodelay(true);
        let client = Client::open(url.into_connection_info()?.set_tcp_settings(no_delay))?;
        // Reads wait for a reconnection, so with retries they would sit out the outage.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_response_timeout(Some(TIMEOUT));
        Ok(Self { redis: client.get_connection_manager_with_config(config).await?, orders })
    }

    pub async fn read(mut self, id: i64) -> Result<Option<Bytes>> {
        let cached = self.redis.get(key(id)).await;
        if let Ok(Some(value)) = cached {
            return Ok(Some(value));
        }
        let row = self.orders.find(id).await?;
        if let (Some(value), Ok(_)) = (&row, cached) {
            // The reader has its row whether or not Redis takes it.
            self.redis.set_ex::<_, _, ()>(key(id), value, TTL.as_secs()).await.ok();
        }
        Ok(row.map(Bytes::from))
    }

    pub async fn update(mut self, id: i64) -> Result<()> {
        self.orders.update(id).await?;
        Ok(self.redis.del(key(id)).await?)
    }
}
