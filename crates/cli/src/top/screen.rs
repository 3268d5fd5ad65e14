//! What `top` shows, as lines for 80 columns. Names come last on a line, so any width fits.

use crate::text::grouped;
use crate::watch::{STATUSES, Summary};

const BAR_WIDTH: f64 = 10.0;

pub fn lines(summary: &Summary) -> Vec<String> {
    let mut lines = heading(summary);
    for section in [outcomes(summary), policies(summary), hot_keys(summary)] {
        lines.push(String::new());
        lines.extend(section);
    }
    lines
}

fn heading(summary: &Summary) -> Vec<String> {
    let nodes = match &summary.nodes[..] {
        [address] => address.clone(),
        nodes => format!("{} of {} nodes", nodes.len() - summary.errors.len(), nodes.len()),
    };
    let totals = format!(
        "reads/s {}   database loads/s {}   waiting {}   null markers {}",
        rate(summary.rates.get("reads")),
        rate(summary.rates.get("loads")),
        grouped(summary.waiters),
        grouped(summary.null_markers),
    );
    let tags = summary.tags.as_ref().map(|tags| {
        format!(
            "tag invalidations/s {}   tag misses/s {}   tag history {}",
            rate(tags.invalidations_per_second),
            rate(summary.rates.get("tag_misses")),
            span(tags.history_ms),
        )
    });
    let errors = summary.errors.iter().map(|error| format!("DOWN: {error}"));
    [format!("redis-guard on {nodes}"), totals].into_iter().chain(tags).chain(errors).collect()
}

fn outcomes(summary: &Summary) -> Vec<String> {
    let answers: f64 = STATUSES.iter().map(|status| summary.rates.get(status)).sum();
    let row = |name: &str, rate: &str, share: &str, bar: &str| {
        format!("{name:<9} {rate:>9} {share:>6} {bar:<12}")
    };
    let cells = STATUSES.map(|status| {
        let count = summary.rates.get(status);
        let bar = "#".repeat((share(count, answers) * BAR_WIDTH).round() as usize);
        row(&status.to_uppercase(), &rate(count), &percent(count, answers), &bar)
    });
    let (left, right) = cells.split_at(cells.len() / 2);
    let title = row("STATUS", "READS/S", "SHARE", "");
    let pairs = [(&title, &title)].into_iter().chain(left.iter().zip(right));
    pairs.map(|(left, right)| format!("{left}{right}").trim_end().to_owned()).collect()
}

fn policies(summary: &Summary) -> Vec<String> {
    let row = |[level, reads, served, missing, refused, loads, prefix]: [&str; 7]| {
        format!("{level:>5} {reads:>10} {served:>7} {missing:>8} {refused:>8} {loads:>9}  {prefix}")
    };
    let mut policies: Vec<_> = summary.policies.iter().collect();
    policies.sort_by(|(_, a), (_, b)| b.rates.get("reads").total_cmp(&a.rates.get("reads")));
    let rows = policies.into_iter().map(|(prefix, policy)| {
        let sum = |statuses: &[&str]| statuses.iter().map(|name| policy.rates.get(name)).sum();
        let part = |statuses: &[&str]| percent(sum(statuses), sum(&STATUSES));
        row([
            &policy.level.to_string(),
            &rate(policy.rates.get("reads")),
            &part(&["hit", "stale"]),
            &part(&["null", "absent", "invalid"]),
            &part(&["busy", "failed", "limited", "challenge"]),
            &rate(policy.rates.get("loads")),
            if prefix.is_empty() { "(other keys)" } else { prefix },
        ])
    });
    let title = row(["LEVEL", "READS/S", "SERVED", "NO ROW", "REFUSED", "LOADS/S", "POLICY"]);
    [title].into_iter().chain(rows).collect()
}

fn hot_keys(summary: &Summary) -> Vec<String> {
    let rows = summary.hot_keys.iter().map(|(key, rate)| format!("{:>16}  {key}", grouped(*rate)));
    [format!("{:>16}  HOT KEY", "READS/S")].into_iter().chain(rows).collect()
}

/// Rounded up, so that a rare event does not show as none.
fn rate(per_second: f64) -> String {
    grouped(if per_second < 1.0 { per_second.ceil() } else { per_second.round() } as u64)
}

/// Rounded down, in the largest unit that fits twice.
fn span(ms: u64) -> String {
    let units = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000)];
    let (unit, length) = units.into_iter().find(|(_, it)| ms >= 2 * it).unwrap_or(("s", 1000));
    format!("{}{unit}", ms / length)
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn percent(part: f64, whole: f64) -> String {
    format!("{:.1}%", share(part, whole) * 100.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_span_never_claims_more_than_there_is() {
        let spans = [999, 119_999, 120_000, 7_199_999, 172_799_999, 172_800_000].map(super::span);
        assert_eq!(spans, ["0s", "119s", "2m", "119m", "47h", "2d"]);
    }
}
