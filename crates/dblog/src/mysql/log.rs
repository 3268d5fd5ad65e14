//! The binlog's stream, and the place reached in it.
//!
//! A position is a file and the start of a transaction in it. Files belong to one server, so a
//! failover is a gap. That is right, since a promoted replica may lack commits that were cached.

use super::transactions::Decoder;
use super::{MySql, code};
use crate::runtime::{arrived, block, within};
use crate::{BATCH, BATCH_BYTES, Event, Feed, Log, Position};
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt};
use mysql_async::binlog::EventType;
use mysql_async::binlog::events::{self, GtidEvent, RotateEvent};
use mysql_async::{BinlogStream, BinlogStreamRequest};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};
use uuid::Uuid;

const FORMAT_DESCRIPTION: u8 = EventType::FORMAT_DESCRIPTION_EVENT as u8;
const ROTATE: u8 = EventType::ROTATE_EVENT as u8;
const MYSQL_GTID: u8 = EventType::GTID_EVENT as u8;
const MYSQL_TAGGED_GTID: u8 = EventType::GTID_TAGGED_LOG_EVENT as u8;
const MYSQL_NO_GTID: u8 = EventType::ANONYMOUS_GTID_EVENT as u8;
const MARIADB_GTID: u8 = 162;
/// The file has been purged, or is shorter than the position.
const CANNOT_READ_LOG: u16 = 1236;
/// After a file's magic number.
const FIRST_EVENT: u64 = 4;
/// Beats come all the time, so a silent stream is a dead one.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

pub struct Stream {
    events: BinlogStream,
    database: MySql,
    decoder: Decoder,
    /// Its id, and the files' name without their number.
    server: String,
    position: Position,
    /// The number of the file that comes next.
    next_file: u64,
    /// The last transaction read, unless it is known to be visible. Commits keep the log's order.
    unseen: Option<Transaction>,
    heard_at: Instant,
}

enum Transaction {
    MySql { gtid: String },
    MariaDb { offset: u64 },
}

/// Orders the places of all files.
fn offset(file: u64, place: u64) -> u64 {
    file << 32 | place
}

/// `binlog.000007` is `binlog` and 7.
fn split(file: &str) -> Result<(&str, u64)> {
    let (base, number) = file.rsplit_once('.').context("a binlog's name has no number")?;
    Ok((base, number.parse()?))
}

fn request(database: &MySql, file: &str, place: u64) -> Result<BinlogStream> {
    let mut reader = MySql::connect(&database.address, database.timeout)?;
    if reader.is_mariadb {
        reader.run("SET @mariadb_slave_capability = 4", ())?;
    }
    // The server drops any other replica that has the same id.
    let id = RandomState::new().hash_one(file) as u32 | 1 << 31;
    let request = BinlogStreamRequest::new(id).with_filename(file.as_bytes()).with_pos(place);
    within(database.timeout, reader.connection.get_binlog_stream(request))
}

/// When the file was made. It tells it from one of the same name, after a reset or a restore.
fn await_file(events: &mut BinlogStream, timeout: Duration) -> Result<u32> {
    loop {
        let event = within(timeout, events.try_next())?.context("the log has no first event")?;
        if event.header().event_type_raw() == FORMAT_DESCRIPTION {
            return Ok(event.header().timestamp());
        }
    }
}

/// Fails if the user may not read the log.
pub fn try_reading(database: &mut MySql) -> Result<()> {
    let (file, length, ..) = database.log_status()?;
    await_file(&mut request(database, &file, length)?, database.timeout).map(drop)
}

impl Stream {
    pub fn open(mut database: MySql, feed: &Feed, from: Option<&Position>) -> Result<Option<Self>> {
        let (newest, length, ..) = database.log_status()?;
        let (base, newest) = split(&newest)?;
        let id = if database.is_mariadb { "@@server_id" } else { "@@server_uuid" };
        let server = format!("{}/{base}", database.one::<String>(&format!("SELECT {id}"), ())?);
        let end = offset(newest, length);
        let start = from.map_or(end, |from| from.offset);
        if start > end {
            return Ok(None);
        }
        let file = start >> 32;
        let mut events = request(&database, &format!("{base}.{file:06}"), start & 0xffff_ffff)?;
        let log = match await_file(&mut events, database.timeout) {
            Err(error) if from.is_some() && code(&error) == Some(CANNOT_READ_LOG) => {
                return Ok(None);
            }
            made_at => format!("{server}/{}", made_at?),
        };
        Ok(from.is_none_or(|from| from.log == log).then(|| Self {
            events,
            decoder: Decoder::new(feed, &database.address.database),
            database,
            server,
            position: Position { offset: start, log },
            next_file: file,
            unseen: None,
            heard_at: Instant::now(),
        }))
    }

    fn take(&mut self, event: &events::Event, events: &mut Vec<Event>) -> Result<()> {
        let header = event.header();
        let kind = header.event_type_raw();
        match kind {
            ROTATE => self.next_file = split(&event.read_event::<RotateEvent>()?.name())?.1,
            FORMAT_DESCRIPTION if self.next_file != self.position.offset >> 32 => {
                let log = format!("{}/{}", self.server, header.timestamp());
                self.position = Position { offset: offset(self.next_file, FIRST_EVENT), log };
            }
            MYSQL_GTID | MYSQL_TAGGED_GTID | MYSQL_NO_GTID | MARIADB_GTID => {
                let start = header.log_pos().checked_sub(header.event_size());
                let start = start.context("a transaction has no place in the log")?;
                self.position.offset = offset(self.position.offset >> 32, start.into());
                self.unseen = match kind {
                    MARIADB_GTID => Some(Transaction::MariaDb { offset: self.position.offset }),
                    // From before `gtid_mode` was turned on, and so long visible.
                    MYSQL_NO_GTID => None,
                    _ => Some(Transaction::MySql { gtid: gtid(event)? }),
                };
                self.decoder.begin(event);
            }
            _ => self.decoder.decode(event, events)?,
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
    fn read(&mut self, wait: Duration) -> Result<Vec<Event>> {
        block(async {
            let (mut events, mut wait, mut bytes) = (Vec::new(), Some(wait), 0);
            for _ in 0..BATCH {
                let Some(event) = arrived(self.events.next(), wait.take()).await else {
                    ensure!(self.heard_at.elapsed() < LONGEST_SILENCE, "the log has gone silent");
                    return Ok(events);
                };
                let event = event.context("the database has ended the stream")??;
                bytes += event.data().len();
                self.take(&event, &mut events)?;
                self.heard_at = Instant::now();
                if events.len() >= BATCH || bytes >= BATCH_BYTES {
                    break;
                }
            }
            Ok(events)
        })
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

    fn position(&self) -> Position {
        self.position.clone()
    }

    /// The server purges its log by age, whoever reads it.
    fn release(&mut self, _: u64) {}
}
