//! A connection to a database that comes and goes.

use crate::checker::exists;
use crate::system::System;
use std::sync::atomic::Ordering::SeqCst;
use test_databases::Sql;
use testkit::sleep_ms;

pub struct Session<'a> {
    system: &'a System,
    sql: Option<Sql>,
}

impl<'a> Session<'a> {
    pub fn new(system: &'a System) -> Self {
        Self { system, sql: None }
    }

    /// `None` if it has failed, or may have.
    pub fn try_rows(&mut self, query: &str) -> Option<Vec<Vec<String>>> {
        let mut sql = self.sql.take().or_else(|| Sql::open(&self.system.database_url).ok())?;
        let rows = sql.try_rows(query).ok()?;
        self.sql = Some(sql);
        Some(rows)
    }

    /// Repeats it until it has committed. False if the run ends first.
    pub fn write(&mut self, table: &str, id: u64, user: u64, version: u64) -> bool {
        let statement = if exists(version) {
            format!(
                "INSERT INTO {table} VALUES ({id}, {user}, {version})
                 ON CONFLICT (id) DO UPDATE SET version = {version}"
            )
        } else {
            format!("DELETE FROM {table} WHERE id = {id}")
        };
        while self.try_rows(&statement).is_none() {
            if self.system.is_over.load(SeqCst) {
                return false;
            }
            sleep_ms(50);
        }
        true
    }
}
