//! The module API, made safe. The only `unsafe` is here, and nothing here knows about caches.
//!
//! It calls the raw API, because the `redis-module` wrappers allocate on every command, abort on
//! bytes with a NUL, and lack blocking on keys.

/// An API function that every supported server has. Use it inside `unsafe`.
macro_rules! api {
    ($name:ident) => {{ redis_module::raw::$name }.expect(concat!("the server has no ", stringify!($name)))};
}

mod barrier;
pub mod blocking;
mod calls;
pub mod command;
mod command_info;
mod context;
pub mod data_type;
pub mod events;
mod global;
mod key;
pub mod load;
pub mod memory;
mod reply;
pub mod server;
pub mod settings;
mod storage;
mod string;
pub mod vector;

pub use context::{Context, Flags, KeyEvent};
pub use global::Global;
pub use key::{Access, Key, Kind};
pub(crate) use load::export_module;
pub use storage::Blob;
pub use string::{OwnedStr, Str};

use std::ffi::{CString, c_int};

const OK: c_int = 0;
const ERR: c_int = 1;

fn succeeded(status: c_int, action: &str) -> Result<(), String> {
    if status == OK { Ok(()) } else { Err(format!("the server refused to {action}")) }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}
