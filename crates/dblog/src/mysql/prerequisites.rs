//! What a MySQL or MariaDB server must have before it is followed.

use super::privileges::{NO_SUCH_TABLE, grant, if_allowed};
use super::{MySql, catalog, code, log, qualified, replica};
use crate::{Feed, Kind, Lack, Table};
use anyhow::Result;
use std::collections::HashMap;

/// A variable, the value that it needs where the server has it, and what goes wrong otherwise.
const VARIABLES: [(&str, &str, &str); 6] = [
    ("binlog_format", "ROW", "the log has no rows; open sessions keep the old format"),
    ("binlog_row_metadata", "FULL", "the log has no column names"),
    ("binlog_row_image", "FULL", "the log lacks unchanged columns"),
    ("binlog_row_value_options", "", "the log has partial rows"),
    ("binlog_order_commits", "ON", "readers may see commits in another order than the log's"),
    ("log_bin_compress", "OFF", "the log's rows cannot be read"),
];

type Variables = HashMap<String, String>;

pub fn find(database: &mut MySql, feed: &Feed) -> Result<Vec<Lack>> {
    let sql = "SHOW GLOBAL VARIABLES WHERE variable_name LIKE '%bin%'
        OR variable_name IN ('gtid_mode', 'innodb_native_foreign_keys')";
    let variables = Variables::from_iter(database.query(sql, ())?);
    let mut lacks = of_server(database, &variables)?;
    if variables.get("log_bin").is_some_and(|value| value == "ON") {
        lacks.extend(of_log(database, feed)?);
    } else {
        lacks
            .push(Lack::other("there is no binlog: put log_bin in my.cnf, and restart the server"));
    }
    let logs_cascades = variables.get("innodb_native_foreign_keys").is_some_and(|it| it == "OFF");
    for table in &feed.tables {
        lacks.extend(of_table(database, table, logs_cascades || feed.accepts_cascades)?);
    }
    lacks.extend(of_heartbeat(database, feed)?);
    Ok(lacks)
}

fn of_server(database: &mut MySql, variables: &Variables) -> Result<Vec<Lack>> {
    let mut lacks = Vec::new();
    if !variables.contains_key("binlog_row_metadata") {
        lacks.push(Lack::other("it needs MySQL 8 or MariaDB 10.5, or later"));
    }
    lacks.extend(replica::lack(database)?);
    let (scope, lasting) =
        if database.is_mariadb { ("GLOBAL", ". Set it in my.cnf too") } else { ("PERSIST", "") };
    for (name, needed, harm) in VARIABLES {
        if let Some(value) = variables.get(name).filter(|value| *value != needed) {
            let problem = format!("{name} is {value}, so {harm}{lasting}");
            lacks.push(Lack::administer(problem, format!("SET {scope} {name} = '{needed}'")));
        }
    }
    if let Some(mode) = variables.get("gtid_mode").filter(|mode| *mode != "ON") {
        let steps = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"];
        let steps = steps.iter().skip_while(|step| *step != mode).skip(1);
        let steps: String =
            steps.map(|step| format!(";\nSET PERSIST gtid_mode = {step}")).collect();
        lacks.push(Lack::administer(
            "gtid_mode is not ON, so nothing says when readers see a commit. With replicas, \
             take each step on every server before the next",
            format!("SET PERSIST enforce_gtid_consistency = ON{steps}"),
        ));
    }
    Ok(lacks)
}

fn of_log(database: &mut MySql, feed: &Feed) -> Result<Vec<Lack>> {
    let status =
        database.log_status().and_then(|status| log::try_reading(database).map(|()| status));
    let Some((_, _, taken, left_out)) = if_allowed(status)? else {
        let grant = grant(database, "REPLICATION SLAVE, REPLICATION CLIENT", "*.*")?;
        return Ok(vec![Lack::administer("the user may not read the log", grant)]);
    };
    let is_listed = |list: &str, schema: &str| list.split(',').any(|name| name == schema);
    let schemas = feed.tables.iter().map(|table| &table.schema).chain([&database.address.database]);
    let mut unlogged = schemas.filter(|schema| {
        is_listed(&left_out, schema) || !(taken.is_empty() || is_listed(&taken, schema))
    });
    let lack =
        |schema| Lack::other(format!("binlog_do_db or binlog_ignore_db leaves {schema} out"));
    Ok(Vec::from_iter(unlogged.next().map(lack)))
}

