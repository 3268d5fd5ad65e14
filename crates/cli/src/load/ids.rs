//! The ids in a list or a table.
//!
//! An id that is misread makes a real row ABSENT, so whatever is doubtful stops the load.

use super::breaks::Breaks;
use super::frame::Frame;
use super::layout::Layout;
use super::rows::Rows;
use crate::text::printable;
use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::{BufRead, BufReader, Cursor, Read};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far to look for the header, which may stand under a title.
const HEAD_BYTES: u64 = 64 << 10;
const HEAD_ROWS: usize = 20;

#[derive(Default)]
pub struct Format {
    /// Without one, each line is an id.
    pub column: Option<String>,
    pub is_raw: bool,
}

#[derive(Default)]
pub struct Tally {
    pub ids: u64,
    pub rows_without_id: u64,
    pub first: Vec<u8>,
    /// What may have been misread, though it could be right.
    pub doubts: Vec<String>,
}

impl Tally {
    pub fn count(&mut self, id: &[u8]) {
        if self.ids == 0 {
            self.first = id.to_vec();
        }
        self.ids += 1;
    }
}

#[derive(Clone, Copy)]
struct Header {
    row: usize,
    delimiter: u8,
    column: usize,
    width: usize,
}

pub struct Ids<'a> {
    rows: Rows<BufReader<Box<dyn Read + 'a>>>,
    header: Option<Header>,
    /// The header's cells, and the id's among them.
    names: Vec<Vec<u8>>,
    name: Vec<u8>,
    is_raw: bool,
}

impl<'a> Ids<'a> {
    pub fn new(input: impl Read + 'a, format: Format) -> Result<Self> {
        let mut text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let (mut head, mut header) = (Vec::new(), None);
        if let Some(name) = &format.column {
            text.by_ref()
                .take(HEAD_BYTES)
                .read_to_end(&mut head)
                .context("cannot read the input")?;
            header = Some(find_header(&head, name).map_err(unreadable)?);
        }
        let is_raw = format.is_raw;
        let delimiter = header.map(|header| header.delimiter).or((!is_raw).then_some(b','));
        let whole: Box<dyn Read> = Box::new(Cursor::new(head).chain(text));
        let mut rows = Rows::new(BufReader::with_capacity(64 << 10, whole), delimiter);
        for _ in 0..header.map_or(0, |header| header.row + 1) {
            rows.advance()?;
        }
        let names = rows.fields().map(<[u8]>::to_vec).collect();
        let name = header.and_then(|header| rows.field(header.column)).unwrap_or_default();
        Ok(Self { name: name.trim_ascii().to_vec(), names, rows, header, is_raw })
    }

