//! Whether the eviction policy suits what the node holds.

use super::facts::Facts;
use super::finding::Findings;
use crate::text::printable;

const NEARLY_FULL_PERCENT: u64 = 90;

pub fn check(facts: &Facts, found: &mut Findings) {
    let number = |name| facts.info.number(name).unwrap_or(0);
    let (limit, policy) = (number("maxmemory"), printable(facts.info.text("maxmemory_policy")));
    // A replica evicts only what its primary does.
    if limit == 0 || !facts.is_primary {
        return;
    }
    let evicts_any_key = policy.starts_with("allkeys");
    if evicts_any_key && facts.total("filter_bytes").is_some_and(|bytes| bytes > 0) {
        found.warn(
            "evicts-filters",
            format!("Under {policy} a filter can be evicted, and its gate is then open."),
            "Unless values are kept stale for ever, evict only keys that have a TTL:\n\
             CONFIG SET maxmemory-policy volatile-lru",
        );
    }
    let endless = facts.each_policy().filter(|(_, policy)| policy["stale"] == "forever");
    for (prefix, _) in endless.filter(|_| !evicts_any_key) {
        found.warn(
            "never-evicted",
            format!(
                "The values under \"{}\" are kept stale for ever. They have no TTL, so {policy} \
                 lets them fill the memory.",
                printable(prefix)
            ),
            "Give the policy's stale a length, or use allkeys-lru.",
        );
    }
    let Some(percent) = facts.info.percent_full() else { return };
    let problem = format!(
        "The node uses {percent}% of maxmemory, and may not evict. At 100%, a miss gets LIMITED \
         and nothing is cached."
    );
    let remedy = "Raise maxmemory, shorten the TTLs, or choose a policy that evicts.";
    match percent {
        100.. => found.error("memory-full", problem, remedy),
        NEARLY_FULL_PERCENT.. => found.warn("memory-full", problem, remedy),
        _ => {}
    }
}
