//! What tags cost: a hit, an invalidation beside the usual set of keys, and memory.

use crate::compare::{Numbers, Rounds, Row, quartiles};
use crate::costs::{finish_rehashing, value};
use crate::driver::Operation;
use crate::{Scale, table};
use testkit::{Connection, Server};

const UNTAGGED: u8 = 0;
const TAGGED: u8 = 1;
const TAGS: &str = "TAGS 3 order:# user:# shop";
const DELETE_MEMBERS: &str = "local keys = redis.call('SMEMBERS', KEYS[1])
    for first = 1, #keys, 1000 do
        redis.call('UNLINK', unpack(keys, first, math.min(first + 999, #keys)))
    end
    return redis.call('UNLINK', KEYS[1])";

pub fn run(scale: Scale) {
    hits(scale, false);
    hits(scale, true);
    invalidations(scale);
    memory(scale);
}

fn store(server: &Server, database: u8, options: &str, keys: u64) {
    let line = format!("GUARD.SETJITTER order:# {} 1d STALE 1h {options}", value());
    Operation::new(database, &line).gets("+OK").run(server, 100, 0..keys);
}

fn fill_history(server: &Server, tags: u64) {
    Operation::new(0, "GUARD.INVALIDATETAG order:#").gets("+OK").run(server, 100, 0..tags);
}

fn hits(scale: Scale, is_full: bool) {
    let server = Server::with(&["--guard.tags-max", &scale.keys.to_string()]);
    if is_full {
        fill_history(&server, scale.keys);
    }
    store(&server, UNTAGGED, "", scale.keys);
    store(&server, TAGGED, TAGS, scale.keys);
    if is_full {
        // A value that was filled after the last invalidation would need no lookup.
        server.connect().call("GUARD.INVALIDATETAG another");
    }
    finish_rehashing(&server);
    let row = |name, database, reply| {
        let read = Operation::new(database, "GUARD.GET order:#").gets(reply);
        Row::new(name, "hit, entry", Numbers::Random(0..scale.keys), read)
    };
    let rows =
        [row("hit, entry", UNTAGGED, "*4\r\n+HIT"), row("hit, three tags", TAGGED, "*5\r\n+HIT")];
    let history = if is_full {
        "a full history, which holds one tag of each value"
    } else {
        "an empty history"
    };
    let rounds = Rounds {
        count: scale.rounds,
        operations: scale.keys.min(20_000),
        depth: 32,
        items_each: 1,
    };
    rounds.compare(&format!("Server CPU per hit; pipeline 32, {history}"), &server, &rows);
}

/// The server's own timing of one call.
fn microseconds(redis: &mut Connection, args: &[&str]) -> f64 {
    redis.call("CONFIG RESETSTAT");
    assert!(!redis.call_args(args).is_error());
    let stats = redis.info(&format!("cmdstat_{}", args[0].to_lowercase()));
    let usec = stats.split(',').find_map(|field| field.strip_prefix("usec="));
    usec.and_then(|usec| usec.parse().ok()).expect("the command was timed")
}

fn invalidations(scale: Scale) {
    table(
        "Microseconds to invalidate; medians of 3",
        &["Keys", "INVALIDATETAG", "A set of keys, in Lua"],
    );
    for keys in [1, scale.keys] {
        let server = Server::start();
        let mut redis = server.connect();
        let mut round = |_| {
            store(&server, 0, "TAGS 1 shop", keys);
            Operation::new(0, "SADD shop order:#").gets(":").run(&server, 100, 0..keys);
            // Both would otherwise be timed with cold caches after a large load, and warm ones after a small.
            redis.call("GUARD.INVALIDATETAG another");
            let by_tag = microseconds(&mut redis, &["GUARD.INVALIDATETAG", "shop"]);
            assert_eq!(redis.call("GUARD.GET_RO order:0").at(0), "MISS");
            [by_tag, microseconds(&mut redis, &["EVAL", DELETE_MEMBERS, "1", "shop"])]
        };
        let rounds = [0, 1, 2].map(&mut round);
        let [by_tag, by_set] =
            [0, 1].map(|way| quartiles(rounds.iter().map(|round| round[way]))[1]);
        println!("| {keys} | {by_tag} | {by_set} |");
    }
}

fn memory(scale: Scale) {
    let bytes_each = |make: &dyn Fn(&Server)| {
        let server = Server::start();
        let before = server.connect().info_int("used_memory");
        make(&server);
        (server.connect().info_int("used_memory") - before) as f64 / scale.keys as f64
    };
    table(&format!("Memory for {} of each", scale.keys), &["", "Bytes each"]);
    for count in [0, 1, 3, 11] {
        let tags =
            if count == 0 { String::new() } else { format!("TAGS {count} {}", "t ".repeat(count)) };
        let bytes = bytes_each(&|server| store(server, 0, &tags, scale.keys));
        println!("| a 100-byte entry with {count} tags | {bytes:.0} |");
    }
    for (case, turns) in [("filled", 1), ("filled three times over", 3)] {
        let bytes = bytes_each(&|server| {
            server.connect().call(format!("CONFIG SET guard.tags-max {}", scale.keys));
            fill_history(server, turns * scale.keys);
        });
        println!("| a tag in a history that has been {case} | {bytes:.0} |");
    }
}
