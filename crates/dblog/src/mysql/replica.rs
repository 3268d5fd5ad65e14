//! Whether the server is the one that takes the writes.
//!
//! A replica may be stalled while its own log moves on, and a beat written there is a transaction
//! that its source lacks.

use super::MySql;
use super::privileges::{grant, if_allowed};
use crate::Lack;
use anyhow::Result;
use mysql_async::Row;

/// `None` only for a server that is known to be writable, and to replicate from no other.
pub fn lack(database: &mut MySql) -> Result<Option<Lack>> {
    // A number in some versions, and a word in others.
    let read_only: String = database.one("SELECT concat(@@read_only)", ())?;
    if !["0", "OFF"].contains(&&*read_only) {
        return Ok(Some(Lack::other("this server is read-only: name the primary")));
    }
    let sql = match database.is_mariadb {
        true => "SHOW ALL SLAVES STATUS",
        false if database.connection.server_version() >= (8, 0, 22) => "SHOW REPLICA STATUS",
        false => "SHOW SLAVE STATUS",
    };
    Ok(match if_allowed(database.query::<Row>(sql, ()))? {
        Some(sources) if sources.is_empty() => None,
        Some(_) => Some(Lack::other(
            "this server is a replica: name the primary or, if this one has been promoted, run \
             RESET REPLICA ALL on it",
        )),
        None if database.is_mariadb && has_never_replicated(database)? => None,
        None => {
            let needed = if database.is_mariadb { "SLAVE MONITOR" } else { "REPLICATION CLIENT" };
            let sql = grant(database, needed, "*.*")?;
            Some(Lack::administer("the user may not see whether this server is a replica", sql))
        }
    })
}

/// MariaDB shows this much to any user.
fn has_never_replicated(database: &mut MySql) -> Result<bool> {
    let sql = "SELECT @@gtid_slave_pos = '' AND variable_value = '0'
        FROM information_schema.global_status WHERE variable_name = 'SLAVES_RUNNING'";
    database.one(sql, ())
}
