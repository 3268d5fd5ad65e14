//! Brings a position in the first stored format up to date. It has a signature for each whole cache,
//! in place of its definition and its filter's generations.

use super::decisions::record::{CacheRecord, Record, digest};
use super::filters;
use super::plan::Plan;
use crate::nodes::Router;
use anyhow::Result;
use dblog::{Database, Table};

pub fn migrate(
    record: &mut Record,
    plan: &Plan,
    redis: &mut Router,
    database: &mut dyn Database,
) -> Result<()> {
    for (cache, definition) in plan.caches.iter().zip(&plan.definitions) {
        let ([table], false) = (&cache.tables[..], record.whole.is_empty()) else { continue };
        // It read a table once, for all the caches of it.
        let is_it = |other: &&Table| other.to_string() == table.to_string();
        let columns = plan
            .caches
            .iter()
            .flat_map(|it| &it.tables)
            .filter(is_it)
            .flat_map(|it| it.columns.clone());
        let read = Table { columns: columns.collect(), ..table.clone() };
        let fingerprint = database.first_format_fingerprint(&plan.feed.name, &read)?;
        let settings = &cache.settings;
        let keys = cache.keys.as_ref().map(|keys| {
            (&settings.prefix, keys.template.to_string(), &cache.filters, settings.shards)
        });
        let tags = Vec::from_iter(settings.tags.iter().map(|tag| tag.value.to_string()));
        if record.whole.contains(&digest(&((table.to_string(), fingerprint), keys, tags))) {
            let shards = filters::read(redis, &cache.filters)?;
            let generations: Option<Vec<_>> =
                shards.iter().map(|it| Some(it.as_ref()?.generation)).collect();
            record.caches.push(CacheRecord {
                definition: digest(definition),
                is_whole: true,
                fed: generations.map(|it| digest(&it)),
                ..settings.record()
            });
        }
    }
    Ok(())
}
