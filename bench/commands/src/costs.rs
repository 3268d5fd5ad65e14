//! Server CPU of each command, beside the native command or the Lua that it replaces, and beside
//! its floor: a handler in `tests/support/module` that makes the same calls with no logic.

use crate::Scale;
use crate::compare::{Numbers, Rounds, Row};
use crate::driver::Operation;
use crate::filters;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use testkit::{Server, module_path, sleep_ms};

/// A database for each kind of key, so that each holds the same number.
const PLAIN: u8 = 0;
const ENTRIES: u8 = 1;
const MARKERS: u8 = 2;
const WINDOWS: u8 = 3;
/// Apart from `PLAIN`: overwriting scatters values in memory, which would slow the baseline alone.
const OVERWRITTEN: u8 = 4;
const RESIZED: u8 = 5;
const FLOOR_ENTRIES: u8 = 6;
const FLOOR_MARKERS: u8 = 7;
const SCRATCH: u8 = 8;

pub const MISS: &str = "*4\r\n+MISS";
pub const NULL: &str = "*4\r\n+NULL";
pub const ABSENT: &str = "*4\r\n+ABSENT";
const HIT: &str = "*4\r\n+HIT\r\n$100";
const BARE: &str = "$100";
const FILTER: &str = "FILTER orders #";
const TOKEN: &str = "0123456789abcdef0123456789abcdef";

/// The caller draws the token and the jitter, and a hit has no time left: all in Lua's favour.
const LUA_READ: &str = "local value = redis.call('GET', KEYS[1])
    if value == '\\0' then return {'NULL'} elseif value then return {'HIT', value} end
    if redis.call('SET', KEYS[2], ARGV[1], 'NX', 'PX', 3000) then return {'MISS'} end
    return {'BUSY'}";
const LUA_FILL: &str = "if redis.call('GET', KEYS[2]) ~= ARGV[1] then return false end
    redis.call('DEL', KEYS[2])
    return redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])";
const LUA_UNLOCK: &str =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0";

pub fn value() -> String {
    "v".repeat(100)
}

pub fn pipelined(scale: Scale) {
    compare(scale, 32, &[reads, sets, others]);
}

pub fn unpipelined(scale: Scale) {
    compare(scale, 1, &[reads, sets, others]);
}

/// For a larger `KEYS`.
pub fn main_rows(scale: Scale) {
    compare(scale, 32, &[reads, sets]);
}

pub fn server_with_floors(args: &[&str]) -> Server {
    let floors = module_path().with_file_name(format!("{DLL_PREFIX}test_module{DLL_SUFFIX}"));
    Server::with(&[&["--loadmodule", &floors.to_string_lossy()], args].concat())
}

pub fn all_rows(server: &Server, keys: u64) -> Vec<Row> {
    [reads, sets, others].iter().flat_map(|family| family(server, keys)).collect()
}

/// Stores the keys that its rows need.
type Family = fn(&Server, u64) -> Vec<Row>;

fn compare(scale: Scale, depth: usize, families: &[Family]) {
    let server = server_with_floors(&[]);
    let rows: Vec<Row> = families.iter().flat_map(|family| family(&server, scale.keys)).collect();
    finish_rehashing(&server);
    let operations = scale.keys.min(if depth == 1 { 2_000 } else { 20_000 });
    let title =
        format!("Server CPU per operation; pipeline {depth}, {} keys of 100 bytes", scale.keys);
    Rounds { count: scale.rounds, operations, depth, items_each: 1 }
        .compare(&title, &server, &rows);
}

/// A table that is still growing charges its unfinished work to whichever row looks keys up most.
pub fn finish_rehashing(server: &Server) {
    let mut redis = server.connect();
    redis.call("CONFIG SET hz 500");
    for database in PLAIN..SCRATCH {
        while redis.call(format!("DEBUG HTSTATS {database}")).to_string().contains("rehashing") {
            sleep_ms(1000);
        }
    }
    redis.call("CONFIG SET hz 10");
}

fn script(server: &Server, source: &str) -> String {
    format!("EVALSHA {}", server.connect().call_args(&["SCRIPT", "LOAD", source]))
}

fn reads(server: &Server, keys: u64) -> Vec<Row> {
    for (database, line) in [
        (PLAIN, format!("GUARD.SETJITTER order:# {} 1d", value())),
        (ENTRIES, format!("GUARD.SETJITTER order:# {} 1d STALE 1h EARLY 1s", value())),
        (MARKERS, "GUARD.SETNULL order:# DELETED".to_owned()),
        (FLOOR_ENTRIES, format!("FLOOR.STORE order:# {}", value())),
        (FLOOR_MARKERS, "FLOOR.STORE order:#".to_owned()),
    ] {
        Operation::new(database, &line).gets("+OK").run(server, 100, 0..keys);
    }
    // Ten times the keys, up to 10M. The few bogus ids that pass are released, and add to the cost.
    let known = 10 * keys.min(1_000_000);
    filters::build(server, "orders", &format!("0.001 {known}"), known);

    let row = |name, database, line: &str, reply| {
        Row::new(name, "GET", Numbers::Random(0..keys), Operation::new(database, line).gets(reply))
    };
    let read = |name, (database, floor_database), floor, options: &str, reply| {
        let floor = Operation::new(floor_database, &format!("FLOOR.{floor} order:# {options}"));
        row(name, database, &format!("GUARD.GET order:# {options}"), reply).over(floor.gets(reply))
    };
    let (plain, entries) = ((PLAIN, PLAIN), (ENTRIES, FLOOR_ENTRIES));
    let lua = format!("{} 2 order:# lease:# {TOKEN}", script(server, LUA_READ));
    let absent =
        |command| Operation::new(PLAIN, &format!("{command} order:# {FILTER}")).gets(ABSENT);
    let released = absent("GUARD.GET").follows(MISS, "GUARD.UNLOCK order:# $", ":1");
    vec![
        row("GET", PLAIN, "GET order:#", BARE),
        read("hit, plain", plain, "HIT", "", HIT),
        read("hit, plain, FILTER", plain, "HIT", FILTER, HIT),
        read("hit, plain, BRIEF", plain, "BRIEF", "BRIEF", BARE),
        read("hit, plain, FILTER, BRIEF", plain, "BRIEF", &format!("{FILTER} BRIEF"), BARE),
        read("hit, entry", entries, "ENTRY", "", HIT),
        read("hit, entry, FILTER", entries, "ENTRY", FILTER, HIT),
        Row { around: hundred_policies(), ..read("hit, 100 policies", plain, "HIT", "", HIT) },
        Row {
            baseline: "hit, plain".to_owned(),
            ..row("hit in Lua", PLAIN, &lua, "*2\r\n$3\r\nHIT")
        },
        read("NULL", (MARKERS, FLOOR_MARKERS), "ENTRY", "", NULL),
        Row::new("ABSENT", "GET", Numbers::New(known), released).over(absent("FLOOR.ABSENT")),
    ]
}

