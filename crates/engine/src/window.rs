//! A sliding window in constant memory.
//!
//! Admissions that fall within an eighteenth of the window are merged into one group, which counts
//! until its *last* admission is a whole window old. So the limit is never passed in any span, and
//! steady pressure gets at least nine tenths of it, for a window of 9 ms or more.

use super::Millis;
use super::codec::{Damaged, Reader, Writer, ensure};

const SLICES: u64 = 18;
const MOST_GROUPS: usize = SLICES as usize + 2;
/// Keeps the sum of all groups far from overflow.
pub const LARGEST_LIMIT: u64 = 1_000_000_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Group {
    last_at: Millis,
    count: u64,
}

/// In this order, so that the first cache line has all that a quiet window needs.
#[derive(Clone, Debug, Default)]
#[repr(C)]
pub struct Window {
    length: usize,
    /// The newest group takes admissions before this time.
    open_until: Millis,
    /// After this nothing counts any more. It moves only when a group opens or the span grows.
    expiry: Millis,
    groups: [Group; MOST_GROUPS],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub allowed: bool,
    pub remaining: u64,
    pub retry_after: Millis,
}

impl Window {
    /// Takes `cost` if it fits under `limit`. A refusal changes nothing.
    #[inline]
    pub fn take(&mut self, now: Millis, limit: u64, span: Millis, cost: u64) -> Verdict {
        let verdict = self.check(now, limit, span, cost);
        if verdict.allowed && cost > 0 {
            self.record(self.old_groups(now, span), now, span, cost);
        }
        verdict
    }

    /// What `take` would say.
    #[inline]
    pub fn check(&self, now: Millis, limit: u64, span: Millis, cost: u64) -> Verdict {
        let groups = &self.groups[self.old_groups(now, span)..self.length];
        let used: u64 = groups.iter().map(|group| group.count).sum();
        let remaining = limit.saturating_sub(used);
        if cost > remaining || limit == 0 {
            let mut still_used = used;
            let enough = groups.iter().find(|group| {
                still_used -= group.count;
                still_used + cost <= limit
            });
            let retry_after = enough.map_or(span, |group| group.last_at + span + 1 - now);
            return Verdict { allowed: false, remaining, retry_after };
        }
        Verdict { allowed: true, remaining: remaining - cost, retry_after: 0 }
    }

    /// Times are whole milliseconds, so a group counts through the one in which it turns old.
    #[inline]
    fn old_groups(&self, now: Millis, span: Millis) -> usize {
        self.groups[..self.length].iter().take_while(|group| group.last_at + span < now).count()
    }

    /// After the clock is set back, moves the whole window so that its last admission was just now.
    /// Returns whether it moved.
    #[inline]
    pub fn follow_clock(&mut self, now: Millis) -> bool {
        let groups = &mut self.groups[..self.length];
        let step = groups.last().map_or(0, |newest| newest.last_at.saturating_sub(now));
        if step > 0 {
            let times = groups.iter_mut().map(|group| &mut group.last_at);
            for time in times.chain([&mut self.open_until, &mut self.expiry]) {
                *time = time.saturating_sub(step);
            }
        }
        step > 0
    }

    #[inline]
    fn record(&mut self, old: usize, now: Millis, span: Millis, cost: u64) {
        if old > 0 {
            self.groups.copy_within(old..self.length, 0);
            self.length -= old;
        }
        // A clock set back must not make earlier admissions look older than they are.
        let now = self.groups[..self.length].last().map_or(now, |group| now.max(group.last_at));
        if self.length == 0 || (now >= self.open_until && self.length < MOST_GROUPS) {
            self.groups[self.length] = Group::default();
            self.length += 1;
            self.open_until = now + span.div_ceil(SLICES);
        }
        let newest = &mut self.groups[self.length - 1];
        *newest = Group { last_at: now, count: newest.count + cost };
        self.expiry = self.expiry.max(self.open_until.max(now) + span).min(super::FOREVER);
    }

    #[inline]
    pub fn expiry(&self) -> Millis {
        self.expiry
    }

    pub fn encode(&self, out: &mut Writer) {
        out.time(self.open_until).time(self.expiry).u8(self.length as u8);
        for group in &self.groups[..self.length] {
            out.time(group.last_at).u64(group.count);
        }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let mut input = Reader(bytes);
        let (open_until, expiry, length) = (input.time()?, input.time()?, input.u8()?.into());
        ensure(length <= MOST_GROUPS, "a window has too many groups")?;
        let mut window = Self { length, open_until, expiry, ..Self::default() };
        let mut previous = 0;
        for group in &mut window.groups[..length] {
            *group = Group { last_at: input.time()?, count: input.u64()? };
            ensure(group.last_at >= previous, "a window's groups are out of order")?;
            ensure((1..=LARGEST_LIMIT).contains(&group.count), "a window's count is out of range")?;
            previous = group.last_at;
        }
        input.finish()?;
        Ok(window)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn no_span_holds_more_than_the_limit_and_retry_after_is_exact(
            limit in 1..40u64,
            span in 1..500u64,
            calls in prop::collection::vec((0..30u64, 1..5u64), 1..300),
        ) {
            let (mut window, mut now, mut taken) = (Window::default(), 1000, Vec::new());
            for (gap, cost) in calls {
                now += gap;
                let verdict = window.take(now, limit, span, cost);
                if verdict.allowed {
                    taken.push((now, cost));
                    let recent = taken.iter().filter(|(at, _)| at + span >= now);
                    prop_assert!(recent.map(|(_, cost)| cost).sum::<u64>() <= limit);
                    prop_assert!(window.expiry() >= now + span);
                } else if cost <= limit {
                    let retry_at = now + verdict.retry_after;
                    prop_assert!(!window.clone().take(retry_at - 1, limit, span, cost).allowed);
                    prop_assert!(window.clone().take(retry_at, limit, span, cost).allowed);
                }
                window = Window::decode(&Writer::collect(|out| window.encode(out))).unwrap();
            }
        }
    }

    #[test]
    fn steady_pressure_gets_nine_tenths_of_the_limit() {
        // Limit, span, cost of a call, calls a millisecond.
        let cases = [
            (1, 10, 1, 1),
            (100, 17, 1, 7),
            (100, 19, 1, 6),
            (1000, 1000, 1, 1),
            (5_000_000, 1000, 1000, 9),
        ];
        for (limit, span, cost, rate) in cases {
            let mut window = Window::default();
            let calls =
                (0..100 * span * rate).map(|call| window.take(call / rate, limit, span, cost));
            let taken = calls.filter(|verdict| verdict.allowed).count() as u64 * cost;
            assert!(taken >= 90 * limit, "{taken} of 100 x {limit}");
        }
    }

    #[test]
    fn a_window_goes_on_after_the_clock_is_set_back() {
        let mut window = Window::default();
        assert!(window.take(700_000, 1, 1000, 1).allowed);
        assert!(window.follow_clock(100_000) && !window.follow_clock(100_000));
        assert_eq!(window.take(100_000, 1, 1000, 1).retry_after, 1001);
        assert!(window.take(101_001, 1, 1000, 1).allowed);
    }

    #[test]
    fn a_limit_of_zero_allows_nothing() {
        let refused = Verdict { allowed: false, remaining: 0, retry_after: 1000 };
        assert_eq!(Window::default().take(5, 0, 1000, 1), refused);
        assert_eq!(Window::default().take(5, 0, 1000, 0), refused);
    }
}
