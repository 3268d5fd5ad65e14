//! Reads definitions from the catalog. PostgreSQL's log has no DDL, so only they show it.

use super::catalog::{self, Families, Member};
use super::{Postgres, object_name, qualified};
use crate::definition::{ColumnDefinition, Definition, TableDefinition};
use crate::{Feed, Source, Table, TableName};
use anyhow::Result;
use std::collections::{BTreeMap, HashMap};

/// Each type that the columns of those tables use, at any depth, with the column's own. The system's
/// types, whose numbers are lower, have neither labels nor fields that could change.
fn uses(tables: &str) -> String {
    format!(
        "uses(top, type) AS (
        SELECT DISTINCT atttypid, atttypid FROM pg_attribute WHERE attrelid {tables} AND attnum > 0 AND atttypid >= 16384
        UNION SELECT top, inner_type FROM uses JOIN pg_type t ON t.oid = type, unnest(
            ARRAY[typbasetype, typelem] || ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = type)
            || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
        ) inner_type WHERE inner_type <> 0)"
    )
}

/// A value prints another way once an enum's label or a composite's field is renamed.
const COLUMNS: &str = "
    labels AS (SELECT top, array_agg(label) AS labels FROM uses, LATERAL (
            SELECT concat(e.oid, ':', e.xmin) FROM pg_enum e WHERE enumtypid = type
            UNION ALL SELECT concat(type, ':', attnum, ':', attname) FROM pg_type t
            JOIN pg_attribute ON attrelid = typrelid AND attnum > 0 WHERE t.oid = type
        ) found(label) GROUP BY top)
    SELECT attrelid, attname::text, concat_ws(' ', attnum,
        CASE atttypid WHEN 'varchar'::regtype THEN 'text'::regtype::oid ELSE atttypid END, (SELECT oid FROM pg_attrdef
            WHERE adrelid = attrelid AND adnum = attnum AND attgenerated <> '')),
        coalesce(labels, '{}'), a.xmin::text
    FROM pg_attribute a LEFT JOIN labels ON top = atttypid
    WHERE attrelid = ANY ($1) AND attnum > 0 AND NOT attisdropped";

pub fn read(database: &mut Postgres, feed: &Feed, families: &Families) -> Result<Vec<Definition>> {
    let roots = families.iter().flatten().filter_map(|family| Some(family.first()?.oid));
    let mut columns = HashMap::<u32, BTreeMap<_, _>>::new();
    let sql = format!("WITH RECURSIVE {}, {COLUMNS}", uses("= ANY ($1)"));
    for row in database.query(&sql, &[&Vec::from_iter(roots)])? {
        let column = ColumnDefinition {
            identity: row.try_get(2)?,
            room: 0,
            admits: row.try_get::<_, Vec<String>>(3)?.into_iter().collect(),
            version: row.try_get(4)?,
        };
        columns.entry(row.try_get(0)?).or_default().insert(row.try_get(1)?, column);
    }
    let of_table = |source: &Source, table: &Table, family: &[Member]| {
        let (root, holders) = (family.first()?, family.iter().filter(|it| it.kind != "p"));
        let definition = TableDefinition {
            identity: root.version.clone(),
            schema_version: root.schema_version.clone(),
            admits_strays: root.has_family || source.names.iter().any(TableName::is_pattern),
            read: table.read_columns(),
            columns: columns.get(&root.oid).cloned().unwrap_or_default(),
            parts: holders.map(|member| (member.oid.to_string(), member.part.clone())).collect(),
        };
        Some((table.to_string(), definition))
    };
    let sources = feed.sources.iter().zip(families);
    Ok(sources
        .map(|(it, families)| {
            it.tables
                .iter()
                .zip(families)
                .filter_map(|(table, family)| of_table(it, table, family))
                .collect()
        })
        .collect())
}

/// The versions of the catalog rows that definitions and replica identities are read from.
pub fn fingerprint_query(names: &[TableName]) -> String {
    let roots = Vec::from_iter(names.iter().map(catalog::oids)).join(" UNION ");
    let (of_roots, of_all) = ("= ANY (ARRAY(TABLE roots))", "= ANY (ARRAY(TABLE family))");
    let catalogs = [
        format!("pg_class WHERE oid {of_all}"),
        format!("pg_inherits WHERE inhrelid {of_all}"),
        format!("pg_attribute WHERE attrelid {of_roots} AND attnum > 0"),
        "pg_attribute WHERE attrelid = ANY (ARRAY(
            SELECT (SELECT typrelid FROM pg_type WHERE oid = type) FROM uses)) AND attnum > 0"
            .to_owned(),
        format!("pg_index WHERE indrelid {of_all}"),
        "pg_namespace".to_owned(),
        "pg_enum".to_owned(),
        "pg_publication".to_owned(),
        "pg_publication_rel".to_owned(),
    ];
    let versions =
        catalogs.map(|rows| format!("(SELECT sum(hashtextextended(xmin::text, 0)) FROM {rows})"));
    format!(
        "WITH RECURSIVE roots(oid) AS ({roots}), family(oid) AS (TABLE roots
            UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid), {}
        SELECT concat_ws(' ', {})",
        uses(of_roots),
        versions.join(", ")
    )
}

pub fn first_format_fingerprint(
    database: &mut Postgres,
    feed: &str,
    table: &Table,
) -> Result<String> {
    let sql = "WITH RECURSIVE family(oid) AS (SELECT to_regclass($1::text)::oid
            UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid)
        SELECT md5(concat_ws('/',
            (SELECT string_agg(oid || ':' || relfilenode, ',' ORDER BY oid)
                FROM family JOIN pg_class USING (oid)),
            (SELECT string_agg(attnum || ':' || atttypid, ',' ORDER BY attname) FROM pg_attribute
                WHERE attrelid = to_regclass($1::text) AND attname = ANY ($3::text[])),
            (SELECT concat_ws(':', p.oid, p.xmin, (SELECT string_agg(r.oid::text, ',' ORDER BY r.oid)
                    FROM pg_publication_rel r WHERE prpubid = p.oid AND (
                        prrelid IN (SELECT oid FROM family) OR prrelid IN (
                            SELECT relid FROM pg_partition_ancestors(to_regclass($1::text))))))
                FROM pg_publication p WHERE pubname = $2)))";
    let columns = Vec::from_iter(table.columns.iter().map(|column| &column.name));
    Ok(database.one(sql, &[&qualified(table), &object_name(feed), &columns])?.try_get(0)?)
}
