//! What `information_schema` says of tables.

use super::{HEARTBEAT, MySql};
use crate::names::Part;
use crate::{Column, Index, Kind, Paging, Table, TableName};
use anyhow::{Result, ensure};
use mysql_async::prelude::FromRow;
use std::collections::BTreeMap;

/// By schema and name, as the server spells them.
pub type Facts = BTreeMap<(String, String), TableFacts>;

#[derive(Default)]
pub struct TableFacts {
    /// Such as `BASE TABLE` or `VIEW`.
    pub kind: String,
    pub engine: String,
    pub columns: Vec<ColumnFacts>,
    /// The foreign keys that may change its rows, each with whether that is known.
    pub cascades: BTreeMap<String, bool>,
}

pub struct ColumnFacts {
    pub name: String,
    pub base_type: String,
    pub full_type: String,
    pub collation: String,
    pub bytes: u64,
    pub is_nullable: bool,
    /// Such as `auto_increment` or `VIRTUAL GENERATED`.
    pub extra: String,
    pub expression: String,
}

pub fn schema_of(database: &MySql, name: &TableName) -> Part {
    name.schema.clone().unwrap_or_else(|| Part::exactly(&database.login.database))
}

/// The rows of a view for the tables that the name stands for. `schema` is its column for the
/// schema, and `rest` may add conditions and an order.
fn select<T: FromRow>(
    database: &mut MySql,
    name: &TableName,
    (columns, view, schema): (&str, &str, &str),
    rest: &str,
) -> Result<Vec<((String, String), T)>> {
    let parts = [schema_of(database, name), name.table.clone()];
    // With `=`, MariaDB opens no other table.
    let [(schema_is, first), (table_is, second)] =
        parts.each_ref().map(|part| match part.is_pattern() {
            true => ("LIKE", part.like()),
            false => ("=", part.pieces.concat()),
        });
    let sql = format!(
        "SELECT {columns}, {schema}, table_name FROM information_schema.{view}
        WHERE {schema} {schema_is} ? AND table_name {table_is} ? {rest}"
    );
    let (rows, mut found) =
        (database.query::<mysql_async::Row>(&sql, (first, second))?, Vec::new());
    ensure_complete(database)?;
    for row in rows {
        let (columns, mut values) = (row.columns(), row.unwrap());
        let own = values.len().saturating_sub(2);
        let key = mysql_common::row::new_row(values.split_off(own), columns[own..].into());
        let key = <(String, String)>::from_row_opt(key)?;
        // The views' own collations ignore case where the server's names do not.
        let is_it = |part: &Part, name| part.matches(name, database.ignores_case);
        if is_it(&parts[0], &key.0) && is_it(&parts[1], &key.1) && key.1 != HEARTBEAT {
            let row = mysql_common::row::new_row(values, columns[..own].into());
            found.push((key, T::from_row_opt(row)?));
        }
    }
    Ok(found)
}

/// MariaDB leaves out a table that it has waited too long for, with only a warning.
fn ensure_complete(database: &mut MySql) -> Result<()> {
    const CUT_SHORT: [u16; 5] = [1205, 1213, 1317, 1931, 1969];
    if database.connection.get_warnings() > 0 {
        for (_, code, message) in database.query::<(String, u16, String)>("SHOW WARNINGS", ())? {
            ensure!(!CUT_SHORT.contains(&code), "the catalog cannot be read: {message}");
        }
    }
    Ok(())
}

/// With no foreign keys.
pub fn tables(database: &mut MySql, name: &TableName) -> Result<Facts> {
    let mut facts = Facts::new();
    let view = ("table_type, coalesce(engine, '')", "tables", "table_schema");
    let rest = if name.is_pattern() { "AND table_type NOT LIKE '%VIEW'" } else { "" };
    for (key, (kind, engine)) in select(database, name, view, rest)? {
        facts.insert(key, TableFacts { kind, engine, ..TableFacts::default() });
    }
    let columns = "column_name, data_type, column_type, coalesce(collation_name, ''),
        coalesce(character_octet_length, 0), is_nullable = 'YES', extra,
        coalesce(generation_expression, '')";
    let view = (columns, "columns", "table_schema");
    for (key, row) in select(database, name, view, "ORDER BY ordinal_position")? {
        let (name, base_type, full_type, collation, bytes, is_nullable, extra, expression) = row;
        let column = ColumnFacts {
            name,
            base_type,
            full_type,
            collation,
            bytes,
            is_nullable,
            extra,
            expression,
        };
        facts.entry(key).and_modify(|table| table.columns.push(column));
    }
    Ok(facts)
}

