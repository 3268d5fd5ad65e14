//! Reads the binlog's transactions, and knows when readers can see them.

use super::reading::{FORMAT_DESCRIPTION, Reading, is_about_the_log, offset, split, witness};
use super::side_effects::{Asking, Known};
use super::transactions::{Decoder, is_plain};
use super::verdicts::Followed;
use super::{MySql, prerequisites};
use crate::definition::Emptiness;
use crate::runtime::block;
use crate::{
    BATCH, BATCH_BYTES, Bell, Database, Event, Feed, Log, OTHER_HISTORY, POSITION_GONE, Position,
};
use anyhow::{Context, Result};
use mysql_async::binlog::EventType;
use mysql_async::binlog::events::{self, GtidEvent, RotateEvent};
use std::time::Duration;
use uuid::Uuid;

const ROTATE: u8 = EventType::ROTATE_EVENT as u8;
const MYSQL_GTID: u8 = EventType::GTID_EVENT as u8;
const MYSQL_TAGGED_GTID: u8 = EventType::GTID_TAGGED_LOG_EVENT as u8;
const MYSQL_NO_GTID: u8 = EventType::ANONYMOUS_GTID_EVENT as u8;
const MARIADB_GTID: u8 = 162;
/// After a file's magic number.
const FIRST_EVENT: u64 = 4;

pub struct Stream {
    reading: Reading,
    database: MySql,
    decoder: Decoder,
    side_effects: Known,
    /// To be reported by the next read.
    lost: Option<String>,
    /// The last transaction read, unless it is known to be visible. Commits keep the log's order.
    unseen: Option<Transaction>,
}

enum Transaction {
    MySql { gtid: String },
    MariaDb { offset: u64 },
}

impl Stream {
    pub fn open(mut database: MySql, feed: &Feed, from: Option<&Position>) -> Result<Self> {
        let resumed = Reading::start(&mut database, from)?;
        let lost = resumed.is_none().then(|| POSITION_GONE.to_owned());
        let reading = resumed.map_or_else(|| Reading::at_end(&mut database), Ok)?;
        database.limit_waits()?;
        let (decoder, side_effects) = (Decoder::new(&database.login.database), Known::default());
        let mut stream = Self { reading, database, decoder, side_effects, lost, unseen: None };
        stream.retarget(feed)?;
        Ok(stream)
    }

    fn skip_to_end(&mut self, cause: String) -> Result<()> {
        self.reading = Reading::at_end(&mut self.database)?;
        (self.lost, self.unseen) = (Some(cause), None);
        Ok(())
    }

    fn take(&mut self, event: &events::Event, events: &mut Vec<Event>) -> Result<()> {
        let (header, reading) = (event.header(), &mut self.reading);
        let kind = header.event_type_raw();
        let is_gtid = matches!(kind, MYSQL_GTID | MYSQL_TAGGED_GTID | MYSQL_NO_GTID | MARIADB_GTID);
        // The server makes up a few events for each reader, which have no time or no place.
        if reading.awaits_witness && header.timestamp() != 0 && header.log_pos() != 0 {
            if !is_gtid || reading.position.witness != Some(witness(event)) {
                return self.skip_to_end(OTHER_HISTORY.to_owned());
            }
            reading.awaits_witness = false;
        }
        if header.log_pos() != 0 {
            reading.taken_to = offset(reading.next_file, header.log_pos().into());
        }
        match kind {
            ROTATE => reading.next_file = split(&event.read_event::<RotateEvent>()?.name())?.1,
            FORMAT_DESCRIPTION if reading.next_file != reading.position.offset >> 32 => {
                let log = format!("{}/{}", reading.server, header.timestamp());
                let offset = offset(reading.next_file, FIRST_EVENT);
                reading.position = Position { offset, log, witness: None };
            }
            _ if is_gtid => {
                let start = header.log_pos().checked_sub(header.event_size());
                let start = start.context("a transaction has no place in the log")?;
                let offset = offset(reading.position.offset >> 32, start.into());
                (reading.position.offset, reading.position.witness) =
                    (offset, Some(witness(event)));
                self.unseen = match kind {
                    MARIADB_GTID => Some(Transaction::MariaDb { offset }),
                    // From before `gtid_mode` was turned on, and so long visible.
                    MYSQL_NO_GTID => None,
                    _ => Some(Transaction::MySql { gtid: gtid(event)? }),
                };
                self.decoder.begin(event);
            }
            _ => {
                let mut catalog =
                    Asking { database: &mut self.database, known: &mut self.side_effects };
                self.decoder.decode(event, &mut catalog, events)?;
            }
        }
        Ok(())
    }

