//! Notices long values that a shell has broken over lines to fit a width.

use super::ids::excerpt;
use anyhow::{Result, bail, ensure};

/// No shell breaks a value at less.
const LEAST_WIDTH: usize = 20;

#[derive(Default)]
pub struct Breaks {
    /// The last line's length and final byte.
    last: Option<(usize, u8)>,
    /// The length of every line so far that has another right under it. Zero once two differ.
    width: Option<usize>,
    /// The first line that is shorter than the one right above it.
    remainder: Option<u64>,
    has_gap: bool,
}

impl Breaks {
    /// Takes every line, in order.
    pub fn note(&mut self, id: &[u8], line: u64, follows_gap: bool) -> Result<()> {
        let (Some(start), Some(end)) = (id.first(), id.last()) else { return Ok(()) };
        let Some((length, mark)) = self.last.replace((id.len(), *end)) else { return Ok(()) };
        if follows_gap {
            self.has_gap = true;
            return Ok(());
        }
        ensure!(
            !(mark == b'.' && *start == b'.'),
            "line {line}: {} goes on from the line above",
            excerpt(id)
        );
        self.width = Some(if self.width.is_none_or(|width| width == length) { length } else { 0 });
        if id.len() < length {
            self.remainder.get_or_insert(line);
        }
        Ok(())
    }

    /// With no mark at the break, the values are set apart by empty lines.
    pub fn ensure_none(&self) -> Result<()> {
        let is_broken = self.has_gap && self.width >= Some(LEAST_WIDTH);
        match self.remainder.filter(|_| is_broken) {
            Some(line) => bail!("line {line} looks like the rest of the line above"),
            None => Ok(()),
        }
    }
}
