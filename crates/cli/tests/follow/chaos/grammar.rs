//! The changes, one to a paragraph of a file. A line is sent as a whole, `-- undo` begins the lines
//! that let the follower go on again, `$U` is a new name's ending, and `$N` a number from 1 to 9.

use crate::stage::either;
use rand::RngExt;
use rand::rngs::StdRng;
use test_databases::Database;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Plain,
    Partitioned,
}

#[derive(Debug)]
pub struct Change {
    make: &'static str,
    undo: &'static str,
}

impl Shape {
    /// The paragraphs for it: those with no heading, and those with its own.
    fn paragraphs(self) -> impl Iterator<Item = &'static str> {
        let other = if self == Self::Plain { "-- partitioned\n" } else { "-- plain\n" };
        let file = either(include_str!("postgres.sql"), include_str!("mysql.sql"));
        file.split("\n\n").filter(move |paragraph| !paragraph.starts_with(other))
    }

    pub fn schema(self) -> String {
        self.paragraphs().next().unwrap().to_owned()
    }

    pub fn changes(self) -> Vec<Change> {
        let change = |paragraph: &'static str| {
            let (make, undo) = paragraph.split_once("-- undo\n").unwrap_or((paragraph, ""));
            Change { make, undo }
        };
        self.paragraphs().skip(1).map(change).collect()
    }
}

/// In a session of its own. Returns whether every line succeeded.
fn run(database: &Database, lines: &str) -> bool {
    let mut sql = database.connect();
    let lines = lines.lines().filter(|line| !line.starts_with("--"));
    // It goes on after a failure, so that nothing is left half done.
    lines.filter(|line| sql.try_rows(line).is_err()).count() == 0
}

impl Change {
    pub fn make(&self, database: &Database, rng: &mut StdRng) -> bool {
        let (unique, number) =
            (format!("{:x}", rng.random::<u32>()), rng.random_range(1..=9).to_string());
        run(database, &self.make.replace("$U", &unique).replace("$N", &number))
    }

    pub fn undo(&self, database: &Database) {
        run(database, self.undo);
    }
}
