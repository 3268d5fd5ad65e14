//! All that a source's ids, values and logging depend on, and what a change to that may have done.
//!
//! A difference is harmless only where a rule here says why. Definitions are stored with a position.

use crate::{Doubt, Gap};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// By each table's full name.
pub type Definition = BTreeMap<String, TableDefinition>;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct TableDefinition {
    /// Which table it is, and how its changes reach the log.
    pub identity: String,
    /// Changes when its name may have stood for another table, but with harmless things too.
    pub schema_version: String,
    /// Another table can join it and leave again, with no trace in the catalog or the log.
    pub admits_strays: bool,
    /// The columns that ids and tags are made from, in order, each with how it is spelt.
    pub read: Vec<(String, String)>,
    pub columns: BTreeMap<String, ColumnDefinition>,
    /// What holds its rows: the table itself, or its partitions and children.
    pub parts: BTreeMap<String, Part>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ColumnDefinition {
    /// Which column it is, and what its stored values mean.
    pub identity: String,
    /// Its width. A wider column holds the same values.
    pub room: u64,
    /// An enum's labels, and the like. More of them change no value.
    pub admits: BTreeSet<String>,
    /// Changes with every ALTER of the column, which matters only if the rows were written anew.
    pub version: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Part {
    pub name: String,
    /// Changes if it leaves the table or the log, however briefly.
    pub link: String,
    /// Changes when its rows are written anew.
    pub file: String,
    /// Its TOAST table, if it has one. VACUUM FULL, CLUSTER and TRUNCATE keep that, and no ALTER does.
    pub toast: Option<String>,
    /// The server would not let it be made unlogged.
    pub stays_logged: bool,
    /// It was made as a partition, and has never been out of the log.
    pub is_logged_from_birth: bool,
}

impl Part {
    /// Whether an ALTER may have written its rows anew since it was `old`.
    fn was_altered(&self, old: &Self) -> bool {
        self.file != old.file && (self.toast.is_none() || self.toast != old.toast)
    }
}

/// What a reader of the log knows of a part, by its key in the definition.
pub trait Emptiness {
    /// It holds no row, but for those whose changes are still to be read.
    fn is_empty(&mut self, part: &str) -> Result<bool>;

    /// It held none after the last of its changes that has been read.
    fn was_empty(&self, part: &str) -> bool;
}

pub fn compare(
    before: &Definition,
    after: &Definition,
    log: &mut (impl Emptiness + ?Sized),
) -> Result<Vec<Gap>> {
    let (mut gaps, none) = (Vec::new(), TableDefinition::default());
    for table in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let (old, new) = (before.get(table), after.get(table));
        gaps.extend(old.zip(new).into_iter().flat_map(|(old, new)| of_table(table, old, new)));
        let is_old_table = old.is_some();
        let (old, new) = (&old.unwrap_or(&none).parts, &new.unwrap_or(&none).parts);
        for key in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            let (old, new) = (old.get(key), new.get(key));
            if !(is_old_table && old.is_none() && new.is_some_and(|it| it.is_logged_from_birth)) {
                gaps.extend(of_part(key, old, new, log)?);
            }
        }
    }
    Ok(gaps)
}

/// What else may have happened, and been undone, while nobody was reading the catalog.
pub fn while_unwatched(before: &Definition, after: &Definition) -> Vec<Gap> {
    let gap = |(table, new): (&String, &TableDefinition)| {
        let old = before.get(table)?;
        if old.schema_version != new.schema_version {
            return Some(
                Doubt::Anything.because(format!("the schema of {table} may have been swapped")),
            );
        }
        (old.admits_strays || new.admits_strays)
            .then(|| Doubt::Strays.because("no follower was at work"))
    };
    after.iter().filter_map(gap).collect()
}

fn of_table(table: &str, old: &TableDefinition, new: &TableDefinition) -> Vec<Gap> {
    if old.identity != new.identity {
        return vec![Doubt::Anything.because(format!("{table}, or how it is logged, has changed"))];
    }
    if old.read != new.read {
        return vec![Doubt::Anything.because(format!("the ids of {table} are spelt another way"))];
    }
    let has_moved =
        |(key, old): (_, &Part)| new.parts.get(key).is_some_and(|it| it.was_altered(old));
    let was_rewritten = old.parts.iter().any(has_moved);
    let is_kept = |name: &String, old: &ColumnDefinition| {
        new.columns.get(name).is_some_and(|new| {
            new.identity == old.identity
                && new.room >= old.room
                && new.admits.is_superset(&old.admits)
                && (new.version == old.version || !was_rewritten)
        })
    };
    let gap = |(name, _): (&String, _)| {
        let is_read = old.read.iter().any(|(read, _)| read == name);
        let doubt = if is_read { Doubt::Anything } else { Doubt::Values };
        doubt.because(format!("the column {name} of {table} has changed"))
    };
    old.columns.iter().filter(|(name, old)| !is_kept(name, old)).map(gap).collect()
}

