//! Registering a command, and the call into its handler.

mod info;

use super::panic_guard::{conjure, contain};
use super::{Context, OK, Str, c_string, succeeded};
use info::describe;
use redis_module::raw;
use std::ffi::{CStr, c_int};
use std::fmt::Display;

pub(super) const INTERNAL_ERROR: &str = "ERR internal error in redis-guard; see the server's log";

/// What a command does to a key, for ACLs.
#[derive(Clone, Copy)]
pub enum KeyUse {
    Read,
    /// Changes it without showing what it holds.
    Write,
    ReadWrite,
}

impl KeyUse {
    pub(super) fn flags(self) -> u32 {
        let (access, update) = (raw::REDISMODULE_CMD_KEY_ACCESS, raw::REDISMODULE_CMD_KEY_UPDATE);
        match self {
            Self::Read => raw::REDISMODULE_CMD_KEY_RO | access,
            Self::Write => raw::REDISMODULE_CMD_KEY_RW | update,
            Self::ReadWrite => raw::REDISMODULE_CMD_KEY_RW | access | update,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Keys {
    None,
    /// None either, and a cluster client must send it to every primary.
    AllShards,
    First(KeyUse),
    /// The first argument, and the one after a keyword. The server's search for the keyword can be
    /// fooled by a value, and some servers route by the first key alone: the handler must check both.
    FirstAndAfter(KeyUse, &'static CStr, KeyUse),
}

#[derive(Clone, Copy)]
pub struct Handler(raw::RedisModuleCmdFunc);

pub struct Command {
    pub name: &'static str,
    /// As in the manual: `key [WAIT duration] id [id ...]`. Hints and the arity come from it.
    pub syntax: &'static str,
    pub summary: &'static str,
    pub flags: &'static str,
    pub categories: &'static str,
    pub keys: Keys,
    pub handler: Handler,
}

impl Handler {
    /// `handler` gets the arguments after the name. It replies, or returns an error to be sent.
    pub const fn new<F, E>(_handler: F) -> Self
    where
        F: Fn(&mut Context, &[&Str]) -> Result<(), E> + Copy,
        E: Display,
    {
        Self(Some(call::<F, E>))
    }
}

unsafe extern "C" fn call<F, E>(
    ctx: *mut raw::RedisModuleCtx,
    argv: *mut *mut raw::RedisModuleString,
    argc: c_int,
) -> c_int
where
    F: Fn(&mut Context, &[&Str]) -> Result<(), E> + Copy,
    E: Display,
{
    // SAFETY: the server passes this call's context and arguments, and `new` was given an `F`.
    let (mut ctx, args, handler) =
        unsafe { (Context::from_raw(ctx), Str::slice(argv, argc), conjure::<F>()) };
    let run = || {
        if let Err(error) = handler(&mut ctx, &args[1..]) {
            ctx.reply_error(&error.to_string());
        }
    };
    if contain(run).is_none() {
        ctx.reply_error(INTERNAL_ERROR);
    }
    OK
}

/// Where the server allows it, the commands also get an ACL category named `family`.
pub fn register(ctx: &Context, family: &str, commands: &[Command]) -> Result<(), String> {
    // SAFETY: the context is live, and the server copies the name.
    let added = unsafe {
        raw::RedisModule_AddACLCategory.map(|add| add(ctx.raw(), c_string(family).as_ptr()))
    };
    let family = if added == Some(OK) { family } else { "" };
    commands.iter().try_for_each(|command| register_one(ctx, family, command))
}

fn register_one(ctx: &Context, family: &str, command: &Command) -> Result<(), String> {
    // Never `getkeys-api`: servers with io-threads would call the handler on those, and crash.
    let first = c_int::from(!matches!(command.keys, Keys::None | Keys::AllShards));
    let name = c_string(command.name);
    let flags = c_string(command.flags);
    let categories = c_string(format!("{} {family}", command.categories).trim());
    // SAFETY: the context is live, the server copies the strings, and the command exists once created.
    unsafe {
        let create = api!(RedisModule_CreateCommand);
        let status = create(
            ctx.raw(),
            name.as_ptr(),
            command.handler.0,
            flags.as_ptr(),
            first,
            first,
            first,
        );
        succeeded(status, &format!("create {}", command.name))?;
        let handle = api!(RedisModule_GetCommand)(ctx.raw(), name.as_ptr());
        succeeded(c_int::from(handle.is_null()), &format!("find {}", command.name))?;
        // Redis 7.0 cannot set categories.
        if let Some(categorise) = raw::RedisModule_SetCommandACLCategories {
            succeeded(categorise(handle, categories.as_ptr()), "set ACL categories")?;
        }
        describe(handle, command)
    }
}
