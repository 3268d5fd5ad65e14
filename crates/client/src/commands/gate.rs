//! Asks a filter by itself. The server counts nothing for that.

use super::table::Table;
use crate::connection::{Arguments, command};

/// What a filter says of an id.
pub(super) struct Gate {
    /// As GUARD.GET's GATE takes it.
    pub word: String,
    /// A marked filter lacks the id.
    pub is_by_mark: bool,
}

impl Table {
    /// Like the server's own gate, it fails open.
    pub(super) async fn gate(&self, filter: &str, id: &str, after: Option<&str>) -> Gate {
        let check = command("GUARD.BFCHECK", filter).and((id, "AGE")).option("AFTER", after);
        let (word, age) =
            self.link.call(&check).await.unwrap_or_else(|_| ("OPEN".to_owned(), 0_u64));
        Gate { word, is_by_mark: age > 0 }
    }
}
