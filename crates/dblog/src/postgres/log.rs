//! The replication stream of a slot.

use super::inbox::{Inbox, MESSAGES_BUFFERED};
use super::pgoutput::Decoder;
use super::snapshot::Snapshot;
use super::{APPLICATION, BEAT_PREFIX, Postgres, catalog, object_name};
use crate::runtime::{block, within};
use crate::{BATCH, BATCH_BYTES, Event, Feed, LEAD_SECONDS, Log, Position};
use anyhow::{Context, Result};
use pgwire_replication::{Lsn, ReplicationClient, ReplicationConfig, ReplicationEvent};
use std::time::Duration;

pub struct Stream {
    inbox: Inbox,
    database: Postgres,
    decoder: Decoder,
    position: Position,
    /// The transactions that have been read, and are not yet known to be visible.
    unseen: Vec<u32>,
}

impl Stream {
    pub fn open(
        mut database: Postgres,
        feed: &Feed,
        from: Option<&Position>,
    ) -> Result<Option<Self>> {
        let name = object_name(&feed.name);
        let mut members = Vec::new();
        for (index, table) in feed.tables.iter().enumerate() {
            let family = catalog::family(&mut database, feed, table)?;
            members.extend(family.iter().map(|member| (member.oid, index)));
        }
        let released = released_to(&mut database, &name)?;
        let start = from.map_or(released, |from| Lsn(from.offset));
        let address = &database.address;
        let (user, password) = (&address.user, &address.password);
        let config =
            ReplicationConfig::new(&address.host, user, password, &address.database, &name, &*name)
                .with_port(address.port)
                .with_tls(address.tls.clone())
                .with_application_name(APPLICATION)
                .with_options(format!("-c bytea_output=hex -c wal_sender_timeout={LEAD_SECONDS}s"))
                .with_start_lsn(start)
                // Otherwise the driver releases the log up to the start.
                .with_ack_lsn(released)
                .with_status_interval(Duration::from_secs(1))
                .with_wakeup_interval(Duration::from_secs(1))
                .with_buffer_size(MESSAGES_BUFFERED);
        let mut replication = within(database.timeout, ReplicationClient::connect_gated(config))?;
        let server = within(database.timeout, replication.identify_system())?;
        // A promoted standby has a new timeline, and may lack commits that were cached.
        let log = format!("{}/{}/{}", server.system_id, server.timeline, address.database);
        if from.is_some_and(|from| from.log != log || start > server.xlogpos) {
            return Ok(None);
        }
        within(database.timeout, async {
            replication.start().await?;
            replication.wait_started().await
        })?;
        // The server skips ahead to this without a word. Nobody else can move it now.
        if start < released_to(&mut database, &name)? {
            return Ok(None);
        }
        Ok(Some(Self {
            inbox: Inbox::new(replication),
            database,
            decoder: Decoder::new(feed.tables.clone(), members),
            position: Position { offset: start.0, log },
            unseen: Vec::new(),
        }))
    }

    fn take(&mut self, message: ReplicationEvent, events: &mut Vec<Event>) -> Result<()> {
        match message {
            ReplicationEvent::Begin { xid, .. } => self.unseen.push(xid),
            ReplicationEvent::XLogData { data, .. } => self.decoder.decode(&data, events)?,
            ReplicationEvent::Commit { end_lsn, .. } => self.position.offset = end_lsn.0,
            ReplicationEvent::Message { transactional: true, prefix, content, .. }
                if prefix == BEAT_PREFIX =>
            {
                events.push(Event::Beat(String::from_utf8_lossy(&content).into_owned()));
            }
            _ => {}
        }
        Ok(())
    }
}

fn released_to(database: &mut Postgres, slot: &str) -> Result<Lsn> {
    let sql = "SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE slot_name = $1";
    let row = database.query(sql, &[&slot])?.pop().context("the slot is gone")?;
    Ok(row.try_get::<_, Option<&str>>(0)?.context("the slot is still being made")?.parse()?)
}

impl Log for Stream {
    fn read(&mut self, wait: Duration) -> Result<Vec<Event>> {
        block(async {
            let (mut events, mut wait, mut bytes) = (Vec::new(), Some(wait), 0);
            for _ in 0..BATCH {
                let Some(message) = self.inbox.next(wait.take()).await else { break };
                let message = message?.context("the database has ended the stream")?;
                if let ReplicationEvent::XLogData { data, .. } = &message {
                    bytes += data.len();
                }
                self.take(message, &mut events)?;
                if bytes >= BATCH_BYTES {
                    break;
                }
            }
            Ok(events)
        })
    }

    fn is_visible(&mut self) -> Result<bool> {
        if !self.unseen.is_empty() {
            let row = self.database.one("SELECT pg_current_snapshot()::text", &[])?;
            let snapshot = Snapshot::parse(row.try_get(0)?)?;
            self.unseen.retain(|xid| !snapshot.sees(*xid));
        }
        Ok(self.unseen.is_empty())
    }

    fn position(&self) -> Position {
        self.position.clone()
    }

    fn release(&mut self, offset: u64) {
        self.inbox.release(offset);
    }
}
