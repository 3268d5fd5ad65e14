//! A layer's layout and size.

use super::compact::Compact;
use guard_filter::blocked::BLOCK_BYTES;

pub const MOST_PROBES: u8 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Blocked,
    Compact,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub capacity: u64,
    pub bytes: u64,
    pub probes: u8,
}

impl Shape {
    pub fn suits(&self, layout: Layout) -> bool {
        let fits_layout = match layout {
            Layout::Blocked => self.bytes.is_multiple_of(BLOCK_BYTES as u64),
            Layout::Compact => self.probes == Compact::probes_for(self.capacity, self.bytes),
        };
        fits_layout
            && self.capacity > 0
            && self.bytes > 0
            && (1..=MOST_PROBES).contains(&self.probes)
    }
}
