//! One lock's history.

use std::time::Instant;

#[derive(Default)]
pub struct LockBook {
    /// Of all the grants that have returned.
    pub greatest_fence: u64,
    /// Its fence, and the earliest at which its lock can lapse.
    holder: Option<(u64, Instant)>,
}

impl LockBook {
    /// `floor` was the greatest fence when the call began.
    pub fn grant(
        &mut self,
        fence: u64,
        floor: u64,
        now: Instant,
        until: Instant,
    ) -> Result<(), String> {
        if fence <= floor {
            return Err(format!("fence {fence} came after {floor}"));
        }
        // Otherwise this reply is late, as to a paused client, and another has been granted since.
        if fence > self.greatest_fence {
            self.greatest_fence = fence;
            if let Some((other, _)) = self.holder.replace((fence, until)).filter(|it| now < it.1) {
                return Err(format!("two holders, with the fences {other} and {fence}"));
            }
        }
        Ok(())
    }

    /// Call it before the release is sent.
    pub fn release(&mut self, fence: u64) {
        self.holder.take_if(|holder| holder.0 == fence);
    }
}

#[test]
fn a_grant_must_follow_a_release_or_a_lapse_with_a_greater_fence() {
    let start = Instant::now();
    let at = |seconds| start + std::time::Duration::from_secs(seconds);
    let mut book = LockBook::default();
    assert!(book.grant(1, 0, at(0), at(5)).is_ok());
    book.release(1);
    assert!(book.grant(2, 1, at(1), at(5)).is_ok());
    assert!(book.grant(4, 2, at(5), at(9)).is_ok());
    assert!(book.grant(3, 2, at(6), at(7)).is_ok());
    book.release(3);
    assert!(book.grant(5, 4, at(8), at(9)).is_err());
    assert!(book.grant(5, 5, at(20), at(25)).is_err());
}
