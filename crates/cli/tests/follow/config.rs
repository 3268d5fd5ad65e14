//! Mistakes in the file and the flags.

use crate::stage::{ORDERS, Stage};
use crate::support::{Outcome, cli, run};
use std::fs;
use test_databases::PASSWORD;
use testkit::{Server, free_port};

const HEAD: &str = "name = 'shop'\ndatabase = 'postgres://u:hunter2@127.0.0.1:1/shop'\n";
const CACHE: &str = "[[cache]]\ntable = 'orders'\nprefix = 'order:'\n";

fn check(url: &str, file: impl AsRef<[u8]>) -> Outcome {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("f.toml"), file).unwrap();
    let outcome = run(cli(url, "follow f.toml --check").current_dir(&dir), "");
    assert!(!outcome.text.contains("hunter2"), "{outcome:?}");
    outcome
}

fn nowhere() -> String {
    format!("redis://127.0.0.1:{}", free_port())
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (file, cause) in [
        (format!("{HEAD}{CACHE}filtre = 'f'"), "line 6: unknown field `filtre`"),
        (format!("{HEAD}{CACHE}soft = '5'"), "line 6: expected a duration"),
        (format!("{HEAD}{CACHE}shards = 0"), "line 6: shards is from 1"),
        (format!("{HEAD}{CACHE}shards = 2\nfilter = '{{f}}'"), "line 7: with shards"),
        (format!("{HEAD}{CACHE}id = '${{id'"), "line 6: a $ starts"),
        (format!("{HEAD}{CACHE}tags = ['a']"), "line 6: tags need tagged_prefixes"),
        (format!("{HEAD}{CACHE}filter = 'f'\nerror_rate = 1.5"), "line 7: error_rate"),
        (format!("{HEAD}{CACHE}filter = 'f'\n{CACHE}filter = 'f'"), "line 10: an earlier"),
        (format!("{HEAD}[[cache]]\ntable = 'orders'"), "line 4: a [[cache]] needs a prefix"),
        (format!("{HEAD}[[cache]]\nprefix = ''\ntable = 't'"), "line 4: it is empty"),
        (format!("{HEAD}trust = '100ms'\n{CACHE}"), "line 3: trust must be"),
        (HEAD.replace("'shop'", "'My Shop'") + CACHE, "line 1: a name has"),
        (HEAD.replace("/shop'", "/shop") + CACHE, "line 2: "),
        (HEAD.replace("postgres", "oracle") + CACHE, "line 2: the database must look like"),
        (HEAD.to_owned(), "missing field `cache`"),
        (String::new(), "missing field `name`"),
        ("#".repeat(2 << 20), "over 1 MiB"),
    ] {
        check(&nowhere(), file).failed(cause);
    }
    for (args, cause) in [
        ("follow postgres://u:hunter2@127.0.0.1:1/shop --table t", "give --table and --prefix"),
        ("follow f.toml --table t", "go in it"),
        ("follow password=hunter2", "cannot open it"),
    ] {
        assert!(!run(&mut cli(&nowhere(), args), "").failed(cause).text.contains("hunter2"));
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let server = Server::start();
    let stage = Stage::new(&server, &[], ORDERS);
    stage.set_up();
    let url = stage.database.url(&format!("guard:{PASSWORD}"));
    let good = format!("# é\nname = 'orders'\ndatabase = '{url}'\n{CACHE}");
    for (text, result) in [(good.clone(), "are ready"), (good + "id = 'nope'", "line 7: ")] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        for file in [text.into_bytes(), windows.into_bytes(), utf16] {
            let outcome = check(&server.url(), file);
            assert!(outcome.text.contains(result), "{outcome:?}");
        }
    }
}
