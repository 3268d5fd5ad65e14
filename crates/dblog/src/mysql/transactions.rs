//! Turns the events inside transactions into changes, gaps and beats.

use super::rows::Layout;
use super::verdicts::{Catalog, Followed};
use super::{HEARTBEAT, quoted};
use crate::{Column, Doubt, Event, Kind, Table};
use anyhow::Result;
use bytes::Buf;
use mysql_async::binlog::EventType::{self, *};
use mysql_async::binlog::events::{self, EventData, QueryEvent, RowsEventData, TableMapEvent};
use std::collections::{HashMap, HashSet};

const XA_PREPARE: u8 = XA_PREPARE_LOG_EVENT as u8;
const MARIADB_GTID_FLAGS_AT: usize = 12;
const MARIADB_PREPARES_XA: u8 = 64;
/// An XA transaction's changes wait in memory for its commit. Past so many, it is a gap.
const MOST_HELD: usize = 100_000;
/// A table gets a new id each time that the server opens it.
const MOST_LAYOUTS: usize = 4096;

/// They change no row, or only with an event that follows.
const HARMLESS: [EventType; 15] = [
    XID_EVENT,
    STOP_EVENT,
    FORMAT_DESCRIPTION_EVENT,
    PREVIOUS_GTIDS_EVENT,
    HEARTBEAT_EVENT,
    IGNORABLE_EVENT,
    ROWS_QUERY_EVENT,
    TRANSACTION_PAYLOAD_EVENT,
    TRANSACTION_CONTEXT_EVENT,
    VIEW_CHANGE_EVENT,
    INTVAR_EVENT,
    RAND_EVENT,
    USER_VAR_EVENT,
    BEGIN_LOAD_QUERY_EVENT,
    APPEND_BLOCK_EVENT,
];
/// MySQL's newer heartbeat; and MariaDB's annotation, checkpoint, GTID list and start of encryption.
const HARMLESS_BY_NUMBER: [u8; 5] = [41, 160, 161, 163, 164];

#[derive(Clone, Copy)]
enum Reader {
    Source(usize),
    Heartbeat,
}

pub struct Decoder {
    followed: Followed,
    heartbeat: Table,
    /// The followed tables, by their schemas and names: the index of a source, and of its table.
    tables: HashMap<(String, String), Vec<(usize, usize)>>,
    /// By the log's id for a table.
    layouts: HashMap<u64, Vec<(Reader, Option<Layout>)>>,
    /// The TABLE_MAP events that those are from. Each transaction repeats them.
    maps: HashMap<u64, Vec<u8>>,
    /// Those that a source's names match, and that the catalog has been asked for in vain.
    strangers: HashSet<(String, String)>,
    /// The table that this transaction has made, ready for SQL.
    created: Option<String>,
    /// The changes of the XA transaction that is being read, which are not yet committed.
    held: Option<Vec<Event>>,
    /// By XA id.
    prepared: HashMap<Vec<u8>, Vec<Event>>,
    committed: Vec<Vec<u8>>,
}

/// Whether it can be decoded without the catalog.
pub fn is_plain(event: &events::Event) -> bool {
    let is_framing = |query: QueryEvent| {
        matches!(query.query_raw(), b"BEGIN" | b"COMMIT" | [b'X', b'A', b' ', ..])
    };
    event.header().event_type_raw() != QUERY_EVENT as u8 || event.read_event().is_ok_and(is_framing)
}

impl Decoder {
    pub fn new(database: &str) -> Self {
        let kind = Kind::Binary { fixed_length: None };
        let heartbeat = Table {
            schema: database.to_owned(),
            name: HEARTBEAT.to_owned(),
            columns: vec![Column { name: "beat".to_owned(), kind, is_generated: false }],
            indexes: Vec::new(),
        };
        Self {
            followed: Followed::default(),
            heartbeat,
            tables: HashMap::new(),
            layouts: HashMap::new(),
            maps: HashMap::new(),
            strangers: HashSet::new(),
            created: None,
            held: None,
            prepared: HashMap::new(),
            committed: Vec::new(),
        }
    }

