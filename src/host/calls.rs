//! Questions that the server answers only when asked to run a command.

use super::{Context, OwnedStr, Str};
use redis_module::raw;
use std::ffi::CStr;

const CLUSTER_ERRORS: [i32; 3] = [libc::EPERM, libc::ENETDOWN, libc::EROFS];

impl Context {
    /// Whether a cluster would refuse one command on these keys here.
    pub fn is_redirected(&mut self, keys: &[&Str]) -> bool {
        self.call(c"EXISTS", c"v", keys).is_err_and(|code| CLUSTER_ERRORS.contains(&code))
    }

    /// Whether a client could write this key now: the server has its replicas and a working disk,
    /// and a cluster is up and would not redirect it.
    pub fn accepts_write(&mut self, key: &Str) -> bool {
        // No expiry is earlier than zero, so this changes nothing. `S` makes a script's checks.
        let args = [key, &OwnedStr::new(b"0"), &OwnedStr::new(b"GT")];
        self.call(c"PEXPIREAT", c"Sv", &args).is_ok()
    }

    /// Whether the server could not evict its way under `maxmemory` before its latest command.
    pub fn refuses_to_grow(&self) -> bool {
        let word = OwnedStr::new(b"");
        // SAFETY: the arguments match the format: two strings. With `W` the SET never runs, and
        // with `E` the reason is a reply, which is read before it is freed.
        unsafe {
            let (call, format) = (api!(RedisModule_Call), c"MWEss".as_ptr());
            let reply = call(self.raw(), c"SET".as_ptr(), format, word.raw(), word.raw());
            if reply.is_null() {
                return false;
            }
            let mut length = 0;
            let start = api!(RedisModule_CallReplyStringPtr)(reply, &mut length);
            let is_oom = !start.is_null()
                && std::slice::from_raw_parts(start.cast::<u8>(), length).starts_with(b"OOM");
            api!(RedisModule_FreeCallReply)(reply);
            is_oom
        }
    }

    pub(super) fn has_command(&self, name: &CStr) -> bool {
        let name = OwnedStr::new(name.to_bytes());
        let mut count = 0;
        // SAFETY: the vector has one string. With no arguments there are no keys, and so no result
        // to free. The server always sets errno then.
        unsafe { api!(RedisModule_GetCommandKeys)(self.raw(), &mut name.raw(), 1, &mut count) };
        errno() != libc::ENOENT
    }

    /// Whether the caller's ACL allows this command, which must do nothing when it runs.
    pub fn acl_allows(&mut self, command: &CStr, args: &[&Str]) -> bool {
        // Another module's call has no user, and the server would not check it either.
        let came_past_the_acl = |code| code == libc::ENOTSUP || CLUSTER_ERRORS.contains(&code);
        self.call(command, c"Cv", args).map_or_else(came_past_the_acl, |()| true)
    }

    /// A change that wakes a client also ends its CLIENT TRACKING of the key. This renews that,
    /// except on Redis 7.0, where nothing can.
    pub fn track(&mut self, key: &Str) {
        // SAFETY: the struct is plain data, and the server fills in the version that it names. For
        // a client that it does not know, the flags stay zero.
        let client = unsafe {
            let mut client: raw::RedisModuleClientInfo = std::mem::zeroed();
            client.version = 1;
            let id = api!(RedisModule_GetClientId)(self.raw());
            api!(RedisModule_GetClientInfoById)(std::ptr::from_mut(&mut client).cast(), id);
            client
        };
        if client.flags & u64::from(raw::REDISMODULE_CLIENTINFO_FLAG_TRACKING) != 0 {
            self.call(c"EXISTS", c"v", &[key]).ok();
        }
    }

    /// `format` is flags, then `v`. The error is the errno of a command that was not run.
    fn call(&mut self, command: &CStr, format: &CStr, args: &[&Str]) -> Result<(), i32> {
        // SAFETY: the arguments match the format: a vector of strings. The reply is freed once.
        unsafe {
            let call = api!(RedisModule_Call);
            let reply =
                call(self.raw(), command.as_ptr(), format.as_ptr(), args.as_ptr(), args.len());
            if reply.is_null() {
                return Err(errno());
            }
            api!(RedisModule_FreeCallReply)(reply);
        }
        Ok(())
    }
}

fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap_or(0)
}
