//! What a stored record is worth: whose it is, and whether a filter is still the one that it fed.

use super::record::{Record, digest};
use crate::text::printable;
use dblog::Identity;

/// What is known of one shard of a filter.
#[derive(Clone, Copy)]
pub struct Shard {
    pub generation: u64,
    pub mark_time: Option<u64>,
    pub is_inherited: bool,
    /// The time of the mark that was made together with the stored position, in the shard's slot.
    pub marked_with_position: Option<u64>,
}

/// Their generations, if they hold every row up to the position. `None` stands for a missing shard.
///
/// One that was loaded, restored or moved does only if it is no older than the position.
pub fn still_fed(fed: &str, shards: &[Option<Shard>]) -> Option<Vec<u64>> {
    let is_current = |it: &Shard| {
        it.mark_time.is_some_and(|time| {
            !it.is_inherited || it.marked_with_position.is_some_and(|marked| time >= marked)
        })
    };
    let generations = shards.iter().map(|shard| Some(shard.filter(is_current)?.generation));
    generations.collect::<Option<Vec<_>>>().filter(|generations| digest(generations) == fed)
}

/// Why the record is another follower's, which has the same name. `is_at_work` takes a while.
///
/// A record of another database and the same caches is the follower's own, from before a failover.
/// One of the same database and other caches is too, from before its settings were changed.
pub fn rival<E>(
    stored: &Record,
    (identity, caches): (&Identity, &[String]),
    is_at_work: impl FnOnce() -> Result<bool, E>,
) -> Result<Option<String>, E> {
    let shares_a_cache = stored.caches.iter().any(|cache| caches.contains(&cache.name));
    let is_rival = match shares_a_cache {
        _ if stored.caches.is_empty() => false,
        true if stored.identity == *identity => false,
        false if stored.identity.database != identity.database => true,
        _ => is_at_work()?,
    };
    let names = Vec::from_iter(stored.caches.iter().map(|it| printable(&it.name))).join(", ");
    let whose = if stored.identity == *identity { "this" } else { "another" };
    let remedy = match shares_a_cache {
        true => "One cache and its filter are fed from one server",
        false => "Give this one a name of its own",
    };
    Ok(is_rival.then(|| format!("keeps {names} in this Redis, from {whose} database. {remedy}")))
}

#[cfg(test)]
mod tests {
    use super::super::record::CacheRecord;
    use super::*;
    use dblog::Position;

    #[test]
    fn a_filter_is_still_fed_only_if_it_is_the_same_and_has_lost_nothing() {
        let ours = Shard {
            generation: 7,
            mark_time: Some(50),
            is_inherited: true,
            marked_with_position: Some(50),
        };
        let is_fed = |shard| still_fed(&digest(&[7, 7]), &[Some(ours), shard]).is_some();
        assert!(is_fed(Some(ours)));
        assert!(is_fed(Some(Shard { is_inherited: false, marked_with_position: None, ..ours })));
        for other in [
            None,
            Some(Shard { generation: 8, is_inherited: false, ..ours }),
            Some(Shard { mark_time: Some(49), ..ours }),
            Some(Shard { mark_time: None, is_inherited: false, ..ours }),
            Some(Shard { marked_with_position: None, ..ours }),
        ] {
            assert!(!is_fed(other));
        }
    }

    #[test]
    fn a_failover_or_a_new_setting_makes_no_rival_unless_the_other_is_at_work() {
        let position = Position { offset: 0, log: String::new(), witness: None };
        let caches = vec![CacheRecord { name: "a:".into(), ..Default::default() }];
        let identity = |database: &str, server: &str| Identity {
            database: database.into(),
            server: server.into(),
        };
        let stored = Record {
            identity: identity("one", "1"),
            caches,
            ..Record::new(position, String::new())
        };
        let is_rival = |identity: Identity, cache: &str| {
            let found = |is_at_work| {
                rival(&stored, (&identity, &[cache.into()]), || Ok::<_, ()>(is_at_work))
            };
            [false, true].map(|is_at_work| found(is_at_work).unwrap().is_some())
        };
        assert_eq!(is_rival(identity("one", "1"), "a:"), [false, false]);
        assert_eq!(is_rival(identity("one", "1"), "b:"), [false, true]);
        assert_eq!(is_rival(identity("one", "clone"), "a:"), [false, true]);
        assert_eq!(is_rival(identity("two", "2"), "a:"), [false, true]);
        assert_eq!(is_rival(identity("two", "2"), "b:"), [true, true]);
    }
}
