//! Whether lines that could each be an id are one column's ids, and nothing else.

use super::spelling::{ensure_text_id, excerpt, is_whole_number};
use anyhow::{Result, bail};

/// PostgreSQL's limit.
const MOST_COLUMNS: u64 = 1600;
/// No shell breaks a value at less.
const LEAST_BROKEN_WIDTH: usize = 20;

#[derive(Default)]
pub struct Likeness {
    ids: u64,
    first_line: u64,
    not_numbers: Seen,
    /// With no digit.
    words: Seen,
    /// Spelt as a column's name is.
    names: u64,
    breaks: Breaks,
}

/// How many there are, and the first with its line.
#[derive(Default)]
struct Seen {
    count: u64,
    line: u64,
    example: String,
}

/// A shell that breaks long values at a width sets its rows apart with empty lines.
#[derive(Default)]
struct Breaks {
    last_length: Option<usize>,
    /// Of every line that has another right under it. Zero once two differ.
    width: Option<usize>,
    /// The first line that is shorter than the one right above it.
    remainder: Option<u64>,
    has_gap: bool,
}

impl Likeness {
    /// Takes every line that has an id, in order.
    pub fn note_length(&mut self, length: usize, line: u64, follows_gap: bool) {
        self.breaks.note(length, line, follows_gap);
    }

    /// Takes every id, in any order, and refuses one that is not spelt as an id.
    pub fn admit(&mut self, id: &[u8], line: u64) -> Result<()> {
        self.first_line = if self.ids == 0 { line } else { self.first_line.min(line) };
        self.ids += 1;
        if !is_whole_number(id) {
            ensure_text_id(id)?;
            self.not_numbers.note(id, line);
            if !id.iter().any(u8::is_ascii_digit) {
                self.words.note(id, line);
            }
            let is_in_name = |byte: &u8| !byte.is_ascii_punctuation() || *byte == b'_';
            let starts_with_digit = id.first().is_some_and(u8::is_ascii_digit);
            self.names += u64::from(!starts_with_digit && id.iter().all(is_in_name));
        }
        Ok(())
    }

    /// `is_first_of_two`: the ids are the first column of two, as a record's labels would be.
    pub fn ensure_one_kind(&self, is_first_of_two: bool) -> Result<()> {
        if is_first_of_two && self.names == self.ids && (1..MOST_COLUMNS).contains(&self.ids) {
            bail!(
                "line {}: {} and the ids under it could be the names of columns, as in a record \
                 that has a field on each line",
                self.not_numbers.line,
                self.not_numbers.example
            );
        }
        if let Some(line) = self.breaks.first() {
            bail!("line {line} looks like the rest of the line above");
        }
        // Some ids of letters and digits have only the one or the other, by chance.
        let odd = if self.not_numbers.count * 2 <= self.ids {
            &self.not_numbers
        } else if self.words.count == 1 && self.words.line == self.first_line {
            &self.words
        } else {
            return Ok(());
        };
        if odd.count > 0 && self.ids > 1 {
            bail!(
                "line {}: {} is unlike the other ids: if it is a heading, name it with --column",
                odd.line,
                odd.example
            );
        }
        Ok(())
    }
}

impl Seen {
    fn note(&mut self, id: &[u8], line: u64) {
        if self.count == 0 || line < self.line {
            (self.line, self.example) = (line, excerpt(id));
        }
        self.count += 1;
    }
}

impl Breaks {
    fn note(&mut self, length: usize, line: u64, follows_gap: bool) {
        let Some(above) = self.last_length.replace(length) else { return };
        if follows_gap {
            self.has_gap = true;
            return;
        }
        self.width = Some(if self.width.is_none_or(|width| width == above) { above } else { 0 });
        if length < above {
            self.remainder.get_or_insert(line);
        }
    }

    fn first(&self) -> Option<u64> {
        self.remainder.filter(|_| self.has_gap && self.width >= Some(LEAST_BROKEN_WIDTH))
    }
}
