//! Makes definitions from the catalog. It does not show a TRUNCATE or a swap, so the log's SQL is
//! judged as well.

use super::catalog::{ColumnFacts, Facts};
use super::prerequisites::{ENGINES, Variables};
use super::{MySql, qualified};
use crate::definition::{ColumnDefinition, Definition, Part, TableDefinition};
use crate::{Feed, Table};
use anyhow::Result;

pub const INTEGERS: [&str; 5] = ["tinyint", "smallint", "mediumint", "int", "bigint"];

pub fn read(
    database: &mut MySql,
    feed: &Feed,
    variables: &Variables,
    facts: &[Facts],
) -> Result<Vec<Definition>> {
    let unlogged = unlogged_transactions(database, variables)?;
    let of_table = |table: &Table, facts: &Facts| {
        let facts = facts.get(&(table.schema.clone(), table.name.clone()))?;
        let engine = Some(&*facts.engine).filter(|it| !ENGINES.contains(it)).unwrap_or_default();
        let cascades = variables.forbid_cascades(feed) && !facts.cascades.is_empty();
        let definition = TableDefinition {
            identity: format!("{} {engine} {cascades} {unlogged}", facts.kind),
            read: table.read_columns(),
            columns: facts.columns.iter().map(|it| (it.name.to_lowercase(), column(it))).collect(),
            parts: [(qualified(table), Part { name: table.to_string(), ..Part::default() })].into(),
            ..TableDefinition::default()
        };
        Some((table.to_string(), definition))
    };
    let sources = feed.sources.iter().zip(facts);
    Ok(sources
        .map(|(it, facts)| it.tables.iter().filter_map(|it| of_table(it, facts)).collect())
        .collect())
}

/// What it has applied for other servers, if it leaves that out of its own log.
fn unlogged_transactions(database: &mut MySql, variables: &Variables) -> Result<String> {
    if variables.is("log_slave_updates", "ON") || variables.is("log_replica_updates", "ON") {
        return Ok(String::new());
    }
    let sql = match database.is_mariadb {
        true => "SELECT @@gtid_slave_pos",
        false => {
            "SELECT gtid_subtract(@@gtid_executed, concat(@@server_uuid, ':1-9223372036854775806'))"
        }
    };
    database.one(sql, ())
}

fn column(facts: &ColumnFacts) -> ColumnDefinition {
    let (base, full) = (&*facts.base_type, &*facts.full_type);
    let mut admits = Vec::from_iter(facts.is_nullable.then(|| "NULL".to_owned()));
    let (family, room) = match base {
        _ if INTEGERS.contains(&base) => {
            let sign = if full.contains("unsigned") { "unsigned" } else { "signed" };
            (sign, INTEGERS.iter().take_while(|it| **it != base).count() as u64)
        }
        "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => ("text", facts.bytes),
        "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => ("bytes", facts.bytes),
        "char" => (base, facts.bytes),
        "enum" | "set" => {
            // A row holds a label's place.
            let labels = full.trim_end_matches("')").split("','").enumerate();
            admits.extend(labels.map(|(place, label)| format!("{place} {label}")));
            (base, 0)
        }
        _ => (full, 0),
    };
    // To become one gives new numbers to zeros.
    admits.extend((!facts.extra.contains("auto_increment")).then(|| "0".to_owned()));
    let identity = format!("{family} {} {}", facts.charset(), facts.expression);
    ColumnDefinition {
        identity,
        room,
        admits: admits.into_iter().collect(),
        version: String::new(),
    }
}
