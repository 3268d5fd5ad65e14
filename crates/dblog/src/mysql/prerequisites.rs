//! What a MySQL or MariaDB server must have before it is followed.

use super::catalog::{self, Facts, TableFacts};
use super::privileges::{NO_SUCH_TABLE, grant, if_allowed};
use super::{MySql, code, quoted, reading, replica};
use crate::{Feed, Lack, Table, TableName};
use anyhow::Result;
use std::collections::HashMap;

/// A variable, the value that it needs where the server has it, and what goes wrong otherwise.
const VARIABLES: [(&str, &str, &str); 8] = [
    ("binlog_format", "ROW", "the log has no rows; open sessions keep the old format"),
    ("binlog_row_metadata", "FULL", "the log has no column names"),
    ("binlog_row_image", "FULL", "the log lacks unchanged columns"),
    ("binlog_row_value_options", "", "the log has partial rows"),
    ("binlog_order_commits", "ON", "readers may see commits in another order than the log's"),
    ("log_bin_compress", "OFF", "the log's rows cannot be read"),
    ("wsrep_on", "OFF", "other nodes commit rows before this log has them"),
    (
        "group_replication_single_primary_mode",
        "ON",
        "other nodes commit rows before this log has them",
    ),
];
/// They hold their own rows, and log each change to them.
pub const ENGINES: [&str; 4] = ["InnoDB", "ROCKSDB", "MyISAM", "Aria"];
/// In a column's type: the rows cannot be read past it.
const UNREADABLE: [&str; 2] = ["COMPRESSED", "mariadb-5.3"];

pub struct Variables(HashMap<String, String>);

pub fn variables(database: &mut MySql) -> Result<Variables> {
    let sql = "SHOW GLOBAL VARIABLES WHERE variable_name LIKE '%bin%' OR variable_name IN (
        'gtid_mode', 'innodb_native_foreign_keys', 'log_slave_updates', 'log_replica_updates',
        'wsrep_on', 'group_replication_single_primary_mode')";
    Ok(Variables(HashMap::from_iter(database.query(sql, ())?)))
}

impl Variables {
    pub fn is(&self, name: &str, value: &str) -> bool {
        self.0.get(name).is_some_and(|it| it == value)
    }

    /// Whether the log omits what a cascade changes, and the user has not accepted that.
    pub fn forbid_cascades(&self, feed: &Feed) -> bool {
        !self.is("innodb_native_foreign_keys", "OFF") && !feed.accepts_cascades
    }
}

pub fn find(
    database: &mut MySql,
    feed: &Feed,
    variables: &Variables,
    facts: &[Facts],
) -> Result<Vec<Lack>> {
    let mut lacks = of_server(database, variables)?;
    lacks.extend(match variables.is("log_bin", "ON") {
        true => of_log(database)?,
        false => {
            Some(unlogged("there is no binlog: put log_bin in my.cnf, and restart the server"))
        }
    });
    for (index, (source, facts)) in feed.sources.iter().zip(facts).enumerate() {
        let mut own = Vec::new();
        for name in source.names.iter().filter(|name| name.is_pattern()) {
            own.extend(of_pattern(database, name)?);
        }
        for table in &source.tables {
            let facts = facts.get(&(table.schema.clone(), table.name.clone()));
            own.extend(problems(table, facts).into_iter().map(Lack::other));
            if let Some(facts) = facts.filter(|_| variables.forbid_cascades(feed)) {
                own.extend(of_foreign_keys(database, table, facts)?);
            }
        }
        lacks.extend(own.into_iter().map(|lack| lack.of(index)));
    }
    lacks.extend(of_heartbeat(database, feed)?);
    Ok(lacks)
}

fn unlogged(problem: &str) -> Lack {
    Lack { voids_position: true, ..Lack::other(problem) }
}

