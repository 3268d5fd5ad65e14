//! From what an operator types to the names that the clients use: a row's key, filter and id.

use crate::shards::{Family, Shards, shard_of};
use crate::shell::word;
use crate::text::printable;
use anyhow::{Context, Result, ensure};
use clap::value_parser;
use regex::bytes::Regex;
use std::ffi::{OsStr, OsString};
use std::sync::LazyLock;

/// The `{3}:` of `order:{3}:1001`.
static SHARD_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{[0-9]+\}:").expect("a valid pattern"));

#[derive(clap::Args)]
pub struct RowArgs {
    /// The filter that readers name with this key
    #[arg(long, value_name = "NAME")]
    filter: Option<String>,
    /// The row's id [default: what follows the key's {SHARD}: or else its last colon]
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    pub id: Option<OsString>,
    /// The clients' number of shards. order:1001 then stands for order:{SHARD}:1001
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=16_384))]
    shards: Option<u16>,
    /// Keys, ids, tags and prefixes are given in hexadecimal
    #[arg(long)]
    hex: bool,
}

pub struct Row {
    pub key: Vec<u8>,
    pub id: Vec<u8>,
    /// The key of the filter, or of the id's shard of it.
    pub filter: Option<String>,
}

impl RowArgs {
    pub fn bytes(&self, name: &OsStr) -> Result<Vec<u8>> {
        let typed = name.as_encoded_bytes();
        if !self.hex {
            return Ok(typed.to_vec());
        }
        hex::decode(typed).with_context(|| format!("{} is not hexadecimal", printable(typed)))
    }

    pub fn row(&self, key: &OsStr) -> Result<Row> {
        self.row_under(key, None)
    }

    /// `prefix` is what is known to stand before the id, or before its shard.
    pub fn row_under(&self, key: &OsStr, prefix: Option<&[u8]>) -> Result<Row> {
        let mut key = self.bytes(key)?;
        let id = match &self.id {
            Some(id) => self.bytes(id)?,
            None => id_in(&key, prefix).to_vec(),
        };
        let (filter, count) = self.filter_and_shards()?;
        let shard = shard_of(&id, count.map_or(1, usize::from));
        if count.is_some() {
            key = in_shard(&key, &id, shard)?;
        }
        let shards = filter.map(|name| Shards::new(name, count)).transpose()?;
        Ok(Row { key, id, filter: shards.map(|shards| shards.keys().swap_remove(shard)) })
    }

    /// The page and `top` show all shards as `orders:64:{*}`.
    fn filter_and_shards(&self) -> Result<(Option<&str>, Option<u16>)> {
        let Some(typed) = self.filter.as_deref() else { return Ok((None, self.shards)) };
        let Family { name, shards } = Family::of(typed.as_bytes());
        if shards.is_none() || !typed.ends_with("{*}") {
            return Ok((Some(typed), self.shards));
        }
        ensure!(self.shards.or(shards) == shards, "{} has other shards than --shards", word(typed));
        Ok((typed.get(..name.len()), shards))
    }

    /// The whole filter, even if one shard's key was given.
    pub fn family(&self) -> Option<Family> {
        let mut family = Family::of(self.filter.as_ref()?.as_bytes());
        family.shards = family.shards.or(self.shards);
        Some(family)
    }
}

impl Row {
    /// It names the shards' own keys, so it needs no `--shards`.
    pub fn invalidate_command(&self) -> String {
        let is_hex = self.key.contains(&0) || self.id.contains(&0);
        let spelt = |name: &[u8]| if is_hex { hex::encode(name) } else { word(name) };
        let mut words = vec!["redis-guard invalidate".to_owned()];
        words.extend(is_hex.then(|| "--hex".to_owned()));
        if let Some(filter) = &self.filter {
            words.push(format!("--filter={} --id={}", word(filter), spelt(&self.id)));
        }
        words.extend(self.key.starts_with(b"-").then(|| "--".to_owned()));
        words.push(spelt(&self.key));
        words.join(" ")
    }
}

fn id_in<'a>(key: &'a [u8], prefix: Option<&[u8]>) -> &'a [u8] {
    match (SHARD_TAG.find(key), prefix.and_then(|prefix| key.strip_prefix(prefix))) {
        (Some(tag), _) => &key[tag.end()..],
        (None, Some(id)) => id,
        (None, None) => key.rsplit(|byte| *byte == b':').next().unwrap_or(key),
    }
}

fn in_shard(key: &[u8], id: &[u8], shard: usize) -> Result<Vec<u8>> {
    let prefix = key.strip_suffix(id).context("with --shards, the key must end with --id")?;
    let tag = format!("{{{shard}}}:");
    let Some(typed) = SHARD_TAG.find(prefix) else {
        return Ok([prefix, tag.as_bytes(), id].concat());
    };
    ensure!(
        typed.as_bytes() == tag.as_bytes(),
        "the id \"{}\" belongs in shard {shard}, but the key is {}: check --shards and --id",
        printable(id),
        printable(key)
    );
    Ok(key.to_vec())
}