    /// `gtid_binlog_pos` moves before a commit is visible. A snapshot's position does not.
    fn mariadb_sees(&mut self, start: u64) -> Result<bool> {
        self.database.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", ())?;
        let status = self.database.query("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'; COMMIT", ())?;
        let [(_, file), (_, place)]: [(String, String); 2] =
            status.try_into().ok().context("the server gave no snapshot position")?;
        let seen = offset(split(&file)?.1, place.parse::<u64>()?.min(u32::MAX.into()));
        // An XA COMMIT is logged, and moves the snapshot's position, before its rows are visible.
        let committed = self.decoder.committed_xa();
        if seen > start && !committed.is_empty() {
            let prepared: Vec<(i64, usize, usize, Vec<u8>)> =
                self.database.query("XA RECOVER", ())?;
            return Ok(!prepared.iter().any(|(.., id)| committed.contains(id)));
        }
        Ok(seen > start)
    }
}

fn gtid(event: &events::Event) -> Result<String> {
    let gtid: GtidEvent = match event.read_data()? {
        Some(events::EventData::GtidEvent(gtid)) => gtid,
        _ => anyhow::bail!("the log has a malformed GTID"),
    };
    let tag = gtid.tag().map(|tag| format!(":{}", tag.as_str())).unwrap_or_default();
    Ok(format!("{}{tag}:{}", Uuid::from_bytes(gtid.sid()), gtid.gno()))
}

impl Log for Stream {
    fn read(&mut self, wait: Duration, bell: &Bell) -> Result<Vec<Event>> {
        let (mut events, mut wait, mut bytes) = (Vec::new(), Some((wait, bell)), 0);
        for _ in 0..BATCH {
            let is_full = events.len() >= BATCH || bytes >= BATCH_BYTES;
            if is_full || self.lost.is_some() || matches!(events.last(), Some(Event::Redefined)) {
                break;
            }
            let wait = wait.take();
            if self.reading.pending.is_empty() {
                match block(self.reading.receive(wait)) {
                    Err(error) if is_about_the_log(&error) => {
                        self.skip_to_end(format!("a record of the log cannot be read: {error}"))?;
                    }
                    outcome => outcome?,
                }
            }
            let Some(event) = self.reading.pending.pop_front() else { break };
            // SQL is judged by the catalog, which must first show what it did.
            if self.unseen.is_some() && !is_plain(&event) {
                self.reading.pending.push_front(event);
                break;
            }
            bytes += event.data().len();
            self.take(&event, &mut events)?;
        }
        events.extend(self.lost.take().map(Event::Lost));
        Ok(events)
    }

    fn find_end(&mut self) -> Result<Option<String>> {
        self.reading.find_end(&mut self.database).map(|()| None)
    }

    fn has_read_to_end(&mut self) -> Result<bool> {
        Ok(self.reading.has_read_to_end())
    }

    fn is_visible(&mut self) -> Result<bool> {
        let is_visible = match &self.unseen {
            None => true,
            Some(Transaction::MariaDb { offset }) => self.mariadb_sees(*offset)?,
            Some(Transaction::MySql { gtid }) => {
                self.database.one("SELECT gtid_subset(?, @@global.gtid_executed)", (gtid,))?
            }
        };
        if is_visible {
            self.unseen = None;
            self.decoder.committed_xa().clear();
        }
        Ok(is_visible)
    }

    fn database(&mut self) -> &mut dyn Database {
        &mut self.database
    }

    fn retarget(&mut self, feed: &Feed) -> Result<()> {
        let variables = prerequisites::variables(&mut self.database)?;
        let MySql { login, ignores_case, is_mariadb, .. } = &self.database;
        self.decoder.retarget(Followed {
            sources: feed.sources.clone(),
            schema: login.database.clone(),
            ignores_case: *ignores_case,
            is_mariadb: *is_mariadb,
            forbids_cascades: variables.forbid_cascades(feed),
        });
        Ok(())
    }

    fn position(&self) -> Position {
        self.reading.position.clone()
    }

    /// The server purges its log by age, whoever reads it.
    fn release(&mut self, _: u64) {}
}

/// A part's key is its table's name, ready for SQL.
impl Emptiness for Stream {
    fn is_empty(&mut self, part: &str) -> Result<bool> {
        if self.decoder.has_just_created(part) {
            return Ok(true);
        }
        let found = self.database.query::<u8>(&format!("SELECT 1 FROM {part} LIMIT 1"), ());
        Ok(found.is_ok_and(|rows| rows.is_empty()))
    }

    fn was_empty(&self, _: &str) -> bool {
        false
    }
}
