//! MySQL 8 or later and MariaDB 10.5 or later, through the row binlog.

mod alterations;
mod catalog;
mod definition;
mod log;
mod prerequisites;
mod privileges;
mod reading;
mod replica;
pub mod rows;
mod scan;
mod side_effects;
pub mod statements;
mod tokens;
mod transactions;
pub mod verdicts;

use crate::address::Login;
use crate::runtime::{block, within};
use crate::table::unpadded;
use crate::{Database, Feed, Findings, Identity, Kind, LEAD_SECONDS, Lack, Log, Page, PageRead};
use crate::{Position, Row, Table, TableName};
use anyhow::{Context, Result, bail};
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, Params, SslOpts, Value};
use pgwire_replication::SslMode;
use std::time::Duration;
use uuid::Uuid;

/// The table through which beats reach the log. It has a row for each feed.
const HEARTBEAT: &str = "redis_guard_heartbeat";

/// The server's own defaults must not change what is read, cut it short, or hold a beat back.
const SESSION: &str = "SET NAMES utf8mb4, autocommit = 1, sql_mode = '', net_write_timeout = 600,
        sql_select_limit = 18446744073709551615, sql_big_selects = 1, time_zone = '+00:00';
    SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ";

pub(crate) struct MySql {
    /// With the database's name as the server spells it.
    login: Login,
    timeout: Duration,
    connection: Conn,
    is_mariadb: bool,
    /// Of the names of tables and schemas.
    ignores_case: bool,
}

impl MySql {
    /// `patience` is for connecting, and `timeout` for each query.
    pub fn connect(login: &Login, patience: Duration, timeout: Duration) -> Result<Self> {
        let connection = within(patience, async {
            match Conn::new(options(login, login.tls.mode)).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if login.tls.mode == SslMode::Prefer =>
                {
                    Conn::new(options(login, SslMode::Disable)).await
                }
                connection => connection,
            }
        })?;
        let login = login.clone();
        let mut it = Self { login, timeout, connection, is_mariadb: false, ignores_case: false };
        it.run(SESSION, ())?;
        let facts = "SELECT version() LIKE '%MariaDB%', @@lower_case_table_names <> 0, database()";
        (it.is_mariadb, it.ignores_case, it.login.database) = it.one(facts, ())?;
        it.limit_statements(0).map(|()| it)
    }

    /// Zero for no limit.
    fn limit_statements(&mut self, seconds: u32) -> Result<()> {
        match self.is_mariadb {
            true => self.run(&format!("SET max_statement_time = {seconds}"), ()),
            false => self.run(&format!("SET max_execution_time = {}", seconds * 1000), ()),
        }
    }

    /// The server checks a statement's names and privileges when it prepares it.
    fn try_preparing(&mut self, sql: &str) -> Result<()> {
        within(self.timeout, async {
            let statement = self.connection.prep(sql).await?;
            self.connection.close(statement).await
        })
    }

    /// With no parameters, it may be a statement that cannot be prepared.
    fn query<T>(&mut self, sql: &str, params: impl Into<Params>) -> Result<Vec<T>>
    where
        T: FromRow + Send + 'static,
    {
        let rows: Vec<mysql_async::Row> = match params.into() {
            Params::Empty => within(self.timeout, self.connection.query(sql))?,
            params => within(self.timeout, self.connection.exec(sql, params))?,
        };
        Ok(rows.into_iter().map(T::from_row_opt).collect::<Result<_, _>>()?)
    }

    fn one<T: FromRow + Send + 'static>(
        &mut self,
        sql: &str,
        params: impl Into<Params>,
    ) -> Result<T> {
        self.query(sql, params)?.pop().context("the database returned no row")
    }

    fn run(&mut self, sql: &str, params: impl Into<Params>) -> Result<()> {
        self.query::<mysql_async::Row>(sql, params).map(drop)
    }

    /// The log's file and length, and the databases that it takes and leaves out.
    fn log_status(&mut self) -> Result<(String, u64, String, String)> {
        let is_renamed = !self.is_mariadb && self.connection.server_version() >= (8, 2, 0);
        let sql = if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        let row: mysql_async::Row = self.one(sql, ())?;
        let text = |index| {
            row.get_opt::<String, _>(index).context("a short status")?.map_err(anyhow::Error::from)
        };
        Ok((text(0)?, text(1)?.parse()?, text(2)?, text(3)?))
    }

    fn server_id(&self) -> &'static str {
        if self.is_mariadb { "@@server_id" } else { "@@server_uuid" }
    }

    fn heartbeat_table(&self) -> String {
        format!("{}.{HEARTBEAT}", quoted(&self.login.database))
    }

    fn beat_statement(&self) -> String {
        format!("REPLACE INTO {} (follower, beat) VALUES (?, ?)", self.heartbeat_table())
    }
}

fn options(login: &Login, mode: SslMode) -> OptsBuilder {
    let tls = &login.tls;
    let identity = tls.client_cert_pem_path.clone().zip(tls.client_key_pem_path.clone());
    let ssl = SslOpts::default()
        .with_root_certs(tls.ca_pem_path.iter().map(|path| path.clone().into()).collect())
        .with_disable_built_in_roots(tls.ca_pem_path.is_some())
        .with_client_identity(
            identity.map(|(cert, key)| ClientIdentity::new(cert.into(), key.into())),
        )
        .with_danger_accept_invalid_certs(!mode.verifies_certificate())
        .with_danger_skip_domain_validation(!mode.verifies_hostname());
    OptsBuilder::default()
        .ip_or_hostname(&login.host)
        .tcp_port(login.port)
        .socket(login.is_socket().then_some(&login.host))
        .prefer_socket(false)
        .user(Some(&login.user))
        .pass(Some(&login.password))
        .db_name(Some(&login.database))
        // One event may be larger than any query: it has a row from before and after.
        .max_allowed_packet(Some(1 << 30))
        .ssl_opts((mode != SslMode::Disable).then_some(ssl))
}

