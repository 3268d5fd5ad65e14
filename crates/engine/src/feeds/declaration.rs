//! What a follower says that it keeps current. The same JSON is sent, replicated and stored.

use crate::policy::pattern::{Compiler, Pattern};
use serde::{Deserialize, Serialize};

const LONGEST: usize = 256 << 10;
const MOST_CACHES: usize = 1024;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    pub name: String,
    pub caches: Vec<FedCache>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct FedCache {
    /// Of the keys that are invalidated by a row's id.
    pub prefixes: Vec<String>,
    /// What can follow one of those. With none, anything can.
    pub ids: Option<Pattern>,
    /// Of the keys that are invalidated by tags.
    pub tagged_prefixes: Vec<String>,
    /// Of keys under those prefixes that are not the cache's.
    pub spare: Vec<String>,
    pub filter: Option<String>,
    pub shards: Option<u16>,
}

impl Declaration {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("is longer than {LONGEST} bytes"));
        }
        let mut it: Self =
            serde_json::from_slice(text).map_err(|why| format!("is not a feed's JSON: {why}"))?;
        if it.caches.len() > MOST_CACHES {
            return Err(format!("has more than {MOST_CACHES} caches"));
        }
        let mut compiler = Compiler::default();
        for pattern in it.caches.iter_mut().filter_map(|cache| cache.ids.as_mut()) {
            compiler.compile(pattern).map_err(|why| format!("has a field ids that {why}"))?;
        }
        Ok(it)
    }
}

impl FedCache {
    /// The longest of its prefixes that the key has.
    pub fn prefix_of(&self, key: &[u8]) -> Option<&str> {
        let begins = |prefix: &&String| key.starts_with(prefix.as_bytes());
        let all = self.prefixes.iter().chain(&self.tagged_prefixes);
        let longest = all.filter(begins).max_by_key(|prefix| prefix.len())?;
        (!self.spare.iter().any(|it| begins(&it))).then_some(longest)
    }

    /// If not, the key is another cache's, such as `user:roles:7` under `user:`.
    pub fn could_invalidate(&self, prefix: &str, key: &[u8]) -> bool {
        self.tagged_prefixes.iter().any(|it| it == prefix)
            || self.ids.as_ref().is_none_or(|ids| ids.matches(&key[prefix.len()..]))
    }

    pub fn feeds_filter(&self, key: &[u8]) -> bool {
        let rest = self.filter.as_ref().and_then(|name| key.strip_prefix(name.as_bytes()));
        rest.is_some_and(|rest| match self.shards {
            None => rest.is_empty(),
            Some(shards) => rest.starts_with(format!(":{shards}:{{").as_bytes()),
        })
    }

    pub fn first_shard(&self) -> Option<String> {
        let name = self.filter.as_ref()?;
        Some(self.shards.map_or_else(|| name.clone(), |all| format!("{name}:{all}:{{0}}")))
    }
}
