use super::*;
use std::io::repeat;

fn read(input: impl Read, format: Format) -> Result<Vec<String>, String> {
    let mut found = Vec::new();
    let keep = |id: &[u8]| {
        found.push(printable(id));
        Ok(())
    };
    let tally = Ids::new(input, format)
        .and_then(|ids| ids.for_each(keep))
        .map_err(|error| format!("{error:#}"))?;
    // A list's first id is taken last.
    let first = found.iter().position(|id| *id == printable(&tally.first));
    found.rotate_left(first.unwrap_or(0));
    Ok(found)
}

fn id_column() -> Format {
    Format { column: Some("id".into()), is_raw: false }
}

fn encodings(text: &str) -> [Vec<u8>; 6] {
    let marked = format!("\u{feff}{text}");
    [
        text.into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
    ]
}

#[test]
fn a_list_gives_the_same_ids_however_it_was_saved() {
    for list in [
        "007\né2\na:3\n",
        "007\né2\na:3",
        "\n\n007\n   \né2\n\na:3\n\n",
        "\"007\"\n\"é2\"\n\"a:3\"\n",
        " 007\t\né2\u{a0}\n\u{feff}a:3\n",
        "007,,\né2,,\n,,\na:3,,\n",
    ] {
        for bytes in encodings(list) {
            assert_eq!(
                read(&bytes[..], Format::default()).unwrap(),
                ["007", "é2", "a:3"],
                "{bytes:?}"
            );
        }
    }
}

#[test]
fn a_table_gives_the_same_ids_however_it_was_saved() {
    for table in [
        "note,id\nx,a07\ny,é2\n",
        "id\na07\né2\n",
        "\"note\",\"id\"\n\"a, \"\"b\"\"\nc\",\"a07\"\n\"\",\"é2\"",
        "note;id\n1,5;a07\ny;é2\n",
        "note\tid\n\ta07\ny\té2\n",
        "note|id\nx|a07\ny|é2\n",
        "sep=;\nOrders, by id\n\nnote;id\nx;a07\n;\ny;é2\n",
        "Note , ID ,more\nx, a07\ny,é2 ,z,,\n",
        "note,id\nx,a07\nnote,id\ny,é2\n",
        "ID,id\n1,a07\n2,é2\n",
    ] {
        for bytes in encodings(table) {
            assert_eq!(
                read(&bytes[..], id_column()).unwrap(),
                ["a07", "é2"],
                "{table:?} {bytes:?}"
            );
        }
    }
}

#[test]
fn only_the_id_column_has_to_be_utf_8() {
    assert_eq!(read(&b"id,name\n1,caf\xe9\n"[..], id_column()).unwrap(), ["1"]);
}

#[test]
fn rows_that_straddle_the_buffers_are_whole() {
    let ids: Vec<String> = (0..30_000).map(|id| format!("id-{id}")).collect();
    let rows: String = ids.iter().map(|id| format!("\"a\r\nb\",{id}\r\n")).collect();
    assert_eq!(read(format!("note,id\r\n{rows}").as_bytes(), id_column()).unwrap(), ids);
}

#[test]
fn raw_lines_are_taken_as_they_are() {
    let ids = read(&b" a, \"b\" \r\n\n\"c\n\xe9\t;\n"[..], Format { column: None, is_raw: true })
        .unwrap();
    assert_eq!(ids, [" a, \"b\" ", "\"c", r"\xe9\t;"]);
}

#[test]
fn a_raw_column_is_unquoted_and_no_more() {
    let ids = read(&b"note,id\nx,1.0\ny,\" a,b\"\n"[..], Format { is_raw: true, ..id_column() });
    assert_eq!(ids.unwrap(), ["1.0", " a,b"]);
}

#[test]
fn rows_with_an_empty_id_are_counted_but_blank_ones_are_not() {
    let ids = Ids::new(&b"id,note\n1,a\n,b\n,\n\n"[..], id_column()).unwrap();
    let tally = ids.for_each(|_| Ok(())).unwrap();
    assert_eq!((tally.ids, tally.rows_without_id), (1, 1));
}

