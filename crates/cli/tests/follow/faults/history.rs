//! Records every write and read, and then finds the reads that were older than they were promised.

use std::collections::HashMap;
use std::time::Instant;

/// A row's version, or `None` for no row.
pub type State = Option<u64>;

pub struct Write {
    pub state: State,
    pub began: Instant,
    /// `None` if it is not known to have committed.
    pub returned: Option<Instant>,
}

pub struct Read {
    pub id: u64,
    pub is_consistent: bool,
    pub got: State,
    pub began: Instant,
    pub ended: Instant,
}

#[derive(Default)]
pub struct History {
    /// Each row has one writer, so its writes are in order. One with none has never existed.
    pub writes: HashMap<u64, Vec<Write>>,
    pub reads: Vec<Read>,
}

impl History {
    /// Forgets the reads.
    pub fn breaches(&mut self) -> Vec<String> {
        let reads = std::mem::take(&mut self.reads).into_iter();
        let is_promised = |read: &Read| read.is_consistent || read.got.is_none();
        let describe = |Read { id, is_consistent, got, .. }| match is_consistent {
            true => {
                format!("a consistent read of row {id} got {got:?}, which a commit had replaced")
            }
            false => format!("row {id} was not found after its commit"),
        };
        reads.filter(|read| is_promised(read) && !self.allows(read)).map(describe).collect()
    }

    fn allows(&self, read: &Read) -> bool {
        let writes = self.writes.get(&read.id).map_or(&[][..], Vec::as_slice);
        let last = writes.iter().rposition(|it| it.returned.is_some_and(|at| at < read.began));
        let mut possible = writes[last.unwrap_or(0)..].iter().filter(|it| it.began <= read.ended);
        (last.is_none() && read.got.is_none()) || possible.any(|it| it.state == read.got)
    }
}
