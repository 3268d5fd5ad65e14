//! The module API, made safe. The only `unsafe` is here, and nothing here knows about caches.
//!
//! It calls the raw API, because the `redis-module` wrappers allocate on every command, abort on
//! bytes with a NUL, and lack blocking on keys.
//!
//! # Threads
//!
//! - The server runs one callback at a time, on its main thread. Another module's thread can stand
//!   in for that one while it holds the server's lock.
//! - A data type's `free` may run on a background thread at any time, so it touches only atomics.
//! - `save` and `rewrite` may run in a forked child, and only read their value.
//! - No command has the `getkeys-api` flag, which would have it called on I/O threads.
//!
//! # Calls back into the module
//!
//! | While we | the server may call |
//! |---|---|
//! | open, replace or delete a key | `unlinked`, and the listener for key changes |
//! | announce a change | that listener, and other modules, which may run any command |
//! | unblock a client | `Waiting::ended` and `Waiting::forget` |
//!
//! So the first two callbacks use `Global::try_with`, and announcing and unblocking are left until
//! no `Global` is in use.
//!
//! # Keys
//!
//! A handle is spoilt by any other access to its key. Whatever opens a key or runs a command
//! therefore takes `&mut Context`, and a callback is given one `Context`.
//!
//! # Failures
//!
//! Every callback runs behind `panic_guard::contain`. A call that fails in some set-ups returns
//! that to its caller. One that fails only when misused goes through `must`.

/// An API function that every supported server has. Use it inside `unsafe`.
macro_rules! api {
    ($name:ident) => {{ redis_module::raw::$name }.expect(concat!("the server has no ", stringify!($name)))};
}

pub mod blocking;
mod calls;
pub mod command;
mod context;
pub mod data_type;
pub mod events;
mod global;
mod key;
pub mod load;
pub mod memory;
pub mod options;
mod panic_guard;
mod peers;
mod replication;
mod reply;
pub mod server;
pub mod settings;
mod storage;
mod string;
pub mod vector;

pub use context::{Context, Flags, KeyEvent};
pub use global::Global;
pub use key::{Access, Key, Kind, OpenKey};
pub(crate) use load::export_module;
pub use storage::Blob;
pub use string::{OwnedStr, Str};

use std::ffi::{CString, c_int};

const OK: c_int = 0;
const ERR: c_int = 1;

fn succeeded(status: c_int, action: &str) -> Result<(), String> {
    if status == OK { Ok(()) } else { Err(format!("the server refused to {action}")) }
}

/// Ends the callback with an error, where going on would confirm a write that did not happen.
#[inline]
#[track_caller]
fn must(status: c_int, action: &str) {
    assert!(status == OK, "the server refused to {action}");
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}
