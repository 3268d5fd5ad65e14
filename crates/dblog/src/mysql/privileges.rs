//! What the user may not do, and the SQL that would let it.

use super::{MySql, code, quoted};
use anyhow::Result;

pub const NO_SUCH_TABLE: u16 = 1146;
/// Access denied: to a database, in general, to a table, to a column, and for want of a privilege.
const DENIED: [u16; 5] = [1044, 1045, 1142, 1143, 1227];

pub fn if_allowed<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if code(&error).is_some_and(|code| DENIED.contains(&code)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub fn grant(database: &mut MySql, privileges: &str, on: &str) -> Result<String> {
    let (name, host) = account(database)?;
    Ok(format!("GRANT {privileges} ON {on} TO {}@{}", quoted(&name), quoted(&host)))
}

/// The user's name and host.
pub fn account(database: &mut MySql) -> Result<(String, String)> {
    let account: String = database.one("SELECT current_user()", ())?;
    let (name, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    Ok((name.to_owned(), host.to_owned()))
}
