//! What `information_schema` says of a table.

use super::{HEARTBEAT, MySql};
use crate::{Column, Kind, Table};
use anyhow::{Context, Result};

pub fn describe(database: &mut MySql, name: &str) -> Result<Table> {
    let bare = name.replace('`', "");
    let current = database.address.database.clone();
    let wanted = bare.split_once('.').unwrap_or((&current, &bare));
    // As the server spells them, since the log does.
    let sql = "SELECT table_schema, table_name FROM information_schema.tables
        WHERE table_schema = ? AND table_name = ?";
    let (schema, name): (String, String) = (database.query(sql, wanted)?.pop())
        .with_context(|| format!("the database has no table {name} that the user may read"))?;

    let sql = "SELECT column_name, data_type, column_type, coalesce(collation_name, ''),
            coalesce(character_octet_length, 0), extra
        FROM information_schema.columns WHERE table_schema = ? AND table_name = ?
        ORDER BY ordinal_position";
    let columns = database.query(sql, (&schema, &name))?.into_iter().map(column).collect();

    let sql = "SELECT column_name FROM information_schema.statistics
        WHERE table_schema = ? AND table_name = ? AND index_name = 'PRIMARY' ORDER BY seq_in_index";
    let primary_key = database.query(sql, (&schema, &name))?;
    Ok(Table { schema, name, columns, primary_key })
}

fn column(row: (String, String, String, String, usize, String)) -> Column {
    let (name, base_type, full_type, collation, bytes, extra) = row;
    let charset = collation.split('_').next().unwrap_or_default();
    let kind = match &*base_type {
        _ if full_type.contains("COMPRESSED") => Kind::Other(full_type),
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => {
            Kind::Integer { is_unsigned: full_type.contains("unsigned") }
        }
        "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => match charset {
            "utf8" | "utf8mb3" | "utf8mb4" | "ascii" | "latin1" => Kind::Text {
                is_padded: base_type == "char",
                is_latin1: charset == "latin1",
                ignores_case: collation.ends_with("_ci"),
            },
            _ => Kind::Other(format!("{full_type} in the character set {charset}")),
        },
        "uuid" => Kind::Uuid,
        "binary" => Kind::Binary { fixed_length: Some(bytes) },
        "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
            Kind::Binary { fixed_length: None }
        }
        _ => Kind::Other(full_type),
    };
    Column { name, kind, is_generated: extra.contains("VIRTUAL") }
}

/// False too if the user has no privilege on it.
pub fn has_heartbeat(database: &mut MySql) -> Result<bool> {
    let sql = "SELECT count(*) > 0 FROM information_schema.tables
        WHERE table_schema = database() AND table_name = ?";
    database.one(sql, (HEARTBEAT,))
}
