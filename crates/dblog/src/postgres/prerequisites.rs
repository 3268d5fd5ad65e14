//! What a PostgreSQL server must have before it is followed, in the order in which to mend it.

use super::catalog::{Families, Member};
use super::{Postgres, object_name, table_prerequisites};
use crate::{Feed, Lack};
use anyhow::Result;
use postgres_protocol::escape::escape_identifier;
use std::collections::BTreeMap;
use table_prerequisites::proof_of_writes;

pub const SYNCHRONOUS_STANDBY: &str = "synchronous_standby_names matches any standby, so the \
    follower would become one and every commit would wait for it: list the real standbys by name";

pub fn would_wait_for(application: &str, standby_names: &str) -> bool {
    let names = || standby_names.split([',', '(', ')', '"', ' ', '\t']);
    let is_listed = |word: &str| names().any(|name| name.eq_ignore_ascii_case(word));
    is_listed("*") || (!application.is_empty() && application.split([',', ' ']).all(is_listed))
}

pub fn find(database: &mut Postgres, feed: &Feed, families: &Families) -> Result<Vec<Lack>> {
    let mut lacks = of_server(database)?;
    let name = object_name(&feed.name);
    let sql = "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot,
            EXISTS (SELECT FROM pg_publication_rel r WHERE prpubid = p.oid AND coalesce(
                to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)
        FROM pg_publication p WHERE pubname = $1";
    let found = database.query(sql, &[&name])?.pop();
    lacks.extend(table_prerequisites::find(database, feed, families, &name)?);
    match &found {
        None => lacks.push(no_publication(database, &name, families)?),
        Some(found) => lacks.extend(of_publication(&name, found, families)?),
    }
    lacks.extend(of_slot(database, &name, found.is_none())?);
    Ok(lacks)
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
    if would_wait_for(&database.login.application, server.try_get(2)?) {
        lacks.push(Lack::other(SYNCHRONOUS_STANDBY));
    }
    if !server.try_get::<_, bool>(3)? {
        let grant = format!("ALTER ROLE {} REPLICATION", escape_identifier(&database.login.user));
        lacks.push(Lack::administer("the user may not read the log", grant));
    }
    Ok(lacks)
}

/// What must follow `FOR TABLE` or `ADD TABLE` for these families, with its proof.
fn unpublished<'a>(families: impl Iterator<Item = &'a Vec<Member>>) -> Option<String> {
    // Partitions follow their root into a publication, those made later too.
    let members = families.flat_map(|family| family.iter().enumerate());
    let lacking = members.filter(|(at, it)| !it.is_published && (*at == 0 || !it.is_partition));
    let lacking = BTreeMap::from_iter(lacking.map(|(_, member)| (&member.name, member)));
    let list = Vec::from_iter(lacking.keys().map(|name| format!("ONLY {name}"))).join(", ");
    (!lacking.is_empty())
        .then(|| list + &String::from_iter(lacking.into_values().map(proof_of_writes)))
}

fn no_publication(database: &mut Postgres, name: &str, families: &Families) -> Result<Lack> {
    let is_18 = "SELECT current_setting('server_version_num')::int >= 180000";
    let mut create = vec![match database.one(is_18, &[])?.try_get(0)? {
        true => format!("CREATE PUBLICATION {name} WITH (publish_generated_columns = stored)"),
        false => format!("CREATE PUBLICATION {name}"),
    }];
    let tables = unpublished(families.iter().flatten());
    create.extend(tables.map(|tables| format!("ALTER PUBLICATION {name} ADD TABLE {tables}")));
    Ok(Lack::setup(format!("there is no publication {name}"), [create.join("; ")]))
}

fn of_publication(
    name: &str,
    found: &tokio_postgres::Row,
    families: &Families,
) -> Result<Vec<Lack>> {
    let mut lacks = Vec::new();
    if !found.try_get::<_, bool>(0)? {
        lacks.push(Lack::setup(
            format!("{name} hides some changes (publish_via_partition_root hides a TRUNCATE)"),
            [format!(
                "ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate', \
                 publish_via_partition_root = false)"
            )],
        ));
    }
    if found.try_get(1)? {
        let problem = format!("{name} has a row filter or a column list, which hides changes");
        lacks.push(Lack::administer(problem, format!("DROP PUBLICATION {name}")));
    }
    // One statement serves them all, since two sources may share a table.
    let add = unpublished(families.iter().flatten())
        .map(|tables| format!("ALTER PUBLICATION {name} ADD TABLE {tables}"));
    for (source, families) in families.iter().enumerate() {
        if let Some(member) = families.iter().flatten().find(|member| !member.is_published) {
            let problem = format!("the publication {name} lacks a table, {}", member.name);
            lacks.push(Lack::setup(problem, add.clone()).of(source));
        }
    }
    Ok(lacks)
}

fn of_slot(database: &mut Postgres, name: &str, is_publication_new: bool) -> Result<Option<Lack>> {
    let sql = "SELECT (database = current_database() AND plugin = 'pgoutput') IS TRUE,
            coalesce(to_jsonb(s) ->> 'invalidation_reason', CASE wal_status WHEN 'lost' THEN 'wal_removed' END)
        FROM pg_replication_slots s WHERE slot_name = $1";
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
    } else if let Some(reason) = slot.try_get(1)? {
        let reason = match reason {
            "wal_removed" => "it fell more than max_slot_wal_keep_size behind",
            "idle_timeout" => "nothing read it within idle_replication_slot_timeout",
            other => other,
        };
        format!("the slot {name} is lost: {reason}")
    } else if is_publication_new {
        format!("the slot {name} cannot read the log from before its publication was made")
    } else {
        return Ok(None);
    };
    Ok(Some(Lack::setup(problem, [format!("SELECT pg_drop_replication_slot('{name}')"), create])))
}
