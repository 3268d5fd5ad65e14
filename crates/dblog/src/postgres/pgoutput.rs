//! Parses the row messages of PostgreSQL's `pgoutput` plugin, protocol version 1.

use super::emptiness::EmptyParts;
use super::value;
use crate::{Column, Doubt, Event, Gap, Row, Table};
use anyhow::{Context, Result, bail};
use bytes::Buf;
use std::collections::{HashMap, HashSet};

/// What the catalog says of the relations in the log, by their oids.
#[derive(Default)]
pub struct Targets {
    /// The sources whose rows a relation holds.
    readers: HashMap<u32, Vec<Reader>>,
    /// By source: how many relations hold its rows.
    sizes: Vec<usize>,
    /// With those that no source reads.
    published: HashSet<u32>,
}

struct Reader {
    source: usize,
    columns: Vec<Column>,
    /// Where those are in a tuple; `None` if one is missing.
    places: Option<Vec<usize>>,
    logs_old_values: bool,
}

/// Each column's name, and whether its old value is logged.
type Relation = Vec<(Vec<u8>, bool)>;

#[derive(Default)]
pub struct Decoder {
    targets: Targets,
    /// The server describes a relation only before its first change, and after it is altered.
    relations: HashMap<u32, Relation>,
    pub(super) empty: EmptyParts,
}

#[derive(Clone, Copy)]
enum Cell<'a> {
    Null,
    /// A large value that the update left alone.
    Unchanged,
    Text(&'a [u8]),
}

type Tuple<'a> = Vec<Cell<'a>>;

impl Targets {
    pub fn new(sources: usize, published: impl IntoIterator<Item = u32>) -> Self {
        let published = HashSet::from_iter(published);
        Self { readers: HashMap::new(), sizes: vec![0; sources], published }
    }

    pub fn add(&mut self, oid: u32, source: usize, table: &Table) {
        let readers = self.readers.entry(oid).or_default();
        if readers.iter().all(|reader| reader.source != source) {
            let columns = table.columns.clone();
            readers.push(Reader { source, columns, places: None, logs_old_values: false });
            self.sizes[source] += 1;
        }
    }

    fn lay_out(&mut self, oid: u32, relation: &Relation) {
        for reader in self.readers.get_mut(&oid).into_iter().flatten() {
            let place = |name: &str| relation.iter().position(|(it, _)| it == name.as_bytes());
            reader.places = reader.columns.iter().map(|column| place(&column.name)).collect();
            reader.logs_old_values = reader.places.iter().flatten().all(|at| relation[*at].1);
        }
    }

    fn gap_in_all(&self, gap: &Gap, events: &mut Vec<Event>) {
        events.extend((0..self.sizes.len()).map(|source| Event::Gap { source, gap: gap.clone() }));
    }

    /// One that is neither followed nor published now may have been anybody's partition.
    fn readers(&self, oid: u32, events: &mut Vec<Event>) -> &[Reader] {
        let readers = self.readers.get(&oid);
        if readers.is_none() && !self.published.contains(&oid) {
            self.gap_in_all(&Doubt::Removed.because("a table that has gone had changes"), events);
        }
        readers.map_or(&[], |readers| readers)
    }
}

impl Decoder {
    pub fn retarget(&mut self, targets: Targets) {
        self.targets = targets;
        self.relations.iter().for_each(|(oid, relation)| self.targets.lay_out(*oid, relation));
    }

    /// `offset` is that of the transaction's commit.
    pub fn decode(&mut self, message: &[u8], offset: u64, events: &mut Vec<Event>) {
        let decoded = match message {
            [b'R', rest @ ..] => self.relation(rest, events),
            [action @ (b'I' | b'U' | b'D'), rest @ ..] => self.change(*action, rest, events),
            [b'T', rest @ ..] => self.truncation(rest, offset, events),
            // Types and origins.
            [b'Y' | b'O', ..] => Ok(()),
            _ => Err(anyhow::anyhow!("its kind is unknown")),
        };
        if let Err(error) = decoded {
            let cause = format!("a message of the log cannot be read: {error}");
            self.targets.gap_in_all(&Doubt::Anything.because(cause), events);
        }
    }

    fn relation(&mut self, mut input: &[u8], events: &mut Vec<Event>) -> Result<()> {
        let input = &mut input;
        let oid = input.try_get_u32()?;
        let (_schema, _name, _identity) = (name(input)?, name(input)?, input.try_get_u8()?);
        let mut relation = Relation::new();
        for _ in 0..input.try_get_u16()? {
            let is_identity = input.try_get_u8()? & 1 == 1;
            relation.push((name(input)?.to_vec(), is_identity));
            let _type_and_modifier = input.try_get_u64()?;
        }
        self.targets.lay_out(oid, &relation);
        self.relations.insert(oid, relation);
        if !self.targets.readers.contains_key(&oid) && !self.targets.published.contains(&oid) {
            events.push(Event::Redefined);
        }
        Ok(())
    }

    fn change(&mut self, action: u8, mut input: &[u8], events: &mut Vec<Event>) -> Result<()> {
        let oid = input.try_get_u32()?;
        self.empty.note_change(oid);
        let (mut old, mut new) = (None, None);
        while input.has_remaining() {
            match input.try_get_u8()? {
                b'K' | b'O' => old = Some(tuple(&mut input)?),
                b'N' => new = Some(tuple(&mut input)?),
                other => bail!("unknown tuple {other}"),
            }
        }
        for reader in self.targets.readers(oid, events) {
            events.push(reader.change(action, old.as_ref(), new.as_ref()).unwrap_or_else(|| {
                let cause = "a change was logged without the columns that are needed";
                Event::Gap { source: reader.source, gap: Doubt::Anything.because(cause) }
            }));
        }
        Ok(())
    }

