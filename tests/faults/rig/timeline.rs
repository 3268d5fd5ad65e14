//! A set of spans that says quickly what surely happened in a period, and what may have.

use super::history::{Micros, Span};

pub struct Timeline {
    starts: Vec<Micros>,
    /// The latest end among the spans up to each, and the earliest among those from it on.
    latest_ends: Vec<Micros>,
    earliest_ends: Vec<Micros>,
}

impl FromIterator<Span> for Timeline {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut spans: Vec<Span> = spans.into_iter().collect();
        spans.sort_by_key(|span| span.start);
        let mut latest_ends: Vec<Micros> = spans.iter().map(|span| span.end).collect();
        let mut earliest_ends = latest_ends.clone();
        for (up, down) in (1..spans.len()).zip((1..spans.len()).rev()) {
            latest_ends[up] = latest_ends[up].max(latest_ends[up - 1]);
            earliest_ends[down - 1] = earliest_ends[down - 1].min(earliest_ends[down]);
        }
        Self { starts: spans.iter().map(|span| span.start).collect(), latest_ends, earliest_ends }
    }
}

impl Timeline {
    /// Whether a span lies wholly after `from` and before `to`.
    pub fn surely_between(&self, from: Micros, to: Micros) -> bool {
        let first = self.starts.partition_point(|start| *start <= from);
        self.earliest_ends.get(first).is_some_and(|end| *end < to)
    }

    /// Whether a span touches the period.
    pub fn maybe_between(&self, from: Micros, to: Micros) -> bool {
        self.last_end_by(to).is_some_and(|end| end >= from)
    }

    /// The latest end among the spans that had started by `time`.
    pub fn last_end_by(&self, time: Micros) -> Option<Micros> {
        let count = self.starts.partition_point(|start| *start <= time);
        self.latest_ends[..count].last().copied()
    }
}