#[test]
fn doubtful_input_is_refused_with_its_line_and_cause() {
    let lists: [(&[u8], &str); 8] = [
        (b"1\r\n\r\n2,paid\r\n", "line 3: it has several fields"),
        (b"1;paid\n", "line 1: it has several fields"),
        (b"1\tpaid\n", r#"line 1: "1\tpaid" has a tab"#),
        (b"1\n\"2\n3\n", "line 2 opens a quote that is not closed"),
        (b"caf\xe9\n", r#"line 1: "caf\xe9" is not UTF-8"#),
        (b"1\x002\x00\n\x00", "has a control character"),
        (b"1.23457E+18\n", "a spreadsheet may have rewritten"),
        (b" \"1\"\n", r#"line 1: ""1"" has """#),
    ];
    let tables: [(&[u8], &str); 7] = [
        (b"key,note\n1,a\n", r#"no column is named "id"; the first line is "key,note""#),
        (b"id,note\n1001.0,a\n", r#"line 2: "1001.0" is a number that a spreadsheet"#),
        (b"id,id\n1,2\n", r#"2 columns are named "id""#),
        (b"note,id\na,b,1\n", "line 2: the header has 2 fields, but this row has 3"),
        (b"note,id\n\"a\nb\",1\ncut", "line 4: the header has 2 fields, but this row has 1"),
        (b"id,note\n1,\"a\n2,b\n", "line 2 opens a quote that is not closed"),
        (b"id,note\n1,\"a\n2,\"b\n3,c\n", "line 2 opens a quote that is not closed"),
    ];
    let lists = lists.map(|(input, cause)| (read(input, Format::default()), cause));
    let tables = tables.map(|(input, cause)| (read(input, id_column()), cause));
    for (outcome, cause) in lists.into_iter().chain(tables) {
        assert!(outcome.as_ref().is_err_and(|error| error.contains(cause)), "{cause}: {outcome:?}");
    }
}

#[test]
fn a_shells_heading_and_count_are_no_ids() {
    for (table, has_one_column) in [
        ("  id  \n------\n    7\n 1001\n(2 rows)\n\n", true),
        ("id\n7\n1001\n(2 Zeilen)\n", true),
        ("id  \n----\n7   \n1001\n", true),
        (" note |  id  \n------+------\n paid |    7\n a b  | 1001\n(2 rows)\n\n", false),
    ] {
        for bytes in encodings(table) {
            assert_eq!(read(&bytes[..], id_column()).unwrap(), ["7", "1001"], "{table}");
            let as_list = read(&bytes[..], Format::default()).ok();
            assert_eq!(as_list, has_one_column.then(|| vec!["7".into(), "1001".into()]), "{table}");
        }
    }
}

#[test]
fn what_is_not_known_to_be_a_list_of_ids_is_refused() {
    const FOREIGN: &str = "but a bare id has only";
    const UNLIKE: &str = "is unlike the other ids";
    let long = "0b9e4f0e6a3c4c579a573f2f1f6f00010b9e4f0e6a3c4c579a573f2f1f6f";
    let broken = format!("{long}\n0a   \n\n{long}\n0b   \n");
    for (text, cause) in [
        ("+----+\n| id |\n+----+\n| 7  |\n+----+\n", FOREIGN),
        ("┌────┐\n│ id │\n├────┤\n│ 7  │\n└────┘\n", FOREIGN),
        ("***** 1. row *****\nid: 7\n", FOREIGN),
        ("-[ RECORD 1 ]\nid | 7\n", r#"line 2: "id | 7" has " ""#),
        ("id|7\n", r#"line 1: "id|7" has "|""#),
        ("31|1\n32|1\n", FOREIGN),
        ("ann paid\nbob new\n", FOREIGN),
        ("{7}\n", FOREIGN),
        ("{7,31}\n", "several fields"),
        ("\"{7,31}\"\n", FOREIGN),
        ("\"7,31\"\n", FOREIGN),
        (" array_agg \n-----------\n {7}\n(1 row)\n", FOREIGN),
        ("'ann'\n'bob'\n", FOREIGN),
        ("{\"id\":7}\n{\"id\":31}\n", FOREIGN),
        ("<TR><TD>7</TD>\n</TR>\n", FOREIGN),
        ("(7)\n(31)\n", FOREIGN),
        ("ann\nb\\\\ob\n", FOREIGN),
        ("ann\nbob\n----\n", "has no letter or digit"),
        ("id\n7\n31\n", r#"line 1: "id" is unlike"#),
        ("7\n31\nNULL\n", r#"line 3: "NULL" is unlike"#),
        ("id\n0b9e-4f0e\n1b9e-4f0e\n", UNLIKE),
        (" 0b9e4f0e-6a3c-4c57-9a57-3f2f.\n.1f6f0001\n", "parts of a broken line"),
        (&broken, "line 2 looks like the rest of the line above"),
        ("id\n----\n7\n(1 row)\nid\n----\n8\n", "more follows the count"),
        ("id\n----\na+\nb\n(1 row)\n", "it counts 1 rows, but 2 came"),
        ("7\n\"1,001\"\n", r#"line 2: "1,001" has ",""#),
        ("1.234.567\n", "may have rewritten"),
        ("99999\n1e+05\n", "may have rewritten"),
    ] {
        // Empty lines are not told apart where lines end with CR alone.
        for bytes in encodings(text).into_iter().filter(|it| !it.ends_with(b"\r")) {
            let error = read(&bytes[..], Format::default()).expect_err(text);
            assert!(error.contains(cause) && error.contains("--from"), "{text}: {error}");
        }
        assert!(read(text.as_bytes(), Format { column: None, is_raw: true }).is_ok());
    }
}

#[test]
fn records_with_a_field_on_each_line_are_no_column() {
    for (text, cause) in [
        ("id,7\nnote,paid\nid,31\nnote,new\n", "line 3: the column's name comes again"),
        ("id,ann\nnote,paid\n", "could be the names of columns"),
        ("-[ RECORD 1 ]\nid      | 7\nuser_id | 31\n", "could be the names of columns"),
    ] {
        let error = read(text.as_bytes(), id_column()).expect_err(text);
        assert!(error.contains(cause) && error.contains("--raw"), "{text}: {error}");
    }
}

#[test]
fn ids_with_punctuation_of_their_own_are_kept() {
    for list in [
        "YQ==\n+/8=\n-_a",
        "-1\n-2",
        "+15550100\n+15550101",
        "192.168.100.200\n10.0.0.1\nv1.0",
        "a@b.example\nc+d@e.example\n/e/f/",
        "acme:7\nacme:31",
        "注文\nहिन्दी\ne\u{301}",
        "12345678\n1e345678\nabcdefab",
        "0b9e4f0e-6a3c-4c57-9a57\n1b9e4f0e-6a3c-4c57-9a57\n\n2b9e4f0e-6a3c-4c57-9a57",
    ] {
        let lines = Vec::from_iter(list.lines().filter(|line| !line.is_empty()).map(printable));
        assert_eq!(read(list.as_bytes(), Format::default()).unwrap(), lines);
    }
}

#[test]
fn an_endless_row_is_refused() {
    assert!(read(repeat(b'1'), Format::default()).unwrap_err().contains("over 1 MiB"));
    assert!(read(repeat(b','), Format::default()).unwrap_err().contains("over 65536 fields"));
}
