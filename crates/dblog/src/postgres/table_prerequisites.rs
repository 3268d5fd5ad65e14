//! What each table must have, so that its changes can be read and publishing it fails no write.

use super::catalog::{Families, Member};
use super::listed::unpublished_columns;
use super::{Postgres, qualified};
use crate::{Feed, Lack, Table};
use anyhow::Result;
use postgres_protocol::escape::escape_identifier;
use std::collections::HashMap;

/// Sent behind a statement, it runs in the same transaction, and undoes one after which the table's
/// UPDATEs and DELETEs would fail. It deletes nothing, and fires no trigger.
pub fn proof_of_writes(member: &Member) -> String {
    format!("; EXPLAIN DELETE FROM {}", member.name)
}

pub fn find(
    database: &mut Postgres,
    feed: &Feed,
    families: &Families,
    publication: &str,
) -> Result<Vec<Lack>> {
    let user = escape_identifier(&database.login.user);
    let roots = Vec::from_iter(families.iter().flatten().filter_map(|it| Some(it.first()?.oid)));
    let sql = "SELECT oid, row_security_active(oid), ARRAY(SELECT attname::text FROM pg_attribute
            WHERE attrelid = oid AND attnum > 0 AND NOT (has_column_privilege(oid, attnum, 'select')
                AND has_schema_privilege(relnamespace, 'usage')))
        FROM pg_class WHERE oid = ANY ($1)";
    let mut access = HashMap::<u32, (bool, Vec<String>)>::new();
    for row in database.query(sql, &[&roots])? {
        access.insert(row.try_get(0)?, (row.try_get(1)?, row.try_get(2)?));
    }
    let mut all = Vec::new();
    for (index, (source, families)) in feed.sources.iter().zip(families).enumerate() {
        for (table, family) in source.tables.iter().zip(families) {
            let mut lacks = of_table(table, family, publication);
            if let Some((hides_rows, denied)) = family.first().and_then(|it| access.get(&it.oid)) {
                if *hides_rows {
                    let problem =
                        format!("row-level security may hide rows of {table} from the user");
                    lacks.push(Lack::administer(problem, format!("ALTER ROLE {user} BYPASSRLS")));
                }
                if table.columns.iter().any(|column| denied.contains(&column.name)) {
                    let grant = format!(
                        "GRANT USAGE ON SCHEMA {} TO {user}; GRANT SELECT ON {} TO {user}",
                        escape_identifier(&table.schema),
                        qualified(table)
                    );
                    lacks.push(Lack::administer(format!("the user may not read {table}"), grant));
                }
            }
            all.extend(lacks.into_iter().map(|lack| lack.of(index)));
        }
    }
    Ok(all)
}

fn of_table(table: &Table, family: &[Member], publication: &str) -> Vec<Lack> {
    let Some(root) = family.first() else {
        return vec![Lack::other(format!("the database has no table {table}"))];
    };
    let mut lacks =
        Vec::from_iter(family.iter().filter_map(|it| of_member(it, table, publication)));
    for column in table.columns.iter().filter(|column| column.is_generated) {
        lacks.push(Lack::other(format!(
            "the log leaves out the generated column {} of {table}: use those that it is made from",
            column.name
        )));
    }
    if root.kind == "p" && root.identity.is_empty() {
        lacks.push(Lack::other(format!(
            "{table} has partitions and no primary key, so once it is published every UPDATE \
             of a new partition would fail: give it one"
        )));
    }
    lacks
}

fn of_member(member: &Member, table: &Table, publication: &str) -> Option<Lack> {
    let name = &member.name;
    match &*member.kind {
        "p" => return None,
        "r" if member.is_logged => {}
        _ => {
            let kinds = "a view, or a foreign, unlogged or temporary table";
            return Some(Lack::other(format!(
                "{name} is {kinds}, so the log has none of its rows"
            )));
        }
    }
    let columns = Vec::from_iter(table.columns.iter().map(|column| &*column.name));
    let unlogged = columns.iter().find(|column| !member.identity.iter().any(|it| it == *column));
    let needs_whole_rows =
        member.logs_whole_rows || member.identity.is_empty() || unlogged.is_some();
    let is_in_identity = |column: &&String| needs_whole_rows || member.identity.contains(column);
    if let Some(column) = unpublished_columns(member).into_iter().find(is_in_identity) {
        let problem = format!(
            "a published table's UPDATEs and DELETEs fail while its replica identity has an \
             unpublished generated column, as {name}'s would have {column}"
        );
        if member.stored_columns.contains(column) {
            let alter =
                format!("ALTER PUBLICATION {publication} SET (publish_generated_columns = stored)");
            return Some(Lack::setup(problem, [alter]));
        }
        return Some(Lack::other(format!(
            "{problem}. Give it a unique index on NOT NULL columns that include {} and no generated \
             one, and set REPLICA IDENTITY USING INDEX",
            columns.join(", ")
        )));
    }
    let problem = match unlogged {
        _ if member.logs_whole_rows => return None,
        _ if member.identity.is_empty() => {
            format!("{name} has no replica identity, without which publishing it fails its UPDATEs")
        }
        Some(column) => format!("{name} does not log the old value of {column}"),
        None => return None,
    };
    Some(match member.has_column_list {
        true => Lack::other(format!(
            "{problem}; and while a publication lists its columns, REPLICA IDENTITY FULL would \
             fail its UPDATEs"
        )),
        false => {
            let alter = format!("ALTER TABLE {name} REPLICA IDENTITY FULL");
            Lack::setup(problem, [alter + &proof_of_writes(member)])
        }
    })
}