fn of_table(database: &mut MySql, table: &Table, may_cascade: bool) -> Result<Vec<Lack>> {
    let mut problems = Vec::new();
    let names = (&table.schema, &table.name);
    let sql = "SELECT count(*) > 0 FROM information_schema.tables
        WHERE table_schema = ? AND table_name = ? AND table_type = 'BASE TABLE'";
    if !database.one::<bool>(sql, names)? {
        problems.push(format!("{table} is gone, or is a view or a system-versioned table"));
    } else {
        let is_compressed =
            |kind: &Kind| matches!(kind, Kind::Other(it) if it.contains("COMPRESSED"));
        let all = catalog::describe(database, &qualified(table))?.columns;
        problems.extend(all.iter().filter(|column| is_compressed(&column.kind)).map(|column| {
            format!("the rows of {table} cannot be read past the compressed column {}", column.name)
        }));
    }
    problems.extend(table.columns.iter().filter(|column| column.is_generated).map(|column| {
        format!("the log may lack the virtual column {} of {table}: make it STORED", column.name)
    }));
    let mut lacks = Vec::from_iter(problems.into_iter().map(Lack::other));
    if may_cascade {
        return Ok(lacks);
    }
    // MariaDB hides foreign keys from a user who has only SELECT, and they would seem not to exist.
    let sql = "SELECT constraint_name, update_rule, delete_rule
        FROM information_schema.key_column_usage k LEFT JOIN information_schema.referential_constraints
            USING (constraint_schema, constraint_name, table_name)
        WHERE table_schema = ? AND table_name = ? AND k.referenced_table_name IS NOT NULL
            AND position_in_unique_constraint = 1";
    for (key, on_update, on_delete) in
        database.query::<(String, Option<String>, Option<String>)>(sql, names)?
    {
        let Some(rules) = on_update.zip(on_delete).map(<[String; 2]>::from) else {
            let grant =
                grant(database, "REFERENCES", &format!("{}.*", super::quoted(&table.schema)))?;
            let problem = format!("the user may not see whether the foreign key {key} cascades");
            lacks.push(Lack::administer(problem, grant));
            continue;
        };
        if rules.iter().any(|rule| rule == "CASCADE" || rule.starts_with("SET")) {
            lacks.push(Lack::other(format!(
                "the foreign key {key} cascades into {table}, and the log omits what it changes: \
                 make it RESTRICT, or set accept_cascades and leave those rows to their TTL"
            )));
        }
    }
    Ok(lacks)
}

fn of_heartbeat(database: &mut MySql, feed: &Feed) -> Result<Vec<Lack>> {
    let table = database.heartbeat_table();
    // The server checks a statement's privileges when it prepares it.
    let statement = database.beat_statement();
    let prepared = crate::runtime::within(
        database.timeout,
        mysql_async::prelude::Queryable::prep(&mut database.connection, statement),
    );
    let create = format!(
        "CREATE TABLE IF NOT EXISTS {table} \
         (follower VARBINARY(64) PRIMARY KEY, beat VARBINARY(64) NOT NULL) ENGINE = InnoDB"
    );
    // The row tells --remove that another follower still needs the table.
    let enrol = format!("INSERT IGNORE INTO {table} VALUES ('{}', '')", feed.name);
    let missing = Lack::setup(format!("there is no table {table} for heartbeats"), [create, enrol]);
    if prepared.as_ref().is_err_and(|error| code(error) == Some(NO_SUCH_TABLE)) {
        return Ok(vec![missing]);
    }
    if if_allowed(prepared)?.is_some() {
        return Ok(Vec::new());
    }
    // A grant on a table that does not exist must include CREATE.
    let grant = grant(database, "CREATE, SELECT, INSERT, DELETE, DROP", &table)?;
    let mut lacks = vec![Lack::administer("the user may not write heartbeats", grant)];
    // The denial hides whether the table exists.
    let sql = "SELECT count(*) = 0 FROM information_schema.tables
        WHERE table_schema = database() AND table_name = ?";
    lacks.extend(database.one::<bool>(sql, (super::HEARTBEAT,))?.then_some(missing));
    Ok(lacks)
}
