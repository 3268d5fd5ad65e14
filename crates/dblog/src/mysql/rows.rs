//! Reads the wanted columns out of a row event.
//!
//! The driver's own rows rebuild every column's description for each row, and misread signs.

use super::value;
use crate::{Kind, Row, Table};
use mysql_common::binlog::events::{OptionalMetaExtractor, RowsEventData, TableMapEvent};
use mysql_common::binlog::value::BinlogValue;
use mysql_common::constants::ColumnType::{self, *};
use mysql_common::io::ParseBuf;
use mysql_common::value::Value;

/// How a table's rows are laid out, as its TABLE_MAP event says.
pub struct Layout {
    columns: Vec<Stored>,
    wanted: usize,
}

struct Stored {
    column_type: ColumnType,
    metadata: Vec<u8>,
    /// Its place in a `Row`, and its kind.
    wanted: Option<(usize, Kind)>,
}

/// A row from before a change, and from after it.
pub type Change = (Option<Row>, Option<Row>);
/// `None` for a column that the image leaves out.
type Image = Vec<Option<Option<Vec<u8>>>>;

impl Layout {
    /// `None` if the event names no columns, or has one of an unknown type.
    pub fn of(map: &TableMapEvent, table: &Table) -> Option<Self> {
        let metadata = OptionalMetaExtractor::new(map.iter_optional_meta()).ok()?;
        let mut names = metadata.iter_column_name();
        let stored = |index: u64| {
            let name = names.next()?.ok()?;
            let place = table.columns.iter().position(|column| column.name == name.name());
            let metadata = map.get_column_metadata(index as usize)?.to_vec();
            let column_type = map.get_column_type(index as usize).ok()??;
            is_sane(column_type, &metadata).then(|| Stored {
                column_type,
                metadata,
                wanted: place.map(|place| (place, table.columns[place].kind.clone())),
            })
        };
        let columns = (0..map.columns_count()).map(stored).collect::<Option<_>>()?;
        Some(Self { columns, wanted: table.columns.len() })
    }

    /// `None` if a wanted column cannot be known.
    pub fn changes(&self, event: &RowsEventData) -> Option<Vec<Change>> {
        let is_partial = matches!(event, RowsEventData::PartialUpdateRowsEvent(_));
        if is_partial || event.num_columns() != self.columns.len() as u64 {
            return None;
        }
        let [before, after] =
            [event.columns_before_image(), event.columns_after_image()].map(|bits| {
                bits.map(|bits| {
                    Vec::from_iter(bits.iter_ones().filter_map(|at| self.columns.get(at)))
                })
            });
        let (mut input, mut changes) = (ParseBuf(event.rows_data()), Vec::new());
        while !input.is_empty() {
            let left = input.len();
            let old: Option<Row> = match &before {
                Some(columns) => {
                    Some(self.image(columns, &mut input)?.into_iter().collect::<Option<_>>()?)
                }
                None => None,
            };
            let new = match &after {
                Some(columns) => {
                    // An update's image may leave out what it did not change.
                    let image = self.image(columns, &mut input)?.into_iter().enumerate();
                    let kept = |place: usize| old.as_ref()?.get(place).cloned();
                    Some(
                        image
                            .map(|(place, cell)| cell.or_else(|| kept(place)))
                            .collect::<Option<_>>()?,
                    )
                }
                None => None,
            };
            changes.push((input.len() < left).then_some((old, new))?);
        }
        Some(changes)
    }

    fn image(&self, columns: &[&Stored], input: &mut ParseBuf) -> Option<Image> {
        let nulls = input.checked_eat(columns.len().div_ceil(8))?;
        let mut image = vec![None; self.wanted];
        for (index, column) in columns.iter().enumerate() {
            let is_null = nulls[index / 8] >> (index % 8) & 1 == 1;
            match &column.wanted {
                Some((place, _)) if is_null => image[*place] = Some(None),
                Some((place, kind)) => {
                    image[*place] = Some(Some(value(kind, column.read(kind, input)?)?))
                }
                None if is_null => {}
                None => column.skip(input)?,
            }
        }
        Some(image)
    }
}

