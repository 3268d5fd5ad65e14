//! The configuration, bound to the tables as they are now: which keys and tags a row stands for, and
//! what is lacking.

use super::access;
use super::config::{self, Config, Placed};
use super::decisions::repairs::Traits;
use crate::nodes::Router;
use crate::shards::shard_of;
use crate::text::{one_line, printable};
use anyhow::{Context, Result, ensure};
use dblog::definition::Definition;
use dblog::{Database, Feed, Lack, Listed, Source, Spelling, Table, Template};
use regex::bytes::Regex;
use std::sync::Arc;

/// A cache has the index of its source in the feed, and of its definition.
pub struct Plan {
    pub feed: Feed,
    pub caches: Vec<Arc<Cache>>,
    pub definitions: Vec<Definition>,
    pub lacks: Vec<Lack>,
    pub listed: Vec<Listed>,
    /// Of the catalog, from before the rest was read.
    pub fingerprint: String,
}

#[derive(Clone)]
pub struct Cache {
    pub settings: config::Cache,
    pub binding: Binding,
    /// Those that could be bound, each with only the columns that are read.
    pub tables: Vec<Table>,
    /// While no table can be bound, as they last were.
    pub keys: Option<Keys>,
    pub tags: Vec<Spelling>,
    /// An update can move a row past a scan and leave its id as it is, so that id is added again.
    pub has_moving_rows: bool,
    /// Redis does not let the user touch its keys, so its changes are dropped.
    pub is_denied: bool,
    /// One for each shard. None if it has no filter, or that is not its own.
    pub filters: Vec<String>,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Binding {
    Whole,
    /// A name stands for no table.
    Missing,
    /// The ids of some table cannot be spelt.
    Broken,
}

#[derive(Clone)]
pub struct Keys {
    pub prefixes: Vec<String>,
    pub id: Spelling,
    pub template: Template,
    /// Of the ids whose keys a repair may remove. `None` for no key.
    pattern: Option<String>,
    shards: Option<u16>,
}

impl Plan {
    pub fn survey(
        config: &Config,
        database: &mut dyn Database,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let fingerprint = database.fingerprint(&config.table_names())?;
        let (mut caches, mut sources, mut lacks) = (Vec::new(), Vec::new(), Vec::new());
        for (index, settings) in config.caches.iter().enumerate() {
            let (mut cache, problems) = Cache::bind(settings, database)?;
            cache.keys = cache.keys.or_else(|| earlier?.caches[index].keys.clone());
            lacks.extend(problems.into_iter().map(|problem| Lack::other(problem).of(index)));
            sources.push(Source {
                names: settings.tables.value.clone(),
                tables: cache.tables.clone(),
            });
            caches.push(Arc::new(cache));
        }
        let feed =
            Feed { name: config.name.clone(), sources, accepts_cascades: config.accepts_cascades };
        let findings = database.examine(&feed)?;
        lacks.extend(findings.lacks);
        Ok(Self {
            feed,
            caches,
            definitions: findings.definitions,
            lacks,
            listed: findings.listed,
            fingerprint,
        })
    }

    /// Gives up what it may not touch in Redis. With `claims`, it takes the filters that are nobody's.
    pub fn with_claims(mut self, redis: &mut Router, claims: bool) -> Result<Self> {
        for (index, cache) in self.caches.iter_mut().enumerate() {
            if let Some(problem) = access::to_keys(redis, cache)? {
                self.lacks.push(Lack::other(problem).of(index));
                Arc::make_mut(cache).is_denied = true;
            }
            if let Some(problem) = access::to_filter(redis, cache, &self.feed.name, claims)? {
                self.lacks.push(Lack::other(problem).of(index));
                Arc::make_mut(cache).filters.clear();
            }
        }
        Ok(self)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (&self.feed, &self.definitions, &self.lacks, &self.listed)
            == (&other.feed, &other.definitions, &other.lacks, &other.listed)
    }

    /// With `None`, what all caches lack.
    pub fn lacks_of(&self, cache: Option<usize>) -> impl Iterator<Item = &Lack> + Clone {
        self.lacks.iter().filter(move |lack| lack.source == cache)
    }

    pub fn is_in_trouble(&self, cache: usize) -> bool {
        self.lacks_of(Some(cache)).next().is_some()
    }
}

impl Cache {
    /// With what is wrong with its tables.
    fn bind(settings: &config::Cache, database: &mut dyn Database) -> Result<(Self, Vec<String>)> {
        let mut cache = Self {
            settings: settings.clone(),
            binding: Binding::Whole,
            tables: Vec::new(),
            keys: None,
            tags: Vec::new(),
            has_moving_rows: false,
            is_denied: false,
            filters: settings.filters()?,
        };
        let (Placed { value: names, place }, mut problems) = (&settings.tables, Vec::new());
        for name in names {
            let tables = database.describe(name)?;
            if tables.is_empty() {
                problems.push(format!(
                    "{place}: the database has no table {name} that the user may see"
                ));
                cache.binding = cache.binding.max(Binding::Missing);
            }
            for error in Vec::from_iter(tables.iter().filter_map(|table| cache.add(table).err())) {
                problems.push(one_line(&error));
                cache.binding = Binding::Broken;
            }
        }
        problems.extend(cache.check_ids().map(|problem| format!("{place}: {problem}")));
        Ok((cache, problems))
    }

