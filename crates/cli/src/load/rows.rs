//! CSV rows of bounded size. A row that the parser would have to guess at is an error.

use anyhow::{Context, Result, bail, ensure};
use csv_core::{ReadRecordResult, ReaderBuilder};
use std::io::BufRead;

const LONGEST_ROW: usize = 1 << 20;
const MOST_FIELDS: usize = 1 << 16;

pub struct Rows<R> {
    input: R,
    parser: csv_core::Reader,
    /// The current row as it was written, and the line that it starts on.
    written: Vec<u8>,
    line: u64,
    /// Where the last row's text ended, and whether an empty line has come since.
    end_line: u64,
    follows_empty_line: bool,
    /// Its fields, end to end, and where each ends.
    text: Vec<u8>,
    ends: Vec<usize>,
    field_count: usize,
}

impl<R: BufRead> Rows<R> {
    /// With no delimiter, quotes mean nothing either.
    pub fn new(input: R, delimiter: Option<u8>) -> Self {
        let parser = ReaderBuilder::new()
            .delimiter(delimiter.unwrap_or(b'\0'))
            .quoting(delimiter.is_some())
            .build();
        let (text, ends) = (vec![0; LONGEST_ROW + 1], vec![0; MOST_FIELDS]);
        Self {
            input,
            parser,
            written: Vec::new(),
            line: 1,
            end_line: 0,
            follows_empty_line: false,
            text,
            ends,
            field_count: 0,
        }
    }

    /// Moves to the next row. False at the end of the input.
    pub fn advance(&mut self) -> Result<bool> {
        let mut length = 0;
        self.field_count = 0;
        self.written.clear();
        self.line = self.parser.line();
        loop {
            let input = self.input.fill_buf().context("cannot read the input")?;
            let (text, ends) = (&mut self.text[length..], &mut self.ends[self.field_count..]);
            let (outcome, taken, bytes, fields) = self.parser.read_record(input, text, ends);
            let mut written = &input[..taken];
            while let (true, [end @ (b'\r' | b'\n'), rest @ ..]) =
                (self.written.is_empty(), written)
            {
                self.line += u64::from(*end == b'\n');
                written = rest;
            }
            self.written.extend_from_slice(written);
            self.input.consume(taken);
            length += bytes;
            self.field_count += fields;
            match outcome {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::End => return Ok(false),
                ReadRecordResult::Record => {
                    self.follows_empty_line = self.line > self.end_line + 1;
                    self.end_line = self.parser.line() - u64::from(self.written.ends_with(b"\n"));
                    return self.check_quotes().map(|()| true);
                }
                ReadRecordResult::OutputFull => {
                    bail!("line {} starts a row of over 1 MiB: is a quote left open?", self.line)
                }
                ReadRecordResult::OutputEndsFull => {
                    bail!("line {} has over {MOST_FIELDS} fields", self.line)
                }
            }
        }
    }

    /// After a stray quote the parser takes the rows that follow for one field, losing their ids.
    fn check_quotes(&self) -> Result<()> {
        if !self.written.contains(&b'"') {
            return Ok(());
        }
        let written = String::from_utf8_lossy(&self.written);
        for field in self.fields().filter(|field| field.contains(&b'\n') || field.contains(&b'\r'))
        {
            let quoted = format!("\"{}\"", String::from_utf8_lossy(field).replace('"', "\"\""));
            ensure!(
                written.contains(&quoted),
                "line {} opens a quote that is not closed",
                self.line
            );
        }
        Ok(())
    }

    /// The row as it was written, if it has a quote.
    pub fn quoted(&self) -> Option<&[u8]> {
        self.written.contains(&b'"').then_some(&self.written)
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn follows_empty_line(&self) -> bool {
        self.follows_empty_line
    }

    pub fn field(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends[..self.field_count].get(index)?;
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        Some(&self.text[start..end])
    }

    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.field_count).filter_map(|index| self.field(index))
    }

    pub fn field_count(&self) -> usize {
        self.field_count
    }
}
