//! Nodes that differ from most others. Nothing replicates a setting, so a failover would show it.

use super::facts::{Facts, SHARED_SETTINGS};
use super::finding::Findings;
use crate::shell::word;
use crate::text::printable;

const DIFFERENCES_SHOWN: usize = 10;

struct Outlier<'a, T> {
    node: &'a str,
    own: T,
    usual: T,
    /// The first node that has the usual value.
    peer: &'a str,
}

pub fn check(nodes: &[Facts], found: &mut Findings) {
    for Outlier { node, own, usual, peer } in outliers(nodes, |node| node.versions.as_ref()) {
        found.about([node]).warn(
            "mixed-versions",
            format!("The node runs {own}, and {peer} runs {usual}."),
            "Finish the upgrade, replicas first: an older node may not read what a newer one writes.",
        );
    }
    for name in SHARED_SETTINGS {
        for Outlier { node, own, usual, peer } in outliers(nodes, |node| node.setting(name)) {
            let set = format!("CONFIG SET {name} {}", word(usual));
            found.about([node]).warn(
                "setting-drift",
                format!("{name} is {}, but {} on {peer}.", printable(own), printable(usual)),
                format!("Unless that is meant, set it, in redis.conf too:\n{set}"),
            );
        }
    }
    for Outlier { node, own, usual, peer } in outliers(nodes, |node| node.policies.as_ref()) {
        let (differences, elsewhere) = (own.differences(usual), format!("on {peer}"));
        let shown = differences.iter().take(DIFFERENCES_SHOWN).map(|it| it.describe(&elsewhere));
        let more = (differences.len() > DIFFERENCES_SHOWN).then(|| "and more".to_owned());
        found.about([node]).error(
            "policy-drift",
            format!("The policies differ:\n{}", Vec::from_iter(shown.chain(more)).join("\n")),
            "Set the right ones on every node:\nredis-guard policy apply FILE",
        );
    }
}

/// Each node whose value is not the commonest. A tie goes to the earlier node, so to a primary.
fn outliers<'a, T: PartialEq + Copy>(
    nodes: &'a [Facts],
    value_of: impl Fn(&'a Facts) -> Option<T>,
) -> Vec<Outlier<'a, T>> {
    let known = nodes.iter().filter_map(|node| Some((&*node.address, value_of(node)?)));
    let known = Vec::from_iter(known);
    let support = |(_, value): &&(_, T)| known.iter().filter(|(_, other)| other == value).count();
    let Some(&(peer, usual)) = known.iter().rev().max_by_key(support) else { return Vec::new() };
    let others = known.into_iter().filter(|(_, value)| *value != usual);
    others.map(|(node, own)| Outlier { node, own, usual, peer }).collect()
}
