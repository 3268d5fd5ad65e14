//! What the system catalogs say of tables. None of it takes a lock on one.

use super::{Postgres, object_name};
use crate::definition::Part;
use crate::{Column, Feed, Index, Kind, Paging, Table, TableName};
use anyhow::Result;
use postgres_protocol::escape::escape_literal;
use std::collections::{BTreeMap, HashMap};

/// A table, or one of its partitions or children.
#[derive(Clone)]
pub struct Member {
    pub oid: u32,
    /// Ready for SQL.
    pub name: String,
    /// `relkind`: `r` holds rows, and `p` has partitions.
    pub kind: String,
    pub is_partition: bool,
    pub is_logged: bool,
    pub logs_whole_rows: bool,
    /// Otherwise, the columns whose old values are logged.
    pub identity: Vec<String>,
    pub is_published: bool,
    /// Those of its ancestors, or itself, that the publication lists.
    pub listed: Vec<String>,
    /// Some publication takes only some of its columns.
    pub has_column_list: bool,
    /// From version 18, a replica identity may have these only if they are published, and the
    /// virtual ones never are.
    pub stored_columns: Vec<String>,
    pub virtual_columns: Vec<String>,
    /// Or will, once the publication is made.
    pub publishes_stored_columns: bool,
    pub part: Part,
    /// Changes when it is renamed, though it gets its name back, and when the publication is altered.
    pub version: String,
    /// Changes when its schema is renamed, and with a grant on that.
    pub schema_version: String,
    /// It has partitions or children, or has had since it was last analyzed.
    pub has_family: bool,
}

/// By source and table: the table, and then the rest of its family. Empty for one that has gone.
pub type Families = Vec<Vec<Vec<Member>>>;

/// A query for the oids of the tables that a name stands for. `to_regclass` would fail for a schema
/// that the user may not use, and with it every other source.
pub fn oids(name: &TableName) -> String {
    let is = |column: &str, part: &crate::names::Part| match part.folded() {
        part if part.is_pattern() => format!("{column} LIKE {}", escape_literal(&part.like())),
        part => format!("{column} = {}", escape_literal(&part.pieces.concat())),
    };
    let only_tables = "AND relkind IN ('r', 'p', 'f') AND nspname !~ '^(pg_|information_schema$)'";
    format!(
        "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE {} AND {} {}",
        is("relname", &name.table),
        name.schema.as_ref().map_or("pg_table_is_visible(c.oid)".into(), |it| is("nspname", it)),
        if name.is_pattern() { only_tables } else { "" }
    )
}

