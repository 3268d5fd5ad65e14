//! How an id or a tag is spelt from a row, such as `$tenant:${code:lower}`.
//!
//! Scans and logged changes both go through here, so they cannot disagree.

use crate::{Column, Kind, Row, Table};
use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use std::sync::LazyLock;
use std::{fmt, str::FromStr};
use uuid::Uuid;

/// `$$`, `$name`, `${name}`, `${name:form}`, a stray `$`, or plain text.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:(\$)|(\w+)|\{([^}:]+)(?::([^}]*))?\})|([^$]+)|\$").expect("a valid pattern")
});

const ANY_TEXT: &str = "(?s-u:.*)";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Exact,
    Lower,
    Upper,
    Hex,
    Uuid,
}

#[derive(Clone, Debug, PartialEq)]
enum Piece<C> {
    Text(String),
    Column(C),
}

#[derive(Clone, Debug)]
pub struct Template {
    text: String,
    pieces: Vec<Piece<(String, Option<Form>)>>,
}

/// A template whose columns have been found in a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Spelling {
    pieces: Vec<Piece<(usize, Form)>>,
    pattern: String,
}

impl FromStr for Template {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let piece = |found: regex::Captures| {
            let part = |index| found.get(index).map(|part| part.as_str().to_owned());
            if let Some(text) = part(1).or(part(5)) {
                return Ok(Piece::Text(text));
            }
            let column = part(2).or(part(3));
            let column =
                column.context("a $ starts $column or ${column}; write $$ for a dollar")?;
            Ok(Piece::Column((column, part(4).as_deref().map(Form::named).transpose()?)))
        };
        ensure!(!text.is_empty(), "it is empty");
        let pieces = PIECE.captures_iter(text).map(piece).collect::<Result<_>>()?;
        Ok(Self { text: text.to_owned(), pieces })
    }
}

impl fmt::Display for Template {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Template {
    /// A template, or just a column's name. Text with no column would be the id of every row.
    pub fn id(text: &str) -> Result<Self> {
        let template: Self = text.parse()?;
        match template.pieces.iter().any(|piece| matches!(piece, Piece::Column(_))) {
            true => Ok(template),
            false => Ok(Self::column(text)),
        }
    }

    pub fn primary_key(table: &Table) -> Result<Self> {
        match table.primary_key() {
            [column] => Ok(Self::column(column)),
            [] => bail!("{table} has no primary key: name the id's column"),
            many => bail!(
                "the primary key of {table} has several columns: say how the id is spelt, \
                 such as '${}'",
                many.join(":$")
            ),
        }
    }

    pub fn column(name: &str) -> Self {
        Self { text: format!("${name}"), pieces: vec![Piece::Column((name.to_owned(), None))] }
    }

    /// Adds the columns that it needs to `selection`. The spelling takes rows of that.
    pub fn bind(&self, table: &Table, selection: &mut Table) -> Result<Spelling> {
        let (mut pieces, mut pattern) = (Vec::new(), String::new());
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => {
                    pattern += &regex::escape(text);
                    pieces.push(Piece::Text(text.clone()));
                }
                Piece::Column((name, form)) => {
                    let column = find(table, name)?;
                    let (form, shape) = Form::suit(*form, column)
                        .with_context(|| format!("the column {} of {table}", column.name))?;
                    let known = selection.columns.iter().position(|known| known == column);
                    let index = known.unwrap_or_else(|| {
                        selection.columns.push(column.clone());
                        selection.columns.len() - 1
                    });
                    pattern += shape;
                    pieces.push(Piece::Column((index, form)));
                }
            }
        }
        Ok(Spelling { pieces, pattern })
    }
}

fn find<'a>(table: &'a Table, name: &str) -> Result<&'a Column> {
    let exact = table.columns.iter().find(|column| column.name == name);
    let similar = || table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
    exact.or_else(similar).with_context(|| {
        let names: Vec<_> = table.columns.iter().map(|column| &*column.name).collect();
        format!("{table} has no column {name}; it has {}", names.join(", "))
    })
}

impl Form {
    fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "exact" => Self::Exact,
            "lower" => Self::Lower,
            "upper" => Self::Upper,
            "hex" => Self::Hex,
            "uuid" => Self::Uuid,
            _ => bail!("{name:?} is no form; there are exact, lower, upper, hex and uuid"),
        })
    }

    /// With a pattern for what comes out. A guess at the form could turn every real row away.
    fn suit(stated: Option<Self>, column: &Column) -> Result<(Self, &'static str)> {
        const UUID: &str = "[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}";
        let name = &column.name;
        let form = stated.unwrap_or(Self::Exact);
        let shape = match (&column.kind, stated) {
            (Kind::Other(kind), _) => {
                bail!("its type is {kind}; only integers, text, UUIDs and binary can be spelt")
            }
            (Kind::Binary { .. }, Some(Self::Hex)) => "[[:xdigit:]]*",
            (Kind::Binary { fixed_length: None | Some(16) }, Some(Self::Uuid)) => UUID,
            (Kind::Binary { .. }, _) => bail!(
                "it is binary: say how the application spells it, with '${{{name}:hex}}' or, \
                 for 16 bytes, '${{{name}:uuid}}'"
            ),
            (_, Some(Self::Hex | Self::Uuid)) => bail!("hex and uuid are for binary columns"),
            (Kind::Text { ignores_case: true, .. }, None) => bail!(
                "it ignores case, so the database finds a row under spellings that the cache \
                 tells apart. Say which one the application always uses: '${{{name}:lower}}', \
                 '${{{name}:upper}}', or '${{{name}:exact}}' for the stored one"
            ),
            (Kind::Text { .. }, _) => ANY_TEXT,
            (Kind::Integer { .. }, _) => "(?:0|-?[1-9][0-9]{0,19})",
            (Kind::Uuid, _) => UUID,
        };
        Ok((form, shape))
    }

    fn write(self, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Exact => out.extend(value),
            Self::Lower => out.extend(String::from_utf8_lossy(value).to_lowercase().bytes()),
            Self::Upper => out.extend(String::from_utf8_lossy(value).to_uppercase().bytes()),
            Self::Hex => out.extend(hex::encode(value).bytes()),
            Self::Uuid => out.extend(Uuid::from_slice(value).ok()?.to_string().bytes()),
        }
        Some(())
    }
}

