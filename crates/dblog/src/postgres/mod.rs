//! PostgreSQL 14 or later, through logical replication.

mod catalog;
mod definition;
mod emptiness;
mod end;
mod inbox;
mod listed;
mod log;
pub mod pgoutput;
mod prerequisites;
mod replication;
mod rows;
mod snapshot;
mod table_prerequisites;

use crate::address::Login;
use crate::runtime::{block, within};
use crate::table::unpadded;
use crate::{Database, Feed, Findings, Identity, Kind, LEAD_SECONDS, Lack, Log, Page, PageRead};
use crate::{Position, Row, Table, TableName};
use anyhow::{Context, Result, ensure};
use pgwire_replication::tls::rustls::maybe_upgrade_to_tls;
use postgres_protocol::escape::escape_identifier;
use std::collections::HashMap;
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::config::SslMode;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, NoTls, Statement};

const OBJECT_PREFIX: &str = "redis_guard_";
const BEAT_PREFIX: &str = "redis-guard";

/// A role's own settings must not change what is read, or cut it short. With `row_security` off, a
/// policy that would hide rows is an error. A beat waits for no standby. A SQL_ASCII database may
/// hold any bytes, which only that encoding lets through.
const SESSION: &str = "SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
        ('bytea_output', 'hex'), ('row_security', 'off'), ('synchronous_commit', 'local'),
        ('default_transaction_isolation', 'read committed'), ('jit', 'off'),
        ('extra_float_digits', '1'), ('DateStyle', 'ISO, YMD'),
        ('statement_timeout', '0'), ('transaction_timeout', '0'), ('lock_timeout', '0'),
        ('idle_session_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),
        ('client_encoding', CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END)
    ) ours(name, value) USING (name)";

pub(crate) struct Postgres {
    login: Login,
    timeout: Duration,
    client: Client,
    prepared: HashMap<String, Statement>,
    /// Since when its beats have found the slot with no reader.
    unread_since: Option<Instant>,
}

type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

impl Postgres {
    /// `patience` is for connecting, and `timeout` for each query.
    pub fn connect(login: &Login, patience: Duration, timeout: Duration) -> Result<Self> {
        let client = within(patience, async {
            let Login { host, port, .. } = login;
            if login.is_socket() {
                let socket = UnixStream::connect(format!("{host}/.s.PGSQL.{port}")).await?;
                return log_in(login, socket).await;
            }
            let socket = TcpStream::connect((&**host, *port)).await?;
            socket.set_nodelay(true)?;
            // The replication driver's TLS, so that both kinds of connection trust the same.
            log_in(login, maybe_upgrade_to_tls(socket, &login.tls, host).await?).await
        })?;
        Ok(Self {
            login: login.clone(),
            timeout,
            client,
            prepared: HashMap::new(),
            unread_since: None,
        })
    }

    fn query(&mut self, sql: &str, params: Params) -> Result<Vec<tokio_postgres::Row>> {
        within(self.timeout, async {
            if !self.prepared.contains_key(sql) {
                self.prepared.insert(sql.to_owned(), self.client.prepare(sql).await?);
            }
            self.client.query(&self.prepared[sql], params).await
        })
    }

    fn one(&mut self, sql: &str, params: Params) -> Result<tokio_postgres::Row> {
        self.query(sql, params)?.pop().context("the database returned no row")
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        within(self.timeout, self.client.batch_execute(sql))
    }

    pub fn is_standby(&mut self) -> Result<bool> {
        Ok(self.one("SELECT pg_is_in_recovery()", &[])?.try_get(0)?)
    }
}

async fn log_in<S>(login: &Login, socket: S) -> Result<Client>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let mut config = Config::new();
    config.user(&login.user).password(&login.password).dbname(&login.database);
    config.application_name(&login.application).ssl_mode(SslMode::Disable);
    if !login.options.is_empty() {
        config.options(&login.options);
    }
    let (client, connection) = config.connect_raw(socket, NoTls).await?;
    tokio::spawn(connection);
    client.batch_execute(SESSION).await?;
    Ok(client)
}

