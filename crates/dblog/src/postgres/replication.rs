//! The connection over which a slot is read.

use super::inbox::MESSAGES_BUFFERED;
use super::{Postgres, SESSION};
use crate::LEAD_SECONDS;
use crate::runtime::within;
use anyhow::Result;
use pgwire_replication::{IdentifySystem, Lsn, ReplicationClient, ReplicationConfig};
use std::time::Duration;

/// So often it tells the server how much of the log may go.
const STATUS_EVERY: Duration = Duration::from_millis(250);

/// Logged in, and not yet streaming. `range` is where to start, and how far the log is released.
pub fn connect(
    database: &Postgres,
    slot: &str,
    range: Option<(Lsn, Lsn)>,
) -> Result<ReplicationClient> {
    let login = &database.login;
    let (start, released) = range.unwrap_or((Lsn(0), Lsn(0)));
    let log_in = |password: &str| {
        let config =
            ReplicationConfig::new(&login.host, &login.user, password, &login.database, slot, slot)
                .with_port(login.port)
                .with_tls(login.tls.clone())
                .with_application_name(&login.application)
                .with_options(format!("{} -c wal_sender_timeout={LEAD_SECONDS}s", login.options))
                .with_start_lsn(start)
                // Otherwise the driver releases the log up to the start.
                .with_ack_lsn(released)
                .with_status_interval(STATUS_EVERY)
                .with_wakeup_interval(Duration::from_secs(1))
                .with_buffer_size(MESSAGES_BUFFERED);
        within(database.timeout, async {
            let mut client = ReplicationClient::connect_gated(config).await?;
            client.simple_query(SESSION).await.map(|_| client)
        })
    };
    // SCRAM needs the normal form, which this driver does not make. MD5 needs the password as it is.
    match stringprep::saslprep(&login.password) {
        Ok(normal) if normal != login.password => {
            log_in(&normal).or_else(|_| log_in(&login.password))
        }
        _ => log_in(&login.password),
    }
}

pub fn identify(client: &mut ReplicationClient, database: &Postgres) -> Result<IdentifySystem> {
    within(database.timeout, client.identify_system())
}