fn escape_part(out: &mut Vec<u8>, start: usize) {
    for byte in out.split_off(start) {
        match byte {
            b'%' => out.extend(b"%25"),
            b':' => out.extend(b"%3A"),
            _ => out.push(byte),
        }
    }
}

impl Spelling {
    /// `None` if a column that it uses is NULL, or is meant as a UUID and has not 16 bytes.
    pub fn of(&self, row: &Row) -> Option<Vec<u8>> {
        self.spell(row, |_, _| {})
    }

    /// `finish` is given the text so far, and where the last column's begins.
    fn spell(&self, row: &Row, finish: impl Fn(&mut Vec<u8>, usize)) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => out.extend(text.bytes()),
                Piece::Column((index, form)) => {
                    let start = out.len();
                    form.write(row.get(*index)?.as_ref()?, &mut out)?;
                    finish(&mut out, start);
                }
            }
        }
        Some(out)
    }

    /// As an id. Python spells a tuple by joining its parts with colons, and escapes `%` and `:` in
    /// each. So a row may have that spelling too.
    pub fn ids_of(&self, row: &Row) -> impl Iterator<Item = Vec<u8>> + use<> {
        let has_parts =
            self.pieces.iter().any(|it| matches!(it, Piece::Text(text) if text.contains(':')));
        let plain = self.of(row);
        let escaped = has_parts.then(|| self.spell(row, escape_part)).flatten();
        let escaped = escaped.filter(|it| Some(it) != plain.as_ref());
        plain.into_iter().chain(escaped)
    }

    /// Whether no two rows of `selection` can have the same result.
    pub fn is_unique_in(&self, selection: &Table) -> bool {
        selection
            .indexes
            .iter()
            .any(|index| index.is_unique && self.uses_all(selection, &index.columns))
    }

    pub fn uses_all(&self, selection: &Table, columns: &[String]) -> bool {
        let name = |piece: &Piece<(usize, Form)>| match piece {
            Piece::Column((index, _)) => selection.columns.get(*index).map(|it| &it.name),
            Piece::Text(_) => None,
        };
        let used = Vec::from_iter(self.pieces.iter().filter_map(name));
        columns.iter().all(|column| used.contains(&column))
    }

    /// A regular expression, over bytes, that all its results match.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// Whether its results have no shape that would tell them from other text.
    pub fn has_free_text(&self) -> bool {
        self.pattern.contains(ANY_TEXT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spell(template: &str) -> Result<Option<String>> {
        let text = |ignores_case| Kind::Text { is_padded: false, is_latin1: false, ignores_case };
        let cells: [(_, _, Option<&[u8]>); 6] = [
            ("id", Kind::Integer { is_unsigned: false }, Some(b"-7")),
            ("Code", text(true), Some("Été".as_bytes())),
            ("odd name", text(false), Some(b"a\nb")),
            ("raw", Kind::Binary { fixed_length: Some(16) }, Some(&[0xab; 16])),
            ("price", Kind::Other("numeric".into()), Some(b"7.00")),
            ("parent", Kind::Uuid, None),
        ];
        let column = |(name, kind, _): &(&str, Kind, _)| Column {
            name: name.to_string(),
            kind: kind.clone(),
            is_generated: false,
        };
        let columns = cells.iter().map(column).collect();
        let table = Table { schema: "s".into(), name: "t".into(), columns, indexes: vec![] };
        let mut selection = table.without_columns();
        let spelling = Template::id(template)?.bind(&table, &mut selection)?;
        let value = |column: &Column| cells.iter().find(|it| it.0 == column.name)?.2.map(Vec::from);
        let spelt = spelling.of(&selection.columns.iter().map(value).collect());
        let pattern = regex::bytes::Regex::new(&format!("^{}$", spelling.pattern()))?;
        assert!(spelt.as_ref().is_none_or(|spelt| pattern.is_match(spelt)));
        Ok(spelt.map(|spelt| String::from_utf8(spelt).unwrap()))
    }

    #[test]
    fn columns_and_text_are_joined() {
        for (template, spelt) in [
            ("id", "-7"),
            ("$id:$id", "-7:-7"),
            ("($$${id}x)", "($-7x)"),
            ("${code:lower}/${Code:upper}/${code:exact}", "été/ÉTÉ/Été"),
            ("odd name", "a\nb"),
            ("${raw:hex}", &"ab".repeat(16)),
            ("${raw:uuid}", "abababab-abab-abab-abab-abababababab"),
        ] {
            assert_eq!(spell(template).unwrap().as_deref(), Some(spelt));
        }
        assert_eq!(spell("$id:$parent").unwrap(), None);
    }

    #[test]
    fn what_could_be_spelt_two_ways_is_refused() {
        for (template, cause) in [
            ("code", "ignores case"),
            ("raw", "it is binary"),
            ("price", "its type is numeric"),
            ("${id:hex}", "for binary columns"),
            ("${id:octal}", "no form"),
            ("${id", "write $$"),
            ("$nope", "no column nope; it has id, Code"),
        ] {
            let error = format!("{:#}", spell(template).unwrap_err());
            assert!(error.contains(cause), "{template}: {error}");
        }
    }
}
