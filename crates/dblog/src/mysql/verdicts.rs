//! Decides what SQL in the log may have done to the followed tables. It needs no server.

use super::definition::INTEGERS;
use super::statements::{self, Action, Name, Statement};
use super::tokens::{Input, readings};
use crate::{Doubt, Event, Gap, Source, TableName};
use anyhow::Result;

/// What a write to a table can change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Itself,
    /// It is a view, or has a trigger.
    Further,
    /// The user may not see its triggers.
    Hidden,
}

pub trait Catalog {
    /// As it is now, such as `varchar(20)`.
    fn column_type(&mut self, table: &Name, column: &str) -> Result<Option<String>>;
    fn reach(&mut self, table: &Name) -> Result<Reach>;
    fn is_native(&mut self, function: &str) -> Result<bool>;
    /// The answers so far may be out of date.
    fn forget(&mut self);
}

#[derive(Default)]
pub struct Followed {
    pub sources: Vec<Source>,
    /// Of a name that has none.
    pub schema: String,
    pub ignores_case: bool,
    pub is_mariadb: bool,
    pub forbids_cascades: bool,
}

#[derive(Default)]
pub struct Verdict {
    /// Gaps, and then perhaps an `Event::Redefined`.
    pub events: Vec<Event>,
    pub created: Option<Name>,
}

impl Followed {
    /// Equal for all spellings of one table.
    pub(super) fn key(&self, schema: &str, table: &str) -> (String, String) {
        let fold = |name: &str| if self.ignores_case { name.to_lowercase() } else { name.into() };
        (fold(schema), fold(table))
    }

    pub(super) fn is_same(&self, one: &str, other: &str) -> bool {
        one == other || (self.ignores_case && one.to_lowercase() == other.to_lowercase())
    }

    /// Those with a name that matches this table or, with none, some table of this schema.
    pub(super) fn sources_named(
        &self,
        schema: &str,
        table: Option<&str>,
    ) -> impl Iterator<Item = usize> {
        let matches = move |name: &TableName| {
            let is_home = match &name.schema {
                Some(part) => part.matches(schema, self.ignores_case),
                None => self.is_same(&self.schema, schema),
            };
            is_home && table.is_none_or(|table| name.table.matches(table, self.ignores_case))
        };
        (0..self.sources.len()).filter(move |index| self.sources[*index].names.iter().any(matches))
    }

    pub(super) fn gaps(&self, cause: String) -> Vec<Event> {
        let gap = Doubt::Anything.because(cause);
        (0..self.sources.len()).map(|source| Event::Gap { source, gap: gap.clone() }).collect()
    }

    /// `schema` is the session's current database.
    pub fn judge(&self, sql: &[u8], schema: &str, catalog: &mut dyn Catalog) -> Result<Verdict> {
        let text = String::from_utf8_lossy(sql);
        let parse = |tokens: &Vec<_>| statements::parse(Input { rest: tokens, schema });
        let mut found = Vec::from_iter(readings(&text, self.is_mariadb).iter().map(parse));
        // In some character sets, the second byte of a letter can pass for a quote.
        let is_ddl =
            |it: &Statement| matches!(it, Statement::Defines(actions) if !actions.is_empty());
        if found.is_empty() || (str::from_utf8(sql).is_err() && found.iter().any(is_ddl)) {
            found.push(Statement::Unclear);
        }
        let (mut verdict, mut gaps, mut redefines) = (Verdict::default(), Vec::new(), false);
        for statement in found {
            if !matches!(statement, Statement::Writes { .. }) {
                catalog.forget();
            }
            let touched = match statement {
                Statement::Writes { targets, read, calls } => {
                    gaps.extend(self.of_write(&targets, &read, &calls, catalog)?);
                    continue;
                }
                Statement::Defines(actions) => self.of_actions(actions, catalog, &mut verdict)?,
                Statement::DropsSchema(schema) => {
                    let gap = |source| (source, Some(Doubt::Removed.because("DROP DATABASE")));
                    self.sources_named(&schema, None).map(gap).collect()
                }
                unclear => {
                    let (text, cause) =
                        (text.to_lowercase(), "a statement in the log is not understood");
                    let may_concern = |source: &usize| {
                        let names = &self.sources[*source].names;
                        unclear == Statement::Unknown || names.iter().any(|it| may_name(&text, it))
                    };
                    let gap = |source| (source, Some(Doubt::Anything.because(cause)));
                    (0..self.sources.len()).filter(may_concern).map(gap).collect::<Vec<_>>()
                }
            };
            redefines |= !touched.is_empty();
            gaps.extend(touched.into_iter().filter_map(|(source, gap)| Some((source, gap?))));
        }
        verdict.events.extend(gaps.into_iter().map(|(source, gap)| Event::Gap { source, gap }));
        verdict.events.extend(redefines.then_some(Event::Redefined));
        Ok(verdict)
    }

