//! Which transactions other connections can see.

use anyhow::{Context, Result};

/// What `pg_current_snapshot()` prints: `xmin:xmax:running,running`.
#[derive(Debug)]
pub struct Snapshot {
    first_unseen: u64,
    running: Vec<u64>,
}

impl Snapshot {
    pub fn parse(text: &str) -> Result<Self> {
        let mut numbers = text.split_terminator([':', ',']).skip(1).map(str::parse);
        let first_unseen = numbers.next().context("a snapshot has no xmax")??;
        Ok(Self { first_unseen, running: numbers.collect::<Result<_, _>>()? })
    }

    pub fn running(&self) -> impl Iterator<Item = u32> {
        self.running.iter().map(|xid| *xid as u32)
    }

    /// The log gives 32 bits of the id. The server keeps all live ids within 2^31 of each other.
    pub fn sees(&self, xid: u32) -> bool {
        let distance = xid.wrapping_sub(self.first_unseen as u32) as i32;
        distance < 0 && !self.running().any(|running| running == xid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sees_what_ended_before_it_across_a_wraparound() {
        let wrap = 1_u64 << 32;
        let snapshot = Snapshot::parse(&format!("{0}:{1}:{0},{2}", wrap - 2, wrap + 5, wrap + 3));
        let seen = [u32::MAX - 2, u32::MAX - 1, u32::MAX, 3, 4, 5, 6]
            .map(|xid| snapshot.as_ref().unwrap().sees(xid));
        assert_eq!(seen, [true, false, true, false, true, false, false]);
        assert!(Snapshot::parse("7:7:").unwrap().sees(6));
    }
}
