//! Each customer's list of orders. It is cached under the id of the customer's first order.

use crate::orders::real_id;
use anyhow::Result;
use tokio_postgres::Client;

/// How every load of a list begins.
pub const SELECT_LIST: &str = "SELECT json_agg(";
/// The tag of every list, since each shows prices with tax.
pub const TAX_TAG: &str = "tax";
const ITEMS: &str = "json_build_array(o.id, o.version, o.total_cents * (100 + t.percent) / 100)
                     ORDER BY o.id)::text";

pub fn customer_tag(id: i64) -> String {
    format!("customer:{}", id / 2)
}

pub fn tags(id: i64) -> [String; 2] {
    [customer_tag(id), TAX_TAG.to_owned()]
}

/// `sleep` is a further table, or nothing.
pub fn select(sleep: &str) -> String {
    format!("{SELECT_LIST}{ITEMS} FROM orders o, tax t{sleep} WHERE customer_id = $1::int8 / 2")
}

/// Not before it is needed, so that the other events run without the index.
pub async fn prepare_tables(admin: &Client) -> Result<()> {
    let create = "CREATE INDEX IF NOT EXISTS by_customer ON orders (customer_id);
                  CREATE TABLE IF NOT EXISTS tax AS SELECT 20 AS percent;
                  ANALYZE tax";
    Ok(admin.batch_execute(create).await?)
}

/// For checking the cache. Not counted as loads.
pub async fn fetch(admin: &Client, customers: i64) -> Result<Vec<(i64, String)>> {
    let select = format!(
        "SELECT customer_id::int8, json_agg({ITEMS} FROM orders o, tax t
         WHERE customer_id < $1::int8 GROUP BY customer_id"
    );
    let found = admin.query(&select, &[&customers]).await?;
    Ok(found.iter().map(|row| (real_id(row.get(0)), row.get(1))).collect())
}
