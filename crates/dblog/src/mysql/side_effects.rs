//! Asks the server what a statement could do beyond what it says, and remembers the answers.

use super::privileges::account;
use super::statements::Name;
use super::verdicts::{Catalog, Reach};
use super::{MySql, catalog, code, quoted};
use crate::TableName;
use anyhow::Result;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// A grant, or a trigger that is made with no entry in the log, is seen after this long.
const REMEMBER_FOR: Duration = Duration::from_secs(5);
/// A syntax error, and wrong arguments for a native function.
const NATIVE: [u16; 3] = [1064, 1582, 1583];

#[derive(Default)]
pub struct Known {
    since: Option<Instant>,
    reaches: HashMap<Name, Reach>,
    natives: HashMap<String, bool>,
}

pub struct Asking<'a> {
    pub database: &'a mut MySql,
    pub known: &'a mut Known,
}

impl Asking<'_> {
    fn known(&mut self) -> &mut Known {
        if self.known.since.is_none_or(|since| since.elapsed() > REMEMBER_FOR) {
            *self.known = Known { since: Some(Instant::now()), ..Known::default() };
        }
        self.known
    }

    fn facts(&mut self, Name { schema, table }: &Name) -> Result<Option<catalog::TableFacts>> {
        let name: TableName = format!("{}.{}", quoted(schema), quoted(table)).parse()?;
        Ok(catalog::tables(self.database, &name)?.into_values().next())
    }

    fn ask_reach(&mut self, name: &Name) -> Result<Reach> {
        let kind = self.facts(name)?.map(|facts| (facts.kind, facts.engine));
        let sql = "SELECT count(*) > 0 FROM information_schema.triggers
            WHERE event_object_schema = ? AND event_object_table = ?";
        let holds_no_rows =
            |(kind, engine): (String, String)| kind == "VIEW" || engine.starts_with("MRG");
        if kind.is_some_and(holds_no_rows) || self.database.one(sql, (&name.schema, &name.table))? {
            return Ok(Reach::Further);
        }
        let (user, host) = account(self.database)?;
        let sql = "SELECT count(*) > 0 FROM (
                SELECT grantee, privilege_type FROM information_schema.user_privileges
                UNION ALL SELECT grantee, privilege_type FROM information_schema.schema_privileges
                WHERE ? LIKE table_schema
            ) held WHERE grantee = ? AND privilege_type = 'TRIGGER'";
        let sees_triggers = self.database.one(sql, (&name.schema, format!("'{user}'@'{host}'")))?;
        Ok(if sees_triggers { Reach::Itself } else { Reach::Hidden })
    }

    /// The server looks for a stored function only if it has no native one of that name.
    fn ask_native(&mut self, function: &str) -> Result<bool> {
        let sql = "SELECT count(*) > 0 FROM information_schema.routines
            WHERE routine_name = ? AND routine_schema <> 'sys'";
        let is_word = function.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if !is_word || self.database.one(sql, (function,))? {
            return Ok(false);
        }
        match self.database.try_preparing(&format!("SELECT {function}()")) {
            Err(error) => code(&error).map(|code| NATIVE.contains(&code)).ok_or(error),
            Ok(()) => Ok(true),
        }
    }
}

impl Catalog for Asking<'_> {
    fn column_type(&mut self, table: &Name, column: &str) -> Result<Option<String>> {
        let mut columns = self.facts(table)?.into_iter().flat_map(|facts| facts.columns);
        Ok(columns.find(|it| it.name.eq_ignore_ascii_case(column)).map(|it| it.full_type))
    }

    fn reach(&mut self, table: &Name) -> Result<Reach> {
        if let Some(reach) = self.known().reaches.get(table) {
            return Ok(*reach);
        }
        self.ask_reach(table).inspect(|reach| _ = self.known.reaches.insert(table.clone(), *reach))
    }

    fn is_native(&mut self, function: &str) -> Result<bool> {
        if let Some(is_native) = self.known().natives.get(function) {
            return Ok(*is_native);
        }
        self.ask_native(function).inspect(|it| _ = self.known.natives.insert(function.into(), *it))
    }

    fn forget(&mut self) {
        self.known.since = None;
    }
}
