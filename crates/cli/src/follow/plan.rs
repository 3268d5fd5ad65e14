//! The configuration, bound to the tables as they are now: which keys and tags a row stands for.

use super::config::{self, Config, Placed};
use crate::shards::{Shards, shard_of};
use anyhow::{Context, Result};
use dblog::{Database, Feed, Spelling, Table, Template};
use regex::bytes::Regex;
use xxhash_rust::xxh3::xxh3_64;

pub struct Plan {
    pub feed: Feed,
    pub caches: Vec<Cache>,
}

pub struct Cache {
    pub settings: config::Cache,
    /// Its index in the feed.
    pub table: usize,
    pub keys: Option<Keys>,
    pub tags: Vec<Spelling>,
}

pub struct Keys {
    /// The cache's own and, as the clients do, those of the versions before and after.
    pub prefixes: Vec<String>,
    pub id: Spelling,
    pub template: Template,
    /// One for each shard; none with no filter.
    pub filters: Vec<String>,
    shards: Option<u16>,
}

impl Plan {
    pub fn bind(config: &Config, database: &mut dyn Database) -> Result<Self> {
        let (mut tables, mut caches) = (Vec::<Table>::new(), Vec::new());
        for settings in &config.caches {
            let Placed { value: name, place } = &settings.table;
            let table = database.describe(name).with_context(|| place.clone())?;
            let is_it =
                |known: &Table| (&known.schema, &known.name) == (&table.schema, &table.name);
            let index = tables.iter().position(is_it).unwrap_or_else(|| {
                tables.push(table.without_columns());
                tables.len() - 1
            });
            let mut bind = |Placed { value, place }: &Placed<Template>| {
                value.bind(&table, &mut tables[index]).with_context(|| place.clone())
            };
            let keys = settings.prefix.as_ref().map(|prefix| {
                let id = match settings.id.clone() {
                    Some(id) => id,
                    None => {
                        let value = Template::primary_key(&table).with_context(|| place.clone())?;
                        Placed { value, place: place.clone() }
                    }
                };
                anyhow::Ok(Keys {
                    prefixes: versions(prefix, settings.version),
                    id: bind(&id)?,
                    template: id.value,
                    filters: filters(settings)?,
                    shards: settings.shards,
                })
            });
            let keys = keys.transpose()?;
            let tags = settings.tags.iter().map(bind).collect::<Result<_>>()?;
            caches.push(Cache { settings: settings.clone(), table: index, keys, tags });
        }
        let feed =
            Feed { name: config.name.clone(), tables, accepts_cascades: config.accepts_cascades };
        Ok(Self { feed, caches })
    }

    /// For each cache, a name that changes whenever it needs a repair that the log will not ask for.
    pub fn signatures(&self, fingerprints: &[String]) -> Vec<String> {
        let signature = |cache: &Cache| {
            let keys = cache.keys.as_ref().map(|keys| {
                (&cache.settings.prefix, keys.template.to_string(), &keys.filters, keys.shards)
            });
            let tags = Vec::from_iter(cache.settings.tags.iter().map(|tag| tag.value.to_string()));
            let table = (self.feed.tables[cache.table].to_string(), &fingerprints[cache.table]);
            format!(
                "{:016x}",
                xxh3_64(serde_json::json!([table, keys, tags]).to_string().as_bytes())
            )
        };
        self.caches.iter().map(signature).collect()
    }
}

pub fn filters(settings: &config::Cache) -> Result<Vec<String>> {
    let shards = settings.filter.as_ref().map(|filter| Shards::new(filter, settings.shards));
    Ok(shards.transpose()?.map(|shards| shards.keys()).unwrap_or_default())
}

fn versions(prefix: &str, version: u32) -> Vec<String> {
    let versioned = |n| if n == 0 { prefix.to_owned() } else { format!("v{n}:{prefix}") };
    match u64::from(version) {
        0 => vec![versioned(0)],
        n => (n - 1..=n + 1).map(versioned).collect(),
    }
}

impl Cache {
    pub fn filters(&self) -> &[String] {
        self.keys.as_ref().map_or(&[], |keys| &keys.filters)
    }

    /// For the log.
    pub fn name(&self) -> String {
        crate::text::printable(self.settings.prefix.as_ref().unwrap_or(&self.settings.table.value))
    }
}

impl Keys {
    pub fn of<'a>(&'a self, id: &'a [u8]) -> impl Iterator<Item = Vec<u8>> + 'a {
        let tag = self.shards.map(|shards| format!("{{{}}}:", shard_of(id, shards.into())));
        let tag = tag.unwrap_or_default();
        self.prefixes.iter().map(move |prefix| [prefix.as_bytes(), tag.as_bytes(), id].concat())
    }

    pub fn filter_of(&self, id: &[u8]) -> Option<&String> {
        self.filters.get(shard_of(id, self.filters.len()))
    }

    /// What follows the prefix in any of its keys. So a repair spares `order:sequence`.
    pub fn rest_pattern(&self) -> Result<Regex> {
        let tag = if self.shards.is_some() { r"\{[0-9]+\}:" } else { "" };
        Ok(Regex::new(&format!("^{tag}{}$", self.id.pattern()))?)
    }
}
