//! An id pattern: a regular expression that matches whole ids in linear time.

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize, Serializer};

const LONGEST_SOURCE: usize = 512;
const COMPILED_BYTES: usize = 64 * 1024;
const CACHE_BYTES: usize = 256 * 1024;
/// Longer ids match no pattern, which bounds the time that one match can take.
const LONGEST_ID: usize = 4096;

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    source: String,
    whole: Regex,
}

impl Pattern {
    pub fn matches(&self, id: &[u8]) -> bool {
        id.len() <= LONGEST_ID && self.whole.is_match(id)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        if source.len() > LONGEST_SOURCE {
            return Err(format!("is longer than {LONGEST_SOURCE} bytes"));
        }
        // Alone first, or `a)|(b` would escape the anchors.
        compile(&source)?;
        Ok(Self { whole: compile(&format!(r"\A(?:{source})\z"))?, source })
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.source.serialize(out)
    }
}

fn compile(source: &str) -> Result<Regex, String> {
    let mut builder = RegexBuilder::new(source);
    builder.unicode(false).size_limit(COMPILED_BYTES).dfa_size_limit(CACHE_BYTES).nest_limit(32);
    // The last line names the fault; the others draw the pattern.
    builder.build().map_err(|error| {
        let text = error.to_string();
        let fault = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("is not a usable pattern: {fault}")
    })
}