fn code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref()? {
        mysql_async::Error::Server(error) => Some(error.code),
        _ => None,
    }
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn qualified(table: &Table) -> String {
    format!("{}.{}", quoted(&table.schema), quoted(&table.name))
}

/// From the stored value, in a scan and in the log alike. `None` if it is not of that kind.
fn value(kind: &Kind, stored: Value) -> Option<Vec<u8>> {
    // The log drops the zeros at the end of a value of fixed length.
    let filled = |mut bytes: Vec<u8>, length: usize| {
        bytes.resize(length.max(bytes.len()), 0);
        bytes
    };
    Some(match (kind, stored) {
        (Kind::Integer { .. }, Value::Int(number)) => number.to_string().into(),
        (Kind::Integer { .. }, Value::UInt(number)) => number.to_string().into(),
        (Kind::Text { is_padded, is_latin1, .. }, Value::Bytes(bytes)) => {
            let text = if *is_padded { unpadded(&bytes) } else { &bytes };
            match is_latin1 {
                true => {
                    encoding_rs::WINDOWS_1252.decode_without_bom_handling(text).0.as_bytes().into()
                }
                false => text.into(),
            }
        }
        (Kind::Binary { fixed_length }, Value::Bytes(bytes)) => {
            filled(bytes, fixed_length.unwrap_or(0))
        }
        (Kind::Uuid, Value::Bytes(bytes)) => {
            Uuid::from_slice(&filled(bytes, 16)).ok()?.to_string().into()
        }
        _ => return None,
    })
}

impl Database for MySql {
    fn identity(&mut self) -> Result<Identity> {
        let sql = format!(
            "SELECT concat({}, '/', database()), concat(@@hostname, ':', @@port)",
            self.server_id()
        );
        self.one(&sql, ()).map(|(database, server)| Identity { database, server })
    }

    fn describe(&mut self, name: &TableName) -> Result<Vec<Table>> {
        catalog::describe(self, name)
    }

    fn count(&mut self, table: &Table) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM {}", qualified(table));
        block(self.connection.query_first(sql))?.context("the database returned no count")
    }

    fn scan(&mut self, table: &Table, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.ensure_primary()?;
        scan::all(self, table, each)
    }

    fn ensure_primary(&mut self) -> Result<()> {
        replica::lack(self)?.map_or(Ok(()), |lack| bail!(lack.problem))
    }

    fn limit_waits(&mut self) -> Result<()> {
        self.run("SET lock_wait_timeout = 1", ())?;
        self.limit_statements(5)
    }

    fn page(&mut self, table: &Table, page: Page) -> Result<PageRead> {
        scan::page(self, table, page)
    }

    fn examine(&mut self, feed: &Feed) -> Result<Findings> {
        let variables = prerequisites::variables(self)?;
        let facts = feed.sources.iter().map(|source| catalog::facts(self, &source.names));
        let facts = facts.collect::<Result<Vec<_>>>()?;
        Ok(Findings {
            lacks: prerequisites::find(self, feed, &variables, &facts)?,
            definitions: definition::read(self, feed, &variables, &facts)?,
            listed: Vec::new(),
        })
    }

    fn try_log(&mut self) -> Result<Option<Lack>> {
        prerequisites::of_reading(self)
    }

    /// This log has the statements that change a table, and each brings an `Event::Redefined`.
    fn fingerprint(&mut self, _: &[TableName]) -> Result<String> {
        Ok(String::new())
    }

    fn first_format_fingerprint(&mut self, _: &str, _: &Table) -> Result<String> {
        Ok(String::new())
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.run(sql, ())
    }

    fn feeds(&mut self) -> Result<Vec<String>> {
        match catalog::has_heartbeat(self)? {
            true => self.query(&format!("SELECT follower FROM {}", self.heartbeat_table()), ()),
            false => Ok(Vec::new()),
        }
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.ensure_primary()?;
        if catalog::has_heartbeat(self)? {
            let table = self.heartbeat_table();
            let others = format!("SELECT count(*) FROM {table} WHERE follower <> ?");
            match self.one::<u64>(&others, (name,))? {
                0 => self.run(&format!("DROP TABLE {table}"), ())?,
                _ => self.run(&format!("DELETE FROM {table} WHERE follower = ?"), (name,))?,
            }
        }
        Ok(())
    }

    fn try_lead(&mut self, name: &str) -> Result<bool> {
        self.run(&format!("SET wait_timeout = {LEAD_SECONDS}"), ())?;
        // A lock belongs to the whole server, and its name has at most 64 characters.
        let lock = format!("redis_guard:{name}:{}", self.login.database);
        self.one("SELECT get_lock(left(?, 64), 0) <=> 1", (lock,))
    }

    fn beat(&mut self, feed: &str, text: &str) -> Result<Option<u64>> {
        self.ensure_primary()?;
        self.run(&self.beat_statement(), (feed, text)).map(|()| None)
    }

    fn open(&mut self, feed: &Feed, from: Option<&Position>) -> Result<Box<dyn Log>> {
        let database = Self::connect(&self.login, self.timeout, self.timeout)?;
        Ok(Box::new(log::Stream::open(database, feed, from)?))
    }
}
