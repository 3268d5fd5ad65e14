//! Asks a filter by itself. The server counts nothing for that.

use super::table::Table;
use crate::connection::{Arguments, command};
use std::time::Duration;

/// What a filter says of an id.
pub(super) struct Gate {
    /// As GUARD.GET's GATE takes it.
    pub word: String,
    /// Zero unless a marked filter lacks the id.
    pub mark_age: Duration,
}

impl Table {
    /// Like the server's own gate, it fails open.
    pub(super) async fn gate(&self, filter: &str, id: &str) -> Gate {
        let reply = self.link.call(&command("GUARD.BFCHECK", filter).and((id, "AGE"))).await;
        let (word, age) = reply.unwrap_or_else(|_| ("OPEN".to_owned(), 0));
        Gate { word, mark_age: Duration::from_millis(age) }
    }

    /// The age of the filter's mark, if the filter turns the id away.
    pub async fn mark_age_if_absent(&self, id: &str) -> Option<Duration> {
        let gate = self.gate(&self.keys.filter_for(id)?, id).await;
        (gate.word == "ABSENT").then_some(gate.mark_age)
    }
}
