//! PostgreSQL 14 or later, through logical replication.

mod catalog;
mod inbox;
mod log;
pub mod pgoutput;
mod prerequisites;
mod snapshot;

use crate::runtime::{block, within};
use crate::table::unpadded;
use crate::{Address, Database, Feed, Kind, LEAD_SECONDS, Lack, Log, Position, Row, Table};
use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use pgwire_replication::tls::rustls::maybe_upgrade_to_tls;
use postgres_protocol::escape::escape_identifier;
use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::config::SslMode;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, NoTls, Statement};

const APPLICATION: &str = "redis_guard";
const BEAT_PREFIX: &str = "redis-guard";

/// A role's own settings must not change what is read, or cut a scan short. With `row_security`
/// off, a policy that would hide rows is an error. A beat waits for no standby.
const SESSION: &str = "SET bytea_output = hex; SET row_security = off; SET statement_timeout = 0;
    SET synchronous_commit = local; SET default_transaction_isolation = 'read committed'";

pub(crate) struct Postgres {
    address: Address,
    timeout: Duration,
    client: Client,
    prepared: HashMap<&'static str, Statement>,
}

type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

impl Postgres {
    pub fn connect(address: &Address, timeout: Duration) -> Result<Self> {
        let client = within(timeout, async {
            let Address { host, port, .. } = address;
            if address.is_socket() {
                let socket = UnixStream::connect(format!("{host}/.s.PGSQL.{port}")).await?;
                return log_in(address, socket).await;
            }
            let socket = TcpStream::connect((&**host, *port)).await?;
            socket.set_nodelay(true)?;
            // The replication driver's TLS, so that both kinds of connection trust the same.
            log_in(address, maybe_upgrade_to_tls(socket, &address.tls, host).await?).await
        })?;
        Ok(Self { address: address.clone(), timeout, client, prepared: HashMap::new() })
    }

    fn query(&mut self, sql: &'static str, params: Params) -> Result<Vec<tokio_postgres::Row>> {
        within(self.timeout, async {
            if !self.prepared.contains_key(sql) {
                self.prepared.insert(sql, self.client.prepare(sql).await?);
            }
            self.client.query(&self.prepared[sql], params).await
        })
    }

    fn one(&mut self, sql: &'static str, params: Params) -> Result<tokio_postgres::Row> {
        self.query(sql, params)?.pop().context("the database returned no row")
    }

    fn is_standby(&mut self) -> Result<bool> {
        Ok(self.one("SELECT pg_is_in_recovery()", &[])?.try_get(0)?)
    }
}

async fn log_in<S>(address: &Address, socket: S) -> Result<Client>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let mut config = Config::new();
    config.user(&address.user).password(&address.password).dbname(&address.database);
    config.application_name(APPLICATION).ssl_mode(SslMode::Disable);
    let (client, connection) = config.connect_raw(socket, NoTls).await?;
    tokio::spawn(connection);
    client.batch_execute(SESSION).await?;
    Ok(client)
}

/// The name of a feed's slot and publication.
fn object_name(feed: &str) -> String {
    format!("{APPLICATION}_{feed}")
}

fn qualified(table: &Table) -> String {
    format!("{}.{}", escape_identifier(&table.schema), escape_identifier(&table.name))
}

/// From the text that PostgreSQL prints for it, in a scan and in the log alike.
fn value(kind: &Kind, text: &[u8]) -> Option<Vec<u8>> {
    match kind {
        Kind::Text { is_padded: true, .. } => Some(unpadded(text).to_vec()),
        Kind::Binary { .. } => hex::decode(text.strip_prefix(b"\\x")?).ok(),
        _ => Some(text.to_vec()),
    }
}

impl Database for Postgres {
    fn describe(&mut self, name: &str) -> Result<Table> {
        catalog::describe(self, name)
    }

    fn count(&mut self, table: &Table) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM {}", qualified(table));
        Ok(block(self.client.query_one(&sql, &[]))?.try_get::<_, i64>(0)?.try_into()?)
    }

    fn scan(&mut self, table: &Table, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        ensure!(!self.is_standby()?, "it is a standby, which may lack new rows: name the primary");
        let columns = table.columns.iter().map(|column| escape_identifier(&column.name) + "::text");
        let sql =
            format!("SELECT {} FROM {}", Vec::from_iter(columns).join(", "), qualified(table));
        block(async {
            let mut rows = pin!(self.client.query_raw(&sql, [0; 0]).await?);
            while let Some(row) = rows.try_next().await? {
                let cells = table.columns.iter().enumerate().map(|(index, column)| {
                    let text: Option<&str> = row.try_get(index)?;
                    let read = |text: &str| value(&column.kind, text.as_bytes());
                    text.map(|text| read(text).context("a column changed its type")).transpose()
                });
                each(cells.collect::<Result<_>>()?)?;
            }
            Ok(())
        })
    }

    fn lacks(&mut self, feed: &Feed) -> Result<Vec<Lack>> {
        prerequisites::find(self, feed)
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        // While ALTER TABLE waits for its lock, the application's queries wait behind it.
        let limit = if sql.starts_with("ALTER TABLE") { "'1s'" } else { "0" };
        block(self.client.batch_execute(&format!("SET lock_timeout = {limit}")))?;
        Ok(block(self.client.batch_execute(sql))?)
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        let name = object_name(name);
        let drop_slot = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
            WHERE slot_name = $1 AND database = current_database()";
        self.query(drop_slot, &[&name])?;
        self.execute(&format!("DROP PUBLICATION IF EXISTS {name}"))
    }

    fn try_lead(&mut self, name: &str) -> Result<bool> {
        let lock = "SELECT pg_try_advisory_lock(hashtextextended($1, 0)),
            set_config('idle_session_timeout', $2, false)";
        Ok(self.one(lock, &[&object_name(name), &format!("{LEAD_SECONDS}s")])?.try_get(0)?)
    }

    fn fingerprints(&mut self, feed: &Feed) -> Result<Vec<String>> {
        feed.tables.iter().map(|table| catalog::fingerprint(self, feed, table)).collect()
    }

    fn beat(&mut self, feed: &Feed, text: &str) -> Result<Option<u64>> {
        let beat = "SELECT current_setting('synchronous_standby_names'),
                greatest(pg_current_wal_lsn() - restart_lsn, 0)::int8,
                pg_logical_emit_message(true, $2::text, $3::text)::text
            FROM pg_replication_slots WHERE slot_name = $1 AND active";
        let found = self.query(beat, &[&object_name(&feed.name), &BEAT_PREFIX, &text])?.pop();
        let row = found.context("the database has ended the replication stream")?;
        ensure!(
            !prerequisites::would_wait_for_us(row.try_get(0)?),
            prerequisites::SYNCHRONOUS_STANDBY
        );
        Ok(Some(row.try_get::<_, i64>(1)?.try_into()?))
    }

    fn open(&mut self, feed: &Feed, from: Option<&Position>) -> Result<Option<Box<dyn Log>>> {
        let log = log::Stream::open(Self::connect(&self.address, self.timeout)?, feed, from)?;
        Ok(log.map(|log| Box::new(log) as _))
    }
}
