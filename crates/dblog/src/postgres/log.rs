//! The replication stream of a slot.

use super::emptiness::{self, EmptyParts};
use super::end::End;
use super::inbox::Inbox;
use super::pgoutput::{Decoder, Targets};
use super::snapshot::Snapshot;
use super::{BEAT_PREFIX, Postgres, catalog, object_name, replication};
use crate::definition::Emptiness;
use crate::runtime::{block, within};
use crate::{
    BATCH, BATCH_BYTES, Bell, Database, Event, Feed, Log, OTHER_HISTORY, POSITION_GONE, Position,
};
use anyhow::{Context, Result};
use pgwire_replication::{Lsn, PgWireError, ReplicationEvent};
use std::time::Duration;

/// The classes of SQLSTATE that say nothing of the log: of the connection, a conflict, resources,
/// the slot's state, an operator's command and the system.
const PASSING_FAULTS: [&str; 6] = ["08", "40", "53", "55", "57", "58"];

pub struct Stream {
    inbox: Inbox,
    database: Postgres,
    slot: String,
    decoder: Decoder,
    position: Position,
    /// The next transaction must be the position's own.
    awaits_witness: bool,
    /// To be reported by the next read.
    lost: Option<String>,
    /// The transactions that have been read or skipped, and are not yet known to be visible.
    unseen: Vec<u32>,
    /// Every commit before this offset has been read.
    read_to: u64,
    end: End,
}

fn released_to(database: &mut Postgres, slot: &str) -> Result<Lsn> {
    let sql = "SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE slot_name = $1";
    let row = database.query(sql, &[&slot])?.pop().context("the slot is gone")?;
    Ok(row.try_get::<_, Option<&str>>(0)?.context("the slot is still being made")?.parse()?)
}

fn flushed_end(database: &mut Postgres) -> Result<Lsn> {
    let end = database.one("SELECT pg_current_wal_flush_lsn()::text", &[])?;
    Ok(end.try_get::<_, &str>(0)?.parse()?)
}

fn snapshot(database: &mut Postgres) -> Result<Snapshot> {
    Snapshot::parse(database.one("SELECT pg_current_snapshot()::text", &[])?.try_get(0)?)
}

/// Any of these may have its commit in the log already, though readers cannot see it yet.
fn running(database: &mut Postgres) -> Result<Vec<u32>> {
    // A snapshot lists only those that began before one that has ended.
    database.one("SELECT pg_current_xact_id()::text", &[])?;
    Ok(snapshot(database)?.running().collect())
}