/// The name of a feed's slot and publication.
fn object_name(feed: &str) -> String {
    format!("{OBJECT_PREFIX}{feed}")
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
    fn identity(&mut self) -> Result<Identity> {
        let server = replication::identify(&mut replication::connect(self, "", None)?, self)?;
        let started =
            self.one("SELECT extract(epoch FROM pg_postmaster_start_time())::text", &[])?;
        Ok(Identity {
            database: format!("{}/{}", server.system_id, self.login.database),
            server: started.try_get(0)?,
        })
    }

    fn describe(&mut self, name: &TableName) -> Result<Vec<Table>> {
        catalog::describe(self, name)
    }

    fn count(&mut self, table: &Table) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM {}", qualified(table));
        Ok(block(self.client.query_one(&sql, &[]))?.try_get::<_, i64>(0)?.try_into()?)
    }

    fn scan(&mut self, table: &Table, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.ensure_primary()?;
        rows::scan(self, table, each)
    }

    fn ensure_primary(&mut self) -> Result<()> {
        ensure!(!self.is_standby()?, "it is a standby, which may lack new rows: name the primary");
        Ok(())
    }

    fn limit_waits(&mut self) -> Result<()> {
        self.run("SET lock_timeout = '500ms'; SET statement_timeout = '5s'")
    }

    fn page(&mut self, table: &Table, page: Page) -> Result<PageRead> {
        rows::page(self, table, page)
    }

    fn examine(&mut self, feed: &Feed) -> Result<Findings> {
        // One snapshot: a rewrite's new file must be seen together with the column that it altered.
        self.run("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
        let findings = catalog::families(self, feed).and_then(|families| {
            let lacks = prerequisites::find(self, feed, &families)?;
            let definitions = definition::read(self, feed, &families)?;
            Ok(Findings { lacks, definitions, listed: listed::find(self, feed, &families)? })
        });
        let ended = self.run("ROLLBACK");
        findings.and_then(|findings| ended.map(|()| findings))
    }

    fn try_log(&mut self) -> Result<Option<Lack>> {
        let problem = |error| format!("the connection for reading the log fails: {error:#}");
        Ok(replication::connect(self, "", None).err().map(problem).map(Lack::other))
    }

    fn fingerprint(&mut self, names: &[TableName]) -> Result<String> {
        Ok(self.one(&definition::fingerprint_query(names), &[])?.try_get(0)?)
    }

    fn first_format_fingerprint(&mut self, feed: &str, table: &Table) -> Result<String> {
        definition::first_format_fingerprint(self, feed, table)
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        // While ALTER TABLE waits for its lock, the application's queries wait behind it.
        let limit =
            if sql.starts_with("ALTER TABLE") { "SET LOCAL lock_timeout = '1s';" } else { "" };
        Ok(block(self.client.batch_execute(&format!("{limit}{sql}")))?)
    }

    fn feeds(&mut self) -> Result<Vec<String>> {
        let sql =
            "SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database()
            UNION SELECT pubname::text FROM pg_publication ORDER BY 1";
        let names = self.query(sql, &[])?;
        let feed = |row: &tokio_postgres::Row| {
            Some(row.try_get::<_, &str>(0).ok()?.strip_prefix(OBJECT_PREFIX)?.to_owned())
        };
        Ok(names.iter().filter_map(feed).collect())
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

    fn beat(&mut self, feed: &str, text: &str) -> Result<Option<u64>> {
        let beat = "SELECT current_setting('synchronous_standby_names'),
                greatest(pg_current_wal_lsn() - restart_lsn, 0)::int8, active,
                pg_logical_emit_message(true, $2::text, $3::text)::text
            FROM pg_replication_slots WHERE slot_name = $1";
        let row = self.query(beat, &[&object_name(feed), &BEAT_PREFIX, &text])?.pop();
        let row = row.context("the slot is gone")?;
        // The reader may never hear that the server has given up on it.
        self.unread_since = match row.try_get(2)? {
            true => None,
            false => self.unread_since.or(Some(Instant::now())),
        };
        let is_read = self.unread_since.is_none_or(|since| since.elapsed() < self.timeout);
        ensure!(is_read, "the database has ended the replication stream");
        ensure!(
            !prerequisites::would_wait_for(&self.login.application, row.try_get(0)?),
            prerequisites::SYNCHRONOUS_STANDBY
        );
        Ok(Some(row.try_get::<_, i64>(1)?.try_into()?))
    }

    fn open(&mut self, feed: &Feed, from: Option<&Position>) -> Result<Box<dyn Log>> {
        let database = Self::connect(&self.login, self.timeout, self.timeout)?;
        Ok(Box::new(log::Stream::open(database, feed, from)?))
    }
}
