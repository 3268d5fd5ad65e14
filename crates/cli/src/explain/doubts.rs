//! Signs that what was typed is not what readers ask for. An answer in doubt gets no remedy.

use super::explanation::Explanation;
use crate::nodes::{Router, accepted, keyed};
use crate::row::Row;
use crate::shards::{Family, shard_of};
use crate::text::{CUT, printable};

pub fn about(it: &Explanation, row: &Row) -> Option<String> {
    let of_key = || spelling("key", &row.key).or_else(|| spelling("id", &row.id));
    let of_key = (it.text("holds") == "nothing").then(of_key).flatten();
    of_key.or_else(|| of_filter(&it.gate.as_ref()?.state, row.filter.as_deref()?, &row.id))
}

/// For an id that was only taken from the key's last colon.
pub fn of_id(router: &mut Router, row: &Row) -> Option<String> {
    let filter = row.filter.as_ref()?;
    let colons = (0..row.key.len()).filter(|at| row.key[*at] == b':');
    let mut longer = colons.map(|at| &row.key[at + 1..]).filter(|id| id.len() > row.id.len());
    let id = longer.find(|id| {
        let mut check = keyed("GUARD.BFCHECK", filter.as_bytes());
        check.1.arg(id);
        router.ask(&check).is_ok_and(|(reply, _)| accepted::<bool>(reply).unwrap_or(false))
    })?;
    Some(format!("The filter has \"{}\". If readers name that id, give it as --id.", printable(id)))
}

fn spelling(what: &str, name: &[u8]) -> Option<String> {
    let sign = if name.trim_ascii() != name {
        "begins or ends with white space"
    } else if name.ends_with(CUT.as_bytes()) {
        "looks like a long name that was cut short"
    } else if name.contains(&b'\\') {
        "has a backslash, as where a name is shown with escapes: give such a name with --hex"
    } else {
        return None;
    };
    Some(format!("The {what} {sign}."))
}

fn of_filter(state: &str, filter: &str, id: &[u8]) -> Option<String> {
    let Family { name, shards } = Family::of(filter.as_bytes());
    if let Some(count) = shards
        && !filter.ends_with(&format!("{{{}}}", shard_of(id, count.into())))
    {
        let name = printable(name);
        return Some(format!(
            "The id is in another shard: give the filter as {name}:{count}:{{*}}."
        ));
    }
    (state == "missing").then(|| {
        format!(
            "There is no such filter as \"{}\". Give its name as the dashboard and redis-guard top \
             list it.",
            printable(filter)
        )
    })
}
