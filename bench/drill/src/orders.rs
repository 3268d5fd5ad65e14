//! The orders table, and the application's queries on it.

use crate::lists;
use anyhow::Result;
use deadpool_postgres::{Manager, Pool};
use futures_util::future::try_join_all;
use std::time::Duration;
use tokio_postgres::{Client, NoTls, Row};

pub const ROWS: i64 = 1_000_000;
pub const POOL_SIZE: usize = 16;
/// How every load of a row begins, and so how the database tells loads from other queries.
pub const SELECT_ROW: &str = "SELECT row_to_json(o)::text FROM orders o";

/// Real ids are even and bogus ones odd, so that no range check could tell them apart.
pub fn real_id(row: i64) -> i64 {
    2 * row
}

pub fn bogus_id(number: i64) -> i64 {
    2 * number + 1
}

pub fn is_real(id: i64) -> bool {
    id % 2 == 0
}

pub fn all_ids() -> impl Iterator<Item = i64> {
    (0..ROWS).map(real_id)
}

pub async fn create_table(admin: &Client) -> Result<()> {
    let last = ROWS - 1;
    let create = format!(
        "CREATE TABLE orders AS
           SELECT 2 * n::int8 AS id, 1 AS version, n % 90000 AS customer_id,
                  (ARRAY['NEW', 'PAID', 'SHIPPED'])[1 + n % 3] AS status,
                  500 + n % 20000 AS total_cents, md5(n::text) AS reference,
                  timestamp '2025-01-01' + n * interval '20 seconds' AS created_at
           FROM generate_series(0, {last}) n;
         ALTER TABLE orders ADD PRIMARY KEY (id)"
    );
    for statement in [&create, "VACUUM ANALYZE orders", "CHECKPOINT"] {
        admin.batch_execute(statement).await?;
    }
    Ok(())
}

/// Leaves the table as `create_table` made it.
pub async fn delete_new_rows(admin: &Client) -> Result<()> {
    admin.execute("DELETE FROM orders WHERE id >= $1", &[&real_id(ROWS)]).await?;
    Ok(())
}

/// For setting the stage and checking it. Not counted as loads.
pub async fn fetch(admin: &Client, rows: std::ops::Range<i64>) -> Result<Vec<(i64, String)>> {
    let select =
        "SELECT id, row_to_json(o)::text FROM orders o WHERE id >= $1 AND id < $2 ORDER BY id";
    let found = admin.query(select, &[&real_id(rows.start), &real_id(rows.end)]).await?;
    Ok(found.iter().map(|row| (row.get(0), row.get(1))).collect())
}

/// One application process's connection pool.
#[derive(Clone)]
pub struct Orders {
    pool: Pool,
    select: std::sync::Arc<str>,
}

impl Orders {
    /// `delay` stands for a costly query. The row is as it was when the query began.
    pub async fn connect(url: &str, delay: Duration, finds_lists: bool) -> Result<Self> {
        let pool = Pool::builder(Manager::new(url.parse()?, NoTls)).max_size(POOL_SIZE).build()?;
        let sleep = match delay.as_secs_f64() {
            0.0 => String::new(),
            seconds => format!(", pg_sleep({seconds})"),
        };
        let select = if finds_lists {
            lists::select(&sleep)
        } else {
            format!("{SELECT_ROW}{sleep} WHERE id = $1")
        };
        // A running service has its connections open and its statements prepared.
        for connection in try_join_all((0..POOL_SIZE).map(|_| pool.get())).await? {
            connection.query(&connection.prepare_cached(&select).await?, &[&real_id(0)]).await?;
        }
        Ok(Self { pool, select: select.into() })
    }

    pub async fn find(&self, id: i64) -> Result<Option<Vec<u8>>> {
        let connection = self.pool.get().await?;
        let select = connection.prepare_cached(&self.select).await?;
        let row = connection.query_opt(&select, &[&id]).await?;
        Ok(row.map(|row| row.get::<_, String>(0).into_bytes()))
    }

    /// One row, with an array of every id, which is the cheapest way to fetch them.
    pub async fn scan_ids(&self) -> Result<Row> {
        Ok(self.pool.get().await?.query_one("SELECT array_agg(id) FROM orders", &[]).await?)
    }

    pub async fn insert(&self, id: i64) -> Result<()> {
        let connection = self.pool.get().await?;
        let insert = "INSERT INTO orders (id, version, status) VALUES ($1, 1, 'NEW')";
        connection.execute(&connection.prepare_cached(insert).await?, &[&id]).await?;
        Ok(())
    }

    pub async fn raise_tax(&self) -> Result<()> {
        Ok(self.pool.get().await?.batch_execute("UPDATE tax SET percent = percent + 1").await?)
    }

    pub async fn update(&self, id: i64) -> Result<()> {
        let connection = self.pool.get().await?;
        let update = "UPDATE orders SET version = version + 1 WHERE id = $1";
        connection.execute(&connection.prepare_cached(update).await?, &[&id]).await?;
        Ok(())
    }
}