    fn truncation(&self, mut input: &[u8], offset: u64, events: &mut Vec<Event>) -> Result<()> {
        let (count, _options) = (input.try_get_u32()?, input.try_get_u8()?);
        // By source: how many of its relations are emptied, and whether any had rows.
        let mut emptied = vec![(0, false); self.targets.sizes.len()];
        for _ in 0..count {
            let oid = input.try_get_u32()?;
            for reader in self.targets.readers(oid, events) {
                emptied[reader.source].0 += 1;
                emptied[reader.source].1 |= !self.empty.was_empty_at(oid, offset);
            }
        }
        for (source, (count, _)) in emptied.into_iter().enumerate().filter(|(_, it)| it.1) {
            let is_all = count == self.targets.sizes[source];
            let doubt = if is_all { Doubt::Emptied } else { Doubt::Removed };
            events.push(Event::Gap { source, gap: doubt.because("TRUNCATE") });
        }
        Ok(())
    }
}

impl Reader {
    fn change(&self, action: u8, old: Option<&Tuple>, new: Option<&Tuple>) -> Option<Event> {
        let places = self.places.as_ref().filter(|_| action == b'I' || self.logs_old_values)?;
        let row = |tuple: &Tuple| -> Option<Row> {
            let cells = places.iter().zip(&self.columns).map(|(at, column)| {
                match (tuple.get(*at)?, old.and_then(|old| old.get(*at))) {
                    (Cell::Null, _) => Some(None),
                    (Cell::Text(text), _) | (Cell::Unchanged, Some(Cell::Text(text))) => {
                        value(&column.kind, text).map(Some)
                    }
                    (Cell::Unchanged, _) => None,
                }
            });
            cells.collect()
        };
        let (old, new) = match action {
            b'I' => (None, Some(row(new?)?)),
            b'D' => (Some(row(old?)?), None),
            // There is no old tuple when the identity's columns are unchanged.
            _ => (Some(row(old.or(new)?)?), Some(row(new?)?)),
        };
        Some(Event::Change { source: self.source, old, new })
    }
}

fn name<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let end = input.iter().position(|byte| *byte == 0).context("a name has no end")?;
    let name = &input[..end];
    input.advance(end + 1);
    Ok(name)
}

fn tuple<'a>(input: &mut &'a [u8]) -> Result<Tuple<'a>> {
    let count = input.try_get_u16()?;
    let cell = |_| match input.try_get_u8()? {
        b'n' => Ok(Cell::Null),
        b'u' => Ok(Cell::Unchanged),
        b't' => {
            let length = input.try_get_u32()? as usize;
            input.split_off(..length).map(Cell::Text).context("a value is cut short")
        }
        other => bail!("unknown kind of value {other}"),
    };
    (0..count).map(cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    const UPDATE: &[u8] = b"U\0\0\0\x07O\0\x02nt\0\0\0\x01aN\0\x02nu";

    /// The relations 7 and 8 are followed, and 9 is only published. 7 has the columns `x` and `id`.
    fn decode(is_identity: bool, message: &[u8]) -> Vec<Event> {
        let id = Column { name: "id".into(), kind: Kind::Uuid, is_generated: false };
        let (table, mut targets) =
            (Table { columns: vec![id], ..Table::default() }, Targets::new(1, [9]));
        [7, 8].into_iter().for_each(|oid| targets.add(oid, 0, &table));
        let (mut decoder, mut events) = (Decoder::default(), Vec::new());
        let head = b"R\0\0\0\x07s\0t\0d\0\x02\0x\0typetype";
        decoder.decode(
            &[&head[..], &[is_identity.into()], b"id\0typetype"].concat(),
            0,
            &mut events,
        );
        assert_eq!(events.pop(), Some(Event::Redefined));
        decoder.retarget(targets);
        decoder.decode(message, 0, &mut events);
        events
    }

    fn doubt(is_identity: bool, message: &[u8]) -> Option<Doubt> {
        match &decode(is_identity, message)[..] {
            [Event::Gap { gap, .. }] => Some(gap.doubt),
            [] => None,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn an_unchanged_large_value_comes_from_the_old_tuple() {
        let row = || Some(vec![Some(b"a".to_vec())]);
        assert_eq!(decode(true, UPDATE), [Event::Change { source: 0, old: row(), new: row() }]);
    }

    #[test]
    fn what_is_cut_short_or_unknown_is_a_gap() {
        let with_no_old_tuple = b"U\0\0\0\x07N\0\x02nu";
        assert_eq!(doubt(false, UPDATE), Some(Doubt::Anything));
        let cut = (0..UPDATE.len()).map(|length| &UPDATE[..length]);
        for message in cut.chain([&with_no_old_tuple[..], b"?"]) {
            assert_eq!(doubt(true, message), Some(Doubt::Anything), "{message:?}");
        }
    }

    #[test]
    fn only_a_relation_that_is_known_to_be_anothers_is_passed_over() {
        assert_eq!(doubt(true, b"I\0\0\0\x09N\0\0"), None);
        assert_eq!(doubt(true, b"I\0\0\0\x0aN\0\0"), Some(Doubt::Removed));
    }

    #[test]
    fn a_truncate_empties_a_source_only_if_it_takes_every_partition() {
        assert_eq!(doubt(true, b"T\0\0\0\x02\0\0\0\0\x07\0\0\0\x09"), Some(Doubt::Removed));
        assert_eq!(doubt(true, b"T\0\0\0\x02\0\0\0\0\x07\0\0\0\x08"), Some(Doubt::Emptied));
    }
}