/// Where to begin a repair: past all that the slot has kept, unless a long transaction leaves it in
/// doubt whether a scan sees every commit before that.
fn first_offset(database: &mut Postgres, released: Lsn) -> Result<Lsn> {
    let (end, running) = (flushed_end(database)?, running(database)?);
    for _ in 0..25 {
        let snapshot = snapshot(database)?;
        if running.iter().all(|xid| snapshot.sees(*xid)) {
            return Ok(end.max(released));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(released)
}

/// `None` if this log lacks `from`.
fn start(
    database: &mut Postgres,
    slot: &str,
    from: Option<&Position>,
) -> Result<Option<(Inbox, Position)>> {
    let released = released_to(database, slot)?;
    let offset = match from {
        Some(from) => Lsn(from.offset),
        None => first_offset(database, released)?,
    };
    let mut client = replication::connect(database, slot, Some((offset, released)))?;
    let server = replication::identify(&mut client, database)?;
    // A promoted standby has a new timeline, and may lack commits that were cached.
    let log = format!("{}/{}/{}", server.system_id, server.timeline, database.login.database);
    // The server would skip ahead to what is released, without a word.
    if from.is_some_and(|from| from.log != log || !(released..=server.xlogpos).contains(&offset)) {
        return Ok(None);
    }
    within(database.timeout, async {
        client.start().await?;
        client.wait_started().await
    })?;
    let inbox = Inbox::new(client);
    // Nobody else can move it now.
    anyhow::ensure!(released == released_to(database, slot)?, "the slot moved as it was opened");
    let witness = from.and_then(|from| from.witness.clone());
    Ok(Some((inbox, Position { offset: offset.0, log, witness })))
}

impl Stream {
    pub fn open(mut database: Postgres, feed: &Feed, from: Option<&Position>) -> Result<Self> {
        let slot = object_name(&feed.name);
        let resumed = start(&mut database, &slot, from)?;
        let lost = resumed.is_none().then(|| POSITION_GONE.to_owned());
        let (inbox, position) = match resumed {
            Some(resumed) => resumed,
            None => start(&mut database, &slot, None)?.context("the slot cannot be read")?,
        };
        database.limit_waits()?;
        let awaits_witness = position.witness.is_some();
        let (decoder, unseen) = (Decoder::default(), Vec::new());
        let mut stream = Self {
            inbox,
            database,
            slot,
            decoder,
            position,
            awaits_witness,
            lost,
            unseen,
            read_to: 0,
            end: End::new(feed),
        };
        stream.retarget(feed)?;
        Ok(stream)
    }

    fn take(&mut self, message: ReplicationEvent, events: &mut Vec<Event>) {
        match message {
            ReplicationEvent::Begin { final_lsn, xid, commit_time_micros } => {
                let witness = Some(format!("{xid} {commit_time_micros}"));
                if std::mem::take(&mut self.awaits_witness) && witness != self.position.witness {
                    self.lost = Some(OTHER_HISTORY.to_owned());
                }
                (self.position.offset, self.position.witness) = (final_lsn.0, witness);
                self.unseen.push(xid);
                self.end.has_seen_commit = true;
            }
            ReplicationEvent::Commit { end_lsn: passed, .. }
            | ReplicationEvent::KeepAlive { wal_end: passed, .. } => {
                self.read_to = self.read_to.max(passed.0);
            }
            ReplicationEvent::XLogData { data, .. } => {
                self.decoder.decode(&data, self.position.offset, events);
            }
            ReplicationEvent::Message { transactional: true, prefix, content, .. }
                if prefix == BEAT_PREFIX =>
            {
                events.push(Event::Beat(String::from_utf8_lossy(&content).into_owned()));
            }
            _ => {}
        }
    }

    /// The server would fail on the same record each time, so that is left behind.
    fn skip_to_end(&mut self) -> Result<()> {
        let offset = flushed_end(&mut self.database)?.0;
        let end = Position { offset, witness: None, ..self.position.clone() };
        self.inbox.close();
        let is_active = "SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active";
        for _ in 0..100 {
            if self.database.query(is_active, &[&self.slot])?.is_empty() {
                break;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let started = start(&mut self.database, &self.slot, Some(&end))?;
        (self.inbox, self.position) = started.context("the log moved as it was opened")?;
        self.awaits_witness = false;
        self.unseen = running(&mut self.database)?;
        Ok(())
    }
}

fn is_about_the_log(error: &PgWireError) -> bool {
    match error {
        PgWireError::Server(text) => {
            !PASSING_FAULTS.iter().any(|class| text.contains(&format!("(SQLSTATE {class}")))
        }
        PgWireError::Protocol(_) | PgWireError::MessageTooLarge { .. } => true,
        _ => false,
    }
}

impl Log for Stream {
    fn read(&mut self, wait: Duration, bell: &Bell) -> Result<Vec<Event>> {
        let (mut events, mut wait, mut bytes) = (Vec::new(), Some((wait, bell)), 0);
        let read = block(async {
            for _ in 0..BATCH {
                let is_redefined = matches!(events.last(), Some(Event::Redefined));
                if self.lost.is_some() || is_redefined || bytes >= BATCH_BYTES {
                    break;
                }
                let Some(message) = self.inbox.next(wait.take()).await else { break };
                let Some(message) = message? else { return Ok(false) };
                if let ReplicationEvent::XLogData { data, .. } = &message {
                    bytes += data.len();
                }
                self.take(message, &mut events);
            }
            Ok(true)
        });
        match read {
            Ok(is_open) => anyhow::ensure!(is_open, "the database has ended the stream"),
            Err(error) if is_about_the_log(&error) => {
                self.skip_to_end()?;
                self.lost = Some(format!("a record of the log cannot be read: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
        events.extend(self.lost.take().map(Event::Lost));
        Ok(events)
    }

    fn find_end(&mut self) -> Result<Option<String>> {
        self.end.find(&mut self.database)
    }

    fn has_read_to_end(&mut self) -> Result<bool> {
        self.end.is_passed_by(self.read_to, &mut self.database)
    }

    fn is_visible(&mut self) -> Result<bool> {
        if !self.unseen.is_empty() {
            let snapshot = snapshot(&mut self.database)?;
            self.unseen.retain(|xid| !snapshot.sees(*xid));
        }
        Ok(self.unseen.is_empty())
    }

    fn database(&mut self) -> &mut dyn Database {
        &mut self.database
    }

    fn retarget(&mut self, feed: &Feed) -> Result<()> {
        // `pg_get_publication_tables` would lock them. With a whole schema in it, any table may be.
        let published = "WITH RECURSIVE ours AS (SELECT oid, puballtables OR EXISTS (SELECT FROM pg_depend
                    WHERE classid = to_regclass('pg_publication_namespace') AND refobjid = p.oid) AS is_wide
                FROM pg_publication p WHERE pubname = $1),
            published(oid) AS (SELECT prrelid FROM pg_publication_rel JOIN ours ON prpubid = ours.oid
                UNION SELECT inhrelid FROM pg_inherits JOIN published ON inhparent = published.oid)
            SELECT ARRAY(TABLE published UNION SELECT c.oid FROM pg_class c, ours WHERE is_wide AND relkind = 'r')";
        let published: Vec<u32> = self.database.one(published, &[&self.slot])?.try_get(0)?;
        // Only now, or a partition that is made in between would be taken for another's.
        let families = catalog::families(&mut self.database, feed)?;
        let mut targets = Targets::new(feed.sources.len(), published);
        for (index, (source, families)) in feed.sources.iter().zip(&families).enumerate() {
            for (table, family) in source.tables.iter().zip(families) {
                let holders = family.iter().filter(|member| member.kind != "p");
                holders.for_each(|member| targets.add(member.oid, index, table));
            }
        }
        self.decoder.retarget(targets);
        let members = Vec::from_iter(families.iter().flatten().flatten());
        if self.decoder.empty.update(&mut self.database, &members).is_err() {
            self.decoder.empty = EmptyParts::default();
        }
        Ok(())
    }

    fn position(&self) -> Position {
        self.position.clone()
    }

    fn release(&mut self, offset: u64) {
        if !self.awaits_witness {
            self.inbox.release(offset.min(self.position.offset));
        }
    }
}

impl Emptiness for Stream {
    fn is_empty(&mut self, part: &str) -> Result<bool> {
        let measured = emptiness::measure(&mut self.database, &[part.parse()?]);
        Ok(measured.is_ok_and(|(empty, _)| !empty.is_empty()))
    }

    /// If rows came since, their changes are still to be read, and will then be gaps.
    fn was_empty(&self, part: &str) -> bool {
        part.parse().is_ok_and(|oid| self.decoder.empty.was_empty_at(oid, u64::MAX))
    }
}
