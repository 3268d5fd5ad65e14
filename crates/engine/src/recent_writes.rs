//! Which keys were written lately, for a writer that has no lease: it learns its key only after
//! its commit, or must not keep readers waiting. Whatever the log does not reach counts as written.

use super::token::Token;
use std::collections::VecDeque;
use xxhash_rust::xxh3::xxh3_64;

const MOST: usize = 65_536;

#[derive(Default)]
pub struct RecentWrites {
    /// Of their keys, oldest first. Databases are not told apart.
    hashes: VecDeque<u64>,
    count: u64,
    /// A node that nobody has asked for a checkpoint keeps no log.
    is_kept: bool,
}

impl RecentWrites {
    /// `epoch` tells this node, in its present role, from every other.
    pub fn checkpoint(&mut self, epoch: u64) -> Token {
        self.is_kept = true;
        Token { series: epoch, holder: self.count }
    }

    #[inline]
    pub fn record(&mut self, key: &[u8]) {
        if self.is_kept {
            if self.hashes.len() == MOST {
                self.hashes.pop_front();
            }
            self.hashes.push_back(xxh3_64(key));
            self.count += 1;
        }
    }

    /// `checkpoints` has those of any number of nodes, with commas between them.
    pub fn is_unwritten_since(&self, key: &[u8], checkpoints: &[u8], epoch: u64) -> bool {
        let hash = xxh3_64(key);
        checkpoints
            .split(|byte| *byte == b',')
            .filter_map(Token::parse)
            .find(|checkpoint| checkpoint.series == epoch)
            .and_then(|checkpoint| self.count.checked_sub(checkpoint.holder))
            .and_then(|later| self.hashes.len().checked_sub(usize::try_from(later).ok()?))
            .is_some_and(|first| self.hashes.range(first..).all(|written| *written != hash))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_that_the_log_no_longer_reaches_holds_for_no_key() {
        let mut log = RecentWrites::default();
        let checkpoint = log.checkpoint(7).text();
        (0..MOST).for_each(|_| log.record(b"busy"));
        assert!(log.is_unwritten_since(b"quiet", &checkpoint, 7));
        log.record(b"busy");
        assert!(!log.is_unwritten_since(b"quiet", &checkpoint, 7));
        assert_eq!(log.hashes.len(), MOST);
    }

    #[test]
    fn a_checkpoint_of_another_role_or_of_the_future_holds_for_no_key() {
        let mut log = RecentWrites::default();
        let checkpoint = log.checkpoint(7).text();
        assert!(!log.is_unwritten_since(b"key", &checkpoint, 8));
        assert!(!log.is_unwritten_since(b"key", &Token { series: 7, holder: 1 }.text(), 7));
    }
}