    pub fn for_each(mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<Tally> {
        let mut tally = Tally::default();
        // A list's first line waits to the end, since a later one may show that it is a heading.
        let mut held: Option<(Vec<u8>, u64)> = None;
        let mut layout = Layout::default();
        let mut frame = Frame::default();
        let mut breaks = Breaks::default();
        while self.rows.advance().map_err(unreadable)? {
            let line = self.rows.line();
            if !self.is_raw
                && self.is_frame(&mut frame, &tally, held.as_ref()).map_err(unreadable)?
            {
                continue;
            }
            let id = self.id().with_context(|| format!("line {line}")).map_err(unreadable)?;
            if id.is_empty() {
                tally.rows_without_id += u64::from(!self.is_blank_from(0));
                continue;
            }
            let follows_gap = self.rows.follows_empty_line();
            if !self.is_raw {
                breaks.note(id, line, follows_gap).map_err(unreadable)?;
            }
            if !self.is_raw && self.header.is_none() && held.is_none() {
                held = Some((id.to_vec(), line));
                layout.begin_with(id);
                continue;
            }
            if !self.is_raw {
                let is_label = self.header.is_some() && id == self.name && !self.repeats_header();
                layout.note(id, line, follows_gap, is_label).map_err(unreadable)?;
            }
            tally.count(id);
            take(id)?;
        }
        if let Some((first, line)) = held.filter(|_| !frame.has_heading()) {
            layout.note(&first, line, false, false).map_err(unreadable)?;
            take(&first)?;
            (tally.ids, tally.first) = (tally.ids + 1, first);
        }
        breaks.ensure_none().map_err(unreadable)?;
        tally.doubts = layout.judge(&frame, self.header.is_some()).map_err(unreadable)?;
        Ok(tally)
    }

    /// Whether the row is the line under a heading, or the count under the rows.
    fn is_frame(
        &self,
        frame: &mut Frame,
        tally: &Tally,
        held: Option<&(Vec<u8>, u64)>,
    ) -> Result<bool> {
        if self.is_blank_from(0) {
            return Ok(false);
        }
        let text = self.rows.field(0).unwrap_or_default().trim_ascii();
        let heading = held.map(|(first, _)| &first[..]).or(self.header.map(|_| &self.name[..]));
        let text = if self.rows.field_count() == 1 { text } else { b"" };
        let rows = tally.ids + tally.rows_without_id;
        frame.takes(text, heading, rows).with_context(|| format!("line {}", self.rows.line()))
    }

    /// As where exports were joined end to end.
    fn repeats_header(&self) -> bool {
        self.rows.fields().eq(self.names.iter().map(Vec::as_slice))
    }

    fn id(&self) -> Result<&[u8]> {
        let (first, count) = (self.rows.field(0).unwrap_or_default(), self.rows.field_count());
        if self.is_raw && self.header.is_none() {
            ensure!(count == 1, "it has a NUL byte: is this a text file?");
            return Ok(first);
        }
        let Some(Header { column, width, .. }) = self.header else {
            let id = clean(first)?;
            ensure!(
                self.is_blank_from(1) && (!id.contains(&b';') || self.rows.starts_with_quote()),
                "it has several fields: pick one with --column, or pass --raw if this is one id"
            );
            return Ok(id);
        };
        match self.rows.field(column) {
            Some(cell) if self.is_blank_from(width) => {
                if self.is_raw {
                    Ok(cell)
                } else {
                    clean(cell)
                }
            }
            None if self.is_blank_from(0) => Ok(b""),
            _ => bail!("the header has {width} fields, but this row has {count}"),
        }
    }

    fn is_blank_from(&self, field: usize) -> bool {
        field >= self.rows.field_count()
            || self.rows.fields().skip(field).all(|cell| cell.trim_ascii().is_empty())
    }
}

fn unreadable(problem: Error) -> Error {
    anyhow!(
        "{problem:#}. Read the table itself with --from, or export bare ids, one a line; \
         --raw takes each line as it is"
    )
}

/// The first row that names the column, under whichever delimiter sets the name apart.
fn find_header(head: &[u8], name: &str) -> Result<Header> {
    ensure!(!head.trim_ascii().is_empty(), "the input has no ids");
    let mut found = Vec::new();
    for delimiter in DELIMITERS {
        let mut rows = Rows::new(head, Some(delimiter));
        for row in 0..HEAD_ROWS {
            // A fault here is due to the wrong delimiter or the cut, or is met again later.
            if !rows.advance().unwrap_or(false) {
                break;
            }
            let (columns, width) = (columns_named(&rows, name), rows.field_count());
            if let [column, ..] = columns[..] {
                found.push((Header { row, delimiter, column, width }, columns.len()));
                break;
            }
        }
    }
    match found.into_iter().min_by_key(|(header, _)| header.row) {
        Some((header, 1)) => Ok(header),
        Some((_, count)) => bail!("{count} columns are named \"{}\"", printable(name)),
        None => {
            let mut lines = head.trim_ascii().split(|byte| b"\r\n".contains(byte));
            let first = excerpt(lines.next().unwrap_or_default());
            bail!("no column is named \"{}\"; the first line is {first}", printable(name))
        }
    }
}

/// In any letter case, unless some match exactly.
fn columns_named(rows: &Rows<impl BufRead>, name: &str) -> Vec<usize> {
    let matching = |is_same: fn(&str, &str) -> bool| -> Vec<usize> {
        let cells = rows.fields().map(String::from_utf8_lossy).enumerate();
        cells
            .filter(|(_, cell)| is_same(cell.trim(), name.trim()))
            .map(|(index, _)| index)
            .collect()
    };
    let exact = matching(|cell, name| cell == name);
    if exact.is_empty() { matching(str::eq_ignore_ascii_case) } else { exact }
}

fn clean(cell: &[u8]) -> Result<&[u8]> {
    if cell.iter().all(u8::is_ascii_digit) {
        return Ok(cell);
    }
    let Ok(text) = str::from_utf8(cell) else {
        bail!("{} is not UTF-8: save the file as UTF-8", excerpt(cell));
    };
    // Files that were joined have a byte-order mark in the middle.
    let id = text.trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
    let problem = if id.contains('\t') {
        "has a tab: pick a field with --column"
    } else if id.contains(char::is_control) {
        "has a control character: save the file as UTF-8 text"
    } else if id.starts_with('"') && id.len() < text.len() {
        "has a space outside its quotes"
    } else if id.contains('+') && id.contains(['E', 'e']) && id.parse::<f64>().is_ok() {
        "is a number that a spreadsheet has rounded: export the column as text"
    } else if is_whole_number_with_point(id) {
        "is a whole number written with a point: export it without one, or pass --raw if the id has it"
    } else {
        return Ok(id.as_bytes());
    };
    bail!("{} {problem}", excerpt(cell))
}

/// As a data frame writes a column of integers that has a gap.
fn is_whole_number_with_point(id: &str) -> bool {
    id.split_once('.').is_some_and(|(whole, fraction)| {
        whole.parse::<i128>().is_ok()
            && !fraction.is_empty()
            && fraction.bytes().all(|digit| digit == b'0')
    })
}

pub fn excerpt(text: &[u8]) -> String {
    const LONGEST: usize = 100;
    let more = if text.len() > LONGEST { "..." } else { "" };
    format!("\"{}{more}\"", printable(&text[..text.len().min(LONGEST)]))
}

#[cfg(test)]
#[path = "ids_tests.rs"]
mod tests;
