//! COMMAND DOCS, key specifications and arity, worked out from a command's syntax line.

use super::{Command, KeyUse, Keys};
use crate::host::{c_string, succeeded};
use redis_module::raw::{self, RedisModuleCommandArg as Arg, RedisModuleCommandKeySpec as KeySpec};
use std::ffi::{CStr, CString, c_char, c_int};
use std::iter::Peekable;

/// The arguments that name keys.
const KEY_NAMES: [&str; 2] = ["key", "filter"];

/// Owns what the C structs point at, until the server has copied it.
#[derive(Default)]
struct Builder {
    strings: Vec<CString>,
    lists: Vec<Vec<Arg>>,
    keys_seen: c_int,
}

/// # Safety
/// `handle` must be a command that is being registered.
pub unsafe fn describe(
    handle: *mut raw::RedisModuleCommand,
    command: &Command,
) -> Result<(), String> {
    let spaced = command.syntax.replace('[', " [ ").replace(']', " ] ");
    let mut builder = Builder::default();
    let args = builder.sequence(&mut spaced.split_whitespace().peekable());
    let required =
        1 + command.syntax.split_whitespace().take_while(|word| !word.starts_with('[')).count()
            as c_int;
    let mut key_specs = key_specs(command.keys);
    // The server keeps no pointer to this either.
    let version = raw::RedisModuleCommandInfoVersion {
        version: 1,
        sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
        sizeof_keyspec: size_of::<KeySpec>(),
        sizeof_arg: size_of::<Arg>(),
    };
    let info = raw::RedisModuleCommandInfo {
        version: &version,
        summary: builder.text(command.summary),
        complexity: std::ptr::null(),
        since: std::ptr::null(),
        history: std::ptr::null_mut(),
        tips: match command.keys {
            Keys::AllShards => c"request_policy:all_shards response_policy:all_succeeded".as_ptr(),
            _ => std::ptr::null(),
        },
        arity: if command.syntax.contains('[') { -required } else { required },
        key_specs: if key_specs.len() > 1 { key_specs.as_mut_ptr() } else { std::ptr::null_mut() },
        args: builder.list(args),
    };
    // SAFETY: every pointer in `info` is live, and each list ends with a zeroed element.
    let status = unsafe { api!(RedisModule_SetCommandInfo)(handle, &info) };
    succeeded(status, &format!("describe {}", command.name))
}

fn key_specs(keys: Keys) -> Vec<KeySpec> {
    // SAFETY: the struct holds integers and pointers, for which zero is valid.
    let end: KeySpec = unsafe { std::mem::zeroed() };
    let first = |usage: KeyUse| {
        let mut spec = KeySpec { flags: usage.flags().into(), ..end };
        spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
        spec.bs.index.pos = 1;
        spec
    };
    // Not INCOMPLETE: with no callback to ask, the server would then check no key at all.
    let after = |keyword: &CStr, usage: KeyUse| {
        let mut spec = KeySpec { flags: usage.flags().into(), ..end };
        spec.begin_search_type =
            raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_KEYWORD;
        spec.bs.keyword.keyword = keyword.as_ptr();
        spec.bs.keyword.startfrom = 2;
        spec
    };
    match keys {
        Keys::None | Keys::AllShards => vec![end],
        Keys::First(usage) => vec![first(usage), end],
        Keys::FirstAndAfter(usage, keyword, other) => {
            vec![first(usage), after(keyword, other), end]
        }
    }
}

fn is_keyword(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_uppercase())
}

fn blank_arg() -> Arg {
    // SAFETY: the struct holds integers and pointers, for which zero is valid.
    unsafe { std::mem::zeroed() }
}

impl Builder {
    fn text(&mut self, text: &str) -> *const c_char {
        let text = c_string(text);
        let pointer = text.as_ptr();
        self.strings.push(text);
        pointer
    }

    fn list(&mut self, mut args: Vec<Arg>) -> *mut Arg {
        if args.is_empty() {
            return std::ptr::null_mut();
        }
        args.push(blank_arg());
        let pointer = args.as_mut_ptr();
        self.lists.push(args);
        pointer
    }

    fn arg(&mut self, name: &str, type_: raw::RedisModuleCommandArgType) -> Arg {
        Arg { name: self.text(name), type_, key_spec_index: -1, ..blank_arg() }
    }

    /// The arguments up to a closing bracket, or the end.
    fn sequence<'a>(&mut self, words: &mut Peekable<impl Iterator<Item = &'a str>>) -> Vec<Arg> {
        let mut args: Vec<Arg> = Vec::new();
        while let Some(word) = words.next().filter(|word| *word != "]") {
            match word {
                "[" => {
                    match self.optional(words) {
                        Some(arg) => args.push(arg),
                        None => args.iter_mut().rev().take(1).for_each(|arg| {
                            arg.flags |= raw::REDISMODULE_CMD_ARG_MULTIPLE as c_int
                        }),
                    }
                }
                _ if KEY_NAMES.contains(&word) => {
                    let key =
                        self.arg(word, raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY);
                    args.push(Arg { key_spec_index: self.keys_seen, ..key });
                    self.keys_seen += 1;
                }
                _ if is_keyword(word) => {
                    let name = words.next().unwrap_or_default();
                    let value =
                        self.arg(name, raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING);
                    args.push(Arg { token: self.text(word), ..value });
                }
                _ => args.push(
                    self.arg(word, raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING),
                ),
            }
        }
        args
    }

    /// What follows an opening bracket. `None` for `[id ...]`, which repeats the argument before it.
    fn optional<'a>(&mut self, words: &mut Peekable<impl Iterator<Item = &'a str>>) -> Option<Arg> {
        let name = words.peek().copied().unwrap_or_default();
        let keyword = words.next_if(|word| is_keyword(word));
        let inner = self.sequence(words);
        // SAFETY: every name is one of `self.strings`.
        if inner.last().is_some_and(|arg| unsafe { CStr::from_ptr(arg.name) } == c"...") {
            return None;
        }
        let name = name.to_lowercase();
        let mut arg = match (keyword, &inner[..]) {
            (None, [only]) => *only,
            (_, []) => {
                self.arg(&name, raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN)
            }
            _ => Arg {
                subargs: self.list(inner),
                ..self.arg(&name, raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK)
            },
        };
        arg.token = keyword.map_or(std::ptr::null(), |keyword| self.text(keyword));
        arg.flags |= raw::REDISMODULE_CMD_ARG_OPTIONAL as c_int;
        Some(arg)
    }
}
