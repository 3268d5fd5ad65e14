//! Questions that the server answers only when asked to run a command.

use super::{Context, OwnedStr, Str};
use redis_module::raw;
use std::ffi::CStr;

const CLUSTER_ERRORS: [i32; 3] = [libc::EPERM, libc::ENETDOWN, libc::EROFS];

struct Refusal {
    /// It says nothing if the command ran.
    errno: i32,
    text: Vec<u8>,
}

/// What the server checks before it runs a command for us, beyond a cluster's routing.
#[derive(Clone, Copy)]
enum Checks {
    None,
    /// As for a script's write: replicas and the disk.
    Script,
    /// Memory; and a write is then refused, so it never runs.
    Memory,
    Acl,
}

impl Checks {
    /// Flags, then `v` for a vector of strings. `E` asks for refusals as error replies: without it,
    /// some crash Valkey 9.1.
    fn format(self) -> &'static CStr {
        match self {
            Self::None => c"Ev",
            Self::Script => c"SEv",
            Self::Memory => c"MWEv",
            Self::Acl => c"CEv",
        }
    }
}

impl Context {
    /// Whether a cluster would refuse one command on these keys here.
    pub fn is_redirected(&mut self, keys: &[&Str]) -> bool {
        self.call(c"EXISTS", Checks::None, keys).is_err()
    }

    /// Whether a client could write this key now: the server has its replicas and a working disk,
    /// and a cluster is up and would not redirect it.
    pub fn accepts_write(&mut self, key: &Str) -> bool {
        // No expiry is earlier than zero, so this changes nothing.
        let args = [key, &OwnedStr::new(b"0"), &OwnedStr::new(b"GT")];
        self.call(c"PEXPIREAT", Checks::Script, &args).is_ok()
    }

    /// Whether the server could not evict its way under `maxmemory` before its latest command.
    pub fn refuses_to_grow(&mut self) -> bool {
        let word = OwnedStr::new(b"");
        self.call(c"SET", Checks::Memory, &[&word, &word])
            .is_err_and(|error| error.text.starts_with(b"OOM"))
    }

    /// One of the server's own settings. `None` if CONFIG has been renamed.
    pub fn setting(&mut self, name: &[u8]) -> Option<Vec<u8>> {
        // SAFETY: the arguments match the format: a C string and a buffer. The element is null
        // unless the reply is a long enough array, and is copied before the reply is freed.
        unsafe {
            let (call, command, format) = (api!(RedisModule_Call), c"CONFIG".as_ptr(), c"Ecb");
            let reply = call(
                self.raw(),
                command,
                format.as_ptr(),
                c"GET".as_ptr(),
                name.as_ptr(),
                name.len(),
            );
            if reply.is_null() {
                return None;
            }
            let element = api!(RedisModule_CallReplyArrayElement)(reply, 1);
            let value = (!element.is_null()).then(|| {
                let mut length = 0;
                let start = api!(RedisModule_CallReplyStringPtr)(element, &mut length);
                std::slice::from_raw_parts(start.cast(), length).to_vec()
            });
            api!(RedisModule_FreeCallReply)(reply);
            value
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

    /// Whether the caller's ACL allows this command, whose handler must answer it with `error`.
    pub fn acl_allows(&mut self, command: &CStr, args: &[&Str], error: &str) -> bool {
        self.call(command, Checks::Acl, args).is_err_and(|refusal| {
            // Another module's call has no user, and the server would not check it either.
            refusal.text == error.as_bytes()
                || refusal.errno == libc::ENOTSUP
                || CLUSTER_ERRORS.contains(&refusal.errno)
        })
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
            self.call(c"EXISTS", Checks::None, &[key]).ok();
        }
    }

    fn call(&mut self, command: &CStr, checks: Checks, args: &[&Str]) -> Result<(), Refusal> {
        let format = checks.format();
        // SAFETY: the arguments match the format: a vector of strings. The reply is read before it is freed.
        unsafe {
            let call = api!(RedisModule_Call);
            let reply =
                call(self.raw(), command.as_ptr(), format.as_ptr(), args.as_ptr(), args.len());
            let errno = errno();
            if reply.is_null() {
                return Err(Refusal { errno, text: Vec::new() });
            }
            let is_error =
                api!(RedisModule_CallReplyType)(reply) as isize == raw::REDISMODULE_REPLY_ERROR;
            let refusal = is_error.then(|| {
                let mut length = 0;
                let start = api!(RedisModule_CallReplyStringPtr)(reply, &mut length);
                Refusal { errno, text: std::slice::from_raw_parts(start.cast(), length).to_vec() }
            });
            api!(RedisModule_FreeCallReply)(reply);
            refusal.map_or(Ok(()), Err)
        }
    }
}

fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap_or(0)
}
