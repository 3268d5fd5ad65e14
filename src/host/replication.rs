//! What is sent to replicas and the AOF.

use super::{Context, OK, Str, must};
use std::ffi::{CStr, c_longlong};

/// The server's own commands that the module sends or runs, each by any of its names.
const NEEDED: [&[&CStr]; 5] = [&DELETES, &[c"SET"], &[c"PEXPIREAT"], &[c"PING"], &[c"EXISTS"]];
/// Hardened servers often rename DEL.
const DELETES: [&CStr; 2] = [c"DEL", c"UNLINK"];

/// `rename-command` would make a write succeed here and never reach a replica.
pub(super) fn check_commands(ctx: &Context) -> Result<(), String> {
    match NEEDED.iter().find(|names| !names.iter().any(|name| ctx.has_command(name))) {
        Some(names) => {
            let names: Vec<_> = names.iter().map(|name| name.to_string_lossy()).collect();
            Err(format!("it needs {}; take out that rename-command line", names.join(" or ")))
        }
        None => Ok(()),
    }
}

/// For a command with no key, Valkey 9 reads a cross-slot flag on its stack that it has not set. If
/// the bit happens to be on, every slot move from this node fails. So zero where that frame will be.
#[inline(never)]
fn clear_stack_for_keyless() {
    std::hint::black_box(&mut [0u8; 512]);
}

impl Context {
    /// Sends `command key bytes rest...`.
    pub fn replicate_record(&self, command: &CStr, key: &Str, bytes: &[u8], rest: &[&Str]) {
        // Even an empty vector costs the server a reallocation.
        let format = if rest.is_empty() { c"sb" } else { c"sbv" }.as_ptr();
        // SAFETY: the arguments match the format: a string, a buffer and perhaps a vector of strings.
        let status = unsafe {
            let replicate = api!(RedisModule_Replicate);
            replicate(
                self.raw(),
                command.as_ptr(),
                format,
                key.raw(),
                bytes.as_ptr(),
                bytes.len(),
                rest.as_ptr(),
                rest.len(),
            )
        };
        must(status, "replicate a record");
    }

    /// Sends `command key bytes last` to replicas, and not to the AOF.
    pub fn tell_replicas_of(&self, command: &CStr, key: &Str, bytes: &[u8], last: &Str) {
        // SAFETY: the arguments match the format: the flag for no AOF, a string, a buffer and a string.
        let status = unsafe {
            let (replicate, format) = (api!(RedisModule_Replicate), c"Asbs".as_ptr());
            let (start, length) = (bytes.as_ptr(), bytes.len());
            replicate(self.raw(), command.as_ptr(), format, key.raw(), start, length, last.raw())
        };
        must(status, "replicate a record");
    }

    /// Sends `command bytes` to replicas, and not to the AOF.
    pub fn tell_replicas(&self, command: &CStr, bytes: &[u8]) {
        self.send_keyless(command, bytes, false);
    }

    /// Sends `command bytes`.
    pub fn replicate_keyless(&self, command: &CStr, bytes: &[u8]) {
        self.send_keyless(command, bytes, true);
    }

    fn send_keyless(&self, command: &CStr, bytes: &[u8], to_aof: bool) {
        let format = if to_aof { c"b" } else { c"Ab" };
        // SAFETY: the arguments match the format: perhaps the flag for no AOF, and a buffer.
        let status = unsafe {
            let replicate = api!(RedisModule_Replicate);
            let (format, start, length) = (format.as_ptr(), bytes.as_ptr(), bytes.len());
            let (ctx, command) = (self.raw(), command.as_ptr());
            clear_stack_for_keyless();
            replicate(ctx, command, format, start, length)
        };
        must(status, "replicate a record");
    }

    pub fn replicate_set(&self, key: &Str, value: &Str, expiry: u64) {
        // SAFETY: the arguments match the format: two strings, a C string and a long long.
        let status = unsafe {
            let (replicate, format) = (api!(RedisModule_Replicate), c"sscl".as_ptr());
            replicate(
                self.raw(),
                c"SET".as_ptr(),
                format,
                key.raw(),
                value.raw(),
                c"PXAT".as_ptr(),
                expiry as c_longlong,
            )
        };
        must(status, "replicate SET");
    }

    pub fn replicate_expiry(&self, key: &Str, expiry: u64) {
        // SAFETY: the arguments match the format: a string and a long long.
        let status = unsafe {
            api!(RedisModule_Replicate)(
                self.raw(),
                c"PEXPIREAT".as_ptr(),
                c"sl".as_ptr(),
                key.raw(),
                expiry as c_longlong,
            )
        };
        must(status, "replicate PEXPIREAT");
    }

    pub fn replicate_delete(&self, key: &Str) {
        // SAFETY: the argument matches the format: a string.
        let send = |command: &CStr| unsafe {
            api!(RedisModule_Replicate)(self.raw(), command.as_ptr(), c"s".as_ptr(), key.raw())
        };
        let [del, unlink] = DELETES;
        if send(del) != OK {
            must(send(unlink), "replicate UNLINK");
        }
    }

    /// For a write that found its work done. From Redis 7.2, WAIT ignores a command that replicated
    /// nothing, and would confirm a retry whose first attempt has reached no replica.
    pub fn replicate_for_wait(&self) {
        // SAFETY: the format is empty, and so are the arguments.
        let status = unsafe {
            let replicate = api!(RedisModule_Replicate);
            let (ctx, command, format) = (self.raw(), c"PING".as_ptr(), c"".as_ptr());
            clear_stack_for_keyless();
            replicate(ctx, command, format)
        };
        must(status, "replicate PING");
    }

    /// Has each replica report its offset at once, as WAIT does. It must be the callback's only
    /// write, so that the server does not wrap it in MULTI.
    pub fn ask_for_offsets(&self) {
        // SAFETY: the arguments match the format: the flag for no AOF, and two C strings.
        let status = unsafe {
            let replicate = api!(RedisModule_Replicate);
            let (ctx, command, format) = (self.raw(), c"REPLCONF".as_ptr(), c"Acc".as_ptr());
            clear_stack_for_keyless();
            replicate(ctx, command, format, c"GETACK".as_ptr(), c"*".as_ptr())
        };
        must(status, "replicate REPLCONF");
    }

    pub fn replicate_verbatim(&self) {
        // SAFETY: the context is live.
        must(unsafe { api!(RedisModule_ReplicateVerbatim)(self.raw()) }, "replicate the command");
    }
}
