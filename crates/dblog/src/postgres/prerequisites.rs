//! What a PostgreSQL server must have before it is followed, in the order in which to mend it.

use super::catalog::{self, Member};
use super::{APPLICATION, Postgres, object_name, qualified};
use crate::{Feed, Lack, Table};
use anyhow::Result;
use postgres_protocol::escape::escape_identifier;

pub const SYNCHRONOUS_STANDBY: &str = "synchronous_standby_names matches any standby, so the \
    follower would become one and every commit would wait for it: list the real standbys by name";

pub fn would_wait_for_us(standby_names: &str) -> bool {
    let mut names = standby_names.split([',', '(', ')', '"', ' ', '\t']);
    names.any(|name| name == "*" || name.eq_ignore_ascii_case(APPLICATION))
}

pub fn find(database: &mut Postgres, feed: &Feed) -> Result<Vec<Lack>> {
    let mut lacks = of_server(database)?;
    let name = object_name(&feed.name);
    let (mut unpublished, mut proof) = (Vec::new(), String::new());
    for table in &feed.tables {
        let family = catalog::family(database, feed, table)?;
        lacks.extend(of_table(database, table, &family)?);
        // Partitions follow their root into a publication, those made later too.
        let has_partitions = family.first().is_some_and(|root| root.kind == "p");
        let lacking =
            family.iter().filter(|it| !it.is_published && (it.is_root || !has_partitions));
        for member in lacking {
            unpublished.push(format!("ONLY {}", member.name));
            proof += &proof_of_writes(member);
        }
    }
    unpublished.sort();
    unpublished.dedup();
    let is_new = of_publication(database, &name, &(unpublished.join(", ") + &proof), &mut lacks)?;
    lacks.extend(of_slot(database, &name, is_new)?);
    Ok(lacks)
}

/// Sent behind a statement, it runs in the same transaction, and undoes one after which the table's
/// UPDATEs and DELETEs would fail. It deletes nothing, and fires no trigger.
fn proof_of_writes(member: &Member) -> String {
    format!("; EXPLAIN DELETE FROM {}", member.name)
}

fn of_server(database: &mut Postgres) -> Result<Vec<Lack>> {
    // Amazon's service grants replication through a role.
    let sql = "SELECT current_setting('server_version_num')::int >= 140000,
            current_setting('wal_level') = 'logical', current_setting('synchronous_standby_names'),
            rolsuper OR rolreplication OR coalesce(
                pg_has_role(to_regrole('rds_replication')::oid, 'usage'), false)
        FROM pg_roles WHERE rolname = current_user";
    let server = database.one(sql, &[])?;
    let mut lacks = Vec::new();
    if !server.try_get::<_, bool>(0)? {
        lacks.push(Lack::other("it needs PostgreSQL 14 or later"));
    }
    if database.is_standby()? {
        lacks.push(Lack::other("this server is a standby: name the primary"));
    }
    if !server.try_get::<_, bool>(1)? {
        let problem = "wal_level is not logical; the change needs a restart of the server";
        lacks.push(Lack::administer(problem, "ALTER SYSTEM SET wal_level = logical"));
    }
    if would_wait_for_us(server.try_get(2)?) {
        lacks.push(Lack::other(SYNCHRONOUS_STANDBY));
    }
    if !server.try_get::<_, bool>(3)? {
        let grant = format!("ALTER ROLE {} REPLICATION", escape_identifier(&database.address.user));
        lacks.push(Lack::administer("the user may not read the log", grant));
    }
    Ok(lacks)
}

fn of_table(database: &mut Postgres, table: &Table, family: &[Member]) -> Result<Vec<Lack>> {
    let Some(root) = family.first() else {
        return Ok(vec![Lack::other(format!("the database has no table {table}"))]);
    };
    let mut lacks = Vec::new();
    let user = escape_identifier(&database.address.user);
    let columns: Vec<_> = table.columns.iter().map(|column| &column.name).collect();
    let access = "SELECT row_security_active($1::oid), (SELECT bool_and(
        has_column_privilege($1::oid, name, 'select')) FROM unnest($2::text[]) name) IS NOT FALSE";
    let access = database.one(access, &[&root.oid, &columns])?;
    if access.try_get(0)? {
        let problem = format!("row-level security may hide rows of {table} from the user");
        lacks.push(Lack::administer(problem, format!("ALTER ROLE {user} BYPASSRLS")));
    }
    if !access.try_get::<_, bool>(1)? {
        let grant = format!("GRANT SELECT ON {} TO {user}", qualified(table));
        lacks.push(Lack::administer(format!("the user may not read {table}"), grant));
    }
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
    lacks.extend(family.iter().filter_map(|member| of_member(member, &columns)));
    Ok(lacks)
}

