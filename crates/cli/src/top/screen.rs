//! What `top` shows, as lines for 80 columns. Names come last on a line, so any width fits.

use crate::text::{grouped, per_second};
use crate::watch::{Answer, STATUSES, Severity, Summary};

const WIDTH: usize = 80;
const BAR_WIDTH: f64 = 10.0;
/// So that many of one kind leave room for the rest.
const MOST_FILTERS: usize = 10;
const UNKNOWN: &str = "-";

pub fn lines(summary: &Summary) -> Vec<String> {
    let sections = [heading, answers, outcomes, policies, filters, hot_keys];
    let sections = sections.map(|section| section(summary)).into_iter();
    Vec::from_iter(sections.filter(|lines| !lines.is_empty())).join(&String::new())
}

fn heading(summary: &Summary) -> Vec<String> {
    let nodes = match &summary.nodes[..] {
        [node] => node.address.clone(),
        nodes => format!("{} of {} nodes", nodes.len() - summary.errors().count(), nodes.len()),
    };
    let partial = match summary.is_partial && summary.rates.is_some() {
        true => "; the figures lack a primary",
        false => "",
    };
    let lag = summary.follower_lag_ms.map(|ms| format!("   follower lag {}", lag(ms)));
    let count = |count: Option<u64>| count.map_or(UNKNOWN.into(), grouped);
    let totals = format!(
        "reads/s {}   database loads/s {}   waiting {}   null markers {}",
        total(summary, "reads"),
        if summary.has_unseen_loads { UNKNOWN.into() } else { total(summary, "loads") },
        count(summary.waiters),
        count(summary.null_markers),
    );
    let tags = summary.tags.as_ref().map(|tags| {
        format!(
            "tag invalidations/s {}   tag misses/s {}   tag history {}",
            if_measured(summary, per_second(tags.invalidations_per_second)),
            total(summary, "tag_misses"),
            span(tags.history_ms),
        )
    });
    let title = format!("redis-guard on {nodes}{partial}{}", lag.unwrap_or_default());
    let errors = summary.errors().flat_map(|error| wrapped("DOWN: ", error));
    [title, totals].into_iter().chain(tags).chain(errors).collect()
}

fn answers(summary: &Summary) -> Vec<String> {
    let answer = |question: &str, answer: &Answer| {
        let mut lines = vec![format!("{question} {}", answer.verdict)];
        for finding in &answer.findings {
            let lead = if finding.severity == Severity::Fine { "  - " } else { "  ! " };
            lines.extend(wrapped(lead, &format!("{} {}", finding.what, finding.remedy)));
        }
        lines
    };
    let database = answer("Is the database protected?", &summary.answers.database);
    [database, answer("Is anyone wrongly turned away?", &summary.answers.readers)].concat()
}

fn outcomes(summary: &Summary) -> Vec<String> {
    let rates = summary.rates.clone().unwrap_or_default();
    let answers: f64 = STATUSES.iter().map(|status| rates.get(status)).sum();
    let row = |name: &str, rate: &str, share: &str, bar: &str| {
        format!("{name:<9} {rate:>9} {share:>6} {bar:<12}")
    };
    let cells = STATUSES.map(|status| {
        let count = rates.get(status);
        let bar = "#".repeat((share(count, answers) * BAR_WIDTH).round() as usize);
        let percent = if_measured(summary, percent(count, answers));
        row(&status.to_uppercase(), &total(summary, status), &percent, &bar)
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
    let rows = summary.policies.iter().map(|policy| {
        let sum = |statuses: &[&str]| statuses.iter().map(|name| policy.rates.get(name)).sum();
        let part = |statuses: &[&str]| if_measured(summary, percent(sum(statuses), sum(&STATUSES)));
        let rate = |name| if_measured(summary, per_second(policy.rates.get(name)));
        row([
            &policy.level.to_string(),
            &rate("reads"),
            &part(&["hit", "stale"]),
            &part(&["null", "absent", "invalid"]),
            &part(&["busy", "failed", "limited", "challenge"]),
            &rate("loads"),
            if policy.prefix.is_empty() { "(other keys)" } else { &policy.prefix },
        ])
    });
    let title = row(["LEVEL", "READS/S", "SERVED", "NO ROW", "REFUSED", "LOADS/S", "POLICY"]);
    [title].into_iter().chain(rows).collect()
}

fn filters(summary: &Summary) -> Vec<String> {
    let filters = &summary.filters;
    let row = |[ids, fill, filter]: [&str; 3]| format!("{ids:>16} {fill:>7}  {filter}");
    let mut lines = vec![row(["IDS", "FILL", "FILTER"])];
    for filter in filters.listed.iter().take(MOST_FILTERS) {
        let [ids, fill] = match filter.shards_read {
            0 => [UNKNOWN; 2].map(String::from),
            _ => [grouped(filter.items), format!("{:.0}%", filter.fill_ratio * 100.0)],
        };
        lines.push(row([&ids, &fill, &format!("{} ({})", filter.name, filter.state)]));
    }
    let more = filters.left_out + filters.listed.len().saturating_sub(MOST_FILTERS);
    if more > 0 {
        lines.push(row(["", "", &format!("and {} more", grouped(more as u64))]));
    }
    if !filters.is_complete || filters.unlisted_bytes > 0 {
        lines.push(row(["", "", "unknown: not every filter could be read so far"]));
    }
    if lines.len() == 1 { Vec::new() } else { lines }
}

fn hot_keys(summary: &Summary) -> Vec<String> {
    let rows = summary.hot_keys.iter().map(|(key, rate)| format!("{:>16}  {key}", grouped(*rate)));
    [format!("{:>16}  HOT KEY", "READS/S")].into_iter().chain(rows).collect()
}

fn total(summary: &Summary, counter: &str) -> String {
    summary.rates.as_ref().map_or(UNKNOWN.into(), |rates| per_second(rates.get(counter)))
}

fn if_measured(summary: &Summary, figure: String) -> String {
    if summary.rates.is_some() { figure } else { UNKNOWN.into() }
}

/// Breaks at spaces, and indents the further lines as far as `lead`.
fn wrapped(lead: &str, text: &str) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), lead.to_owned());
    for word in text.split_inclusive(' ') {
        if line.len() > lead.len() && line.len() + word.trim_end().len() >= WIDTH {
            lines.push(std::mem::replace(&mut line, " ".repeat(lead.len())).trim_end().to_owned());
        }
        line.push_str(word);
    }
    lines.push(line);
    lines
}

fn lag(ms: u64) -> String {
    if ms < 10_000 { format!("{ms}ms") } else { span(ms) }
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
