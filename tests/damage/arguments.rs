//! Every command, with its arguments spoilt, on keys of every type.

use crate::mutation::{mutate, pick, seeded};
use crate::soundness::Patient;
use crate::specimens::{self, Args, shown, split};
use rand::RngExt;
use rand::rngs::StdRng;
use std::collections::BTreeSet;

const CASES_PER_COMMAND: usize = 150;

/// Sound calls with every option. `@` stands for a specimen's key.
const CALLS: [&str; 50] = [
    "GUARD.GET @ FILTER @ 1 MAXSTALE 1s AFTER 0000000000000001-0-2",
    "GUARD.BFCHECK @ a GATE AFTER 0000000000000001-0-2",
    "GUARD.AWAIT @ 1ms",
    r#"GUARD.FEEDSET @ {"name":"f","caches":[{"prefixes":["order:"],"ids":"[0-9]+","filter":"orders","shards":4}]}"#,
    r#"GUARD.FEEDOPEN {"name":"f","caches":[{"tagged_prefixes":["list:"],"spare":["list:a"]}]} SESSION 1"#,
    "GUARD.FEEDWAIT @ f 1 0 1ms",
    "GUARD.FEEDMARK f 1 2 MARK 1700000000000 5s ROUND 7",
    "GUARD.FEEDDEL f",
    "GUARD.GET @ FILTER @ 1 WAIT 1ms LEASE 3s FRESH CALLER me BRIEF",
    "GUARD.GET @ GATE ABSENT",
    "GUARD.EXPLAIN @ FILTER @ 1 CALLER me",
    "GUARD.INVALIDATETAG a SOFT 1m SETTLE 1ms",
    "GUARD.RESETSTAT",
    "GUARD.CHECKPOINT",
    "GUARD.SETJITTER @ v SINCE 00000000000011110000000000002220,x",
    "GUARD.APPLYTAG \x02epoch---\x01\0\0\0\0\0\0\0\0\0\0",
    "GUARD.GET_RO @ FILTER @ 1 FRESH BRIEF",
    "GUARD.INVALIDATE @ CACHED",
    "GUARD.INVALIDATE @ KEEPVALUE",
    "GUARD.BFCLAIM @ 0.01 100 EVERY 1h FORCE TOKEN t",
    "GUARD.BFSUSPEND @ LOST",
    "GUARD.BFTRUST @",
    "GUARD.SETJITTER @ v 300 10% STALE 1m EARLY 1s TAGS 2 a b TOKEN 00000000000011110000000000002220",
    "GUARD.EXPIREJITTER @ 300 60",
    "GUARD.SETNULL @ 30 DELETED TAGS 1 a TOKEN 00000000000011110000000000002220",
    "GUARD.INVALIDATE @ FILTER @ 1 SOFT 1m SETTLE 1m",
    "GUARD.LOCK @ 3s WAIT 1ms TOKEN t FENCE DETAILS",
    "GUARD.VERIFY @ t RENEW 3s SENTINEL flags=master",
    "GUARD.UNLOCK @ 00000000000011110000000000002220 BACKOFF 1m BATCH b",
    "GUARD.RENEW @ 00000000000011110000000000002220 1m LIMIT 1m",
    "GUARD.BFADD @ 1 x",
    "GUARD.BFEXISTS @ 1",
    "GUARD.BFMEXISTS @ 1 x",
    "GUARD.BFCHECK @ 1 GATE",
    "GUARD.BFRESERVE @ 0.01 100 EXPANSION 2 COMPACT TOKEN t",
    "GUARD.BFLOAD @ t 1 x",
    "GUARD.BFCOMMIT @ t TRUST 1h",
    "GUARD.BFABORT @ t",
    "GUARD.BFMARK @ 1700000000000 TRUST 36500d",
    "GUARD.BFCHECK @ a AGE",
    "GUARD.BFSUSPEND @",
    "GUARD.BFINFO @",
    "GUARD.BFSYNC @ 0 MAXBYTES 1000000 PREFIX order:",
    "GUARD.BFSYNC @ 5f3a-0-40",
    "GUARD.THROTTLE @ 10 1m COST 2",
    "GUARD.POLICY @",
    "GUARD.STATS",
    "GUARD.HOTKEYS 5",
    "GUARD.APPLY @ \x03L\x01\x01\x01\x01\x01\x02\x01\x01\x01\x01\x01\x01\x01\x00 t",
    "GUARD.APPLY @ \x01E\x00\x00",
];

