//! What to follow, from the flags or from a TOML file.

use super::decisions::record::{CacheRecord, digest};
use crate::shards::Shards;
use crate::text::{positive_duration, printable};
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::value_parser;
use dblog::{Address, TableName, Template};
use encoding_rs_io::DecodeReaderBytesBuilder;
use guard_engine::filter::LOWEST_ERROR_RATE;
use serde::Deserialize;
use std::fs::File;
use std::io::{Read, read_to_string};
use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;
use toml::Spanned;

const LARGEST_FILE: u64 = 1 << 20;
const LONGEST_NAME: usize = 40;
const TRUST: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_millis(100);
/// Beats also keep the lock, which ends after 15 s of silence.
const SLOWEST_HEARTBEAT: Duration = Duration::from_secs(5);
const KEEP_LOG: Duration = Duration::from_secs(300);
const INSPECT_RATE: usize = 10_000;
const FASTEST_INSPECTION: usize = 200_000;
const ONE_SERVER: &str = "a follower reads one server: give each server's tables a follower, a prefix and a filter of their own";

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
}

/// A setting that can prove wrong only against the database, and where the user wrote it.
#[derive(Clone, Default)]
pub struct Placed<T> {
    pub value: T,
    pub place: String,
}

type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
enum Texts {
    One(String),
    Many(Vec<String>),
}

impl Texts {
    fn all(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(texts) => texts,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    name: Text,
    database: Spanned<Texts>,
    trust: Option<Text>,
    heartbeat: Option<Text>,
    keep_log: Option<Text>,
    clear_rate: Option<NonZeroU32>,
    inspect_rate: Option<Spanned<usize>>,
    #[serde(default)]
    accept_cascades: bool,
    cache: Spanned<Vec<Section>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    table: Spanned<Texts>,
    /// Only to be refused.
    database: Option<Spanned<Texts>>,
    prefix: Option<Text>,
    #[serde(default)]
    version: u32,
    id: Option<Text>,
    filter: Option<Text>,
    shards: Option<Spanned<u16>>,
    capacity: Option<NonZeroU64>,
    error_rate: Option<Spanned<f64>>,
    #[serde(default)]
    tags: Vec<Text>,
    tagged_prefixes: Option<Vec<Text>>,
    soft: Option<Text>,
    settle: Option<Text>,
    #[serde(default)]
    spare: Vec<Text>,
    #[serde(default)]
    owns_prefix: bool,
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
            accepts_cascades: false,
            caches: vec![cache],
        })
    }

    pub fn table_names(&self) -> Vec<TableName> {
        self.caches.iter().flat_map(|cache| cache.tables.value.clone()).collect()
    }

    pub fn read(path: &str) -> Result<Self> {
        // What is not a file may be a mistyped address, with its password.
        let shown = if path.contains(['@', '=']) { "it".into() } else { printable(path) };
        let file = File::open(path).with_context(|| {
            format!("expected postgres://…, mysql://… or a TOML file, and cannot open {shown}")
        })?;
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let text = read_to_string(decoded.take(LARGEST_FILE + 1))
            .with_context(|| format!("cannot read {shown}"))?;
        ensure!(text.len() as u64 <= LARGEST_FILE, "{shown} is over 1 MiB");
        Source { path: &shown, text: &text }.config()
    }
}

impl Cache {
    pub fn name(&self) -> String {
        self.prefix.clone().unwrap_or_else(|| self.table_list())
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
        let settings = digest(&(self.name(), id, &self.filter, self.shards, tags));
        CacheRecord {
            name: self.name(),
            filter: self.filter.clone(),
            settings,
            ..CacheRecord::default()
        }
    }
}

struct Source<'a> {
    path: &'a str,
    text: &'a str,
}

