//! Reads a table's rows: all of them, or a page of an index.

use super::{MySql, qualified, quoted, value};
use crate::runtime::{block, within};
use crate::{Cursor, Kind, PAGE_TIMEOUT, Page, PageRead, Row, Table};
use anyhow::{Context, Result};
use mysql_async::Value;
use mysql_async::prelude::Queryable;

/// As they are stored, which is how the log has them.
fn stored(table: &Table) -> String {
    let stored = table.columns.iter().map(|column| match column.kind {
        Kind::Integer { .. } => quoted(&column.name),
        _ => format!("CAST({} AS BINARY)", quoted(&column.name)),
    });
    Vec::from_iter(stored).join(", ")
}

fn cells(table: &Table, row: mysql_async::Row) -> Result<Row> {
    let cells = row.unwrap().into_iter().zip(&table.columns).map(|cell| match cell {
        (Value::NULL, _) => Some(None),
        (stored, column) => value(&column.kind, stored).map(Some),
    });
    cells.collect::<Option<_>>().context("a column changed its type")
}

pub fn all(
    database: &mut MySql,
    table: &Table,
    each: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let sql = format!("SELECT {} FROM {}", stored(table), qualified(table));
    block(async {
        let mut rows = database.connection.exec_iter(sql, ()).await?;
        while let Some(row) = rows.next().await? {
            each(cells(table, row)?)?;
        }
        Ok(())
    })
}

pub fn page(database: &mut MySql, table: &Table, page: Page) -> Result<PageRead> {
    let key = Vec::from_iter(page.index.columns.iter().map(|name| quoted(name)));
    let mut conditions = Vec::from_iter(key.iter().map(|column| format!("{column} IS NOT NULL")));
    // The server would not seek to `(a, b) > (1, 2)`.
    conditions.extend(page.above.map(|Cursor(values)| {
        key.iter().zip(values).rfold("FALSE".to_owned(), |rest, (column, value)| {
            format!("({column} > {value} OR {column} = {value} AND {rest})")
        })
    }));
    let sql = format!(
        "SELECT {}, {} FROM {} FORCE INDEX ({}) WHERE {} ORDER BY {} LIMIT ?",
        stored(table),
        key.join(", "),
        qualified(table),
        quoted(&page.index.name),
        conditions.join(" AND "),
        key.join(if page.highest_first { " DESC, " } else { ", " })
            + if page.highest_first { " DESC" } else { "" },
    );
    let rows: Vec<mysql_async::Row> = within(PAGE_TIMEOUT, async {
        let statement = database.connection.prep(sql).await?;
        let rows = database.connection.exec(&statement, (page.limit,)).await?;
        database.connection.close(statement).await.map(|()| rows)
    })?;
    let cursor = |row: &mysql_async::Row| {
        let values = (table.columns.len()..row.len()).filter_map(|index| row.as_ref(index));
        Cursor(values.map(|value| value.as_sql(false)).collect())
    };
    let ends = rows.first().zip(rows.last()).map(|(first, last)| (cursor(first), cursor(last)));
    Ok((rows.into_iter().map(|row| cells(table, row)).collect::<Result<_>>()?, ends))
}
