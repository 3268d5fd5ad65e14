//! Questions that the server answers only when asked to run a command.

use super::{Context, Str};
use redis_module::raw;
use std::ffi::CStr;

const CLUSTER_ERRORS: [i32; 3] = [libc::EPERM, libc::ENETDOWN, libc::EROFS];

impl Context {
    /// Whether a cluster would refuse one command on these keys here.
    pub fn is_redirected(&self, keys: &[&Str]) -> bool {
        self.call(c"EXISTS", c"v", keys).is_err_and(|code| CLUSTER_ERRORS.contains(&code))
    }

    /// Whether the caller's ACL allows this command, which must do nothing when it runs.
    pub fn acl_allows(&self, command: &CStr, args: &[&Str]) -> bool {
        // Another module's call has no user, and the server would not check it either.
        let came_past_the_acl = |code| code == libc::ENOTSUP || CLUSTER_ERRORS.contains(&code);
        self.call(command, c"Cv", args).map_or_else(came_past_the_acl, |()| true)
    }

    /// A change that wakes a client also ends its CLIENT TRACKING of the key. This renews that,
    /// except on Redis 7.0, where nothing can.
    pub fn track(&self, key: &Str) {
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
    fn call(&self, command: &CStr, format: &CStr, args: &[&Str]) -> Result<(), i32> {
        // SAFETY: the arguments match the format: a vector of strings. The reply is freed once.
        unsafe {
            let call = api!(RedisModule_Call);
            let reply =
                call(self.raw(), command.as_ptr(), format.as_ptr(), args.as_ptr(), args.len());
            if reply.is_null() {
                return Err(std::io::Error::last_os_error().raw_os_error().unwrap_or(0));
            }
            api!(RedisModule_FreeCallReply)(reply);
        }
        Ok(())
    }
}
