//! What a database may send in its log: no panic, no hang, and only whole rows.
#![no_main]

use dblog::mysql::verdicts::{Catalog, Followed, Reach};
use dblog::mysql::{rows::Layout, statements::Name};
use dblog::postgres::pgoutput::{Decoder, Targets};
use dblog::{Column, Event, Kind, Row, Source, Table};
use libfuzzer_sys::fuzz_target;
use mysql_common::binlog::BinlogCtx;
use mysql_common::binlog::consts::BinlogVersion;
use mysql_common::binlog::events::{FormatDescriptionEvent, RowsEventData, TableMapEvent};
use mysql_common::io::ParseBuf;

/// Parts one message from the next.
const BREAK: u8 = 0xfe;

fn table() -> Table {
    let kinds = [
        ("a", Kind::Integer { is_unsigned: false }),
        ("b", Kind::Text { is_padded: true, is_latin1: true, ignores_case: false }),
        ("c", Kind::Binary { fixed_length: Some(16) }),
    ];
    let columns = kinds.map(|(name, kind)| Column { name: name.into(), kind, is_generated: false });
    Table { schema: "s".into(), name: "t".into(), columns: columns.into(), indexes: Vec::new() }
}

fn assert_whole(old: &Option<Row>, new: &Option<Row>) {
    assert!(old.is_some() || new.is_some());
    assert!(old.iter().chain(new).all(|row| row.len() == 3));
}

fn postgres(input: &[u8]) {
    let (mut decoder, mut targets, mut events) = (Decoder::default(), Targets::new(1, []), Vec::new());
    targets.add(7, 0, &table());
    decoder.retarget(targets);
    for message in input.split(|byte| *byte == BREAK) {
        decoder.decode(message, 0, &mut events);
    }
    for event in events {
        if let Event::Change { old, new, .. } = event {
            assert_whole(&old, &new);
        }
    }
}

/// A TABLE_MAP for the columns `a`, `b`, `c` and one more, then an UPDATE_ROWS event. The input has
/// their types, their metadata and the rows; the frame around those is the driver's to parse.
fn mysql(input: &[u8]) -> Option<()> {
    let (types, rest) = input.split_at_checked(4)?;
    let (metadata, rows) = rest.split_at_checked(8)?;
    let names = b"\x0f\x04\x08\x01a\x01b\x01c\x01x";
    let map = [b"\x07\0\0\0\0\0\0\0\x01s\0\x01t\0\x04", types, b"\x08", metadata, names].concat();
    let rows = [b"\x07\0\0\0\0\0\0\0\x02\0\x04", rows].concat();
    let format = FormatDescriptionEvent::new(BinlogVersion::Version4);
    let context = |body: &[u8]| BinlogCtx::new(body.len(), &format, 0);
    let map: TableMapEvent = ParseBuf(&map).parse(context(&map)).expect("the frame is well made");
    let rows = RowsEventData::UpdateRowsEvent(ParseBuf(&rows).parse(context(&rows)).ok()?);
    let changes = Layout::of(&map, &table())?.changes(&rows)?;
    changes.iter().for_each(|(old, new)| assert_whole(old, new));
    Some(())
}

struct Blind;

impl Catalog for Blind {
    fn column_type(&mut self, _: &Name, _: &str) -> anyhow::Result<Option<String>> {
        Ok(None)
    }

    fn reach(&mut self, _: &Name) -> anyhow::Result<Reach> {
        Ok(Reach::Hidden)
    }

    fn is_native(&mut self, _: &str) -> anyhow::Result<bool> {
        Ok(false)
    }

    fn forget(&mut self) {}
}

fn statement(sql: &[u8]) {
    let source = Source { names: vec!["t".parse().unwrap()], tables: vec![table()] };
    let followed = Followed { sources: vec![source], schema: "s".into(), ..Followed::default() };
    followed.judge(sql, "s", &mut Blind).unwrap();
}

fuzz_target!(|input: &[u8]| match input {
    [b'P', rest @ ..] => postgres(rest),
    [b'M', rest @ ..] => drop(mysql(rest)),
    _ => statement(input),
});
