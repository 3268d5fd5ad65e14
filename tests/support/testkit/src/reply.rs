//! A reply, in a form that is easy to compare with a line of text.

use redis::Value;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Reply(pub Value);

impl Reply {
    #[track_caller]
    pub fn items(&self) -> Vec<Reply> {
        match &self.0 {
            Value::Array(items) | Value::Set(items) => items.iter().cloned().map(Reply).collect(),
            Value::Map(pairs) => pairs
                .iter()
                .flat_map(|(name, value)| [Reply(name.clone()), Reply(value.clone())])
                .collect(),
            _ => panic!("expected an array, got {self}"),
        }
    }

    #[track_caller]
    pub fn at(&self, index: usize) -> Reply {
        self.items().swap_remove(index)
    }

    /// The value after `name` in a map, or in the flat array that stands for one in RESP2.
    #[track_caller]
    pub fn field(&self, name: &str) -> Reply {
        let items = self.items();
        match items.chunks(2).find(|pair| pair[0] == name) {
            Some(pair) => pair[1].clone(),
            None => panic!("no {name} in {self}"),
        }
    }

    #[track_caller]
    pub fn int(&self) -> i64 {
        self.to_string().parse().unwrap_or_else(|_| panic!("expected an integer, got {self}"))
    }

    #[track_caller]
    pub fn float(&self) -> f64 {
        self.to_string().parse().unwrap_or_else(|_| panic!("expected a number, got {self}"))
    }

    #[track_caller]
    pub fn bytes(&self) -> Vec<u8> {
        match &self.0 {
            Value::BulkString(bytes) => bytes.clone(),
            _ => panic!("expected a bulk string, got {self}"),
        }
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.bytes()).expect("the reply is JSON")
    }

    pub fn is_nil(&self) -> bool {
        self.0 == Value::Nil
    }

    pub fn is_error(&self) -> bool {
        matches!(self.0, Value::ServerError(_))
    }
}

/// `[HIT v nil 300]`, `OK`, `nil`, `-ERR why`.
impl fmt::Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Value::Nil => write!(out, "nil"),
            Value::Okay => write!(out, "OK"),
            Value::Int(number) => write!(out, "{number}"),
            Value::Double(number) => write!(out, "{number}"),
            Value::SimpleString(text) | Value::VerbatimString { text, .. } => write!(out, "{text}"),
            Value::BulkString(bytes) => write!(out, "{}", String::from_utf8_lossy(bytes)),
            Value::ServerError(error) => {
                write!(out, "-{} {}", error.code(), error.details().unwrap_or_default())
            }
            Value::Array(_) | Value::Set(_) | Value::Map(_) => {
                let items: Vec<String> = self.items().iter().map(Reply::to_string).collect();
                write!(out, "[{}]", items.join(" "))
            }
            other => write!(out, "{other:?}"),
        }
    }
}

impl PartialEq<&str> for Reply {
    fn eq(&self, text: &&str) -> bool {
        self.to_string().as_str() == *text
    }
}
