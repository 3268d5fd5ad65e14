//! The demo shows what it claims.

use std::process::Command;

#[test]
fn the_demo_turns_back_all_three_failures() {
    let mut demo = Command::new(env!("CARGO_BIN_EXE_demo"));
    let output = demo.env("GUARD_MODULE", testkit::module_path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let output = String::from_utf8(output.stdout).unwrap();
    let counts = output.lines().filter_map(|line| line.split_once(" database loads"));
    let loads: Vec<u64> =
        counts.map(|(before, _)| before.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    assert!(
        matches!(loads[..], [20_000, 0..=40, 2..=200, 1, plain, guarded] if guarded < plain),
        "{output}"
    );
}
