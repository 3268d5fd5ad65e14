//! Files in each format version, written by Redis 7.0. Every later release must open them, so they
//! are never written again: a new format gets a new directory.

use crate::specimens::{self, HOLDER};
use std::fs;
use std::path::{Path, PathBuf};
use testkit::{Connection, Reply, Server};

const AOF: [&str; 4] = ["--appendonly", "yes", "--aof-use-rdb-preamble", "no"];

/// A key, then the status and the value that it is read as.
const ENTRIES: [(&str, &str); 10] = [
    ("plain", "HIT value"),
    ("fresh", "HIT value"),
    ("endless", "HIT value"),
    ("soft", "STALE value"),
    ("null", "NULL nil"),
    ("settling", "MISS nil"),
    ("leased", "BUSY nil"),
    ("lapsed", "MISS nil"),
    ("refreshing", "STALE value"),
    ("failed", "FAILED nil"),
];

/// A key, then its `gating`, `saturated`, `layers` and `layout`.
const FILTERS: [(&str, &str); 9] = [
    ("blocked", "1 0 1 blocked"),
    ("compact", "1 0 1 compact"),
    ("grown", "1 0 4 blocked"),
    ("compact-grown", "1 0 3 compact"),
    ("saturated", "1 1 1 blocked"),
    ("trusted", "1 0 1 blocked"),
    ("suspended", "0 0 1 blocked"),
    ("building", "0 0 1 blocked"),
    ("rebuilding", "1 0 1 blocked"),
];

fn fixture(name: &str) -> PathBuf {
    fixture_of("v1", name)
}

fn fixture_of(version: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(version).join(name)
}

fn assert_holds_the_specimens(client: &mut Connection) {
    assert_eq!(client.call("DBSIZE").int(), ENTRIES.len() as i64 + FILTERS.len() as i64 + 2);
    for (key, expected) in ENTRIES {
        let read = client.call(format!("GUARD.GET_RO {key}"));
        assert_eq!(format!("{} {}", read.at(0), read.at(1)), expected, "{key}");
    }
    let holder = String::from_utf8_lossy(&HOLDER.text()).into_owned();
    for key in ["leased", "lapsed", "refreshing"] {
        assert_eq!(client.call(format!("GUARD.SETJITTER {key} new TOKEN {holder}")), "OK", "{key}");
    }
    client.call("GUARD.SETJITTER settling new 1h STALE FOREVER");
    assert!(client.call("TTL settling").int() > 0, "the window still cuts a fill short");
    assert_eq!(client.call("GUARD.UNLOCK lock t"), "1");
    assert_eq!(client.call("GUARD.THROTTLE window 10 36500d"), "[1 5 0]");
    for (key, expected) in FILTERS {
        assert_eq!(client.call(format!("GUARD.BFINFO {key}")).field("gating"), "0", "{key}");
        client.call(format!("GUARD.BFTRUST {key}"));
        let info = client.call(format!("GUARD.BFINFO {key}"));
        let fields =
            ["gating", "saturated", "layers", "layout"].map(|it| info.field(it).to_string());
        assert_eq!((fields.join(" ").as_str(), info.field("items").int()), (expected, 40), "{key}");
        let found = client.pipeline((1..=80).map(|id| format!("GUARD.BFEXISTS {key} {id}")));
        let count = |ids: &[Reply]| ids.iter().map(Reply::int).sum::<i64>();
        assert!(count(&found[..40]) == 40 && count(&found[40..]) < 10, "{key}");
    }
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).expect("the directory is made");
    for file in fs::read_dir(from).expect("the directory exists").flatten() {
        fs::copy(file.path(), to.join(file.file_name())).expect("the file is copied");
    }
}

#[test]
fn a_version_1_snapshot_opens() {
    let mut server = Server::start();
    fs::copy(fixture("dump.rdb"), server.dir().join("dump.rdb")).expect("the fixture is copied");
    server.restart();
    assert_holds_the_specimens(&mut server.connect());
}

#[test]
fn a_version_1_aof_opens_as_it_was_logged_and_as_it_was_rewritten() {
    for name in ["aof-logged", "aof-rewritten"] {
        let mut server = Server::with(&AOF);
        server.kill();
        copy_files(&fixture(name), &server.dir().join("appendonlydir"));
        server.restart();
        assert_holds_the_specimens(&mut server.connect());
    }
}

fn restore_all(client: &mut Connection, dumps: &Path) {
    for file in fs::read_dir(dumps).expect("the fixtures exist").flatten() {
        let (key, dump) = (file.file_name(), fs::read(file.path()).expect("the fixture is read"));
        assert_eq!(client.call_args(&[b"RESTORE", key.as_encoded_bytes(), b"0", &dump]), "OK");
    }
}