    pub fn retarget(&mut self, followed: Followed) {
        self.tables.clear();
        self.maps.clear();
        for (source, tables) in followed.sources.iter().map(|it| &it.tables).enumerate() {
            for (index, table) in tables.iter().enumerate() {
                let key = followed.key(&table.schema, &table.name);
                self.tables.entry(key).or_default().push((source, index));
            }
        }
        self.followed = followed;
    }

    /// If so, all its rows are still to be read.
    pub fn has_just_created(&self, table: &str) -> bool {
        self.created.as_ref().is_some_and(|created| self.followed.is_same(created, table))
    }

    /// The ids of XA transactions whose commits have been read, until the caller clears them.
    pub fn committed_xa(&mut self) -> &mut Vec<Vec<u8>> {
        &mut self.committed
    }

    /// Takes the GTID event that starts a transaction.
    pub fn begin(&mut self, gtid: &events::Event) {
        if self.layouts.len() > MOST_LAYOUTS {
            (self.layouts, self.maps) = Default::default();
        }
        self.created = None;
        let is_mariadb = gtid.header().event_type().is_err();
        let flags = gtid.data().get(MARIADB_GTID_FLAGS_AT).filter(|_| is_mariadb);
        self.held = flags.is_some_and(|flags| flags & MARIADB_PREPARES_XA != 0).then(Vec::new);
    }

    pub fn decode(
        &mut self,
        event: &events::Event,
        catalog: &mut dyn Catalog,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        let kind = event.header().event_type_raw();
        if HARMLESS.iter().any(|it| *it as u8 == kind) || HARMLESS_BY_NUMBER.contains(&kind) {
            return Ok(());
        }
        if kind == TABLE_MAP_EVENT as u8 && self.is_known_map(event.data()) {
            return Ok(());
        }
        let found = match event.read_data() {
            _ if kind == XA_PREPARE => self.prepare(event.data()).ok(),
            Ok(Some(EventData::TableMapEvent(map))) => Some(self.map(&map, event.data())),
            Ok(Some(EventData::RowsEvent(rows))) => Some(self.rows(&rows)),
            Ok(Some(EventData::QueryEvent(query))) => Some(self.statement(&query, catalog)?),
            _ => None,
        };
        let found = found.unwrap_or_else(|| {
            self.followed.gaps(match kind {
                18 => "LOAD DATA was logged as SQL".to_owned(),
                26 => "the server failed to log a change".to_owned(),
                165..=171 => "log_bin_compress was on".to_owned(),
                _ => format!("an event of type {kind} cannot be read"),
            })
        });
        match &mut self.held {
            Some(held) if held.len() > MOST_HELD => {}
            Some(held) => held.extend(found),
            None => events.extend(found),
        }
        Ok(())
    }

    fn is_known_map(&self, bytes: &[u8]) -> bool {
        let id = (&mut &bytes[..]).try_get_uint_le(6);
        id.is_ok_and(|id| self.maps.get(&id).is_some_and(|known| known == bytes))
    }