pub fn describe(database: &mut Postgres, name: &TableName) -> Result<Vec<Table>> {
    let sql = format!(
        "SELECT c.oid, nspname::text, relname::text FROM pg_class c
        JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = ANY (ARRAY({}))",
        oids(name)
    );
    let mut tables = BTreeMap::new();
    for row in database.query(&sql, &[])? {
        let table = Table { schema: row.try_get(1)?, name: row.try_get(2)?, ..Table::default() };
        tables.insert(row.try_get::<_, u32>(0)?, table);
    }
    let oids = Vec::from_iter(tables.keys().copied());
    // A domain counts as the type that it is built on.
    let sql = "WITH RECURSIVE typed AS (
            SELECT attrelid, attnum, attname, attcollation, attgenerated, atttypid AS type,
                format_type(atttypid, atttypmod) AS declared
            FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0
            UNION SELECT attrelid, attnum, attname, attcollation, attgenerated, typbasetype, declared
            FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd')
        SELECT attrelid, attname::text, CASE typtype WHEN 'e' THEN 'text' ELSE typname::text END,
            declared, collisdeterministic IS FALSE, attgenerated <> ''
        FROM typed JOIN pg_type t ON t.oid = type AND typtype <> 'd'
        LEFT JOIN pg_collation c ON c.oid = attcollation ORDER BY attnum";
    for row in database.query(sql, &[&oids])? {
        tables.entry(row.try_get(0)?).or_default().columns.push(column(&row)?);
    }
    // Plain ones only: ascending, over whole columns, in their own collations and default orders.
    // A primary key does not cover the table's children.
    let sql = "SELECT indrelid, relname::text, array_agg(attname::text ORDER BY place),
            indisprimary, indisunique, bool_and(indisprimary AND indisvalid AND (
                SELECT relkind = 'p' OR NOT relhassubclass FROM pg_class WHERE oid = indrelid))
        FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        CROSS JOIN unnest(indkey::int2[], indoption::int2[], indclass::oid[], indcollation::oid[])
            WITH ORDINALITY key(number, option, class, collator, place)
        LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
        LEFT JOIN pg_opclass o ON o.oid = class
        WHERE indrelid = ANY ($1) AND place <= indnkeyatts AND (indisprimary OR (indisvalid
            AND indpred IS NULL AND relam = (SELECT oid FROM pg_am WHERE amname = 'btree')))
        GROUP BY indrelid, relname, indisprimary, indisunique
        HAVING indisprimary OR bool_and((option = 0 AND opcdefault AND collator = attcollation) IS TRUE)
        ORDER BY indisprimary DESC, indisunique DESC, relname";
    for row in database.query(sql, &[&oids])? {
        tables.entry(row.try_get(0)?).or_default().indexes.push(Index {
            name: row.try_get(1)?,
            columns: row.try_get(2)?,
            is_primary: row.try_get(3)?,
            is_unique: row.try_get(4)?,
            paging: if row.try_get(5)? { Paging::Exact } else { Paging::Rough },
        });
    }
    Ok(tables.into_values().collect())
}

fn column(row: &tokio_postgres::Row) -> Result<Column> {
    let text = |is_padded, ignores_case| Kind::Text { is_padded, is_latin1: false, ignores_case };
    let kind = match row.try_get(2)? {
        "int2" | "int4" | "int8" => Kind::Integer { is_unsigned: false },
        "text" | "varchar" => text(false, row.try_get(4)?),
        "bpchar" => text(true, row.try_get(4)?),
        "citext" => text(false, true),
        "uuid" => Kind::Uuid,
        "bytea" => Kind::Binary { fixed_length: None },
        _ => Kind::Other(row.try_get(3)?),
    };
    Ok(Column { name: row.try_get(1)?, kind, is_generated: row.try_get(5)? })
}

