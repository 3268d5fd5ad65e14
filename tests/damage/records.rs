//! GUARD.APPLY, which any client can send, with the server's own records damaged or out of place.

use crate::mutation::{mutate_list, pick, seeded};
use crate::soundness::Patient;
use crate::specimens::{self, Args, Specimen, shown};
use rand::RngExt;
use std::fs;
use testkit::{Reply, Server, eventually};

const CASES: usize = 3000;

/// The GUARD.APPLY commands in the AOF: its base, then its tail.
fn logged_records(server: &Server) -> Vec<Args> {
    let files = fs::read_dir(server.dir().join("appendonlydir")).expect("the AOF's directory");
    let mut paths: Vec<_> = files.flatten().map(|file| file.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "aof"));
    paths.sort_by_key(|path| path.to_string_lossy().contains("incr"));
    let bytes = paths.iter().flat_map(fs::read).collect::<Vec<_>>().concat();
    let (mut parser, mut input, mut records) = (redis::Parser::new(), &bytes[..], Vec::new());
    while let Ok(command) = parser.parse_value(&mut input) {
        records.push(Reply(command).items().iter().map(Reply::bytes).collect::<Args>());
    }
    records.retain(|command| command[0] == b"GUARD.APPLY");
    records
}

/// Returns once the server's first files are gone.
pub fn rewrite_aof(server: &Server) {
    assert!(!server.connect().call("BGREWRITEAOF").is_error());
    eventually("the AOF is rewritten", || {
        let files = fs::read_dir(server.dir().join("appendonlydir")).into_iter().flatten();
        !files.flatten().any(|file| file.file_name().to_string_lossy().contains(".1."))
    });
}

/// For each specimen, the records that built it, and those that an AOF rewrite gives for it.
fn histories(specimens: &[Specimen]) -> Vec<(&'static str, Vec<Args>)> {
    let server = Server::with(&["--appendonly", "yes", "--aof-use-rdb-preamble", "no"]);
    let mut client = server.connect();
    specimens.iter().for_each(|specimen| specimen.make(&mut client));
    let stream = logged_records(&server);
    rewrite_aof(&server);
    let mut histories = Vec::new();
    for (log, specimen) in [stream, logged_records(&server)]
        .iter()
        .flat_map(|log| specimens.iter().map(move |specimen| (log, specimen)))
    {
        let own = log.iter().filter(|command| command[1] == specimen.key.as_bytes());
        histories.push((specimen.key, own.cloned().collect::<Vec<_>>()));
    }
    histories.retain(|(_, records)| !records.is_empty());
    histories
}

#[test]
fn a_damaged_record_gets_an_error_or_makes_a_sound_key() {
    let histories = histories(&specimens::of_every_version());
    let kinds = histories.iter().flat_map(|(_, records)| records).map(|record| record[2][1]);
    assert_eq!(std::collections::BTreeSet::from_iter(kinds), (*b"BEFISW").into());
    let (mut patient, mut rng) = (Patient::start(), seeded());
    for _ in 0..CASES {
        let (key, records) = pick(&histories, &mut rng);
        let (mut records, at) = (records.clone(), rng.random_range(0..records.len()));
        let is_foreign = rng.random_ratio(1, 8);
        let source =
            if is_foreign { pick(&pick(&histories, &mut rng).1, &mut rng) } else { &records[at] };
        let mut pieces = source[2..].to_vec();
        (0..rng.random_range(usize::from(!is_foreign)..3))
            .for_each(|_| mutate_list(&mut pieces, &mut rng));
        records[at].splice(2.., pieces);

        let case = format!("record {at}: {}", shown(&records[at]));
        patient.client.call("FLUSHALL");
        records.iter().for_each(|record| patient.client.send_args(record));
        for _ in &records {
            let reply = patient.client.receive();
            patient.tally(&reply, &case);
        }
        patient.assert_sound(key, &case);
    }
    patient.discharge();
}