fn hundred_policies() -> [Vec<String>; 2] {
    let prefixes = (0..99).map(|n| format!("order{n}:")).chain(["order:".to_owned()]);
    let policy =
        |prefix| format!(r#""{prefix}":{{"id_pattern":"[0-9]+","defence":{{}},"hot":{{}}}}"#);
    let policies = prefixes.map(policy).collect::<Vec<_>>().join(",");
    [policies, String::new()].map(|body| vec![format!("CONFIG SET guard.policies {{{body}}}")])
}

fn sets(server: &Server, keys: u64) -> Vec<Row> {
    let set = |database, line: &str| Operation::new(database, line).gets("+OK");
    let mut rows = Vec::new();
    for (case, database, value) in [
        ("same length", OVERWRITTEN, value()),
        ("other length", RESIZED, "~".to_owned()),
        ("new key", SCRATCH, value()),
    ] {
        let native = format!("SET EX, {case}");
        let native_line = format!("SET order:# {value} EX 86400");
        if database != SCRATCH {
            set(database, &native_line).run(server, 100, 0..keys);
        }
        let row = |name: &str, line: &str| match database {
            SCRATCH => on_new_keys(name, &native, set(database, line)),
            _ => Row::new(name, &native, Numbers::Random(0..keys), set(database, line)),
        };
        let ours = row(
            &format!("SETJITTER, {case}"),
            &format!("GUARD.SETJITTER order:# {value} 86400 60"),
        );
        let floor = set(database, &format!("FLOOR.SET order:# {value} 86400 60"));
        rows.extend([row(&native, &native_line), ours.over(floor)]);
    }
    rows
}

fn on_new_keys(name: &str, baseline: &str, operation: Operation) -> Row {
    let around = [Vec::new(), vec![format!("SELECT {SCRATCH}"), "FLUSHDB SYNC".to_owned()]];
    Row { around, ..Row::new(name, baseline, Numbers::New(0), operation) }
}

fn others(server: &Server, keys: u64) -> Vec<Row> {
    let throttle = Operation::new(WINDOWS, "GUARD.THROTTLE order:# 1000000 1d").gets("*3\r\n:1");
    throttle.run(server, 100, 0..keys);
    let [read, fill, unlock] =
        [LUA_READ, LUA_FILL, LUA_UNLOCK].map(|source| script(server, source));
    let pair = |[first, second]: [&str; 2], [start, end]: [&'static str; 2]| {
        Operation::new(SCRATCH, first).follows(start, second, end)
    };
    let (lua_pair, lua_lock) = ("miss and fill in Lua", "SET NX and a Lua unlock");
    let lua_keys = format!("2 order:# lease:# {TOKEN}");
    let lua_load = [format!("{read} {lua_keys}"), format!("{fill} {lua_keys} {} 330000", value())];
    let load = |read: &str, fill: &str| {
        let fill = format!("{fill} order:# {} 300 60 TOKEN $", value());
        pair([&format!("{read} order:#"), &fill], [MISS, "+OK"])
    };
    let lua_locking =
        [format!("SET lock:# {TOKEN} NX PX 3000"), format!("{unlock} 1 lock:# {TOKEN}")];
    let lock = |module: &str| {
        pair(
            [&format!("{module}.LOCK lock:# 3s"), &format!("{module}.UNLOCK lock:# $")],
            ["$32", ":1"],
        )
    };
    let floor = Operation::new(FLOOR_ENTRIES, "FLOOR.THROTTLE order:# 1000000 1d").gets("*3\r\n:1");
    vec![
        Row::new("THROTTLE", "GET", Numbers::Random(0..keys), throttle).over(floor),
        on_new_keys(
            lua_pair,
            lua_pair,
            pair([&lua_load[0], &lua_load[1]], ["*1\r\n$4\r\nMISS", "+OK"]),
        ),
        on_new_keys("miss and fill", lua_pair, load("GUARD.GET", "GUARD.SETJITTER"))
            .over(load("FLOOR.MISS", "FLOOR.SET")),
        on_new_keys(lua_lock, lua_lock, pair([&lua_locking[0], &lua_locking[1]], ["+OK", ":1"])),
        on_new_keys("LOCK and UNLOCK", lua_lock, lock("GUARD")).over(lock("FLOOR")),
    ]
}