fn of_part(
    key: &str,
    old: Option<&Part>,
    new: Option<&Part>,
    log: &mut (impl Emptiness + ?Sized),
) -> Result<Option<Gap>> {
    let (name, what, may_have_had_rows) = match (old, new) {
        (None, None) => return Ok(None),
        (Some(old), None) => (&old.name, "has gone", !log.was_empty(key)),
        (None, Some(new)) => (&new.name, "has come", false),
        (Some(old), Some(new)) if old.link != new.link => (&new.name, "was out of the log", true),
        // A TRUNCATE is in the log, and any other ALTER shows in the columns.
        (Some(old), Some(new)) if !new.was_altered(old) || new.stays_logged => return Ok(None),
        (_, Some(new)) => (&new.name, "was rewritten", !log.was_empty(key)),
    };
    let doubt = match new.is_some() && !log.is_empty(key)? {
        true => Some(Doubt::Anything),
        false => may_have_had_rows.then_some(Doubt::Removed),
    };
    Ok(doubt.map(|doubt| doubt.because(format!("{name} {what}"))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Doubt::*;

    /// Only the part `empty` is, and was.
    struct Log;

    impl Emptiness for Log {
        fn is_empty(&mut self, part: &str) -> Result<bool> {
            Ok(part.starts_with("empty"))
        }

        fn was_empty(&self, part: &str) -> bool {
            part.starts_with("empty")
        }
    }

    fn orders() -> TableDefinition {
        let admits = BTreeSet::from(["new".to_owned()]);
        let column = ColumnDefinition { room: 10, admits, ..Default::default() };
        let part = |toast: Option<&str>| Part { toast: toast.map(Into::into), ..Part::default() };
        TableDefinition {
            identity: "7".into(),
            read: vec![("id".into(), "integer".into())],
            columns: ["id", "note"].map(|name| (name.into(), column.clone())).into(),
            parts: [("full", Some("a")), ("bare", None), ("empty", None)]
                .map(|(key, toast)| (key.into(), part(toast)))
                .into(),
            ..TableDefinition::default()
        }
    }

    fn doubts(change: impl FnOnce(&mut TableDefinition)) -> Vec<Doubt> {
        let mut changed = orders();
        change(&mut changed);
        let [before, after] = [orders(), changed].map(|it| Definition::from([("t".into(), it)]));
        compare(&before, &after, &mut Log).unwrap().iter().map(|gap| gap.doubt).collect()
    }

    fn column<'a>(table: &'a mut TableDefinition, name: &str) -> &'a mut ColumnDefinition {
        table.columns.entry(name.into()).or_default()
    }

    fn part<'a>(table: &'a mut TableDefinition, key: &str) -> &'a mut Part {
        table.parts.entry(key.into()).or_default()
    }

    #[test]
    fn maintenance_is_harmless() {
        let harmless: [fn(&mut TableDefinition); 10] = [
            |it| column(it, "added").room = 1,
            |it| column(it, "id").room = 20,
            |it| column(it, "id").version = "a new default".into(),
            |it| column(it, "note").admits.extend(["paid".into()]),
            |it| part(it, "full").file = "vacuumed".into(),
            |it| part(it, "empty").file = "truncated".into(),
            |it| part(it, "empty too").name = "added".into(),
            |it| drop(it.parts.remove("empty")),
            |it| part(it, "filled at once").is_logged_from_birth = true,
            |it| {
                (column(it, "id").version, part(it, "full").file) =
                    ("granted".into(), "vacuumed".into())
            },
        ];
        for (index, change) in harmless.into_iter().enumerate() {
            assert_eq!(doubts(change), [], "{index}");
        }
    }

    #[test]
    fn a_column_puts_ids_in_doubt_only_if_they_are_made_from_it() {
        for (name, doubt) in [("id", Anything), ("note", Values)] {
            assert_eq!(doubts(|it| drop(it.columns.remove(name))), [doubt]);
            assert_eq!(doubts(|it| column(it, name).room = 9), [doubt]);
            assert_eq!(doubts(|it| column(it, name).identity = "swapped".into()), [doubt]);
            assert_eq!(doubts(|it| column(it, name).admits = ["renamed".into()].into()), [doubt]);
            let altered = doubts(|it| {
                column(it, name).version = "altered".into();
                *part(it, "full") =
                    Part { file: "2".into(), stays_logged: true, ..Part::default() };
            });
            assert_eq!(altered, [doubt]);
        }
    }

    #[test]
    fn whatever_else_happens_is_a_gap() {
        assert_eq!(doubts(|it| it.identity = "8".into()), [Anything]);
        assert_eq!(doubts(|it| it.read[0].1 = "text".into()), [Anything]);
        assert_eq!(doubts(|it| part(it, "attached").link = "1".into()), [Anything]);
        assert_eq!(doubts(|it| part(it, "full").link = "again".into()), [Anything]);
        assert_eq!(doubts(|it| part(it, "empty").link = "again".into()), [Removed]);
        assert_eq!(doubts(|it| part(it, "bare").file = "unlogged?".into()), [Anything]);
        assert_eq!(doubts(|it| drop(it.parts.remove("full"))), [Removed]);
        let altered = Part { file: "2".into(), toast: Some("b".into()), ..Part::default() };
        assert_eq!(doubts(|it| *part(it, "full") = altered), [Anything]);
    }

    #[test]
    fn a_table_that_comes_or_goes_is_judged_by_its_parts() {
        let (none, one) = (Definition::new(), Definition::from([("t".into(), orders())]));
        let doubts = |before, after| {
            Vec::from_iter(compare(before, after, &mut Log).unwrap().iter().map(|gap| gap.doubt))
        };
        assert_eq!(doubts(&none, &one), [Anything; 2]);
        assert_eq!(doubts(&one, &none), [Removed; 2]);
    }

    #[test]
    fn more_is_in_doubt_after_a_time_with_no_follower() {
        let doubts = |after| {
            let [before, after] = [orders(), after].map(|it| Definition::from([("t".into(), it)]));
            Vec::from_iter(while_unwatched(&before, &after).iter().map(|gap| gap.doubt))
        };
        assert_eq!(doubts(orders()), []);
        assert_eq!(doubts(TableDefinition { admits_strays: true, ..orders() }), [Strays]);
        assert_eq!(doubts(TableDefinition { schema_version: "2".into(), ..orders() }), [Anything]);
    }
}