fn of_member(member: &Member, columns: &[&String]) -> Option<Lack> {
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
    let unlogged = columns.iter().find(|column| !member.identity.contains(column));
    let takes_whole_rows =
        member.logs_whole_rows || member.identity.is_empty() || unlogged.is_some();
    let is_in_identity = |column: &&String| takes_whole_rows || member.identity.contains(column);
    if let Some(column) = member.generated.iter().find(is_in_identity) {
        let needed = Vec::from_iter(columns.iter().map(|column| column.as_str())).join(", ");
        return Some(Lack::other(format!(
            "a published table's UPDATEs and DELETEs fail while its replica identity has a \
             generated column, as {name}'s would have {column}. Give it a unique index on NOT NULL \
             columns that include {needed} and no generated one, and set REPLICA IDENTITY USING INDEX"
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

/// Returns whether it has yet to be made. `unpublished` ends the statement that adds those tables.
fn of_publication(
    database: &mut Postgres,
    name: &str,
    unpublished: &str,
    lacks: &mut Vec<Lack>,
) -> Result<bool> {
    let sql = "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot,
            EXISTS (SELECT FROM pg_publication_rel r WHERE prpubid = p.oid AND coalesce(
                to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)
        FROM pg_publication p WHERE pubname = $1";
    let Some(publication) = database.query(sql, &[&name])?.pop() else {
        let create = format!("CREATE PUBLICATION {name} FOR TABLE {unpublished}");
        lacks.push(Lack::setup(format!("there is no publication {name}"), [create]));
        return Ok(true);
    };
    if !publication.try_get::<_, bool>(0)? {
        lacks.push(Lack::setup(
            format!("{name} hides some changes (publish_via_partition_root hides a TRUNCATE)"),
            [format!(
                "ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate', \
                 publish_via_partition_root = false)"
            )],
        ));
    }
    if publication.try_get(1)? {
        let problem = format!("{name} has a row filter or a column list, which hides changes");
        lacks.push(Lack::administer(problem, format!("DROP PUBLICATION {name}")));
    }
    if !unpublished.is_empty() {
        let add = format!("ALTER PUBLICATION {name} ADD TABLE {unpublished}");
        lacks.push(Lack::setup(format!("the publication {name} lacks a table"), [add]));
    }
    Ok(false)
}

fn of_slot(database: &mut Postgres, name: &str, is_publication_new: bool) -> Result<Option<Lack>> {
    let sql = "SELECT (database = current_database() AND plugin = 'pgoutput') IS TRUE,
            wal_status IS NOT DISTINCT FROM 'lost'
        FROM pg_replication_slots WHERE slot_name = $1";
    let create = format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')");
    let Some(slot) = database.query(sql, &[&name])?.pop() else {
        let problem = format!(
            "there is no slot {name}. It will keep WAL while no follower runs, and so can fill \
             the disk: set max_slot_wal_keep_size, and use --remove when you stop following"
        );
        return Ok(Some(Lack::setup(problem, [create])));
    };
    let problem = if !slot.try_get::<_, bool>(0)? {
        let problem = format!("the slot {name} is another database's: give this follower a name");
        return Ok(Some(Lack::other(problem)));
    } else if slot.try_get(1)? {
        format!("the slot {name} is lost: it fell more than max_slot_wal_keep_size behind")
    } else if is_publication_new {
        format!("the slot {name} cannot read the log from before its publication was made")
    } else {
        return Ok(None);
    };
    Ok(Some(Lack::setup(problem, [format!("SELECT pg_drop_replication_slot('{name}')"), create])))
}