/// A row's `xmin` changes with each update of it, so it shows a change that was undone. A table that
/// has been attached has had all its columns' rows updated, while one that was made as a partition has
/// some that are as old as a system column's. `to_jsonb` reads a catalog column that only later
/// versions have.
const MEMBERS: &str = "WITH RECURSIVE family(root, oid, path, was_born_in) AS (
        SELECT place, c.oid, '', true FROM unnest($1::name[], $3::name[]) WITH ORDINALITY t(schema, name, place)
        JOIN pg_namespace n ON nspname = schema JOIN pg_class c ON relnamespace = n.oid AND relname = name
        UNION SELECT root, inhrelid, concat(path, '/', i.xmin), was_born_in AND EXISTS (
            SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
            WHERE attrelid = inhrelid AND system.attnum = -1 AND own.attnum > 0 AND NOT own.attislocal
                AND own.xmin = system.xmin AND own.cmin = system.cmin)
        FROM pg_inherits i JOIN family ON inhparent = family.oid),
    ours AS (SELECT oid, xmin, puballtables, to_jsonb(p) ->> 'pubgencols' AS generated_columns
        FROM pg_publication p WHERE pubname = $2),
    narrowed AS (SELECT prrelid FROM pg_publication_rel r WHERE to_jsonb(r) ->> 'prattrs' IS NOT NULL)
    SELECT root, c.oid, format('%I.%I', nspname, relname), relkind::text, relispartition,
        relpersistence = 'p', relreplident = 'f',
        ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
            WHERE indrelid = c.oid AND indimmediate AND indisvalid AND CASE
                WHEN relkind = 'p' OR relreplident = 'd' THEN indisprimary
                ELSE relreplident = 'i' AND indisreplident END),
        (puballtables OR listing.names IS NOT NULL) IS TRUE, coalesce(listing.names, '{}'),
        root IN (SELECT root FROM family JOIN narrowed ON prrelid = family.oid),
        coalesce(generated.stored, '{}'), coalesce(generated.virtual, '{}'),
        concat_ws(' ', path, listing.oids, relpersistence), relfilenode::text,
        nullif(reltoastrelid, 0)::text,
        concat_ws(' ', c.oid, (SELECT xmin FROM pg_type WHERE oid = reltype), ours.oid, ours.xmin,
            CASE relkind WHEN 'p' THEN listing.oids END),
        listing.is_direct IS TRUE,
        (was_born_in AND relispartition AND relfilenode = c.oid AND relpersistence = 'p'),
        ours.oid IS NULL OR generated_columns IS NOT DISTINCT FROM 's',
        n.xmin::text, relkind = 'p' OR relhassubclass
    FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN ours ON true
    CROSS JOIN LATERAL (SELECT array_agg(format('%s.%I', l.relnamespace::regnamespace, l.relname) ORDER BY r.oid) AS names,
            array_agg(r.oid ORDER BY r.oid) AS oids, bool_or(prrelid = c.oid) AS is_direct
        FROM pg_publication_rel r JOIN pg_class l ON l.oid = prrelid WHERE prpubid = ours.oid
            AND prrelid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)))) listing
    CROSS JOIN LATERAL (SELECT array_agg(attname::text) FILTER (WHERE attgenerated = 's') AS stored,
            array_agg(attname::text) FILTER (WHERE attgenerated <> 's') AS virtual
        FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped
            AND current_setting('server_version_num')::int >= 180000) generated
    ORDER BY path <> '', 3";

pub fn families(database: &mut Postgres, feed: &Feed) -> Result<Families> {
    let tables = Vec::from_iter(feed.sources.iter().flat_map(|source| &source.tables));
    let mut families = members(database, feed, &tables)?.into_iter();
    Ok(feed.sources.iter().map(|it| families.by_ref().take(it.tables.len()).collect()).collect())
}

/// The family of each table.
pub fn members(
    database: &mut Postgres,
    feed: &Feed,
    tables: &[&Table],
) -> Result<Vec<Vec<Member>>> {
    let (schemas, names): (Vec<_>, Vec<_>) = tables.iter().map(|it| (&it.schema, &it.name)).unzip();
    let mut by_root = HashMap::<i64, Vec<Member>>::new();
    for row in database.query(MEMBERS, &[&schemas, &object_name(&feed.name), &names])? {
        by_root.entry(row.try_get(0)?).or_default().push(Member {
            oid: row.try_get(1)?,
            name: row.try_get(2)?,
            kind: row.try_get(3)?,
            is_partition: row.try_get(4)?,
            is_logged: row.try_get(5)?,
            logs_whole_rows: row.try_get(6)?,
            identity: row.try_get(7)?,
            is_published: row.try_get(8)?,
            listed: row.try_get(9)?,
            has_column_list: row.try_get(10)?,
            stored_columns: row.try_get(11)?,
            virtual_columns: row.try_get(12)?,
            part: Part {
                name: row.try_get(2)?,
                link: row.try_get(13)?,
                file: row.try_get(14)?,
                toast: row.try_get(15)?,
                stays_logged: row.try_get(17)?,
                is_logged_from_birth: row.try_get(18)?,
            },
            version: row.try_get(16)?,
            publishes_stored_columns: row.try_get(19)?,
            schema_version: row.try_get(20)?,
            has_family: row.try_get(21)?,
        });
    }
    Ok((1..).take(tables.len()).map(|place| by_root.remove(&place).unwrap_or_default()).collect())
}
