//! A blocking connection that speaks text.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, Value};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

pub struct Sql {
    connection: Connection,
    runtime: Runtime,
}

enum Connection {
    Postgres(Client),
    MySql(Box<Conn>),
}

/// NULL is `NULL`.
type Rows = Vec<Vec<String>>;

fn described(error: impl std::fmt::Debug) -> String {
    format!("{error:?}")
}

impl Sql {
    pub fn open(url: &str) -> Result<Self, String> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(described)?;
        let connection = runtime.block_on(async {
            if url.starts_with("postgres") {
                let (client, driver) =
                    tokio_postgres::connect(url, NoTls).await.map_err(described)?;
                tokio::spawn(driver);
                return Ok::<_, String>(Connection::Postgres(client));
            }
            let options = OptsBuilder::from_opts(Opts::from_url(url).map_err(described)?);
            let connection = Conn::new(options.prefer_socket(false)).await.map_err(described)?;
            Ok(Connection::MySql(Box::new(connection)))
        })?;
        Ok(Self { connection, runtime })
    }

    /// It may be several statements, and gives the rows of them all.
    pub fn try_rows(&mut self, sql: &str) -> Result<Rows, String> {
        self.runtime.block_on(async {
            match &mut self.connection {
                Connection::Postgres(client) => postgres_rows(client, sql).await.map_err(described),
                Connection::MySql(connection) => {
                    mysql_rows(connection, sql).await.map_err(described)
                }
            }
        })
    }

    #[track_caller]
    pub fn run(&mut self, sql: impl AsRef<str>) -> Rows {
        let sql = sql.as_ref();
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}: {error}"),
        }
    }

    #[track_caller]
    pub fn value(&mut self, sql: impl AsRef<str>) -> String {
        self.run(sql).swap_remove(0).swap_remove(0)
    }
}

async fn postgres_rows(client: &Client, sql: &str) -> Result<Rows, tokio_postgres::Error> {
    let cells = |message| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        Some((0..row.len()).map(|index| row.get(index).unwrap_or("NULL").to_owned()).collect())
    };
    Ok(client.simple_query(sql).await?.into_iter().filter_map(cells).collect())
}

async fn mysql_rows(connection: &mut Conn, sql: &str) -> mysql_async::Result<Rows> {
    let text = |value| match value {
        Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        _ => "NULL".to_owned(),
    };
    let (mut results, mut rows) = (connection.query_iter(sql).await?, Vec::new());
    while !results.is_empty() {
        results.for_each(|row| rows.push(row.unwrap().into_iter().map(text).collect())).await?;
    }
    // A later statement's error comes only now.
    results.drop_result().await.map(|()| rows)
}
