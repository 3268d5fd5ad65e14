//! The time and memory that a client's first copy takes.

use super::Filled;
use super::reads::{self, COPY};
use crate::table;
use std::fs;
use tokio::runtime::Runtime;

/// A client first waits a random time, so one figure would mislead.
const CLIENTS: usize = 3;

pub fn run(filters: &[&Filled]) {
    let title = format!("The first copy of a 1% filter, by {CLIENTS} clients in turn");
    table(&title, &["Ids", "Seconds to the first local rejection", "Copy, MB", "RSS growth, MB"]);
    Runtime::new().expect("a runtime").block_on(async {
        // All are kept, so that no copy is given the pages of an earlier one.
        let mut clients = Vec::new();
        for Filled { server, ids } in filters {
            let mut columns = [const { Vec::new() }; 3];
            for _ in 0..CLIENTS {
                let orders = reads::open(server, COPY).await;
                let before = resident_bytes();
                let time = reads::until_copied(&orders).await;
                let growth = resident_bytes().zip(before).map(|(after, before)| after - before);
                columns[0].push(format!("{:.2}", time.as_secs_f64()));
                columns[1].push(megabytes(orders.counts().copy_bytes as f64));
                columns[2].push(growth.map_or("unknown".to_owned(), megabytes));
                clients.push(orders);
            }
            println!("| {ids} | {} |", columns.map(|cells| cells.join(", ")).join(" | "));
        }
    });
}

fn megabytes(bytes: f64) -> String {
    format!("{:.1}", bytes / 1e6)
}

/// Only Linux tells.
fn resident_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(size.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}
