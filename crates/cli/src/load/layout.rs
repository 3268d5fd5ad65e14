//! Tells a list of ids from a table or records that were drawn for people or for other programs.
//!
//! No format is known by name. What gives one away is the same in all: lines that only draw, and
//! punctuation that stands around most values, where real ids have it only now and then.

use super::frame::Frame;
use super::ids::excerpt;
use anyhow::{Result, bail, ensure};
use regex::bytes::Regex;
use std::sync::LazyLock;

/// What encloses a value. No id is refused for these alone, unless most lines have one.
const OPENERS: &[u8] = b"'<[|\\";
const CLOSERS: &[u8] = b"'\">]|\\;";
/// What sets a value apart from its label or its neighbour, when a space stands beside it.
const SEPARATORS: &[u8] = b"|:=-";
/// These may part two columns, and are found in real ids too.
const JOINERS: [u8; 2] = *b"| ";
/// Records of more fields than this are not told from a list with stray blank lines.
const MOST_FIELDS: u64 = 50;

static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^-?[1-9][0-9]{0,2}([,.'’\u{a0}\u{202f}][0-9]{3})+$").expect("a valid pattern")
});

/// What the ids so far have in common.
#[derive(Default)]
pub struct Layout {
    ids: u64,
    numbers: u64,
    /// One that a program would have grouped in thousands, if it grouped any.
    has_long_number: bool,
    grouped: Seen,
    wrapped: Seen,
    /// Cells that repeat their column's name.
    labels: Seen,
    escaped: Seen,
    not_numbers: Seen,
    /// With no digit.
    words: Seen,
    /// By `JOINERS`.
    joined: [u64; 2],
    /// Blank lines between ids, and how many are followed by the first id's label.
    gaps: u64,
    records: u64,
    first: Vec<u8>,
}

/// How many there are, and the first with its line.
#[derive(Default)]
struct Seen {
    count: u64,
    line: u64,
    example: String,
}

impl Seen {
    fn note(&mut self, applies: bool, line: u64, id: &[u8]) {
        if applies && (self.count == 0 || line < self.line) {
            (self.line, self.example) = (line, excerpt(id));
        }
        self.count += u64::from(applies);
    }
}

impl Layout {
    /// For a first line that is noted last, or never.
    pub fn begin_with(&mut self, line: &[u8]) {
        self.first = line.to_vec();
    }

    /// `is_label`: it is the name that --column gave, as in a table that is turned on its side.
    pub fn note(&mut self, id: &[u8], line: u64, follows_gap: bool, is_label: bool) -> Result<()> {
        if self.first.is_empty() {
            self.begin_with(id);
        } else if follows_gap {
            self.gaps += 1;
            self.records += u64::from(label(id).is_some() && label(id) == label(&self.first));
        }
        self.ids += 1;
        if id.strip_prefix(b"-").unwrap_or(id).iter().all(u8::is_ascii_digit) {
            self.numbers += 1;
            self.has_long_number |= id.len() > 4;
            return Ok(());
        }
        ensure!(!is_rule(id), "line {line}: {} is drawing, not an id", excerpt(id));
        self.grouped.note(GROUPED.is_match(id), line, id);
        self.labels.note(is_label, line, id);
        self.wrapped.note(is_wrapped(id), line, id);
        self.escaped.note(id.contains(&b'\\'), line, id);
        self.not_numbers.note(true, line, id);
        self.words.note(!id.iter().any(u8::is_ascii_digit), line, id);
        for (count, joiner) in self.joined.iter_mut().zip(JOINERS) {
            *count += u64::from(id.contains(&joiner));
        }
        Ok(())
    }

