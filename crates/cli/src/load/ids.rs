//! The ids in a list or a table.
//!
//! An id that is misread makes a real row ABSENT, so whatever is doubtful stops the load.

use super::frame::Frame;
use super::likeness::Likeness;
use super::rows::Rows;
use super::spelling::{ensure_text_id, excerpt, is_whole_number, trimmed};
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
        let (mut frame, mut likeness) = (Frame::default(), Likeness::default());
        // A list's first line waits to the end, since a later one may show that it is a heading.
        let mut held: Option<(Vec<u8>, u64)> = None;
        while self.rows.advance().map_err(unreadable)? {
            let line = self.rows.line();
            let first = held.as_ref().map(|(first, _)| &first[..]);
            if (!self.is_raw && self.is_blank_from(0))
                || self.is_heading_or_count(&mut frame, &tally, first).map_err(at(line))?
            {
                continue;
            }
            let id = self.id().map_err(at(line))?;
            self.ensure_quotes_hide_no_id(id).map_err(at(line))?;
            if id.is_empty() {
                tally.rows_without_id += u64::from(!self.is_blank_from(0));
                continue;
            }
            if !self.is_raw {
                likeness.note_length(id.len(), line, self.rows.follows_empty_line());
                if self.header.is_none() && held.is_none() {
                    held = Some((id.to_vec(), line));
                    continue;
                }
                likeness.admit(id, line).map_err(at(line))?;
            }
            tally.count(id);
            take(id)?;
        }
        if let Some((first, line)) = held.filter(|_| !frame.has_heading()) {
            likeness.admit(&first, line).map_err(at(line))?;
            take(&first)?;
            (tally.ids, tally.first) = (tally.ids + 1, first);
        }
        let is_first_of_two = matches!(self.header, Some(Header { column: 0, width: 2, .. }));
        likeness.ensure_one_kind(is_first_of_two).map_err(unreadable)?;
        Ok(tally)
    }

    /// The header again, the line under a heading, or the count under the rows.
    fn is_heading_or_count(
        &self,
        frame: &mut Frame,
        tally: &Tally,
        first_line: Option<&[u8]>,
    ) -> Result<bool> {
        if self.is_raw {
            return Ok(false);
        }
        let heading = first_line.or(self.header.map(|_| &self.name[..]));
        let text = self.rows.field(0).filter(|_| self.rows.field_count() == 1).unwrap_or_default();
        Ok(frame.takes(text.trim_ascii(), heading, tally.ids + tally.rows_without_id)?
            || (self.header.is_some() && self.repeats_header()))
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
            let id = trimmed(first);
            ensure!(
                self.is_blank_from(1) && !id.contains(&b';'),
                "it has several fields: pick one with --column, or pass --raw if this is one id"
            );
            return Ok(id);
        };
        match self.rows.field(column) {
            Some(cell) if self.is_blank_from(width) && self.is_raw => Ok(cell),
            Some(cell) if self.is_blank_from(width) => {
                ensure!(
                    trimmed(cell) != self.name,
                    "the column's name comes again, as in records that have a field on each line"
                );
                Ok(trimmed(cell))
            }
            None if self.is_blank_from(0) => Ok(b""),
            _ => bail!("the header has {width} fields, but this row has {count}"),
        }
    }

    /// A shell's output is not CSV, so two stray quotes in it can take cells or whole rows for text.
    fn ensure_quotes_hide_no_id(&self, id: &[u8]) -> Result<()> {
        let Some((row, header)) = self.rows.quoted().zip(self.header) else { return Ok(()) };
        let is_another_id = |cell: &[u8]| match is_whole_number(id) {
            _ if cell == trimmed(id) => false,
            true => is_whole_number(cell),
            false if self.is_raw => !cell.is_empty() && !cell.contains(&b'"'),
            false => is_whole_number(cell) || ensure_text_id(cell).is_ok(),
        };
        let is_another_row = |line: &&[u8]| {
            let cells = Vec::from_iter(line.split(|byte| *byte == header.delimiter));
            cells.len() >= header.width && is_another_id(trimmed(cells[header.column]))
        };
        let lines = Vec::from_iter(row.trim_ascii().split(|byte| b"\r\n".contains(byte)));
        ensure!(
            self.rows.field_count() >= header.width
                && (lines.len() == 1 || !lines.iter().any(is_another_row)),
            "its quotes enclose what may be other cells or rows, as in output that is not CSV"
        );
        Ok(())
    }

    fn is_blank_from(&self, field: usize) -> bool {
        field >= self.rows.field_count()
            || self.rows.fields().skip(field).all(|cell| cell.trim_ascii().is_empty())
    }
}

fn at(line: u64) -> impl Fn(Error) -> Error {
    move |problem| unreadable(problem.context(format!("line {line}")))
}

fn unreadable(problem: Error) -> Error {
    anyhow!(
        "{problem:#}. Read the table itself with --from, or export bare ids, one a line. \
         If the ids really are spelt so, pass --raw"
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

#[cfg(test)]
#[path = "ids_tests.rs"]
mod tests;
