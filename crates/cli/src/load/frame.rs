//! The two lines that a database's shell puts around a plain table: dashes under its heading, and
//! the number of its rows under the last. Either shows that the first line is no id.

use anyhow::{Result, ensure};

#[derive(Default)]
pub struct Frame {
    is_underlined: bool,
    is_counted: bool,
}

impl Frame {
    /// Whether the line is one of the two. `rows` have come since the `heading`.
    pub fn takes(&mut self, line: &[u8], heading: Option<&[u8]>, rows: u64) -> Result<bool> {
        ensure!(!self.is_counted, "more follows the count of the rows");
        let Some(heading) = heading else { return Ok(false) };
        if rows == 0 && !self.is_underlined && underlines(line, heading) {
            self.is_underlined = true;
            return Ok(true);
        }
        let Some(count) = row_count(line) else { return Ok(false) };
        // More is no fault, since a NULL is an empty line. Fewer means a value on several lines.
        ensure!(count >= rows || !self.is_underlined, "it counts {count} rows, but {rows} came");
        // With no dashes, only the right count tells it from an id in brackets.
        self.is_counted = self.is_underlined || count == rows;
        Ok(self.is_counted)
    }

    pub fn has_heading(&self) -> bool {
        self.is_underlined || self.is_counted
    }
}

fn underlines(line: &[u8], heading: &[u8]) -> bool {
    line.starts_with(b"-")
        && line.iter().all(|byte| b"-+".contains(byte))
        && line.len() >= String::from_utf8_lossy(heading).chars().count().max(2)
}

/// The 3 of `(3 rows)`, in any language.
fn row_count(line: &[u8]) -> Option<u64> {
    let inside = str::from_utf8(line.strip_prefix(b"(")?.strip_suffix(b")")?).ok()?;
    let count = inside.split(|letter: char| !letter.is_ascii_digit()).find(|it| !it.is_empty())?;
    (inside.contains(' ') && inside.contains(char::is_alphabetic)).then(|| count.parse().ok())?
}
