//! The rows of `costs` in instructions, by callgrind, which depend little on the machine or its load.
//! `REDIS_SERVER` must be `scripts/callgrind.sh`.

use crate::compare::{Rounds, Row};
use crate::driver::Operation;
use crate::{Scale, costs, table};
use std::fs;
use std::process::Command;
use testkit::Server;

/// Under callgrind, storing more would take long, and change no count.
const KEYS: u64 = 10_000;
const ROUNDS: Rounds = Rounds { count: 1, operations: 10_000, depth: 32, items_each: 1 };

pub fn run(_: Scale) {
    let server = costs::server_with_floors(&[]);
    let rows = costs::all_rows(&server, KEYS);
    costs::finish_rehashing(&server);
    let columns = ["Row", "In all", "In the module", "Its floor", "Over its floor"];
    table("Instructions per operation; pipeline 32", &columns);
    for row in &rows {
        let (all, own) = count(&server, row, &row.operation);
        let floor = row.floor.as_ref().map_or(" |".to_owned(), |floor| {
            let (floor, _) = count(&server, row, floor);
            format!("{floor} | {:.3}", all as f64 / floor as f64)
        });
        println!("| {} | {all} | {own} | {floor} |", row.name);
    }
}

/// In all, and in the module's own code. It includes a row's commands for before and after.
fn count(server: &Server, row: &Row, operation: &Operation) -> (u64, u64) {
    let control = |option: &str| {
        let output =
            Command::new("callgrind_control").args([option, &server.pid().to_string()]).output();
        assert!(output.is_ok_and(|it| it.status.success()), "callgrind_control {option} failed");
    };
    ROUNDS.nanoseconds(server, row, operation, 0);
    control("--zero");
    ROUNDS.nanoseconds(server, row, operation, 1);
    control("--dump");
    let files = fs::read_dir(server.dir()).expect("the server's directory").flatten();
    let is_dump = |file: &fs::DirEntry| file.file_name().to_string_lossy().starts_with("profile.");
    let dump =
        files.into_iter().find(is_dump).expect("REDIS_SERVER is scripts/callgrind.sh").path();
    let (all, own) = sum(&fs::read_to_string(&dump).expect("the profile is text"));
    fs::remove_file(dump).expect("the profile is removed");
    (all / ROUNDS.operations, own / ROUNDS.operations)
}

fn sum(profile: &str) -> (u64, u64) {
    let (mut all, mut own, mut is_ours, mut lines) = (0, 0, false, profile.lines());
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            is_ours = object.contains("redis_guard");
        } else if line.starts_with("calls=") {
            // The next line is the callee's cost, which is counted where it was spent.
            lines.next();
        } else if line.starts_with(|first: char| first.is_ascii_digit()) {
            let cost = line.split(' ').nth(1).and_then(|it| it.parse().ok()).unwrap_or(0);
            all += cost;
            own += if is_ours { cost } else { 0 };
        }
    }
    (all, own)
}