    /// Each source that is concerned, with its gap if there is one.
    fn of_actions(
        &self,
        actions: Vec<(Name, Action)>,
        catalog: &mut dyn Catalog,
        verdict: &mut Verdict,
    ) -> Result<Vec<(usize, Option<Gap>)>> {
        let mut touched = Vec::new();
        for (name, action) in actions {
            for index in self.sources_named(&name.schema, Some(&name.table)) {
                touched
                    .push((index, self.of_action(&self.sources[index], &name, &action, catalog)?));
            }
            if action == Action::Creates {
                verdict.created = Some(name);
            }
        }
        Ok(touched)
    }

    fn of_action(
        &self,
        source: &Source,
        name: &Name,
        action: &Action,
        catalog: &mut dyn Catalog,
    ) -> Result<Option<Gap>> {
        let table = format!("{}.{}", name.schema, name.table);
        let of_column = |column: &str| {
            let mut read = source.tables.iter().flat_map(|table| &table.columns);
            let is_read = read.any(|it| it.name.eq_ignore_ascii_case(column));
            let doubt = if is_read { Doubt::Anything } else { Doubt::Values };
            doubt.because(format!("the column {column} of {table} has changed"))
        };
        Ok(Some(match action {
            Action::Creates | Action::Alters => return Ok(None),
            Action::Cascades if !self.forbids_cascades => return Ok(None),
            Action::Cascades => {
                Doubt::Anything.because(format!("a foreign key cascades into {table}"))
            }
            // The definitions from before and after judge the type that it has now, but no other.
            Action::Retypes(column, stated) => match catalog.column_type(name, column)? {
                Some(present) if is_same_type(stated, &present) => return Ok(None),
                _ => of_column(column),
            },
            Action::ReplacesColumn(column) => of_column(column),
            Action::Empties if matches!(&source.names[..], [only] if !only.is_pattern()) => {
                Doubt::Emptied.because(format!("{table} was truncated or dropped"))
            }
            Action::Empties | Action::RemovesSome => {
                Doubt::Removed.because(format!("{table} may have lost rows"))
            }
            Action::Replaces => Doubt::Anything.because(format!("{table} was replaced or altered")),
        }))
    }

    fn of_write(
        &self,
        targets: &[Name],
        read: &[Name],
        calls: &[Vec<String>],
        catalog: &mut dyn Catalog,
    ) -> Result<Vec<(usize, Gap)>> {
        let named =
            |name: &Name| Vec::from_iter(self.sources_named(&name.schema, Some(&name.table)));
        let mut indirect = None;
        for call in calls {
            if !matches!(&call[..], [function] if catalog.is_native(function)?) {
                indirect = Some(format!(", and it may call the function {}", call.join(".")));
            }
        }
        for target in targets.iter().filter(|target| named(target).is_empty()) {
            let (Name { schema, table }, is_near) =
                (target, self.sources_named(&target.schema, None).count() > 0);
            match catalog.reach(target)? {
                Reach::Further => indirect = Some(format!(", through {schema}.{table}")),
                Reach::Hidden if is_near => {
                    indirect = Some(format!(
                        ", and the user may not see the triggers of {schema}.{table}"
                    ));
                }
                Reach::Hidden | Reach::Itself => {}
            }
        }
        let gap = |source: usize| {
            let is_target = targets.iter().any(|target| named(target).contains(&source));
            // The server lets no trigger or function change a table that the statement reads.
            let is_only_read = matches!(&self.sources[source].names[..], [only] if !only.is_pattern())
                && read.iter().any(|table| named(table).contains(&source));
            let how = if is_target { "" } else { indirect.as_deref().filter(|_| !is_only_read)? };
            Some((source, Doubt::Anything.because(format!("a session logged SQL, not rows{how}"))))
        };
        Ok((0..self.sources.len()).filter_map(gap).collect())
    }
}

