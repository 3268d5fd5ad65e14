//! Parses the row messages of PostgreSQL's `pgoutput` plugin, protocol version 1.

use super::value;
use crate::{Event, Row, Table};
use anyhow::{Context, Result, bail};
use bytes::Buf;
use std::collections::HashMap;

pub struct Decoder {
    tables: Vec<Table>,
    /// By a relation's oid: the tables that it is, or is a partition of.
    members: HashMap<u32, Vec<Member>>,
}

struct Member {
    table: usize,
    /// Where the table's columns are in a tuple; `None` if one is missing.
    places: Option<Vec<usize>>,
    logs_old_values: bool,
}

#[derive(Clone, Copy)]
enum Cell<'a> {
    Null,
    /// A large value that the update left alone.
    Unchanged,
    Text(&'a [u8]),
}

type Tuple<'a> = Vec<Cell<'a>>;

impl Decoder {
    /// `members` pairs an oid with a table's index.
    pub fn new(tables: Vec<Table>, members: Vec<(u32, usize)>) -> Self {
        let mut by_oid = HashMap::<_, Vec<_>>::new();
        for (oid, table) in members {
            let member = Member { table, places: None, logs_old_values: false };
            by_oid.entry(oid).or_default().push(member);
        }
        Self { tables, members: by_oid }
    }

    pub fn decode(&mut self, mut message: &[u8], events: &mut Vec<Event>) -> Result<()> {
        let input = &mut message;
        let decoded = match input.try_get_u8()? {
            b'R' => self.relation(input),
            action @ (b'I' | b'U' | b'D') => self.change(action, input, events),
            b'T' => self.truncation(input, events),
            // Types and origins.
            _ => Ok(()),
        };
        decoded.context("the log has a malformed message")
    }

    fn relation(&mut self, input: &mut &[u8]) -> Result<()> {
        let Some(members) = self.members.get_mut(&input.try_get_u32()?) else { return Ok(()) };
        let (_schema, _name, _identity) = (name(input)?, name(input)?, input.try_get_u8()?);
        let mut columns = Vec::new();
        for _ in 0..input.try_get_u16()? {
            let is_identity = input.try_get_u8()? & 1 == 1;
            columns.push((name(input)?, is_identity));
            let _type_and_modifier = input.try_get_u64()?;
        }
        for member in members {
            let place = |name: &str| columns.iter().position(|(it, _)| *it == name.as_bytes());
            let wanted = &self.tables[member.table].columns;
            member.places = wanted.iter().map(|column| place(&column.name)).collect();
            member.logs_old_values = member.places.iter().flatten().all(|place| columns[*place].1);
        }
        Ok(())
    }

    fn change(&self, action: u8, input: &mut &[u8], events: &mut Vec<Event>) -> Result<()> {
        let Some(members) = self.members.get(&input.try_get_u32()?) else { return Ok(()) };
        let (mut old, mut new) = (None, None);
        while input.has_remaining() {
            match input.try_get_u8()? {
                b'K' | b'O' => old = Some(tuple(input)?),
                b'N' => new = Some(tuple(input)?),
                other => bail!("unknown tuple {other}"),
            }
        }
        for member in members {
            let change = self.change_of(member, action, old.as_ref(), new.as_ref());
            let cause = "a change was logged without the columns that are needed";
            events.push(change.unwrap_or(Event::Gap { table: member.table, cause }));
        }
        Ok(())
    }

    fn change_of(
        &self,
        member: &Member,
        action: u8,
        old: Option<&Tuple>,
        new: Option<&Tuple>,
    ) -> Option<Event> {
        let places = member.places.as_ref().filter(|_| action == b'I' || member.logs_old_values)?;
        let row = |tuple: &Tuple| -> Option<Row> {
            let cells =
                places.iter().zip(&self.tables[member.table].columns).map(|(at, column)| {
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
        Some(Event::Change { table: member.table, old, new })
    }

    fn truncation(&self, input: &mut &[u8], events: &mut Vec<Event>) -> Result<()> {
        let (count, _options) = (input.try_get_u32()?, input.try_get_u8()?);
        for _ in 0..count {
            let members = self.members.get(&input.try_get_u32()?).into_iter().flatten();
            events.extend(members.map(|it| Event::Gap { table: it.table, cause: "TRUNCATE" }));
        }
        Ok(())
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
    use crate::{Column, Kind};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const UPDATE: &[u8] = b"U\0\0\0\x07O\0\x02nt\0\0\0\x01aN\0\x02nu";

    /// Relation 7 has the columns `x` and `id`.
    fn decode(is_identity: bool, message: &[u8]) -> Result<Vec<Event>> {
        let id = Column { name: "id".into(), kind: Kind::Uuid, is_generated: false };
        let (schema, name) = ("s".into(), "t".into());
        let table = Table { schema, name, columns: vec![id], primary_key: Vec::new() };
        let (mut decoder, mut events) = (Decoder::new(vec![table], vec![(7, 0)]), Vec::new());
        let head = b"R\0\0\0\x07s\0t\0d\0\x02\0x\0typetype";
        let relation = [&head[..], &[is_identity.into()], b"id\0typetype"].concat();
        decoder.decode(&relation, &mut events)?;
        decoder.decode(message, &mut events).map(|()| events)
    }

    #[test]
    fn an_unchanged_large_value_comes_from_the_old_tuple() {
        let row = || Some(vec![Some(b"a".to_vec())]);
        let change = Event::Change { table: 0, old: row(), new: row() };
        assert_eq!(decode(true, UPDATE).unwrap(), [change]);
    }

    #[test]
    fn a_change_whose_old_id_is_unknown_is_a_gap() {
        let with_no_old_tuple = b"U\0\0\0\x07N\0\x02nu";
        for (is_identity, message) in [(false, UPDATE), (true, with_no_old_tuple)] {
            assert!(matches!(decode(is_identity, message).unwrap()[..], [Event::Gap { .. }]));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_cut_message_is_never_skipped(length in 0..UPDATE.len()) {
            let decoded = decode(true, &UPDATE[..length]);
            let is_noticed = matches!(decoded.as_deref(), Err(_) | Ok([Event::Gap { .. }]));
            prop_assert!(is_noticed);
        }
    }
}
