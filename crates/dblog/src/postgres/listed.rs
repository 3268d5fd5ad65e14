//! The tables that the publication lists, whether or not they are still followed. While a table is
//! listed, PostgreSQL fails its UPDATEs and DELETEs unless it can log them.

use super::catalog::{self, Families, Member};
use super::{Postgres, object_name};
use crate::{Feed, Listed, Table};
use anyhow::Result;
use std::collections::BTreeMap;

/// Those of its generated columns that no replica identity may have.
pub fn unpublished_columns(member: &Member) -> Vec<&String> {
    let stored = member.stored_columns.iter().filter(|_| !member.publishes_stored_columns);
    member.virtual_columns.iter().chain(stored).collect()
}

fn fails_writes(member: &Member) -> bool {
    let unpublished = unpublished_columns(member);
    let cannot_be_logged = match member.logs_whole_rows {
        true => !unpublished.is_empty(),
        false => {
            member.identity.is_empty() || member.identity.iter().any(|it| unpublished.contains(&it))
        }
    };
    cannot_be_logged && member.kind == "r" && member.is_logged
}

pub fn find(database: &mut Postgres, feed: &Feed, families: &Families) -> Result<Vec<Listed>> {
    let followed = Vec::from_iter(families.iter().flatten().flatten());
    let sql = "SELECT nspname::text, relname::text FROM pg_publication p
        JOIN pg_publication_rel ON prpubid = p.oid JOIN pg_class c ON c.oid = prrelid
        JOIN pg_namespace n ON n.oid = relnamespace WHERE pubname = $1 AND NOT c.oid = ANY ($2)";
    let (publication, oids) =
        (object_name(&feed.name), Vec::from_iter(followed.iter().map(|it| it.oid)));
    let mut others = Vec::new();
    for row in database.query(sql, &[&publication, &oids])? {
        others.push(Table { schema: row.try_get(0)?, name: row.try_get(1)?, ..Table::default() });
    }
    let others = if others.is_empty() {
        Vec::new()
    } else {
        catalog::members(database, feed, &Vec::from_iter(&others))?
    };
    let mut all = BTreeMap::new();
    let members = followed
        .into_iter()
        .map(|it| (it, true))
        .chain(others.iter().flatten().map(|it| (it, false)));
    for (member, is_followed) in members {
        for name in &member.listed {
            let listed = all.entry(name).or_insert_with(|| Listed {
                table: name.clone(),
                unlist: format!("ALTER PUBLICATION {publication} DROP TABLE ONLY {name}"),
                is_followed,
                fails_writes: false,
            });
            listed.fails_writes |= fails_writes(member);
        }
    }
    Ok(all.into_values().collect())
}
