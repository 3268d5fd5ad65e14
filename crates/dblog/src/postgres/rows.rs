//! Reads a table's rows: all of them, or a page of an index.

use super::{Postgres, qualified, value};
use crate::runtime::{block, within};
use crate::{Cursor, PAGE_TIMEOUT, Page, PageRead, Row, Table};
use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use std::error::Error;
use std::pin::pin;
use tokio_postgres::types::{FromSql, Type};

/// In a SQL_ASCII database it need not be UTF-8.
struct Text<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Text<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Send + Sync>> {
        Ok(Self(raw))
    }

    fn accepts(kind: &Type) -> bool {
        *kind == Type::TEXT
    }
}

/// Each through `t`, so that ORDER BY means the column and not its text.
fn list<'a>(names: impl Iterator<Item = &'a String>, ending: &str) -> String {
    Vec::from_iter(names.map(|name| format!("t.{}{ending}", escape_identifier(name)))).join(", ")
}

fn cells(table: &Table, row: &tokio_postgres::Row) -> Result<Row> {
    let cells = table.columns.iter().enumerate().map(|(index, column)| {
        let read = |Text(text)| value(&column.kind, text).context("a column changed its type");
        row.try_get::<_, Option<Text>>(index)?.map(read).transpose()
    });
    cells.collect()
}

pub fn scan(
    database: &mut Postgres,
    table: &Table,
    each: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let columns = list(table.columns.iter().map(|column| &column.name), "::text");
    let sql = format!("SELECT {columns} FROM {} t", qualified(table));
    block(async {
        let mut rows = pin!(database.client.query_raw(&sql, [0; 0]).await?);
        while let Some(row) = rows.try_next().await? {
            each(cells(table, &row)?)?;
        }
        Ok(())
    })
}

pub fn page(database: &mut Postgres, table: &Table, page: Page) -> Result<PageRead> {
    let key = &page.index.columns;
    let mut names = Vec::from_iter(table.columns.iter().map(|column| &column.name));
    names.extend(Vec::from_iter(key.iter().filter(|name| !names.contains(name))));
    let above = page
        .above
        .map(|Cursor(values)| format!("AND ({}) > ({})", list(key.iter(), ""), values.join(", ")));
    let sql = format!(
        "SELECT {} FROM {} t WHERE ({}) IS NOT NULL {} ORDER BY {} LIMIT {}",
        list(names.iter().copied(), "::text"),
        qualified(table),
        list(key.iter(), ""),
        above.unwrap_or_default(),
        list(key.iter(), if page.highest_first { " DESC" } else { "" }),
        page.limit
    );
    let rows = within(PAGE_TIMEOUT, database.client.query_typed(&sql, &[]))?;
    let cursor = |row: &tokio_postgres::Row| {
        let places = key.iter().filter_map(|column| names.iter().position(|name| *name == column));
        places.map(|place| Ok(literal(row.try_get(place)?))).collect::<Result<_>>().map(Cursor)
    };
    let ends = rows.first().zip(rows.last());
    let ends = ends.map(|(first, last)| anyhow::Ok((cursor(first)?, cursor(last)?))).transpose()?;
    Ok((rows.iter().map(|row| cells(table, row)).collect::<Result<_>>()?, ends))
}

fn literal(Text(text): Text) -> String {
    let as_bytes =
        |_| format!("E'{}'", String::from_iter(text.iter().map(|it| format!("\\x{it:02x}"))));
    str::from_utf8(text).map_or_else(as_bytes, escape_literal)
}