pub fn facts(database: &mut MySql, names: &[TableName]) -> Result<Facts> {
    let mut all = Facts::new();
    for name in names {
        let mut facts = tables(database, name)?;
        // MariaDB shows a key to a user who has only SELECT, but not its rules.
        let view = ("constraint_name", "key_column_usage", "table_schema");
        let keys = select(database, name, view, "AND referenced_table_name IS NOT NULL")?;
        let view = (
            "constraint_name, update_rule, delete_rule",
            "referential_constraints",
            "constraint_schema",
        );
        let rules: Vec<(_, (String, String, String))> =
            if keys.is_empty() { Vec::new() } else { select(database, name, view, "")? };
        for (table, key) in keys {
            facts.entry(table).and_modify(|table| _ = table.cascades.insert(key, false));
        }
        for (table, (key, on_update, on_delete)) in rules {
            let Some(table) = facts.get_mut(&table) else { continue };
            match [on_update, on_delete].iter().all(|it| ["RESTRICT", "NO ACTION"].contains(&&**it))
            {
                true => table.cascades.remove(&key),
                false => table.cascades.insert(key, true),
            };
        }
        all.extend(facts);
    }
    Ok(all)
}

pub fn describe(database: &mut MySql, name: &TableName) -> Result<Vec<Table>> {
    let facts = tables(database, name)?;
    // A prefix or an expression gives no order, and an invisible index cannot be asked for.
    let is_plain = "sub_part IS NULL AND column_name IS NOT NULL AND collation <=> 'A'";
    let is_visible = if database.is_mariadb { "" } else { "AND is_visible = 'YES'" };
    let columns =
        format!("index_name, coalesce(column_name, ''), non_unique = 0, {is_plain} {is_visible}");
    let order = "ORDER BY index_name <> 'PRIMARY', non_unique, index_name, seq_in_index";
    let mut all = BTreeMap::<_, Vec<Index>>::new();
    for (key, row) in select(database, name, (&columns, "statistics", "table_schema"), order)? {
        let (name, column, is_unique, is_plain): (String, String, bool, bool) = row;
        let is_primary = name == "PRIMARY";
        let mut columns = facts.get(&key).into_iter().flat_map(|facts| &facts.columns);
        let paging = match columns.find(|it| it.name == column).filter(|_| is_plain) {
            Some(column) if is_primary && column.can_be_spelt() => Paging::Exact,
            Some(_) => Paging::Rough,
            None => Paging::None,
        };
        let indexes = all.entry(key).or_default();
        match indexes.last_mut().filter(|index| index.name == name) {
            Some(index) => {
                index.columns.push(column);
                index.paging = index.paging.min(paging);
            }
            None => {
                indexes.push(Index { name, columns: vec![column], is_primary, is_unique, paging })
            }
        }
    }
    let table = |(key, facts): ((String, String), TableFacts)| {
        let (indexes, (schema, name)) = (all.remove(&key).unwrap_or_default(), key);
        Table {
            schema,
            name,
            columns: facts.columns.iter().map(ColumnFacts::column).collect(),
            indexes,
        }
    };
    Ok(facts.into_iter().map(table).collect())
}

impl ColumnFacts {
    pub fn charset(&self) -> &str {
        self.collation.split('_').next().unwrap_or_default()
    }

    /// Whether a literal of its value compares as the value does. An enum's or a float's does not.
    fn can_be_spelt(&self) -> bool {
        !matches!(self.column().kind, Kind::Other(_))
            || ["date", "datetime", "timestamp"].contains(&&*self.base_type)
    }

    fn column(&self) -> Column {
        let (full_type, charset) = (self.full_type.clone(), self.charset());
        let kind = match &*self.base_type {
            _ if full_type.contains("COMPRESSED") => Kind::Other(full_type),
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => {
                Kind::Integer { is_unsigned: full_type.contains("unsigned") }
            }
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => match charset {
                "utf8" | "utf8mb3" | "utf8mb4" | "ascii" | "latin1" => Kind::Text {
                    is_padded: self.base_type == "char",
                    is_latin1: charset == "latin1",
                    ignores_case: self.collation.ends_with("_ci"),
                },
                _ => Kind::Other(format!("{full_type} in the character set {charset}")),
            },
            "uuid" => Kind::Uuid,
            "binary" => Kind::Binary { fixed_length: Some(self.bytes as usize) },
            "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
                Kind::Binary { fixed_length: None }
            }
            _ => Kind::Other(full_type),
        };
        Column { name: self.name.clone(), kind, is_generated: self.extra.contains("VIRTUAL") }
    }
}

/// False too if the user has no privilege on it.
pub fn has_heartbeat(database: &mut MySql) -> Result<bool> {
    let sql = "SELECT count(*) > 0 FROM information_schema.tables
        WHERE table_schema = database() AND table_name = ?";
    database.one(sql, (HEARTBEAT,))
}