#[test]
fn version_1_dumps_restore() {
    let server = Server::start();
    restore_all(&mut server.connect(), &fixture("dumps"));
    assert_holds_the_specimens(&mut server.connect());
}

/// No node knows their history, so they are misses, and their digests show that they are whole.
fn assert_holds_the_tagged_specimens(client: &mut Connection) {
    for specimen in specimens::tagged() {
        let facts = client.call(format!("GUARD.EXPLAIN {}", specimen.key));
        assert_eq!(format!("{} {}", facts.field("tags"), facts.field("tag_state")), "2 unknown");
        let digest = format!("DEBUG DIGEST-VALUE {}", specimen.key);
        // The digest covers whether there is a TTL, which RESTORE was not given.
        client.call(format!("PEXPIRE {} 5000000000000", specimen.key));
        let loaded = client.call(&digest);
        specimen.make(client);
        assert_eq!(client.call(&digest), loaded, "{}", specimen.key);
    }
}

/// No node honours a mark that it has loaded. Its time survives, and so does a suspension.
fn assert_holds_the_marked_specimens(client: &mut Connection) {
    for (key, loaded, marked_again) in [
        ("marked", "lapsed", "gating"),
        ("marked-suspended", "suspended", "suspended"),
        ("marked-rebuilding", "lapsed", "gating"),
    ] {
        let info = client.call(format!("GUARD.BFINFO {key}"));
        assert_eq!(info.field("state"), loaded, "{key}");
        let marked_at = client.call("TIME").at(0).int() - info.field("mark_age").int() / 1000;
        assert!(marked_at.abs_diff(specimens::MARKED_AT as i64 / 1000) < 100, "{key}");
        assert_eq!(client.call(format!("GUARD.BFMEXISTS {key} 1 2 3 4")), "[1 1 1 0]", "{key}");
        assert_eq!(client.call(format!("GUARD.BFMARK {key} 1 TRUST 36500d")), "1");
        assert_eq!(client.call(format!("GUARD.BFINFO {key}")).field("state"), marked_again);
    }
}

fn assert_every_file_opens(directory: &str, check: fn(&mut Connection)) {
    let fixture = |name| fixture_of(directory, name);
    let mut server = Server::start();
    fs::copy(fixture("dump.rdb"), server.dir().join("dump.rdb")).expect("the fixture is copied");
    server.restart();
    check(&mut server.connect());
    for name in ["aof-logged", "aof-rewritten"] {
        let mut server = Server::with(&AOF);
        server.kill();
        copy_files(&fixture(name), &server.dir().join("appendonlydir"));
        server.restart();
        check(&mut server.connect());
    }
    let server = Server::start();
    restore_all(&mut server.connect(), &fixture("dumps"));
    check(&mut server.connect());
}

#[test]
fn version_2_files_open() {
    assert_every_file_opens("v2", assert_holds_the_tagged_specimens);
    assert_every_file_opens("v2/marks", assert_holds_the_marked_specimens);
}

#[test]
fn version_3_files_open() {
    assert_every_file_opens("v3", |client| {
        let keys = ["order:1", "list:1", "orders:4:{2}", "order:x"];
        let barriers = client.pipeline(keys.map(|key| format!("GUARD.AWAIT {key} 1s")));
        let endings = Vec::from_iter(barriers.iter().map(|reply| reply.at(0).to_string()));
        assert_eq!(endings, ["LAPSED", "LAPSED", "LAPSED", "UNFOLLOWED"]);
    });
}

#[test]
#[ignore = "writes the fixtures of a new format version"]
fn write_the_fixtures() {
    let fixture = |name| fixture_of("v3", name);
    fs::create_dir(fixture("")).expect("this version has no fixtures yet");
    let server = Server::with(&AOF);
    assert_eq!(server.version(), (7, 0), "newer servers write files that older ones refuse");
    let (mut client, aof) = (server.connect(), server.dir().join("appendonlydir"));
    fs::create_dir(fixture("dumps")).expect("the directory is made");
    let specimen = specimens::feed();
    specimen.make(&mut client);
    let dump = client.call(format!("DUMP {}", specimen.key)).bytes();
    fs::write(fixture("dumps").join(specimen.key), dump).expect("the fixture is written");
    assert_eq!(client.call("SAVE"), "OK");
    fs::copy(server.dir().join("dump.rdb"), fixture("dump.rdb")).expect("the fixture is written");
    copy_files(&aof, &fixture("aof-logged"));
    crate::records::rewrite_aof(&server);
    copy_files(&aof, &fixture("aof-rewritten"));
}
