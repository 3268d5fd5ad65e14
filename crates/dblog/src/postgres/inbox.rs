//! Reads the stream ahead of its consumer, up to a bound in bytes. The driver's own bound is in
//! messages, each of which may be a row of any width.

use crate::runtime::{Wait, arrived, spawn};
use crate::{BATCH, BATCH_BYTES};
use pgwire_replication::{Lsn, PgWireError, ReplicationClient, ReplicationEvent};
use std::collections::VecDeque;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

/// For the driver's queue.
pub const MESSAGES_BUFFERED: usize = 16;

/// `Ok(None)` is the end of the stream.
pub type Message = Result<Option<ReplicationEvent>, PgWireError>;

pub struct Inbox {
    batches: mpsc::Receiver<VecDeque<Message>>,
    batch: VecDeque<Message>,
    released: watch::Sender<Lsn>,
    reader: JoinHandle<()>,
}

/// The server cannot shut down while a stream that has not confirmed everything stays open.
struct Closing(ReplicationClient);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Inbox {
    pub fn new(client: ReplicationClient) -> Self {
        let ((sender, batches), (released, to_release)) =
            (mpsc::channel(1), watch::channel(Lsn(0)));
        let reader = spawn(read_ahead(Closing(client), sender, to_release));
        Self { batches, batch: VecDeque::new(), released, reader }
    }

    /// What has arrived or, if there is a `wait`, arrives within it.
    pub async fn next(&mut self, wait: Wait<'_>) -> Option<Message> {
        if self.batch.is_empty() {
            self.batch = arrived(self.batches.recv(), wait).await?.unwrap_or([Ok(None)].into());
        }
        self.batch.pop_front()
    }

    pub fn release(&self, offset: u64) {
        self.released.send_replace(Lsn(offset));
    }

    pub fn close(&self) {
        self.reader.abort();
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.close();
    }
}

/// A batch grows only while the consumer is busy, so none is held back.
async fn read_ahead(
    mut client: Closing,
    batches: mpsc::Sender<VecDeque<Message>>,
    released: watch::Receiver<Lsn>,
) {
    let (mut batch, mut bytes, mut has_ended) = (VecDeque::new(), 0, false);
    loop {
        let has_room = !has_ended && batch.len() < BATCH && bytes < BATCH_BYTES;
        tokio::select! {
            biased;
            message = client.0.recv(), if has_room => {
                has_ended = !matches!(message, Ok(Some(_)));
                bytes += match &message {
                    Ok(Some(ReplicationEvent::XLogData { data, .. })) => data.len(),
                    Ok(Some(ReplicationEvent::Message { content, .. })) => content.len(),
                    _ => 0,
                };
                batch.push_back(message);
            }
            Ok(permit) = batches.reserve(), if !batch.is_empty() => {
                permit.send(std::mem::take(&mut batch));
                bytes = 0;
                client.0.update_applied_lsn(*released.borrow());
            }
            else => return,
        }
    }
}