/// Only a name in plain ASCII is spelt the same in every character set and every kind of quote.
fn may_name(text: &str, name: &TableName) -> bool {
    name.table.pieces.iter().all(|piece| {
        !piece.is_ascii() || piece.contains(['`', '"']) || text.contains(&piece.to_lowercase())
    })
}

fn is_same_type(stated: &str, present: &str) -> bool {
    let base =
        |text: &str| text.split(['(', ' ']).next().unwrap_or_default().replace("integer", "int");
    // An integer's size is only for display, and the definitions have an enum's labels.
    let has_no_size = INTEGERS.iter().chain(&["enum", "set"]).any(|it| *it == base(stated));
    (has_no_size && base(stated) == base(present)) || Some(stated) == present.split(' ').next()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Column, Kind, Table};
    use Doubt::*;

    /// In `shop`, `recent` is a view and `plain` is known to have no trigger.
    struct Shop;

    impl Catalog for Shop {
        fn column_type(&mut self, _: &Name, column: &str) -> Result<Option<String>> {
            Ok(Some(if column == "id" { "bigint(20)" } else { "varchar(20)" }.into()))
        }

        fn reach(&mut self, name: &Name) -> Result<Reach> {
            Ok(match &*name.table {
                "recent" => Reach::Further,
                "plain" => Reach::Itself,
                _ => Reach::Hidden,
            })
        }

        fn is_native(&mut self, function: &str) -> Result<bool> {
            Ok(!function.starts_with("our_"))
        }

        fn forget(&mut self) {}
    }

    fn doubt(followed: &str, sql: &[u8], schema: &str) -> Option<Doubt> {
        let id = Column { name: "id".into(), kind: Kind::Uuid, is_generated: false };
        let tables = vec![Table { columns: vec![id], ..Table::default() }];
        let sources = vec![Source { names: vec![followed.parse().unwrap()], tables }];
        let (schema_of_names, forbids_cascades) = ("shop".into(), true);
        let followed =
            Followed { sources, schema: schema_of_names, forbids_cascades, ..Followed::default() };
        let events = followed.judge(sql, schema, &mut Shop).unwrap().events;
        events
            .iter()
            .filter_map(|it| if let Event::Gap { gap, .. } = it { Some(gap.doubt) } else { None })
            .max()
    }

    #[track_caller]
    fn assert_each(expected: Option<Doubt>, statements: &str) {
        for sql in statements.lines() {
            assert_eq!(doubt("orders", sql.as_bytes(), "shop"), expected, "{sql}");
        }
    }

    #[test]
    fn maintenance_and_other_tables_statements_are_harmless() {
        assert_each(
            None,
            r#"TRUNCATE staging.orders
            TRUNCATE Orders
            ALTER TABLE stats MODIFY orders bigint, DROP orders, RENAME TO stats2
            ALTER TABLE orders ADD INDEX (user_id, note), ADD note TEXT COMMENT 'it\'s, drop id'
            ALTER TABLE orders ADD PARTITION (PARTITION p3 VALUES LESS THAN (9), PARTITION p4 VALUES LESS THAN (10))
            ALTER TABLE orders ANALYZE PARTITION p0, p1
            ALTER TABLE `shop`.`orders` RENAME INDEX a TO b, DROP KEY c, ALGORITHM=INPLACE, LOCK = NONE
            ALTER TABLE orders MODIFY note VARCHAR (20) NOT NULL, CHANGE id id BIGINT
            ALTER TABLE orders ENGINE=InnoDB COMMENT "x" DEFAULT CHARACTER SET utf8mb4
            ALTER TABLE orders ADD FOREIGN KEY (a) REFERENCES users (id) ON DELETE RESTRICT
            ALTER TABLE lines ADD FOREIGN KEY (id) REFERENCES orders (id) ON DELETE CASCADE
            /*!40000 ALTER TABLE `orders` DISABLE KEYS */
            CREATE UNIQUE INDEX by_user ON orders (user_id)
            CREATE TABLE copy LIKE orders
            CREATE DEFINER=`a`@`b` TRIGGER t AFTER INSERT ON a FOR EACH ROW DELETE FROM orders
            DROP TEMPORARY TABLE IF EXISTS orders
            ANALYZE TABLE orders
            GRANT SELECT ON orders TO reader
            REPLACE INTO checksums (a, b) SELECT count(*), crc32(note) FROM orders FORCE INDEX (x)
            UPDATE percona.checksums SET note = 'orders' -- orders
            DELETE FROM plain WHERE id IN (1)"#,
        );
    }

    #[test]
    fn what_may_change_rows_is_a_gap_of_the_least_doubt_that_covers_it() {
        assert_each(
            Some(Emptied),
            "/* app */ truncate `orders`
            DROP TABLE a, `orders` /* generated by server */
            SET STATEMENT max_statement_time=1 FOR TRUNCATE TABLE shop . orders",
        );
        assert_each(
            Some(Removed),
            "/*!50100 ALTER TABLE orders DROP PARTITION p1, p2 */
            ALTER TABLE orders TRUNCATE PARTITION ALL
            DROP DATABASE IF EXISTS shop",
        );
        assert_each(
            Some(Values),
            r"ALTER TABLE orders MODIFY note varchar(5)
            ALTER TABLE orders DROP note, ADD note varchar(20)
            ALTER TABLE orders COMMENT 'a\', DROP note, COMMENT '\'",
        );
        assert_each(
            Some(Anything),
            r#"RENAME TABLE orders TO old, _orders_new TO orders
            ALTER TABLE next RENAME orders
            ALTER TABLE staging EXCHANGE PARTITION p WITH TABLE orders
            ALTER TABLE orders CHANGE other id bigint
            ALTER TABLE orders ENGINE = BLACKHOLE
            ALTER TABLE orders ADD FOREIGN KEY (a) REFERENCES users (id) ON DELETE SET NULL
            ALTER TABLE orders FROBNICATE
            ALTER IGNORE TABLE orders ADD UNIQUE (note)
            CREATE OR REPLACE TABLE orders (id INT)
            CREATE TABLE orders AS SELECT 1 AS id
            CREATE GADGET orders
            FROBNICATE everything
            ANALYZE UPDATE orders SET note = 'it''s'
            WITH x AS (SELECT 1) DELETE FROM "orders"
            UPDATE plain JOIN orders USING (id) SET note = 1
            UPDATE recent SET note = 1
            INSERT INTO audit VALUES (1)
            INSERT INTO plain VALUES (our_function(1))
            SELECT `other`.`f`(1)"#,
        );
    }

    #[test]
    fn names_are_read_as_the_server_reads_them() {
        assert_eq!(doubt("orders", b"TRUNCATE `shop`.`orders`", "other"), Some(Emptied));
        assert_eq!(doubt("orders", b"TRUNCATE orders", "staging"), None);
        assert_eq!(doubt("shop_*.orders_*", b"TRUNCATE orders_7", "shop_2"), Some(Removed));
        assert_eq!(doubt("shop_*.orders_*", b"CREATE TABLE orders_7 (id int)", "shop_2"), None);
        assert_eq!(doubt("caf\u{e9}", b"TRUNCATE caf\xe9", "shop"), Some(Anything));
    }
}