    fn map(&mut self, map: &TableMapEvent, bytes: &[u8]) -> Vec<Event> {
        let key = self.followed.key(&map.database_name(), &map.table_name());
        let known = self.tables.get(&key).map_or(&[][..], |known| known);
        let layout = |(source, table): &(usize, usize)| {
            (
                Reader::Source(*source),
                Layout::of(map, &self.followed.sources[*source].tables[*table]),
            )
        };
        let mut layouts = Vec::from_iter(known.iter().map(layout));
        if key.1 == HEARTBEAT && self.followed.is_same(&key.0, &self.heartbeat.schema) {
            layouts = vec![(Reader::Heartbeat, Layout::of(map, &self.heartbeat))];
        }
        self.layouts.insert(map.table_id(), layouts);

        // It has gone since, or came with nothing in the log.
        let named = self.followed.sources_named(&key.0, Some(&key.1));
        let unaware =
            named.filter(|source| key.1 != HEARTBEAT && known.iter().all(|it| it.0 != *source));
        let gap =
            || Doubt::Anything.because(format!("{}.{} changed, and is not followed", key.0, key.1));
        let mut events = Vec::from_iter(unaware.map(|source| Event::Gap { source, gap: gap() }));
        match events.is_empty() {
            true => self.maps.insert(map.table_id(), bytes.to_vec()),
            false => self.maps.remove(&map.table_id()),
        };
        if !events.is_empty() && self.strangers.insert(key) {
            events.push(Event::Redefined);
        }
        events
    }

    fn rows(&self, rows: &RowsEventData) -> Vec<Event> {
        let Some(layouts) = self.layouts.get(&rows.table_id()) else {
            return self.followed.gaps("rows were logged with no table".to_owned());
        };
        let mut events = Vec::new();
        for (reader, layout) in layouts {
            match (*reader, layout.as_ref().and_then(|layout| layout.changes(rows))) {
                (Reader::Heartbeat, changes) => {
                    let beats = changes.into_iter().flatten().filter_map(|(_, new)| new?.pop()?);
                    events.extend(beats.map(|it| Event::Beat(String::from_utf8_lossy(&it).into())));
                }
                (Reader::Source(source), Some(changes)) => {
                    events.extend(changes.into_iter().map(|(old, new)| Event::Change {
                        source,
                        old,
                        new,
                    }));
                }
                (Reader::Source(source), None) => {
                    let cause = "a change was logged without the columns that are needed";
                    events.push(Event::Gap { source, gap: Doubt::Anything.because(cause) });
                }
            }
        }
        events
    }

    fn statement(&mut self, query: &QueryEvent, catalog: &mut dyn Catalog) -> Result<Vec<Event>> {
        match query.query().splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["BEGIN" | "COMMIT"] | ["XA", "END", _] => {}
            ["XA", "START", _] => self.held = Some(Vec::new()),
            ["XA", "ROLLBACK", id] => drop(self.prepared.remove(&xa_id(id))),
            ["XA", "COMMIT", id] => {
                let changes = self.prepared.remove(&xa_id(id));
                self.committed.push(xa_id(id));
                return Ok(self.commit(changes));
            }
            _ => {
                let verdict = self.followed.judge(query.query_raw(), &query.schema(), catalog)?;
                self.created = verdict
                    .created
                    .map(|it| format!("{}.{}", quoted(&it.schema), quoted(&it.table)));
                return Ok(verdict.events);
            }
        }
        Ok(Vec::new())
    }

    fn prepare(&mut self, mut event: &[u8]) -> Result<Vec<Event>> {
        let is_one_phase = event.try_get_u8()? != 0;
        let _format = event.try_get_u32_le()?;
        let length = event.try_get_u32_le()? as usize + event.try_get_u32_le()? as usize;
        let changes = self.held.take();
        if is_one_phase {
            return Ok(self.commit(changes));
        }
        let id = event.get(..length).unwrap_or(event).to_vec();
        self.prepared.insert(id, changes.unwrap_or_default());
        Ok(Vec::new())
    }

    fn commit(&self, changes: Option<Vec<Event>>) -> Vec<Event> {
        let cause = "an XA transaction was too large, or was prepared before this reading began";
        changes
            .filter(|changes| changes.len() <= MOST_HELD)
            .unwrap_or_else(|| self.followed.gaps(cause.to_owned()))
    }
}

/// The server logs it as `X'…',X'…',format`. XA RECOVER joins the two parts.
fn xa_id(text: &str) -> Vec<u8> {
    text.split('\'').skip(1).step_by(2).flat_map(hex::decode).flatten().collect()
}
