//! The `guard.policies` document: its limits, and how a policy inherits from `""`.

use super::Policy;
use super::pattern::Compiler;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_path_to_error::Path;
use std::collections::BTreeMap;
use std::fmt;

const LARGEST_DOCUMENT: usize = 256 * 1024;
const MOST_POLICIES: usize = 256;
const LONGEST_PREFIX: usize = 128;

/// The setting's bytes as text, less any byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > LARGEST_DOCUMENT {
        return Err(format!("the document is larger than {LARGEST_DOCUMENT} bytes"));
    }
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err("the document is not valid UTF-8".to_owned()),
    }
}

pub fn parse(text: &str) -> Result<BTreeMap<String, Policy>, String> {
    if text.trim().is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut json = serde_json::Deserializer::from_str(text);
    let Strict(document) = serde_path_to_error::deserialize(&mut json)
        .map_err(|error| complaint(segments(error.path()), error.inner()))?;
    json.end().map_err(|error| error.to_string())?;
    let Value::Object(policies) = document else {
        return Err("the document must be a JSON object from key prefix to policy".to_owned());
    };
    if policies.len() > MOST_POLICIES {
        return Err(format!("the document has more than {MOST_POLICIES} policies"));
    }
    // Sorted, so that a fault in "" is blamed on it and not on a policy that inherits it.
    let sorted: BTreeMap<&String, &Value> = policies.iter().collect();
    let mut compiler = Compiler::default();
    let read = |(prefix, own): (&String, &Value)| {
        if prefix.len() > LONGEST_PREFIX {
            let why = format!("the prefix is longer than {LONGEST_PREFIX} bytes");
            return Err(complaint([prefix.clone()], why));
        }
        let mut policy: Policy = serde_path_to_error::deserialize(inherit(own, policies.get("")))
            .map_err(|error| {
            complaint([prefix.clone()].into_iter().chain(segments(error.path())), error.inner())
        })?;
        let strict = policy.defence.as_mut().and_then(|rule| rule.strict_id_pattern.as_mut());
        let patterns =
            [("id_pattern", policy.id_pattern.as_mut()), ("defence.strict_id_pattern", strict)];
        for (field, pattern) in patterns {
            let compiled = pattern.map_or(Ok(()), |pattern| compiler.compile(pattern));
            compiled.map_err(|why| complaint([prefix.clone(), field.to_owned()], why))?;
        }
        Ok((prefix.clone(), policy))
    };
    sorted.into_iter().map(read).collect()
}

/// Fills in, at every depth, what `own` leaves out. A null goes back to the default.
fn inherit(own: &Value, base: Option<&Value>) -> Value {
    let Value::Object(own) = own else { return own.clone() };
    let base = base.and_then(Value::as_object);
    let inherited = base.into_iter().flatten().filter(|(name, _)| !own.contains_key(*name));
    let fields = own.iter().chain(inherited).filter(|(_, value)| !value.is_null());
    fields
        .map(|(name, value)| (name, inherit(value, base.and_then(|base| base.get(name)))))
        .collect()
}

fn segments(path: &Path) -> impl Iterator<Item = String> {
    path.iter().filter_map(|segment| match segment {
        serde_path_to_error::Segment::Map { key } => Some(key.clone()),
        _ => None,
    })
}

/// `path` is a prefix, then field names. The server cuts long messages, so the names are cut first.
fn complaint(path: impl IntoIterator<Item = String>, why: impl fmt::Display) -> String {
    let mut path = path.into_iter().map(|name| name.chars().take(48).collect::<String>());
    let Some(prefix) = path.next() else { return why.to_string() };
    let field = path.take(2).collect::<Vec<_>>().join(".");
    let field = if field.is_empty() { field } else { format!(", field {}", field.escape_debug()) };
    format!("policy {prefix:?}{field}: {why}").replace(char::is_control, " ")
}

/// JSON without arrays or repeated names, both of which serde would otherwise let pass.
struct Strict(Value);

impl<'a> Deserialize<'a> for Strict {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(StrictVisitor).map(Self)
    }
}

struct StrictVisitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'a> Visitor<'a> for StrictVisitor {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object, a string, a number or null")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'a>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((name, Strict(value))) = input.next_entry::<String, Strict>()? {
            if object.insert(name.clone(), value).is_some() {
                return Err(Error::custom(format!("{name:?} is given twice")));
            }
        }
        Ok(Value::Object(object))
    }
}
