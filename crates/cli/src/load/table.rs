//! Ids straight from a database's table, spelt as `follow` spells them.

use super::ids::Tally;
use anyhow::{Context, Result, ensure};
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
    /// The table to scan, or a pattern such as 'orders_*'
    #[arg(long, value_name = "NAME", requires = "from")]
    table: Option<String>,
    /// The id's column, or a template such as '$tenant:$number' [default: the primary key]
    #[arg(long, value_name = "TEMPLATE", requires = "from")]
    id: Option<String>,
}

pub struct TableScan {
    database: Box<dyn Database>,
    /// Each with only the columns that are read.
    tables: Vec<(Table, Spelling)>,
}

impl TableScan {
    pub fn open(args: &TableArgs, timeout: Duration) -> Result<Option<Self>> {
        let (Some(url), Some(name)) = (&args.from, &args.table) else { return Ok(None) };
        let mut database = Address::parse(url)?.connect(timeout)?;
        let tables = database.describe(&name.parse().context("--table")?)?;
        ensure!(!tables.is_empty(), "the database has no table {name} that the user may see");
        let bind = |table: &Table| {
            let id = args.id.as_deref().map_or_else(|| Template::primary_key(table), Template::id);
            let mut selection = table.without_columns();
            let id = id.and_then(|id| id.bind(table, &mut selection)).context("--id")?;
            Ok((selection, id))
        };
        Ok(Some(Self { database, tables: tables.iter().map(bind).collect::<Result<_>>()? }))
    }

    pub fn count(&mut self) -> Result<u64> {
        let count = |(table, _): &(Table, _)| {
            self.database.count(table).with_context(|| format!("cannot scan {table}"))
        };
        self.tables.iter().map(count).sum()
    }

    pub fn for_each(mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<Tally> {
        let mut tally = Tally::default();
        for (table, spelling) in &self.tables {
            let scanned = self.database.scan(table, &mut |row| {
                let mut ids = spelling.ids_of(&row).peekable();
                match ids.peek() {
                    Some(id) => tally.count(id),
                    None => tally.rows_without_id += 1,
                }
                ids.try_for_each(|id| take(&id))
            });
            scanned.with_context(|| format!("cannot scan {table}"))?;
        }
        Ok(tally)
    }
}
