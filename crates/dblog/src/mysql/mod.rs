//! MySQL 8 or later and MariaDB 10.5 or later, through the row binlog.

mod catalog;
mod log;
mod prerequisites;
mod privileges;
mod replica;
pub mod rows;
pub mod statements;
mod transactions;

use crate::runtime::{block, within};
use crate::table::unpadded;
use crate::{Address, Database, Feed, Kind, LEAD_SECONDS, Lack, Log, Position, Row, Table};
use anyhow::{Context, Result, bail};
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, Params, SslOpts, Value};
use pgwire_replication::SslMode;
use std::time::Duration;
use uuid::Uuid;

/// The table through which beats reach the log. It has a row for each feed.
const HEARTBEAT: &str = "redis_guard_heartbeat";

pub(crate) struct MySql {
    address: Address,
    timeout: Duration,
    connection: Conn,
    is_mariadb: bool,
}

impl MySql {
    pub fn connect(address: &Address, timeout: Duration) -> Result<Self> {
        let connection = within(timeout, async {
            let mut connection = match Conn::new(options(address, address.tls.mode)).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if address.tls.mode == SslMode::Prefer =>
                {
                    Conn::new(options(address, SslMode::Disable)).await?
                }
                connection => connection?,
            };
            // The server's own defaults must not change what is read, or hold a beat back.
            let session = "SET NAMES utf8mb4, autocommit = 1, sql_mode = '';
                SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ";
            connection.query_drop(session).await.map(|()| connection)
        })?;
        let mut database =
            Self { address: address.clone(), timeout, connection, is_mariadb: false };
        database.is_mariadb = database.one::<String>("SELECT version()", ())?.contains("MariaDB");
        Ok(database)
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

    fn ensure_primary(&mut self) -> Result<()> {
        replica::lack(self)?.map_or(Ok(()), |lack| bail!(lack.problem))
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

    fn heartbeat_table(&self) -> String {
        format!("{}.{HEARTBEAT}", quoted(&self.address.database))
    }

    fn beat_statement(&self) -> String {
        format!("REPLACE INTO {} (follower, beat) VALUES (?, ?)", self.heartbeat_table())
    }
}

fn options(address: &Address, mode: SslMode) -> OptsBuilder {
    let tls = &address.tls;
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
        .ip_or_hostname(&address.host)
        .tcp_port(address.port)
        .socket(address.is_socket().then_some(&address.host))
        .prefer_socket(false)
        .user(Some(&address.user))
        .pass(Some(&address.password))
        .db_name(Some(&address.database))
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
    fn describe(&mut self, name: &str) -> Result<Table> {
        catalog::describe(self, name)
    }

    fn count(&mut self, table: &Table) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM {}", qualified(table));
        block(self.connection.query_first(sql))?.context("the database returned no count")
    }

    fn scan(&mut self, table: &Table, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.ensure_primary()?;
        let stored = table.columns.iter().map(|column| match column.kind {
            Kind::Integer { .. } => quoted(&column.name),
            _ => format!("CAST({} AS BINARY)", quoted(&column.name)),
        });
        // The largest LIMIT overrides a server's `sql_select_limit`.
        let (stored, all) = (Vec::from_iter(stored).join(", "), u64::MAX);
        let sql = format!("SELECT {stored} FROM {} LIMIT {all}", qualified(table));
        block(async {
            let mut rows = self.connection.exec_iter(sql, ()).await?;
            while let Some(row) = rows.next().await? {
                let cells = row.unwrap().into_iter().zip(&table.columns).map(|cell| match cell {
                    (Value::NULL, _) => Some(None),
                    (stored, column) => value(&column.kind, stored).map(Some),
                });
                each(cells.collect::<Option<_>>().context("a column changed its type")?)?;
            }
            Ok(())
        })
    }

    fn lacks(&mut self, feed: &Feed) -> Result<Vec<Lack>> {
        prerequisites::find(self, feed)
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.run(sql, ())
    }

    fn remove(&mut self, name: &str) -> Result<()> {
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
        let lock = format!("redis_guard:{name}:{}", self.address.database);
        self.one("SELECT get_lock(left(?, 64), 0) <=> 1", (lock,))
    }

    /// This log has every statement that changes a table's shape.
    fn fingerprints(&mut self, feed: &Feed) -> Result<Vec<String>> {
        Ok(vec![String::new(); feed.tables.len()])
    }

    fn beat(&mut self, feed: &Feed, text: &str) -> Result<Option<u64>> {
        self.ensure_primary()?;
        self.run(&self.beat_statement(), (&feed.name, text)).map(|()| None)
    }

    fn open(&mut self, feed: &Feed, from: Option<&Position>) -> Result<Option<Box<dyn Log>>> {
        let log = log::Stream::open(Self::connect(&self.address, self.timeout)?, feed, from)?;
        Ok(log.map(|log| Box::new(log) as _))
    }
}
