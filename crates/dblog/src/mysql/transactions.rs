//! Turns the events inside transactions into changes, gaps and beats.

use super::HEARTBEAT;
use super::rows::Layout;
use super::statements::{Statement, classify};
use crate::{Column, Event, Feed, Kind, Table};
use anyhow::Result;
use bytes::Buf;
use mysql_async::binlog::EventType;
use mysql_async::binlog::events::{self, EventData, RowsEventData, TableMapEvent};
use std::collections::HashMap;

const XA_PREPARE: u8 = EventType::XA_PREPARE_LOG_EVENT as u8;
const MARIADB_GTID_FLAGS_AT: usize = 12;
const MARIADB_PREPARES_XA: u8 = 64;
/// MariaDB's compressed statements and rows.
const COMPRESSED: std::ops::RangeInclusive<u8> = 165..=171;
/// An XA transaction's changes wait in memory for its commit. Past so many, it is a gap.
const MOST_HELD: usize = 100_000;

pub struct Decoder {
    /// The feed's, then the heartbeat's.
    tables: Vec<Table>,
    /// For the tables of this transaction, by the log's id for them.
    layouts: HashMap<u64, (usize, Option<Layout>)>,
    /// The changes of the XA transaction that is being read, which are not yet committed.
    held: Option<Vec<Event>>,
    /// By XA id.
    prepared: HashMap<Vec<u8>, Vec<Event>>,
    committed: Vec<Vec<u8>>,
}

impl Decoder {
    pub fn new(feed: &Feed, database: &str) -> Self {
        let kind = Kind::Binary { fixed_length: None };
        let heartbeat = Table {
            schema: database.to_owned(),
            name: HEARTBEAT.to_owned(),
            columns: vec![Column { name: "beat".to_owned(), kind, is_generated: false }],
            primary_key: Vec::new(),
        };
        Self {
            tables: feed.tables.iter().cloned().chain([heartbeat]).collect(),
            layouts: HashMap::new(),
            held: None,
            prepared: HashMap::new(),
            committed: Vec::new(),
        }
    }

    /// The ids of XA transactions whose commits have been read, until the caller clears them.
    pub fn committed_xa(&mut self) -> &mut Vec<Vec<u8>> {
        &mut self.committed
    }

    /// Takes the GTID event that starts a transaction.
    pub fn begin(&mut self, gtid: &events::Event) {
        self.layouts.clear();
        let is_mariadb = gtid.header().event_type().is_err();
        let flags = gtid.data().get(MARIADB_GTID_FLAGS_AT).filter(|_| is_mariadb);
        self.held = flags.is_some_and(|flags| flags & MARIADB_PREPARES_XA != 0).then(Vec::new);
    }

    pub fn decode(&mut self, event: &events::Event, events: &mut Vec<Event>) -> Result<()> {
        let kind = event.header().event_type_raw();
        let found = match event.read_data()? {
            _ if kind == XA_PREPARE => self.prepare(event.data())?,
            _ if COMPRESSED.contains(&kind) => self.gaps("log_bin_compress was on"),
            Some(EventData::TableMapEvent(map)) => return self.map(&map),
            Some(EventData::RowsEvent(rows)) => self.rows(&rows),
            Some(EventData::QueryEvent(query)) => self.statement(&query.schema(), &query.query()),
            Some(EventData::ExecuteLoadQueryEvent(_)) => self.gaps("LOAD DATA was logged as SQL"),
            Some(EventData::IncidentEvent(_)) => self.gaps("the server failed to log a change"),
            _ => return Ok(()),
        };
        match &mut self.held {
            Some(held) if held.len() > MOST_HELD => {}
            Some(held) => held.extend(found),
            None => events.extend(found),
        }
        Ok(())
    }

    fn followed(&self) -> &[Table] {
        &self.tables[..self.tables.len() - 1]
    }

    fn gaps(&self, cause: &'static str) -> Vec<Event> {
        (0..self.followed().len()).map(|table| Event::Gap { table, cause }).collect()
    }

    fn map(&mut self, map: &TableMapEvent) -> Result<()> {
        let is_it =
            |table: &Table| table.name == map.table_name() && table.schema == map.database_name();
        match self.tables.iter().position(is_it) {
            Some(index) => {
                self.layouts.insert(map.table_id(), (index, Layout::of(map, &self.tables[index])))
            }
            None => self.layouts.remove(&map.table_id()),
        };
        Ok(())
    }

    fn rows(&self, rows: &RowsEventData) -> Vec<Event> {
        let Some((table, layout)) = self.layouts.get(&rows.table_id()) else { return Vec::new() };
        let (table, changes) = (*table, layout.as_ref().and_then(|layout| layout.changes(rows)));
        if table == self.followed().len() {
            let beats = changes.into_iter().flatten().filter_map(|(_, new)| new?.pop()?);
            return beats.map(|beat| Event::Beat(String::from_utf8_lossy(&beat).into())).collect();
        }
        let Some(changes) = changes else {
            let cause = "a change was logged without the columns that are needed";
            return vec![Event::Gap { table, cause }];
        };
        changes.into_iter().map(|(old, new)| Event::Change { table, old, new }).collect()
    }

    fn statement(&mut self, schema: &str, sql: &str) -> Vec<Event> {
        match classify(sql, schema, self.followed()) {
            Statement::Changes(tables, cause) => {
                return tables.into_iter().map(|table| Event::Gap { table, cause }).collect();
            }
            Statement::XaStart => self.held = Some(Vec::new()),
            Statement::XaRollback(id) => drop(self.prepared.remove(&id)),
            Statement::XaCommit(id) => {
                let changes = self.prepared.remove(&id);
                self.committed.push(id);
                return self.commit(changes);
            }
            Statement::Other => {}
        }
        Vec::new()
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
        changes.filter(|changes| changes.len() <= MOST_HELD).unwrap_or_else(|| self.gaps(cause))
    }
}
