//! Prints the comparison as a Markdown table.

use super::{Figures, traffic};
use crate::events::local_filter::REFRESH_EVERY;
use crate::events::{Event, PROCESSES, flood};
use crate::report::{grouped, milliseconds, quantile_ms};
use std::time::Duration;

type Row = (&'static str, fn(&Figures) -> String);

const ROWS: [Row; 10] = [
    ("Real rows rejected", |it| grouped(it.answers.real_rows_rejected)),
    ("Redis commands", |it| grouped(it.redis_commands)),
    ("Of those, to reject ids", |it| grouped(it.commands_to_reject)),
    ("Redis CPU, s", |it| format!("{:.2}", it.redis_cpu_seconds)),
    ("Queries for one row", |it| grouped(it.queries)),
    ("Scans of the whole table", |it| grouped(it.scans)),
    ("An old row's latency p50 / p99, ms", |it| latency(&it.answers.old_rows)),
    ("A new row's latency p50 / p99, ms", |it| latency(&it.answers.new_rows)),
    ("A bogus id's latency p50 / p99, ms", |it| latency(&it.answers.bogus_ids)),
    ("Failed answers", |it| grouped(it.answers.failures.len() as u64)),
];

pub fn print(all: &[Figures]) {
    let print_row = |(name, cell): &Row| {
        println!("| {name} | {} |", all.iter().map(cell).collect::<Vec<_>>().join(" | "));
    };
    println!("\n## {}\n", Event::LocalFilter.title());
    println!(
        "{} bogus ids a second over {PROCESSES} instances, {} new rows, and a timer of {REFRESH_EVERY:?}.\n",
        grouped(flood::BOGUS_PER_SECOND),
        grouped(traffic::new_rows())
    );
    print_row(&("", |it| it.set_up.title().to_owned()));
    println!("|---|{}", "--:|".repeat(all.len()));
    ROWS.iter().for_each(print_row);
    for figures in all {
        if let Some(failure) = figures.answers.failures.first() {
            println!("\nThe first failure under {}: {failure}", figures.set_up.title());
        }
    }
}

fn latency(times: &[Duration]) -> String {
    if times.is_empty() {
        return "none answered".to_owned();
    }
    [0.5, 0.99].map(|quantile| milliseconds(quantile_ms(times, quantile))).join(" / ")
}