const ODD_WORDS: &str = "0 -0 -1 +1 1 2 0.5 .5 1. 1e-9 1e-10 1e309 0.999999999999 nan inf -inf 0x10 \
    32768 32769 1000000000000 1000000000000000 1000000000000000000 9223372036854775807 \
    9223372036854775808 18446744073709551615 18446744073709551616 0ms 1ms 0.1ms -1s 1.5s 60001ms \
    1h 36500d 36501d 99999999999999999999d 1w ms % 0% 1000% 1001% -5% %s%n \0 1\0 \u{663} \
    FOREVER FILTER WAIT LEASE FRESH CALLER STALE EARLY TOKEN DELETED SOFT SETTLE BACKOFF \
    EXPANSION NONSCALING COMPACT TRUST COST BRIEF GATE BATCH TAGS 256 257 MAXBYTES PREFIX \
    EVERY FORCE LOST CACHED LIMIT KEEPVALUE GENERATION AFTER MAXSTALE MARK ROUND SESSION";

fn spoil(args: &mut Args, words: &Args, rng: &mut StdRng) {
    // The name stays, or the call would not reach the module.
    let at = rng.random_range(1..=args.len());
    let word = pick(words, rng).clone();
    match rng.random_range(0..10) {
        _ if at == args.len() => args.push(word),
        0 => args.truncate(at),
        1 => drop(args.remove(at)),
        2 => args.insert(at, word),
        3 => args.extend(args[at..].to_vec()),
        4 => mutate(&mut args[at], rng),
        _ => args[at] = word,
    }
}

#[test]
fn the_calls_cover_every_command() {
    let listed = testkit::Server::start().connect().call("COMMAND LIST FILTERBY MODULE guard");
    let listed: BTreeSet<_> =
        listed.items().iter().map(|it| it.to_string().to_uppercase()).collect();
    let covered = CALLS.iter().filter_map(|call| call.split(' ').next().map(String::from));
    assert_eq!(listed, covered.collect());
}

#[test]
fn bad_arguments_get_an_error_and_change_nothing() {
    let (mut patient, mut rng, specimens) =
        (Patient::start(), seeded(), specimens::of_every_version());
    let mut words = split(ODD_WORDS);
    words.extend([vec![], b"a\r\n+OK".to_vec(), vec![0xff; 9], vec![b'9'; 70_000]]);
    for call in CALLS.iter().flat_map(|call| [call; CASES_PER_COMMAND]) {
        let client = &mut patient.client;
        let present = [pick(&specimens, &mut rng), pick(&specimens, &mut rng)];
        client.pipeline(["FLUSHALL", "HSET hash a b"]);
        present[0].make(client);
        if present[0].key != present[1].key {
            present[1].make(client);
        }
        let keys = [present[0].key, present[1].key, "hash", "absent"];
        let (key, filter) = (pick(&keys, &mut rng), pick(&keys, &mut rng));
        let mut args = split(&call.replacen('@', key, 1).replace('@', filter));
        (0..rng.random_range(1..3)).for_each(|_| spoil(&mut args, &words, &mut rng));
        let case = format!("{} (beside {keys:?})", shown(&args));

        // A spoilt WAIT may be a sound and long one, and nothing blocks in a transaction.
        client.pipeline(["MULTI", "DEBUG DIGEST"]);
        let queued = client.call_args(&args);
        let results = client.pipeline(["DEBUG DIGEST", "EXEC"]).remove(1);
        let reply = if queued.is_error() { queued } else { results.at(1) };
        // INVALIDATE is documented to do its work before it reports a filter of the wrong type.
        let may_change = call.contains("INVALIDATE") && reply.to_string().ends_with("(filter)");
        if reply.is_error() && !results.is_error() && !may_change {
            assert_eq!(results.at(0), results.at(2), "{case}: {reply}");
        }
        // Routing and ACLs parse the arguments too.
        client.call_args(&[split("COMMAND GETKEYS"), args].concat());
        patient.tally(&reply, &case);
        if !reply.is_error() {
            patient.assert_sound(key, &case);
        }
    }
    patient.discharge();
}
