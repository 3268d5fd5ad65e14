//! The callers of one lock, and all that might take it from its holder.

use super::world::{Caller, LOCK, World};
use crate::Millis;
use crate::cache::{Detail, Fill, Finding, Grant, Invalidation, Lock, Locking, Release};
use crate::keyspace::Keyspace;
use rand::RngExt;

impl World {
    pub fn lock(&mut self) {
        // The server refuses the command itself.
        if !self.oracle.has_room {
            return;
        }
        let own = format!("worker:{}", self.rng.random::<u64>());
        let lock = Lock {
            length: self.length(),
            wait: self.length_or_zero().max(self.length_or_zero()),
            token: self.rng.random_bool(0.5).then_some(own.as_bytes()),
            detail: Detail::All,
        };
        let (length, came_at) = (lock.length, self.oracle.steady);
        let locking = self.run(LOCK, |cache, key| cache.lock(key, &lock)).unwrap();
        self.unblock();
        let has_line = self.blocked.values().any(|it| matches!(it.caller, Caller::Locker { .. }));
        match locking {
            Locking::Taken(made, grant) => {
                assert!(!has_line, "a newcomer jumps the queue");
                let token = made.map_or(own.into_bytes(), |token| token.text().to_vec());
                self.take_lock(&token, length, grant, came_at);
                self.note("lock");
            }
            Locking::Refused => {
                assert!(self.oracle.is_locked() || has_line, "a free lock is refused");
                self.note("lock refused");
            }
            Locking::Waiting(wait) => self.block(wait, Caller::Locker { length, came_at }),
        }
    }

    /// Promise 5.
    pub fn take_lock(&mut self, token: &[u8], length: Millis, grant: Grant, came_at: Millis) {
        assert!(!self.oracle.is_locked(), "two hold the lock");
        assert!(std::mem::replace(&mut self.last_fence, grant.fence) < grant.fence);
        assert_eq!(came_at + grant.lasts, self.oracle.steady + length);
        self.oracle.lock = Some((token.to_vec(), self.oracle.wall + length));
    }

    pub fn unlock(&mut self) {
        let Some((token, _)) = self.oracle.lock.clone() else { return };
        if self.rng.random_bool(0.2) && self.server.key(LOCK).bytes() == token {
            // As a script does, which the module does not see.
            self.server.key(LOCK).delete();
            self.oracle.lock = None;
            return self.note("lock deleted");
        }
        let is_owner = self.rng.random_bool(0.8);
        let release = Release {
            token: if is_owner { &token } else { &token[1..] },
            backoff: None,
            batch: None,
        };
        let was_held = self.run(LOCK, |cache, key| cache.unlock(key, &release)).unwrap();
        assert_eq!(was_held, is_owner && self.oracle.is_locked());
        if was_held {
            self.oracle.lock = None;
            self.note("unlock");
        }
    }

    pub fn verify_the_lock(&mut self) {
        let Some((token, end)) = self.oracle.lock.clone() else { return };
        let renewal = self.rng.random_bool(0.5).then(|| self.length());
        let answer = self.run(LOCK, |cache, key| cache.verify(key, &token[..], renewal)).unwrap();
        assert_eq!(answer.is_some(), self.oracle.is_locked());
        if let Some(answer) = answer {
            let end = renewal.map_or(end, |length| self.oracle.wall + length);
            assert_eq!(self.oracle.wall + answer.time_left, end);
            assert_eq!(self.server.key(LOCK).bytes(), token);
            self.oracle.lock = Some((token, end));
            self.note("lock verified");
        }
    }

    pub fn sweep_the_lock(&mut self) {
        if !self.oracle.is_locked() {
            return;
        }
        let hard = Invalidation { soft: 0, settle: self.length_or_zero() };
        let finding = Finding::Nothing { ttl: None, deleted: true };
        let fill = Fill { finding, token: None, since: None, tag_hashes: Vec::new() };
        let way = self.rng.random_range(0..5);
        let has_changed = self.run(LOCK, |cache, key| match way {
            0 => cache.invalidate_cached(key, hard),
            1 => cache.invalidate(key, hard),
            2 => cache.invalidate_all_but_value(key),
            3 => cache.expire(key, 1, None),
            _ => cache.fill(key, &fill),
        });
        assert_eq!(has_changed, Ok(false));
        self.note("lock spared");
    }

    pub fn audit_locks(&mut self) {
        let was_missing = self.oracle.is_locked() && !self.server.keys.contains_key(LOCK);
        self.cache.locks.begin_audit();
        while let Some(key) = self.cache.locks.next_to_audit(self.server.now) {
            self.run(&key.name, |cache, key| cache.audit_lock(key));
        }
        assert_eq!(self.cache.locks.len(), usize::from(self.oracle.is_locked()));
        if was_missing && self.oracle.has_room {
            assert!(self.server.keys.contains_key(LOCK), "SET NX would take it");
            self.note("lock restored");
        }
    }
}
