//! The benchmarks' rows take the paths that they name.

use std::process::Command;

fn output_of(command: &mut Command) -> String {
    let output = command.env("GUARD_MODULE", testkit::module_path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_cost_row_runs_and_peer_rows_are_skipped_aloud() {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_bench"));
    bench
        .args(["costs", "tags", "filters"])
        .env("KEYS", "2000")
        .env("ROUNDS", "1")
        .env_remove("PEER_BLOOM");
    let output = output_of(&mut bench);
    assert!(
        ["| THROTTLE |", "| hit, three tags |", "PEER_BLOOM is not set"]
            .iter()
            .all(|it| output.contains(it)),
        "{output}"
    );
}

#[test]
fn every_table_of_the_local_filter_is_filled() {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_bench"));
    bench.arg("local-filter").env("KEYS", "2000").env("ROUNDS", "1");
    let output = output_of(&mut bench);
    let rows = [
        "| 200000 |",
        "| absent |",
        "| a copy, 16 shards |",
        "| new row's first read, in the flood |",
        "| INVALIDATE … FILTER | a journal |",
        "| GET meanwhile",
    ];
    assert!(rows.iter().all(|it| output.contains(it)), "{output}");
}