    /// What the follower cannot know, once a migration has changed the ids.
    fn check_ids(&mut self) -> Option<String> {
        let (settings, keys) = (&self.settings, self.keys.as_mut()?);
        if let Some(shape) = settings.id_shape.as_ref().filter(|shape| !shape.is_text)
            && keys.id.has_free_text()
            && !settings.owns_prefix
        {
            keys.pattern.clone_from(&shape.pattern);
            let problem = "the ids are now text, so any string under the prefix could be a row's. \
                Start the follower again, and it checks the keys that are there";
            return Some(problem.to_owned());
        }
        let column = settings.id_column.as_ref()?;
        let table = self.tables.iter().find(|table| table.primary_key() != [column.as_str()])?;
        Some(format!(
            "the primary key of {table} is no longer {column}: name the id's column, as readers spell it"
        ))
    }

    fn add(&mut self, table: &Table) -> Result<()> {
        let (settings, mut selection) = (&self.settings, table.without_columns());
        let mut bind = |Placed { value, place }: &Placed<Template>| {
            value.bind(table, &mut selection).with_context(|| place.clone())
        };
        let place = &settings.tables.place;
        let keys = settings.prefix.as_ref().map(|_| {
            let by_default = |column: &String| Ok(Template::column(column));
            let template = match &settings.id {
                Some(id) => id.clone(),
                None => {
                    let value = settings
                        .id_column
                        .as_ref()
                        .map_or_else(|| Template::primary_key(table), by_default);
                    Placed { value: value.with_context(|| place.clone())?, place: place.clone() }
                }
            };
            let (id, prefixes) = (bind(&template)?, settings.prefixes());
            let pattern = Some(id.pattern().to_owned());
            anyhow::Ok(Keys {
                prefixes,
                id,
                template: template.value,
                pattern,
                shards: settings.shards,
            })
        });
        let keys = keys.transpose()?;
        let tags = settings.tags.iter().map(bind).collect::<Result<Vec<_>>>()?;
        match self.tables.first() {
            None => (self.keys, self.tags) = (keys, tags),
            Some(first) => ensure!(
                keys.map(|it| it.id).as_ref() == self.keys.as_ref().map(|it| &it.id)
                    && tags == self.tags,
                "{place}: the ids or the tags of {table} are of another type than those of {first}"
            ),
        }
        let is_fixed = |keys: &Keys| keys.id.uses_all(&selection, selection.primary_key());
        self.has_moving_rows |= !self.keys.as_ref().is_none_or(is_fixed);
        if !self.tables.contains(&selection) {
            self.tables.push(selection);
        }
        Ok(())
    }

    /// For the log.
    pub fn name(&self) -> String {
        printable(self.settings.name())
    }

    pub fn filter_of(&self, id: &[u8]) -> Option<&String> {
        self.filters.get(shard_of(id, self.filters.len()))
    }

    pub fn traits(&self) -> Traits {
        let is_unique = |keys: &Keys| self.tables.iter().all(|table| keys.id.is_unique_in(table));
        Traits {
            has_tags: !self.settings.tags.is_empty(),
            // Without all its tables, nothing can tell which rows are left.
            has_shared_ids: self.binding != Binding::Whole
                || !self.keys.as_ref().is_none_or(is_unique),
            settle: self.settings.settle,
        }
    }
}

impl Keys {
    pub fn of<'a>(&'a self, id: &'a [u8]) -> impl Iterator<Item = Vec<u8>> + 'a {
        let tag = self.shards.map(|shards| format!("{{{}}}:", shard_of(id, shards.into())));
        let tag = tag.unwrap_or_default();
        self.prefixes.iter().map(move |prefix| [prefix.as_bytes(), tag.as_bytes(), id].concat())
    }

    /// What follows the prefix in any of its keys. So a repair spares `order:sequence`.
    pub fn rest_source(&self) -> Option<String> {
        let tag = if self.shards.is_some() { r"\{[0-9]+\}:" } else { "" };
        self.pattern.as_ref().map(|id| format!("{tag}{id}"))
    }

    pub fn rest_pattern(&self) -> Result<Option<Regex>> {
        Ok(self.rest_source().map(|rest| Regex::new(&format!("^{rest}$"))).transpose()?)
    }
}
