//! Benchmarks, as ratios within one run. Arguments name the sections; tables come out as Markdown.
//!
//! `KEYS` sets the scale (1,000,000), `ROUNDS` the interleaved rounds (51), and `PEER_BLOOM` the path
//! of a RedisBloom library to compare with.

mod accuracy;
mod compare;
mod costs;
mod driver;
mod filters;
mod flood;
mod instructions;
mod local_filter;
mod memory;
mod pauses;
mod resp;
mod sizes;
mod tags;
mod waiters;

use std::env;
use std::process::ExitCode;
use testkit::Server;

type Section = (&'static str, fn(Scale));

const USUAL: [Section; 8] = [
    ("costs", costs::pipelined),
    ("tags", tags::run),
    ("sizes", sizes::run),
    ("flood", flood::run),
    ("waiters", waiters::run),
    ("memory", memory::run),
    ("filters", filters::run),
    ("pauses", pauses::run),
];
const ON_REQUEST: [Section; 6] = [
    ("instructions", instructions::run),
    ("unpipelined", costs::unpipelined),
    ("main", costs::main_rows),
    ("accuracy", accuracy::while_growing),
    ("huge", accuracy::past_four_billion_bits),
    ("local-filter", local_filter::run),
];

#[derive(Clone, Copy)]
pub struct Scale {
    pub keys: u64,
    pub rounds: u64,
}

fn main() -> ExitCode {
    match plan() {
        Ok((sections, scale)) => {
            let version = Server::start().connect().call("HELLO");
            println!("{} {}", version.field("server"), version.field("version"));

            sections.iter().for_each(|(_, run)| run(scale));
            ExitCode::SUCCESS
        }
        Err(why) => {
            eprintln!("{why}");
            ExitCode::FAILURE
        }
    }
}

fn plan() -> Result<(Vec<Section>, Scale), String> {
    let known = [&USUAL[..], &ON_REQUEST].concat();
    let find = |name: String| {
        let names = || known.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        let section = known.iter().find(|(known, _)| *known == name).copied();
        section.ok_or_else(|| format!("unknown section {name:?}; there are {}", names()))
    };
    let named: Vec<Section> = env::args().skip(1).map(find).collect::<Result<_, _>>()?;
    let scale =
        Scale { keys: setting("KEYS", 1000, 1_000_000)?, rounds: setting("ROUNDS", 1, 51)? };
    Ok((if named.is_empty() { USUAL.to_vec() } else { named }, scale))
}

fn setting(name: &str, least: u64, default: u64) -> Result<u64, String> {
    let number = env::var(name).map_or(Some(default), |text| text.parse().ok());
    number.filter(|number| *number >= least).ok_or(format!("{name} must be a number from {least}"))
}

/// Prints a title and a table's head.
pub fn table(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
