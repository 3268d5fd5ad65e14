//! Tables and their values, the same from every database.

use std::fmt;

/// One value for each of a table's columns; `None` for NULL. An integer is in decimal, text is UTF-8
/// with no padding, a UUID is lower-case with dashes, and binary is itself.
pub type Row = Vec<Option<Vec<u8>>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub schema: String,
    pub name: String,
    pub columns: Vec<Column>,
    /// The primary key is first.
    pub indexes: Vec<Index>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    pub is_primary: bool,
    pub is_unique: bool,
    pub paging: Paging,
}

/// How well an index can be read a page at a time.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Paging {
    /// Each page would take a sort.
    None,
    /// Rows may be passed over, since they share a place, have none, or have one that SQL cannot spell.
    Rough,
    Exact,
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

    pub fn primary_key(&self) -> &[String] {
        self.indexes.iter().find(|index| index.is_primary).map_or(&[], |index| &index.columns)
    }

    /// One whose order reaches every id: a unique one, or one that has all the columns that are read.
    pub fn index_to_walk(&self) -> Option<&Index> {
        let has_all =
            |index: &Index| self.columns.iter().all(|it| index.columns.contains(&it.name));
        self.indexes.iter().find(|it| it.paging > Paging::None && (it.is_unique || has_all(it)))
    }

    pub(crate) fn exact_index(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.paging == Paging::Exact)
    }

    /// For `TableDefinition::read`. These words are stored.
    pub(crate) fn read_columns(&self) -> Vec<(String, String)> {
        let spelt = |kind: &Kind| match kind {
            Kind::Integer { is_unsigned } => format!("integer {is_unsigned}"),
            Kind::Text { is_padded, is_latin1, .. } => format!("text {is_padded} {is_latin1}"),
            Kind::Uuid => "uuid".to_owned(),
            Kind::Binary { fixed_length } => format!("binary {}", fixed_length.unwrap_or(0)),
            Kind::Other(name) => name.clone(),
        };
        self.columns.iter().map(|column| (column.name.clone(), spelt(&column.kind))).collect()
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