impl Stored {
    fn read(&self, kind: &Kind, input: &mut ParseBuf) -> Option<Value> {
        let Kind::Integer { is_unsigned } = kind else {
            // The column may have had another type when this was logged.
            let is_string = matches!(
                self.column_type,
                MYSQL_TYPE_STRING | MYSQL_TYPE_VARCHAR | MYSQL_TYPE_BLOB
            );
            return is_string.then(|| self.parse(input))?;
        };
        let width = integer_width(self.column_type)?;
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(input.checked_eat(width)?);
        let unused = 64 - 8 * width;
        Some(match is_unsigned {
            true => Value::UInt(u64::from_le_bytes(bytes) >> unused),
            false => Value::Int(i64::from_le_bytes(bytes) >> unused),
        })
    }

    fn parse(&self, input: &mut ParseBuf) -> Option<Value> {
        let mut rest = ParseBuf(input.0);
        let parsed = rest.parse((self.column_type, &self.metadata[..], true, false)).ok()?;
        let value = if let BinlogValue::Value(value) = parsed { value } else { Value::NULL };
        input.checked_eat(input.len() - rest.len()).map(|_| value)
    }

    /// Without parsing, where the length is plain: a column that is not wanted must not fail a row.
    fn skip(&self, input: &mut ParseBuf) -> Option<()> {
        let fraction = || self.metadata.first().map(|digits| usize::from(digits.div_ceil(2)));
        let length = match self.column_type {
            MYSQL_TYPE_TIME2 => 3 + fraction()?,
            MYSQL_TYPE_TIMESTAMP2 => 4 + fraction()?,
            MYSQL_TYPE_DATETIME2 => 5 + fraction()?,
            MYSQL_TYPE_JSON => input.checked_eat_u32_le()? as usize,
            MYSQL_TYPE_NEWDECIMAL => {
                // Four bytes hold nine digits.
                let bytes = |digits: u8| usize::from(digits / 9 * 4 + (digits % 9).div_ceil(2));
                bytes(self.metadata[0] - self.metadata[1]) + bytes(self.metadata[1])
            }
            _ => return self.parse(input).map(drop),
        };
        input.checked_eat(length).map(drop)
    }
}

fn integer_width(column_type: ColumnType) -> Option<usize> {
    match column_type {
        MYSQL_TYPE_TINY => Some(1),
        MYSQL_TYPE_SHORT => Some(2),
        MYSQL_TYPE_INT24 => Some(3),
        MYSQL_TYPE_LONG => Some(4),
        MYSQL_TYPE_LONGLONG => Some(8),
        _ => None,
    }
}

/// Whether the metadata is what the driver's parser takes for granted.
fn is_sane(column_type: ColumnType, metadata: &[u8]) -> bool {
    match (column_type, metadata) {
        (MYSQL_TYPE_NEWDECIMAL, [precision, scale]) => precision >= scale,
        (MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_TYPED_ARRAY | MYSQL_TYPE_VAR_STRING, _) => false,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_string_is_read_as_text() {
        let text = Kind::Text { is_padded: false, is_latin1: false, ignores_case: false };
        let read = |column_type, metadata: &[u8], bytes: &[u8]| {
            let column = Stored { column_type, metadata: metadata.into(), wanted: None };
            column.read(&text, &mut ParseBuf(bytes))
        };
        assert_eq!(read(MYSQL_TYPE_VARCHAR, &[9, 0], b"\x02ab"), Some(Value::Bytes(b"ab".into())));
        assert_eq!(read(MYSQL_TYPE_TIMESTAMP2, &[0], &[0, 0, 0, 7]), None);
        assert_eq!(read(MYSQL_TYPE_NEWDECIMAL, &[96, 16], &[0xbe; 64]), None);
    }
}
