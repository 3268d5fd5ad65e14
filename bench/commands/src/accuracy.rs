//! False negatives and false positives, counted through the commands.

use crate::{Scale, filters, table};
use testkit::Server;

const LAYOUTS: [(&str, &str); 2] = [("blocked", ""), ("compact", "COMPACT")];
/// Each with enough strangers to expect a thousand false positives or more.
const RATES: [(f64, u64); 2] = [(0.01, 5_000_000), (0.000_01, 100_000_000)];
const COLUMNS: [&str; 7] =
    ["Layout", "Rate", "Ids", "Bytes per id", "False negatives", "False positives", "Of the rate"];
const FIRST_STRANGER: u64 = 1_000_000_000;

pub fn while_growing(scale: Scale) {
    let capacity = scale.keys / 10;
    table(&format!("Accuracy of a filter reserved for {capacity}"), &COLUMNS);
    for (layout, option) in LAYOUTS {
        for (rate, strangers) in RATES {
            let server = Server::start();
            filters::build(&server, "f", &format!("{rate} {capacity} {option}"), 0);
            for ids in [capacity, 10 * capacity, 100 * capacity] {
                filters::add(&server, "f", 0..ids);
                report(&server, layout, rate, ids, strangers);
            }
        }
    }
}

pub fn past_four_billion_bits(_: Scale) {
    table("Accuracy of a full NONSCALING filter of more than 2^32 bits", &COLUMNS);
    for (layout, option) in LAYOUTS {
        for ((rate, strangers), ids) in RATES.into_iter().zip([480_000_000, 190_000_000]) {
            let server = Server::with(&["--guard.filter-max-bytes", "1gb"]);
            filters::build(&server, "f", &format!("{rate} {ids} NONSCALING {option}"), ids);
            assert!(server.connect().call("GUARD.BFINFO f").field("bytes").int() > 1 << 29);
            report(&server, layout, rate, ids, strangers);
        }
    }
}

fn report(server: &Server, layout: &str, rate: f64, ids: u64, strangers: u64) {
    let found = |ids| filters::in_batches(server, "GUARD.BFMEXISTS f *", "*", ids);
    let (lost, wrong) = (ids - found(0..ids), found(FIRST_STRANGER..FIRST_STRANGER + strangers));
    let bytes = server.connect().call("GUARD.BFINFO f").field("bytes").float() / ids as f64;
    let share = wrong as f64 / strangers as f64 / rate;
    println!(
        "| {layout} | {rate} | {ids} | {bytes:.2} | {lost} | {wrong} of {strangers} | {share:.2} |"
    );
}