impl Source<'_> {
    fn place(&self, at: usize) -> String {
        let line = self.text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}, line {line}", self.path)
    }

    fn check<T, R>(&self, value: &Spanned<T>, read: impl FnOnce(&T) -> Result<R>) -> Result<R> {
        read(value.get_ref()).with_context(|| self.place(value.span().start))
    }

    fn optional<T, R>(
        &self,
        value: &Option<Spanned<T>>,
        read: impl FnOnce(&T) -> Result<R>,
    ) -> Result<Option<R>> {
        value.as_ref().map(|value| self.check(value, read)).transpose()
    }

    fn placed<R>(&self, text: &Text, read: impl FnOnce(&str) -> Result<R>) -> Result<Placed<R>> {
        Ok(Placed {
            value: self.check(text, |text| read(text))?,
            place: self.place(text.span().start),
        })
    }

    fn duration(&self, text: &Option<Text>) -> Result<Option<Duration>> {
        self.optional(text, |text| positive_duration(text).map_err(anyhow::Error::msg))
    }

    fn config(&self) -> Result<Config> {
        // The parser's own report quotes the line, which may hold a password.
        let document: Document = toml::from_str(self.text).map_err(|error: toml::de::Error| {
            anyhow!("{}: {}", self.place(error.span().unwrap_or_default().start), error.message())
        })?;
        let trust = self.duration(&document.trust)?.unwrap_or(TRUST);
        let heartbeat = self.duration(&document.heartbeat)?.unwrap_or(HEARTBEAT);
        self.optional(&document.heartbeat.or(document.trust), |_| {
            ensure!(heartbeat <= SLOWEST_HEARTBEAT, "heartbeat may be 5s at most");
            ensure!(heartbeat * 2 <= trust, "trust must be at least twice heartbeat");
            Ok(())
        })?;
        self.check(&document.cache, |sections| {
            ensure!(!sections.is_empty(), "there is no [[cache]]");
            Ok(())
        })?;
        let inspect_rate = self.optional(&document.inspect_rate, |rate| {
            ensure!(
                *rate <= FASTEST_INSPECTION,
                "inspect_rate may be {FASTEST_INSPECTION} at most"
            );
            Ok(*rate)
        })?;
        let mut caches = Vec::new();
        for section in document.cache.get_ref() {
            caches.push(self.cache(section, &caches)?);
        }
        Ok(Config {
            name: self.check(&document.name, |text| name(text))?,
            database: self.check(&document.database, |urls| match urls.all() {
                [url] => Address::parse(url),
                _ => bail!(ONE_SERVER),
            })?,
            trust,
            heartbeat,
            keep_log: self.duration(&document.keep_log)?.unwrap_or(KEEP_LOG),
            clear_rate: document.clear_rate.map(NonZeroU32::get),
            inspect_rate: inspect_rate.unwrap_or(INSPECT_RATE),
            accepts_cascades: document.accept_cascades,
            caches,
        })
    }

    fn cache(&self, section: &Section, earlier: &[Cache]) -> Result<Cache> {
        let Section { prefix, id, filter, tags, tagged_prefixes, .. } = section;
        self.check(&section.table, |_| {
            ensure!(prefix.is_some() || !tags.is_empty(), "a [[cache]] needs a prefix, or tags");
            ensure!(
                prefix.is_some() || (id.is_none() && filter.is_none()),
                "id and filter need a prefix"
            );
            let is_sized = section.capacity.is_some() || section.error_rate.is_some();
            ensure!(filter.is_some() || !is_sized, "capacity and error_rate need a filter");
            Ok(())
        })?;
        self.optional(&section.database, |_| -> Result<()> { bail!(ONE_SERVER) })?;
        let tables = self.check(&section.table, |names| {
            ensure!(!names.all().is_empty(), "it is empty");
            names.all().iter().map(|name| not_empty(name)?.parse()).collect()
        })?;
        self.optional(&tags.first().cloned(), |_| {
            tagged_prefixes.as_ref().map(drop).context(
                "tags need tagged_prefixes: the prefixes of the keys that carry these tags, which \
                 are cleared when the log has a gap",
            )
        })?;
        let shards = self.optional(&section.shards, |count| {
            Some(*count).filter(|it| (1..=16_384).contains(it)).context("shards is from 1 to 16384")
        })?;
        let tagged_prefixes = tagged_prefixes.iter().flatten();
        Ok(Cache {
            tables: Placed { value: tables, place: self.place(section.table.span().start) },
            prefix: self.optional(prefix, |text| not_empty(text))?,
            version: section.version,
            id: id.as_ref().map(|id| self.placed(id, Template::id)).transpose()?,
            filter: self.optional(filter, |filter| {
                let is_taken = earlier.iter().any(|cache| cache.filter.as_ref() == Some(filter));
                ensure!(!is_taken, "an earlier [[cache]] has this filter; each needs its own, and `table` may be a list");
                filter_name(filter, shards)
            })?,
            shards,
            capacity: section.capacity.map(NonZeroU64::get),
            error_rate: self.optional(&section.error_rate, |rate| {
                Some(*rate)
                    .filter(|it| (LOWEST_ERROR_RATE..1.0).contains(it))
                    .context("error_rate is from 1e-9 to under 1")
            })?,
            tags: tags.iter().map(|tag| self.placed(tag, str::parse)).collect::<Result<_>>()?,
            tagged_prefixes: tagged_prefixes
                .map(|it| self.check(it, |it| not_empty(it)))
                .collect::<Result<_>>()?,
            soft: self.duration(&section.soft)?,
            settle: self.duration(&section.settle)?,
            spare: section.spare.iter().map(|it| self.check(it, |it| not_empty(it))).collect::<Result<_>>()?,
            owns_prefix: section.owns_prefix,
        })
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
