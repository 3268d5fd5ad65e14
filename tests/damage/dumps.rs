//! Dumps of every type, damaged under a valid checksum, restored and then used.

use crate::mutation::{mutate, mutate_list, pick, seeded};
use crate::soundness::Patient;
use crate::specimens::{self, Args};
use rand::RngExt;
use testkit::{Connection, Reply, Server};

const CASES_PER_SPECIMEN: usize = 300;

const MODULE_VALUE: u8 = 7;
const STRING: u8 = 5;
/// The kind of value, then the type's id, whose low ten bits are its format version.
const HEAD_BYTES: usize = 10;

/// Redis's framing of a module's value.
#[derive(Clone)]
struct Dump {
    head: Vec<u8>,
    pieces: Args,
    rdb_version: Vec<u8>,
}

impl Dump {
    /// `None` for a value of one of Redis's own types.
    fn parse(payload: &[u8]) -> Option<Self> {
        let (head, mut rest) = payload.split_at(HEAD_BYTES);
        let mut pieces = Vec::new();
        while head[0] == MODULE_VALUE && rest[0] == STRING {
            let (start, length) = match rest[1] >> 6 {
                0 => (2, rest[1].into()),
                1 => (3, usize::from(u16::from_be_bytes([rest[1] & 63, rest[2]]))),
                _ => panic!("a specimen has a long or compressed string"),
            };
            pieces.push(rest[start..][..length].to_vec());
            rest = &rest[start + length..];
        }
        (!pieces.is_empty()).then(|| Self {
            head: head.to_vec(),
            pieces,
            rdb_version: rest[1..3].to_vec(),
        })
    }

    fn body(&self) -> Vec<u8> {
        let framed = self.pieces.iter().map(|piece| {
            [&[STRING, 0x80][..], &(piece.len() as u32).to_be_bytes(), piece].concat()
        });
        framed.flatten().chain([0]).collect()
    }

    fn sealed(&self, body: &[u8]) -> Vec<u8> {
        let payload = [&self.head, body, &self.rdb_version].concat();
        let checksum = crc::Crc::<u64>::new(&crc::CRC_64_REDIS).checksum(&payload);
        [&payload[..], &checksum.to_le_bytes()].concat()
    }
}

fn dumps(client: &mut Connection) -> Vec<Dump> {
    let dump = |specimen: &specimens::Specimen| {
        specimen.make(client);
        Dump::parse(&client.call(format!("DUMP {}", specimen.key)).bytes())
    };
    specimens::of_every_version().iter().filter_map(dump).collect()
}

fn restore(client: &mut Connection, payload: &[u8]) -> Reply {
    client.call_args(&[&b"RESTORE"[..], b"key", b"0", payload, b"REPLACE"])
}

#[test]
fn a_damaged_dump_is_refused_or_makes_a_sound_key() {
    let (mut patient, mut rng) = (Patient::start(), seeded());
    let dumps = dumps(&mut patient.client);
    for original in &dumps {
        assert_eq!(restore(&mut patient.client, &original.sealed(&original.body())), "OK");
        for _ in 0..CASES_PER_SPECIMEN {
            let mut dump = original.clone();
            (0..rng.random_range(1..3)).for_each(|_| mutate_list(&mut dump.pieces, &mut rng));
            let mut body = dump.body();
            match rng.random_range(0..20) {
                0 => dump.head.clone_from(&pick(&dumps, &mut rng).head),
                1 | 2 => mutate(&mut body, &mut rng),
                _ => {}
            }
            let payload = dump.sealed(&body);
            let case = format!("RESTORE key 0 \"{}\"", payload.escape_ascii());
            let reply = restore(&mut patient.client, &payload);
            patient.tally(&reply, &case);
            if !reply.is_error() {
                patient.assert_sound("key", &case);
            }
        }
    }
    patient.discharge();
}

#[test]
fn a_dump_of_a_newer_format_is_refused_and_the_log_says_why() {
    let server = Server::with(&["--rdbcompression", "no"]);
    let mut client = server.connect();
    for mut dump in dumps(&mut client) {
        dump.head[HEAD_BYTES - 1] += 1;
        assert!(restore(&mut client, &dump.sealed(&dump.body())).is_error());
    }
    assert!(server.log().contains("its format is version 2, and this module reads 1"));
}
