//! Tables and their values, the same from every database.

use std::fmt;

/// One value for each of a table's columns; `None` for NULL. An integer is in decimal, text is UTF-8
/// with no padding, a UUID is lower-case with dashes, and binary is itself.
pub type Row = Vec<Option<Vec<u8>>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub schema: String,
    pub name: String,
    pub columns: Vec<Column>,
    pub primary_key: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    /// The log leaves it out.
    pub is_generated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Integer {
        is_unsigned: bool,
    },
    Text {
        is_padded: bool,
        is_latin1: bool,
        ignores_case: bool,
    },
    Uuid,
    Binary {
        fixed_length: Option<usize>,
    },
    /// With the database's name for it.
    Other(String),
}

impl Table {
    /// The same table, to which `Template::bind` adds the columns that are read.
    pub fn without_columns(&self) -> Self {
        Self { columns: Vec::new(), ..self.clone() }
    }

    /// Whether this has every column of `selection`, unchanged.
    pub fn covers(&self, selection: &Self) -> bool {
        selection.columns.iter().all(|column| self.columns.contains(column))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.schema, self.name)
    }
}

pub(crate) fn unpadded(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)]
}
