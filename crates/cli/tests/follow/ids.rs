//! The log, the follower's scan and `load --from` spell every id alike, as an application would.

use crate::stage::{Stage, brand, either};
use crate::support::{cli, run};
use test_databases::{Brand, PASSWORD};
use testkit::Server;

const UUID: &str = "0f0e0d0c-0b0a-4908-8706-050403020000";

/// A column's type, its form, a value in SQL, and the id.
type Case = (&'static str, &'static str, &'static str, &'static str);

const POSTGRES: &[Case] = &[
    ("smallint", "", "-5", "-5"),
    ("bigint", "", "9223372036854775807", "9223372036854775807"),
    ("char(9)", "", "'a b'", "a b"),
    ("varchar", "", "' é\t,\"\n '", " é\t,\"\n "),
    ("uuid", "", "'0F0E0D0C0B0A49088706050403020000'", UUID),
    ("bytea", ":hex", r"'\x00ff'", "00ff"),
    ("bytea", ":uuid", r"'\x0f0e0d0c0b0a49088706050403020000'", UUID),
    ("citext", ":lower", "'Ab'", "ab"),
    ("mood", "", "'glad'", "glad"),
    ("sku", "", "'ab'", "ab"),
];
const MYSQL: &[Case] = &[
    ("tinyint", "", "-128", "-128"),
    ("mediumint", "", "-5", "-5"),
    ("mediumint unsigned", "", "16777211", "16777211"),
    ("int(8) zerofill", "", "7", "7"),
    ("bigint unsigned", "", "18446744073709551615", "18446744073709551615"),
    ("char(9) COLLATE utf8mb4_bin", "", "'a b  '", "a b"),
    ("char(200) COLLATE utf8mb4_bin", "", "'注文'", "注文"),
    ("varchar(9) COLLATE utf8mb4_bin", "", "' é\t\n '", " é\t\n "),
    ("varchar(9) COLLATE latin1_bin", "", "'é€'", "é€"),
    ("text", ":upper", "'Ab'", "AB"),
    ("binary(4)", ":hex", "x'00ff0000'", "00ff0000"),
    ("binary(16)", ":uuid", "x'0f0e0d0c0b0a49088706050403020000'", UUID),
];
const MARIADB: &[Case] = &[
    ("uuid", "", "'0f0e0d0c-0b0a-4908-8706-050403020000'", UUID),
    ("uuid", "", "'019a0d0c-0b0a-7908-8706-050403020100'", "019a0d0c-0b0a-7908-8706-050403020100"),
];

/// Columns that are not wanted, and must be stepped over.
const MYSQL_OTHERS: [(&str, &str); 15] = [
    ("decimal(31, 11)", "-12345678901234567890.5"),
    ("decimal(9, 0)", "7"),
    ("json", r#"'{"a": [1, null]}'"#),
    ("datetime(3)", "'2020-01-02 03:04:05.678'"),
    ("timestamp(6) NULL", "'2020-01-02 03:04:05'"),
    ("time(1)", "'-838:59:58.9'"),
    ("date", "'2020-01-02'"),
    ("year", "2020"),
    ("bit(9)", "b'100000001'"),
    ("enum('a', 'b')", "'b'"),
    ("set('a', 'b')", "'a,b'"),
    ("float", "1.5"),
    ("geometry", "Point(1, 2)"),
    ("longblob", "repeat('x', 70000)"),
    ("double", "NULL"),
];

#[test]
fn every_kind_of_id_has_one_spelling() {
    let server = Server::start();
    let cases =
        [either(POSTGRES, MYSQL), if brand() == Brand::MariaDb { MARIADB } else { &[] }].concat();
    let others = either(&[("numeric", "7.00")][..], &MYSQL_OTHERS);
    let columns = others.iter().enumerate().map(|(n, other)| format!("other{n} {}", other.0));
    let columns =
        columns.chain(cases.iter().enumerate().map(|(n, case)| format!("c{n} {}", case.0)));
    let types = "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('glad');
        CREATE DOMAIN sku AS char(5); ALTER ROLE guard SET bytea_output = escape;";
    let table = format!("CREATE TABLE things ({})", Vec::from_iter(columns).join(", "));
    let mut stage = Stage::new(&server, &[], &format!("{} {table}", either(types, "")));
    let id = |n: usize| format!("${{c{n}{}}}", cases[n].1);
    let cache = |n| {
        format!(
            "[[cache]]\ntable = 'things'\nprefix = 'c{n}:'\nfilter = 'f{n}'\nid = '{}'\n",
            id(n)
        )
    };
    stage.use_file(&(0..cases.len()).map(cache).collect::<String>());
    let follower = stage.set_up_and_follow();
    let assert_all = |stage: &mut Stage, filter: &str| {
        for (n, case) in cases.iter().enumerate() {
            assert!(stage.redis.passes(&format!("{filter}{n}"), case.3), "{filter} {case:?}");
        }
    };

    let values = others.iter().map(|other| other.1).chain(cases.iter().map(|case| case.2));
    stage.sql.run(format!("INSERT INTO things VALUES ({})", Vec::from_iter(values).join(", ")));
    stage.sql.run("INSERT INTO things (other0) VALUES (1)");
    follower.catch_up();
    assert_all(&mut stage, "f");
    assert_eq!(follower.repairs(), cases.len() as f64, "{}", follower.log());

    stage.redis.call(&["FLUSHALL"]);
    follower.catch_up();
    assert_all(&mut stage, "f");

    let from = stage.database.url(&format!("guard:{PASSWORD}"));
    for n in 0..cases.len() {
        let load = format!("load loaded{n} --from {from} --table things --id {}", id(n));
        run(&mut cli(&server.url(), &load), "")
            .succeeded("is gating: 1 ids")
            .succeeded("empty id: 1");
    }
    assert_all(&mut stage, "loaded");
}

#[test]
fn an_id_that_could_be_misspelt_is_refused_by_name() {
    let server = Server::start();
    let schema = either(
        "CREATE EXTENSION citext; CREATE TABLE things (a int, b int, price numeric(4, 2),
            code citext, raw bytea, PRIMARY KEY (a, b))",
        "CREATE TABLE things (a int, b int, price decimal(4, 2), code varchar(9), raw binary(16),
            wide varchar(9) CHARACTER SET utf16, PRIMARY KEY (a, b))",
    );
    let mut stage = Stage::new(&server, &[], schema);
    let from = stage.database.url(&format!("guard:{PASSWORD}"));
    let mut cases = vec![
        ("--table things", "such as '$a:$b'"),
        (
            "--table things --id price",
            either("its type is numeric(4,2)", "its type is decimal(4,2)"),
        ),
        ("--table things --id code", "it ignores case"),
        ("--table things --id raw", "it is binary"),
        ("--table things --id nope", "has no column nope"),
        ("--table nope", "has no table nope"),
    ];
    cases.extend(either(None, Some(("--table things --id wide", "character set utf16"))));
    for (flags, cause) in cases {
        stage.use_flags(&format!("{flags} --prefix thing:"));
        stage.run("--check").failed(cause);
        run(&mut cli(&server.url(), &format!("load things --from {from} {flags}")), "")
            .failed(cause);
    }
    let empty = format!("load things --from {from} --table things --id a");
    run(&mut cli(&server.url(), &empty), "").failed("no ids");
    assert_eq!(stage.redis.call(&["DBSIZE"]), "0");
}
