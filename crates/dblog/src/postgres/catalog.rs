//! What the system catalogs say of a table. None of it takes a lock on the table.

use super::{Postgres, object_name, qualified};
use crate::{Column, Feed, Kind, Table};
use anyhow::{Context, Result};

/// The table `$1`, and all its partitions or children.
macro_rules! with_family {
    ($query:literal) => {
        concat!(
            "WITH RECURSIVE family(oid) AS (SELECT to_regclass($1::text)::oid
                UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid) ",
            $query
        )
    };
}

/// One of a table's family.
pub struct Member {
    pub oid: u32,
    /// Ready for SQL.
    pub name: String,
    pub is_root: bool,
    /// `relkind`: `r` holds rows, and `p` has partitions.
    pub kind: String,
    pub is_logged: bool,
    pub logs_whole_rows: bool,
    /// Otherwise, the columns whose old values are logged.
    pub identity: Vec<String>,
    pub is_published: bool,
    /// Some publication takes only some of its columns.
    pub has_column_list: bool,
    /// The generated columns that PostgreSQL, from version 18, will not publish in a replica identity.
    pub generated: Vec<String>,
}

pub fn describe(database: &mut Postgres, name: &str) -> Result<Table> {
    let table = "SELECT c.oid, nspname::text, relname::text, ARRAY(
            SELECT attname::text FROM pg_index, unnest(indkey) WITH ORDINALITY key(number, place)
            JOIN pg_attribute ON attrelid = c.oid AND attnum = number
            WHERE indrelid = c.oid AND indisprimary AND place <= indnkeyatts ORDER BY place)
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = to_regclass($1::text)";
    // A domain counts as the type that it is built on.
    let columns = "WITH RECURSIVE typed(number, type) AS (
            SELECT attnum, atttypid FROM pg_attribute WHERE attrelid = $1 AND attnum > 0
            UNION SELECT number, typbasetype FROM typed JOIN pg_type t ON t.oid = type
            WHERE typtype = 'd')
        SELECT attname::text, CASE typtype WHEN 'e' THEN 'text' ELSE typname::text END,
            format_type(atttypid, atttypmod), collisdeterministic IS FALSE, attgenerated <> ''
        FROM typed JOIN pg_type t ON t.oid = type AND typtype <> 'd'
        JOIN pg_attribute ON attrelid = $1 AND attnum = number
        LEFT JOIN pg_collation c ON c.oid = attcollation ORDER BY number";
    let found = database.query(table, &[&name])?.pop();
    let table = found.with_context(|| format!("the database has no table {name}"))?;
    let column = |row: tokio_postgres::Row| {
        let text =
            |is_padded, ignores_case| Kind::Text { is_padded, is_latin1: false, ignores_case };
        let kind = match row.try_get(1)? {
            "int2" | "int4" | "int8" => Kind::Integer { is_unsigned: false },
            "text" | "varchar" => text(false, row.try_get(3)?),
            "bpchar" => text(true, row.try_get(3)?),
            "citext" => text(false, true),
            "uuid" => Kind::Uuid,
            "bytea" => Kind::Binary { fixed_length: None },
            _ => Kind::Other(row.try_get(2)?),
        };
        Ok(Column { name: row.try_get(0)?, kind, is_generated: row.try_get(4)? })
    };
    let columns = database.query(columns, &[&table.try_get::<_, u32>(0)?])?;
    Ok(Table {
        schema: table.try_get(1)?,
        name: table.try_get(2)?,
        columns: columns.into_iter().map(column).collect::<Result<_>>()?,
        primary_key: table.try_get(3)?,
    })
}

pub fn family(database: &mut Postgres, feed: &Feed, table: &Table) -> Result<Vec<Member>> {
    // `to_jsonb` reads a catalog column that only later versions have.
    let sql = with_family!(
        "SELECT c.oid, format('%I.%I', nspname, relname), c.oid = to_regclass($1::text),
            relkind::text, relpersistence = 'p', relreplident = 'f',
            ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                    AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
                WHERE indrelid = c.oid AND indimmediate AND indisvalid AND CASE
                    WHEN relkind = 'p' OR relreplident = 'd' THEN indisprimary
                    ELSE relreplident = 'i' AND indisreplident END),
            EXISTS (SELECT FROM pg_publication p WHERE pubname = $2 AND (puballtables OR EXISTS (
                SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND (prrelid = c.oid
                    OR prrelid IN (SELECT relid FROM pg_partition_ancestors(c.oid)))))),
            EXISTS (SELECT FROM pg_publication_rel r JOIN family ON family.oid = prrelid
                WHERE to_jsonb(r) ->> 'prattrs' IS NOT NULL),
            ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> ''
                AND NOT attisdropped AND current_setting('server_version_num')::int >= 180000)
        FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
        ORDER BY 3 DESC, 2"
    );
    let member = |row: tokio_postgres::Row| {
        Ok(Member {
            oid: row.try_get(0)?,
            name: row.try_get(1)?,
            is_root: row.try_get(2)?,
            kind: row.try_get(3)?,
            is_logged: row.try_get(4)?,
            logs_whole_rows: row.try_get(5)?,
            identity: row.try_get(6)?,
            is_published: row.try_get(7)?,
            has_column_list: row.try_get(8)?,
            generated: row.try_get(9)?,
        })
    };
    let rows = database.query(sql, &[&qualified(table), &object_name(&feed.name)])?;
    rows.into_iter().map(member).collect()
}

/// The log is silent on ATTACH and DETACH, a swap by renaming, a rewrite such as `ALTER … USING`,
/// and a change to the publication. Each changes one of these, and so does a generated column that
/// makes the table's writes fail.
pub fn fingerprint(database: &mut Postgres, feed: &Feed, table: &Table) -> Result<String> {
    let sql = with_family!(
        "SELECT md5(concat_ws('/',
            (SELECT string_agg(oid || ':' || relfilenode, ',' ORDER BY oid)
                FROM family JOIN pg_class USING (oid)),
            (SELECT string_agg(attnum || ':' || atttypid, ',' ORDER BY attname) FROM pg_attribute
                WHERE attrelid = to_regclass($1::text) AND attname = ANY ($3::text[])),
            (SELECT min(attname::text) FROM family JOIN pg_class c USING (oid)
                JOIN pg_attribute ON attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped
                WHERE relreplident = 'f' AND current_setting('server_version_num')::int >= 180000),
            (SELECT concat_ws(':', p.oid, p.xmin, (SELECT string_agg(r.oid::text, ',' ORDER BY r.oid)
                    FROM pg_publication_rel r WHERE prpubid = p.oid AND (
                        prrelid IN (SELECT oid FROM family) OR prrelid IN (
                            SELECT relid FROM pg_partition_ancestors(to_regclass($1::text))))))
                FROM pg_publication p WHERE pubname = $2)))"
    );
    let columns: Vec<_> = table.columns.iter().map(|column| &column.name).collect();
    Ok(database.one(sql, &[&qualified(table), &object_name(&feed.name), &columns])?.try_get(0)?)
}
