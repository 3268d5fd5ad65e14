//! One journal's adds, in pages that are freed from the oldest. An add's *position* is the number of
//! adds before it.

use guard_filter::update::Pair;
use std::collections::VecDeque;

const PAGE_BYTES: usize = 2048;
const ADDS_IN_PAGE: usize = PAGE_BYTES / size_of::<Pair>();
/// With its share of the two queues that list it, each of which may be a quarter full.
pub const PAGE_COST: u64 = (PAGE_BYTES + 4 * (size_of::<Vec<Pair>>() + size_of::<u64>())) as u64;

#[derive(Default)]
pub struct Pages {
    /// All but the last are full.
    pages: VecDeque<Vec<Pair>>,
    start: u64,
    end: u64,
}

impl Pages {
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Whether every add from there on is kept.
    pub fn reaches(&self, position: u64) -> bool {
        (self.start..=self.end).contains(&position)
    }

    /// Returns whether that took a new page.
    pub fn push(&mut self, add: &Pair) -> bool {
        self.end += 1;
        if let Some(page) = self.pages.back_mut().filter(|page| page.len() < ADDS_IN_PAGE) {
            page.push(*add);
            return false;
        }
        let mut page = Vec::with_capacity(ADDS_IN_PAGE);
        page.push(*add);
        self.pages.push_back(page);
        true
    }

    pub fn drop_oldest(&mut self) {
        self.start += self.pages.pop_front().map_or(0, |page| page.len() as u64);
        shrink(&mut self.pages);
    }

    /// Up to `most` adds, from a position that it reaches.
    pub fn read(&self, position: u64, most: usize) -> Vec<Pair> {
        let skipped = (position - self.start) as usize;
        let count = most.min((self.end - position) as usize);
        let (mut adds, mut first) = (Vec::with_capacity(count), skipped % ADDS_IN_PAGE);
        for page in self.pages.range(skipped / ADDS_IN_PAGE..) {
            let rest = &page[std::mem::take(&mut first)..];
            adds.extend_from_slice(&rest[..rest.len().min(count - adds.len())]);
            if adds.len() == count {
                break;
            }
        }
        adds
    }
}

/// A queue that was once long would otherwise keep its room, which the limit does not count.
pub fn shrink<T>(queue: &mut VecDeque<T>) {
    if queue.len() < queue.capacity() / 4 {
        queue.shrink_to(queue.len() * 2);
    }
}
