//! What INFO shows of reads that fail. The module counts none of them, and never sees most.

use super::reply::Info;
use crate::text::printable;

pub const SECTIONS: [&str; 5] =
    ["memory", "persistence", "replication", "commandstats", "errorstats"];
const READS: [&str; 2] = ["cmdstat_guard.get", "cmdstat_guard.get_ro"];
/// A client follows these, and its read goes on.
const REDIRECTS: [&str; 3] = ["errorstat_MOVED", "errorstat_ASK", "errorstat_TRYAGAIN"];
/// Below this share of the reads, errors are no incident.
const MANY: f64 = 0.05;

impl Info {
    pub fn is_replica(&self) -> bool {
        self.text("role") == "slave"
    }

    /// The error that every GUARD.GET gets, since it counts as a write. `least_replicas` is
    /// `min-replicas-to-write`, if that is known.
    pub fn refusal(&self, least_replicas: Option<u64>) -> Option<&'static str> {
        let has_failed = |status| self.text(status) == "err";
        // Whether a failed snapshot stops writes is a setting, which few users may read.
        let has_refused = self.0.contains_key("errorstat_MISCONF");
        let good_replicas = self.number("min_slaves_good_slaves");
        if self.is_replica() {
            Some("READONLY")
        } else if has_failed("aof_last_write_status")
            || (has_failed("rdb_last_bgsave_status") && has_refused)
        {
            Some("MISCONF")
        } else {
            good_replicas.filter(|good| *good < least_replicas.unwrap_or(1)).map(|_| "NOREPLICAS")
        }
    }

    /// The share of `maxmemory` that is in use, on a node that may not evict.
    pub fn percent_full(&self) -> Option<u64> {
        let limit =
            self.number("maxmemory").filter(|_| self.text("maxmemory_policy") == "noeviction");
        let exempt = self.number("mem_not_counted_for_evict").unwrap_or(0);
        self.number("used_memory")?.saturating_sub(exempt).saturating_mul(100).checked_div(limit?)
    }

    /// Redirects included.
    pub fn read_errors(&self) -> u64 {
        self.sum(&READS, "rejected_calls") + self.sum(&READS, "failed_calls")
    }

    /// If many reads have failed since then, the node's commonest error meanwhile.
    pub fn failing_since(&self, earlier: &Self) -> Option<String> {
        let rise = |count: &dyn Fn(&Self) -> u64| count(self).saturating_sub(count(earlier));
        let redirects = rise(&|it| it.sum(&REDIRECTS, "count"));
        let errors = rise(&Self::read_errors).saturating_sub(redirects);
        let reads = rise(&|it| it.sum(&READS, "calls") + it.sum(&READS, "rejected_calls"));
        if errors as f64 <= reads as f64 * MANY {
            return None;
        }
        let fields = self.0.keys().filter(|field| !REDIRECTS.contains(&field.as_str()));
        let codes = fields.filter_map(|field| Some((field, field.strip_prefix("errorstat_")?)));
        let (_, code) = codes.max_by_key(|(field, _)| rise(&|it| it.sum(&[field], "count")))?;
        Some(printable(code))
    }

    /// Over lines such as `cmdstat_get:calls=3,usec=9`.
    fn sum(&self, fields: &[&str], name: &str) -> u64 {
        let pairs = fields.iter().flat_map(|field| self.text(field).split(','));
        pairs
            .filter_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse::<u64>().ok())
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(rejected: u64, errors: &str) -> Info {
        let reads = format!("cmdstat_guard.get:calls=100,rejected_calls={rejected},failed_calls=0");
        Info::parse(&format!("{reads}\n{errors}"))
    }

    #[test]
    fn redirects_and_a_few_errors_are_no_failure() {
        let failing = |now: Info| now.failing_since(&Info::parse("errorstat_ERR:count=900"));
        assert_eq!(failing(after(50, "errorstat_MOVED:count=50")), None);
        assert_eq!(failing(after(2, "errorstat_NOPERM:count=2")), None);
        let errors = "errorstat_MOVED:count=30\nerrorstat_NOPERM:count=20\nerrorstat_ERR:count=901";
        assert_eq!(failing(after(50, errors)).as_deref(), Some("NOPERM"));
    }
}