fn of_server(database: &mut MySql, Variables(variables): &Variables) -> Result<Vec<Lack>> {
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

fn may_not_read(database: &mut MySql) -> Result<Lack> {
    let sql = grant(database, "REPLICATION SLAVE, REPLICATION CLIENT", "*.*")?;
    Ok(Lack::administer("the user may not read the log", sql))
}

/// A statement is filtered by the session's current database, and not by the table that it changes.
fn of_log(database: &mut MySql) -> Result<Option<Lack>> {
    let Some((_, _, taken, left_out)) = if_allowed(database.log_status())? else {
        return may_not_read(database).map(Some);
    };
    Ok((!taken.is_empty() || !left_out.is_empty()).then(|| {
        unlogged(
            "binlog_do_db or binlog_ignore_db is set, so the log can lack a TRUNCATE or a RENAME of \
             any table: take it out of my.cnf, and restart the server",
        )
    }))
}

pub fn of_reading(database: &mut MySql) -> Result<Option<Lack>> {
    if_allowed(reading::try_reading(database))?
        .map_or_else(|| may_not_read(database).map(Some), |()| Ok(None))
}

/// The catalog hides a table from a user with no grant on it. Only one who may read all that the
/// pattern could match is told that a table does not exist.
fn of_pattern(database: &mut MySql, name: &TableName) -> Result<Option<Lack>> {
    const NO_SUCH_SCHEMA: u16 = 1049;
    let schema = catalog::schema_of(database, name);
    let probe = format!("SELECT 1 FROM {}.redis_guard_none", quoted(&schema.pieces.join("0_0")));
    match database.try_preparing(&probe) {
        Err(error) if matches!(code(&error), Some(NO_SUCH_TABLE | NO_SUCH_SCHEMA)) => Ok(None),
        outcome => {
            if_allowed(outcome)?;
            let sql =
                grant(database, "SELECT, REFERENCES", &format!("{}.*", quoted(&schema.like())))?;
            Ok(Some(Lack::administer(format!("the user may not see every table like {name}"), sql)))
        }
    }
}

fn problems(table: &Table, facts: Option<&TableFacts>) -> Vec<String> {
    let Some(facts) = facts.filter(|facts| facts.kind == "BASE TABLE") else {
        return vec![format!("{table} is gone, or is a view or a system-versioned table")];
    };
    let mut problems = Vec::new();
    if !ENGINES.contains(&&*facts.engine) {
        let engine = &facts.engine;
        problems.push(format!("the log may lack changes to {table}, a {engine} table: use InnoDB"));
    }
    for column in &facts.columns {
        if let Some(format) = UNREADABLE.iter().find(|it| column.full_type.contains(*it)) {
            let name = &column.name;
            problems.push(format!(
                "the rows of {table} cannot be read past the {format} column {name}"
            ));
        }
    }
    problems.extend(table.columns.iter().filter(|column| column.is_generated).map(|column| {
        format!("the log may lack the virtual column {} of {table}: make it STORED", column.name)
    }));
    problems
}

fn of_foreign_keys(database: &mut MySql, table: &Table, facts: &TableFacts) -> Result<Vec<Lack>> {
    let lack = |(key, is_known): (&String, &bool)| {
        if *is_known {
            return Ok(Lack::other(format!(
                "the foreign key {key} cascades into {table}, and the log omits what it changes: \
                 make it RESTRICT, or set accept_cascades and leave those rows to their TTL"
            )));
        }
        let sql = grant(database, "REFERENCES", &format!("{}.*", quoted(&table.schema)))?;
        Ok(Lack::administer(
            format!("the user may not see whether the foreign key {key} cascades"),
            sql,
        ))
    };
    facts.cascades.iter().map(lack).collect()
}

fn of_heartbeat(database: &mut MySql, feed: &Feed) -> Result<Vec<Lack>> {
    let table = database.heartbeat_table();
    let prepared = database.try_preparing(&database.beat_statement());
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
    lacks.extend((!catalog::has_heartbeat(database)?).then_some(missing));
    Ok(lacks)
}
