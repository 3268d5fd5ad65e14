//! Reads the TOML file. Each mistake is named with its line.

use super::{Cache, Config, HEARTBEAT, INSPECT_RATE, KEEP_LOG, Placed, ROUND_RATE, TRUST};
use super::{filter_name, name, not_empty};
use crate::text::{positive_duration, printable};
use anyhow::{Context, Result, anyhow, bail, ensure};
use dblog::{Address, Template};
use encoding_rs_io::DecodeReaderBytesBuilder;
use guard_engine::filter::LOWEST_ERROR_RATE;
use serde::Deserialize;
use std::fs::File;
use std::io::{Read, read_to_string};
use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;
use toml::Spanned;

const LARGEST_FILE: u64 = 1 << 20;
/// Beats also keep the lock, which ends after 15 s of silence.
const SLOWEST_HEARTBEAT: Duration = Duration::from_secs(5);
const FASTEST_INSPECTION: usize = 200_000;
const ONE_SERVER: &str = "a follower reads one server: give each server's tables a follower, a prefix and a filter of their own";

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
    round_rate: Option<NonZeroU32>,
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
            round_rate: document.round_rate.map_or(ROUND_RATE, NonZeroU32::get),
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
            ..Cache::default()
        })
    }
}
