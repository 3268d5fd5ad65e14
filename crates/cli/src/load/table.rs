//! Ids straight from a database's table, spelt as `follow` spells them.

use super::ids::Tally;
use anyhow::{Context, Result};
use dblog::{Address, Database, Spelling, Table, Template};
use std::time::Duration;

#[derive(clap::Args)]
#[command(next_help_heading = "From a database")]
pub struct TableArgs {
    /// Scan a table of postgres://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE.
    /// PGPASSWORD or MYSQL_PWD may hold the password
    #[arg(long, value_name = "URL", requires = "table")]
    #[arg(conflicts_with_all = ["file", "command", "column", "raw"])]
    from: Option<String>,
    /// The table to scan
    #[arg(long, value_name = "NAME", requires = "from")]
    table: Option<String>,
    /// The id's column, or a template such as '$tenant:$number' [default: the primary key]
    #[arg(long, value_name = "TEMPLATE", requires = "from")]
    id: Option<String>,
}

pub struct TableScan {
    database: Box<dyn Database>,
    selection: Table,
    id: Spelling,
}

impl TableScan {
    pub fn open(args: &TableArgs, timeout: Duration) -> Result<Option<Self>> {
        let (Some(url), Some(table)) = (&args.from, &args.table) else { return Ok(None) };
        let mut database = Address::parse(url)?.connect(timeout)?;
        let table = database.describe(table)?;
        let id = args.id.as_deref().map_or_else(|| Template::primary_key(&table), Template::id);
        let mut selection = table.without_columns();
        let id = id.and_then(|id| id.bind(&table, &mut selection)).context("--id")?;
        Ok(Some(Self { database, selection, id }))
    }

    pub fn count(&mut self) -> Result<u64> {
        self.database
            .count(&self.selection)
            .with_context(|| format!("cannot scan {}", self.selection))
    }

    pub fn for_each(mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<Tally> {
        let mut tally = Tally::default();
        let scanned = self.database.scan(&self.selection, &mut |row| {
            let Some(id) = self.id.of(&row) else {
                tally.rows_without_id += 1;
                return Ok(());
            };
            tally.count(&id);
            take(&id)
        });
        scanned.map(|()| tally).with_context(|| format!("cannot scan {}", self.selection))
    }
}
