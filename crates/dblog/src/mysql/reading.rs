//! One connection's stream of the binlog, and the place reached in it.
//!
//! A position is a file and the start of a transaction in it. Files belong to one server, so a
//! failover is a gap. That is right, since a promoted replica may lack commits that were cached.

use super::{MySql, code};
use crate::runtime::{Wait, arrived, within};
use crate::{BATCH_BYTES, Position};
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt};
use mysql_async::binlog::{EventType, events};
use mysql_async::{BinlogStream, BinlogStreamRequest};
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

pub const FORMAT_DESCRIPTION: u8 = EventType::FORMAT_DESCRIPTION_EVENT as u8;
/// The file has been purged or damaged, or has no event at the position.
const CANNOT_READ_LOG: u16 = 1236;
/// Beats come all the time, so a silent stream is a dead one.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

pub struct Reading {
    events: BinlogStream,
    /// Those that have arrived, and are not yet decoded.
    pub pending: VecDeque<events::Event>,
    /// Its id, and the files' name without their number.
    pub server: String,
    pub position: Position,
    /// The next event of the log must begin the position's own transaction.
    pub awaits_witness: bool,
    /// The number of the file that comes next.
    pub next_file: u64,
    /// The end of the last event that was taken.
    pub taken_to: u64,
    /// The same, when none was left. A compressed transaction's own events come after its end.
    drained_to: u64,
    /// What `find_end` has found.
    end: u64,
    heard_at: Instant,
}

/// Orders the places of all files.
pub fn offset(file: u64, place: u64) -> u64 {
    file << 32 | place
}

/// `binlog.000007` is `binlog` and 7.
pub fn split(file: &str) -> Result<(&str, u64)> {
    let (base, number) = file.rsplit_once('.').context("a binlog's name has no number")?;
    Ok((base, number.parse()?))
}

fn request(database: &MySql, file: &str, place: u64) -> Result<BinlogStream> {
    let mut reader = MySql::connect(&database.login, database.timeout, database.timeout)?;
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

impl Reading {
    /// From `from`, or else from the end. `None` if this log lacks `from`.
    pub fn start(database: &mut MySql, from: Option<&Position>) -> Result<Option<Self>> {
        let (newest, length, ..) = database.log_status()?;
        let (base, newest) = split(&newest)?;
        let id = database.server_id();
        let server = format!("{}/{base}", database.one::<String>(&format!("SELECT {id}"), ())?);
        let end = offset(newest, length);
        let start = from.map_or(end, |from| from.offset);
        if start > end {
            return Ok(None);
        }
        let file = start >> 32;
        let mut events = request(database, &format!("{base}.{file:06}"), start & 0xffff_ffff)?;
        let log = match await_file(&mut events, database.timeout) {
            Err(error) if from.is_some() && code(&error) == Some(CANNOT_READ_LOG) => {
                return Ok(None);
            }
            made_at => format!("{server}/{}", made_at?),
        };
        let witness = from.and_then(|from| from.witness.clone());
        Ok(from.is_none_or(|from| from.log == log).then(|| Self {
            events,
            pending: VecDeque::new(),
            server,
            awaits_witness: witness.is_some(),
            position: Position { offset: start, log, witness },
            next_file: file,
            taken_to: start,
            drained_to: start,
            end: 0,
            heard_at: Instant::now(),
        }))
    }

    pub fn at_end(database: &mut MySql) -> Result<Self> {
        Self::start(database, None)?.context("the log moved as it was opened")
    }

    /// A commit is in the binlog before it returns.
    pub fn find_end(&mut self, database: &mut MySql) -> Result<()> {
        let (file, length, ..) = database.log_status()?;
        // Past 4 GB an event's place wraps. The server then begins a new file.
        self.end = offset(split(&file)?.1, length.min(u32::MAX.into()));
        ensure!(self.end >= self.taken_to, "the log has been reset");
        Ok(())
    }

    pub fn has_read_to_end(&self) -> bool {
        self.drained_to.max(self.position.offset) >= self.end
    }

    /// A few at a time, which keeps them in the processor's cache.
    pub async fn receive(&mut self, mut wait: Wait<'_>) -> Result<()> {
        let mut bytes = 0;
        while self.pending.len() < 32 && bytes < BATCH_BYTES {
            let Some(event) = arrived(self.events.next(), wait.take()).await else { break };
            let event = event.context("the database has ended the stream")??;
            bytes += event.data().len();
            self.pending.push_back(event);
        }
        match self.pending.is_empty() {
            true => self.drained_to = self.taken_to,
            false => self.heard_at = Instant::now(),
        }
        ensure!(self.heard_at.elapsed() < LONGEST_SILENCE, "the log has gone silent");
        Ok(())
    }
}

/// Its time, and the start of its GTID event.
pub fn witness(gtid: &events::Event) -> String {
    let data = gtid.data();
    format!("{} {}", gtid.header().timestamp(), hex::encode(data.get(..32).unwrap_or(data)))
}

/// Whether the same would happen each time that this part of the log is read.
pub fn is_about_the_log(error: &anyhow::Error) -> bool {
    const SAME_ID: &str = "same server_";
    match error.downcast_ref() {
        Some(mysql_async::Error::Server(error)) => {
            error.code == CANNOT_READ_LOG && !error.message.contains(SAME_ID)
        }
        Some(mysql_async::Error::Io(mysql_async::IoError::Io(error))) => {
            error.kind() == std::io::ErrorKind::InvalidData
        }
        _ => false,
    }
}
