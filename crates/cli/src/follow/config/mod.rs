//! What to follow, from the flags or from a TOML file.

mod file;

use super::decisions::record::{CacheRecord, digest};
use crate::shards::Shards;
use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use dblog::{Address, TableName, Template};
use std::time::Duration;

const LONGEST_NAME: usize = 40;
const TRUST: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_millis(100);
const KEEP_LOG: Duration = Duration::from_secs(300);
const ROUND_RATE: u32 = 500;
const INSPECT_RATE: usize = 10_000;

#[derive(clap::Args, Default, PartialEq)]
pub struct SimpleArgs {
    /// With a URL: the table to follow, or a pattern such as 'orders_*'
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// With a URL: what stands before the id in a row's key
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// With a URL: the filter to build and keep current
    #[arg(long, value_name = "KEY")]
    filter: Option<String>,
    /// With a URL: the id's column, or a template such as '$tenant:$number' [default: the primary key]
    #[arg(long, value_name = "TEMPLATE")]
    id: Option<String>,
    /// With a URL: the clients' number of shards
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=16_384))]
    shards: Option<u16>,
    /// With a URL: tells this follower from others of the database [default: the table's name]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// With a URL: keys that begin so are not the cache's, and no repair removes them
    #[arg(long, value_name = "TEXT")]
    spare: Vec<String>,
    /// With a URL: every other string under the prefix is the cache's, and a repair may remove it
    #[arg(long)]
    owns_prefix: bool,
}

#[derive(Clone)]
pub struct Config {
    pub name: String,
    pub database: Address,
    pub trust: Duration,
    pub heartbeat: Duration,
    pub keep_log: Duration,
    pub clear_rate: Option<u32>,
    /// Rows a second. Zero turns the inspector off.
    pub inspect_rate: usize,
    /// Rounds a second, at most.
    pub round_rate: u32,
    pub accepts_cascades: bool,
    pub caches: Vec<Cache>,
}

/// What its tables' changes do to one cache.
#[derive(Clone, Default)]
pub struct Cache {
    pub tables: Placed<Vec<TableName>>,
    pub prefix: Option<String>,
    pub version: u32,
    pub id: Option<Placed<Template>>,
    pub filter: Option<String>,
    pub shards: Option<u16>,
    pub capacity: Option<u64>,
    pub error_rate: Option<f64>,
    pub tags: Vec<Placed<Template>>,
    pub tagged_prefixes: Vec<String>,
    pub soft: Option<Duration>,
    pub settle: Option<Duration>,
    pub spare: Vec<String>,
    pub owns_prefix: bool,
    /// Filled in at the start. With no `id`: the primary key that readers have gone by.
    pub id_column: Option<String>,
    pub id_shape: Option<IdShape>,
}

/// What the ids looked like when the keys under the prefix were checked.
#[derive(Clone)]
pub struct IdShape {
    /// `None` if that is not known.
    pub pattern: Option<String>,
    pub is_text: bool,
}

/// A setting that can prove wrong only against the database, and where the user wrote it.
#[derive(Clone, Default)]
pub struct Placed<T> {
    pub value: T,
    pub place: String,
}

impl Config {
    pub fn simple(url: &str, args: &SimpleArgs) -> Result<Self> {
        let database = Address::parse(url)?;
        let (Some(table), Some(prefix)) = (&args.table, &args.prefix) else {
            bail!("with a database's URL, give --table and --prefix");
        };
        let plain =
            |it: char| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '_' };
        let from_table: String = table.chars().map(plain).take(LONGEST_NAME).collect();
        let id = args.id.as_deref().map(Template::id).transpose().context("--id")?;
        let filter = args.filter.as_ref().map(|filter| filter_name(filter, args.shards));
        let cache = Cache {
            tables: Placed {
                value: vec![table.parse().context("--table")?],
                place: "--table".into(),
            },
            prefix: Some(not_empty(prefix).context("--prefix")?),
            id: id.map(|value| Placed { value, place: "--id".into() }),
            filter: filter.transpose().context("--filter")?,
            shards: args.shards,
            spare: args
                .spare
                .iter()
                .map(|it| not_empty(it))
                .collect::<Result<_>>()
                .context("--spare")?,
            owns_prefix: args.owns_prefix,
            ..Cache::default()
        };
        Ok(Self {
            name: name(args.name.as_ref().unwrap_or(&from_table)).context("--name")?,
            database,
            trust: TRUST,
            heartbeat: HEARTBEAT,
            keep_log: KEEP_LOG,
            clear_rate: None,
            inspect_rate: INSPECT_RATE,
            round_rate: ROUND_RATE,
            accepts_cascades: false,
            caches: vec![cache],
        })
    }

    pub fn table_names(&self) -> Vec<TableName> {
        self.caches.iter().flat_map(|cache| cache.tables.value.clone()).collect()
    }
}

impl Cache {
    pub fn name(&self) -> String {
        self.prefix.clone().unwrap_or_else(|| self.table_list())
    }

    /// Its own and, as the clients do, those of the versions before and after.
    pub fn prefixes(&self) -> Vec<String> {
        let Some(prefix) = &self.prefix else { return Vec::new() };
        let versioned = |n| if n == 0 { prefix.clone() } else { format!("v{n}:{prefix}") };
        match u64::from(self.version) {
            0 => vec![versioned(0)],
            n => (n - 1..=n + 1).map(versioned).collect(),
        }
    }

    fn table_list(&self) -> String {
        Vec::from_iter(self.tables.value.iter().map(ToString::to_string)).join(", ")
    }

    /// The key of each shard.
    pub fn filters(&self) -> Result<Vec<String>> {
        let shards = self.filter.as_ref().map(|filter| Shards::new(filter, self.shards));
        Ok(shards.transpose()?.map(|shards| shards.keys()).unwrap_or_default())
    }

    /// What is stored of it, before anything is known of its tables. A cache that gets other tables is
    /// judged by their definitions.
    pub fn record(&self) -> CacheRecord {
        let templates =
            |it: &[Placed<Template>]| Vec::from_iter(it.iter().map(|it| it.value.to_string()));
        let (id, tags) = (templates(self.id.as_slice()), templates(&self.tags));
        let has_text_ids = self.id_shape.as_ref().is_some_and(|shape| shape.is_text);
        let settings = digest(&(self.name(), id, &self.filter, self.shards, tags, has_text_ids));
        CacheRecord {
            name: self.name(),
            filter: self.filter.clone(),
            id_column: self.id_column.clone(),
            has_text_ids,
            settings,
            ..CacheRecord::default()
        }
    }
}

fn name(text: &str) -> Result<String> {
    let is_plain = text.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    ensure!(
        is_plain && (1..=LONGEST_NAME).contains(&text.len()),
        "a name has 1 to {LONGEST_NAME} lower-case letters, digits and underscores"
    );
    Ok(text.to_owned())
}

fn not_empty(text: &str) -> Result<String> {
    ensure!(!text.is_empty(), "it is empty");
    Ok(text.to_owned())
}

fn filter_name(text: &str, shards: Option<u16>) -> Result<String> {
    Shards::new(text, shards)?;
    not_empty(text)
}