    /// Refuses what cannot be a list of ids, and returns doubts about what may be one.
    pub fn judge(&self, frame: &Frame, has_column: bool) -> Result<Vec<String>> {
        let first = excerpt(&self.first);
        let is_most = |count: u64| count * 2 > self.ids;
        let is_regular = |count: u64| count > 0 && count * MOST_FIELDS >= self.ids;
        if is_most(self.wrapped.count) || (is_regular(self.gaps) && self.wrapped.count > self.gaps)
        {
            let Seen { line, example, .. } = &self.wrapped;
            bail!("line {line}: {example} has markup around its value, as most rows do");
        }
        if !self.has_long_number && self.grouped.count * 2 > self.not_numbers.count {
            let Seen { line, example, .. } = &self.grouped;
            bail!("line {line}: {example} is a number with its digits grouped");
        }
        ensure!(
            !is_regular(self.labels.count),
            "line {}: the column's name comes again, as in records that have a field on each line",
            self.labels.line
        );
        if self.joined.contains(&self.ids) && is_regular(self.gaps) && self.records == self.gaps {
            bail!("{first} is a name and a value, and each record has one");
        }
        ensure!(
            has_column || !frame.has_heading() || !self.first.contains(&b'|'),
            "the heading {first} has several fields: pick one with --column"
        );
        // A shell that breaks long values over lines sets its rows apart.
        ensure!(
            !frame.is_underlined() || frame.is_counted() || self.gaps == 0,
            "the table has empty lines between its rows, so its values may be broken over lines"
        );

        let mut doubts = Vec::new();
        if let Some(joiner) = self.joined.iter().position(|count| is_most(*count) && !has_column) {
            doubts.push(format!(
                "most ids have a \"{}\" in them. If it parts two columns, every real id is now \
                 ABSENT: load again, from the id alone or with --from",
                char::from(JOINERS[joiner])
            ));
        }
        if self.escaped.count > 0 {
            let Seen { line, example, .. } = &self.escaped;
            doubts.push(format!(
                "line {line}: {example} has a backslash. If the export escapes its text, such ids \
                 are now ABSENT: load again with --from"
            ));
        }
        let is_first_alone = self.words.count == 1 && self.words.example == first;
        let odd = if self.numbers * 2 >= self.ids { &self.not_numbers } else { &self.words };
        if odd.count > 0 && self.ids > 1 && (self.numbers * 2 >= self.ids || is_first_alone) {
            let Seen { line, example, .. } = odd;
            doubts.push(format!(
                "line {line}: {example} is unlike the other ids, and was loaded with them. If it \
                 is a heading or a message, leave it out, or use --column or --from"
            ));
        }
        Ok(doubts)
    }
}

fn label(id: &[u8]) -> Option<&[u8]> {
    Some(&id[..id.iter().position(|byte| JOINERS.contains(byte))?])
}

fn is_drawing(letter: char) -> bool {
    letter.is_ascii_punctuation() || letter == ' ' || ('\u{2500}'..='\u{257f}').contains(&letter)
}

/// A border, a bracket that opens a document, or a banner such as `*** 1. row ***`.
fn is_rule(line: &[u8]) -> bool {
    if line.first().is_some_and(u8::is_ascii_alphanumeric) {
        return false;
    }
    let text = String::from_utf8_lossy(line);
    let is_banner = text.contains(' ')
        && text.chars().take(3).all(is_drawing)
        && text.chars().rev().take(3).all(is_drawing);
    is_banner || (text.chars().all(is_drawing) && (line.len() > 1 || b"[]{}".contains(&line[0])))
}

fn is_wrapped(id: &[u8]) -> bool {
    let is_padded = |pair: &[u8]| match pair {
        [b' ', other] | [other, b' '] => *other == b' ' || SEPARATORS.contains(other),
        _ => false,
    };
    // The first two bytes of the characters that draw boxes.
    let is_boxed = |pair: &[u8]| matches!(pair, [0xe2, 0x94 | 0x95]);
    // Braces alone enclose many a GUID, and round brackets end many a title.
    matches!(id, [b'{', b'"', ..] | [b'(', .., b')'])
        || id.first().is_some_and(|byte| OPENERS.contains(byte))
        || id.last().is_some_and(|byte| CLOSERS.contains(byte))
        || id.windows(2).any(|pair| is_padded(pair) || is_boxed(pair))
}
