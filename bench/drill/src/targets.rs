//! Holds redis-guard's figures against its targets. Reductions are from plain cache-aside, but a
//! copy of the filter is held against redis-guard without one.

use crate::events::{Event, flood, hot_key, mass_expiry};
use crate::local_filter::{Figures, SetUp};
use crate::report::{bad_answers, bogus_queries, grouped, milliseconds, percent, share_kept_off};
use crate::run::Run;
use crate::strategies::Strategy;

pub fn print(all: &[Run], local_filters: &[Figures]) {
    let find =
        |event, strategy| all.iter().find(|run| (run.event, run.strategy) == (event, strategy));
    let pair = |event| find(event, Strategy::Plain).zip(find(event, Strategy::Guard));
    println!("\n## Targets\n\n| Target | Measured | |\n|---|--:|---|");
    if let Some((plain, guard)) = pair(Event::Flood) {
        judge_flood(plain, guard);
    }
    if let Some((guard, early)) =
        find(Event::HotKey, Strategy::Guard).zip(find(Event::HotKey, Strategy::GuardEarly))
    {
        let counts = hot_key::EXPIRIES.map(|at| guard.queries_during(at - 1000..at + 4000));
        row(
            "One query per hot-key expiry",
            format!("{counts:?}").trim_matches(['[', ']']),
            counts == [1; 3],
        );
        let waiting = early.reads_kept_waiting;
        row("No reader waits for a load, with EARLY", &grouped(waiting), waiting == 0);
    }
    if let Some((plain, guard)) = pair(Event::MassExpiry) {
        let factor = plain.peak() as f64 / guard.peak() as f64;
        row(
            "Peak queries in the mass expiry down tenfold",
            &format!("{factor:.1}×"),
            factor >= 10.0,
        );
        judge_latency(guard, "the mass expiry", mass_expiry::READS_PER_SECOND);
    }
    if let Some(guard) = find(Event::Outage, Strategy::Guard) {
        let share = share_kept_off(guard);
        row("90% of reads served locally in the outage", &percent(share), share >= 0.9);
    }
    if let Some(guard) = find(Event::Race, Strategy::Guard) {
        let is_met = guard.stale_values == 0 && bad_answers(guard) == 0;
        row("No stale value left by the race", &guard.stale_values.to_string(), is_met);
    }
    if let Some((hard, soft)) =
        find(Event::Lists, Strategy::Tags).zip(find(Event::Lists, Strategy::SoftTags))
    {
        let stale = hard.stale_values + soft.stale_values;
        let is_met = stale == 0 && bad_answers(hard) + bad_answers(soft) == 0;
        row("No stale list left under tags", &stale.to_string(), is_met);
    }
    let under = |set_up| local_filters.iter().find(|figures| figures.set_up == set_up);
    if let Some((without, with)) = under(SetUp::NoCopy).zip(under(SetUp::Copy)) {
        judge_copy(without, with);
    }
}

/// Four instances send at most 800 syncs a second, and audit 80 of 8,000 ids: a ninth in all.
fn judge_copy(without: &Figures, with: &Figures) {
    let factor = without.commands_to_reject as f64 / with.commands_to_reject as f64;
    let rate = grouped(flood::BOGUS_PER_SECOND);
    let target = format!("Commands to reject ids down eightfold with a copy, at {rate} ids/s");
    // A read that failed may have sent no command.
    let is_whole = without.answers.failures.is_empty() && with.answers.failures.is_empty();
    row(&target, &format!("{factor:.1}×"), factor >= 8.0 && is_whole);
    let rejected = with.answers.real_rows_rejected;
    let is_met = rejected == 0 && with.answers.failures.is_empty();
    row("No real row rejected with a copy", &grouped(rejected), is_met);
}

fn judge_flood(plain: &Run, guard: &Run) {
    let stopped = 1.0 - bogus_queries(guard) as f64 / flood::BOGUS_IDS as f64;
    row("99.99% of bogus ids stopped", &format!("{:.3}%", stopped * 100.0), stopped >= 0.9999);
    let rejected = guard.ids_missing_from_filter as u64 + guard.report.wrong_answers;
    row("No real id rejected", &grouped(rejected), rejected == 0);
    let [before, after] = [plain, guard].map(|run| run.queries_during(flood::DURING) as f64);
    let fall = 1.0 - after / before;
    row("Queries in the flood down 98%", &percent(fall), fall >= 0.98);
    let rise = guard.memory_after as f64 / plain.memory_after as f64 - 1.0;
    row("Redis memory up under 5%, filter included", &percent(rise), rise < 0.05);
    judge_latency(guard, "the flood", flood::REAL_PER_SECOND + flood::BOGUS_PER_SECOND);
}

fn judge_latency(guard: &Run, during: &str, rate: u64) {
    let target = format!("p99.9 within 10 ms in {during}, at {} reads/s", grouped(rate));
    let latency = guard.latency_ms(0.999);
    row(
        &target,
        &format!("{} ms", milliseconds(latency)),
        latency <= 10.0 && bad_answers(guard) == 0,
    );
}

fn row(target: &str, measured: &str, is_met: bool) {
    println!("| {target} | {measured} | {} |", if is_met { "met" } else { "**missed**" });
}
